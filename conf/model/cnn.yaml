# @package _global_
# Dilated causal convolutions, deep enough to see the whole window.
defaults:
  - override /learner: sequence
model:
  _target_: nfs_torch.NetworkRegressor
  layers:
    cnn: { hidden: 32, layers: null, kernel: 3, dropout: 0.1 }
    linear: {}
search:
  - { model.layers.cnn.hidden: 16, learner.lr: 0.01 }
  - { model.layers.cnn.dropout: 0.0, learner.lr: 0.001 }
  - { model.window: 90 }
