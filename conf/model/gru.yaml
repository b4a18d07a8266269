# @package _global_
# A GRU over the look-back window.
defaults:
  - override /learner: network
model:
  _target_: nfs_torch.NetworkRegressor
  layers:
    gru: { hidden: 64, layers: 1, dropout: 0.1 }
    linear: {}
search:
  - { model.layers.gru.hidden: 32, learner.lr: 0.01 }
  - { model.layers.gru.dropout: 0.4 }
  - { model.window: 90 }
