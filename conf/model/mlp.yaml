# @package _global_
# A multilayer perceptron on the lags.
defaults:
  - override /learner: network
model:
  _target_: nfs_torch.NetworkRegressor
  layers:
    mlp: { hidden: [64, 64], activation: gelu, dropout: 0.0 }
search:
  - { model.layers.mlp.hidden: [32], learner.lr: 0.01 }
  - { model.roots: true, model.layers.mlp.dropout: 0.1 }
  - { memory: [20] }
