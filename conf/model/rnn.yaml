# @package _global_
# An Elman network over the look-back window.
defaults:
  - override /learner: network
model:
  _target_: nfs_torch.NetworkRegressor
  layers:
    rnn: { hidden: 64, layers: 1, dropout: 0.1 }
    linear: {}
search:
  - { model.layers.rnn.hidden: 32, learner.lr: 0.01 }
  - { model.layers.rnn.dropout: 0.4 }
  - { model.window: 90 }
