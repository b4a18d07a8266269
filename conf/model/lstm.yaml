# @package _global_
# An LSTM over the look-back window.
defaults:
  - override /learner: network
model:
  _target_: nfs_torch.NetworkRegressor
  layers:
    lstm: { hidden: 64, layers: 1, dropout: 0.1 }
    linear: {}
search:
  - { model.layers.lstm.hidden: 32, learner.lr: 0.01 }
  - { model.layers.lstm.dropout: 0.4 }
  - { model.window: 90 }
