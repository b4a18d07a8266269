# @package _global_
# Causal self-attention that runs once over the record.
defaults:
  - override /learner: sequence
model:
  _target_: nfs_torch.NetworkRegressor
  layers:
    attention: { hidden: 32, layers: 1, heads: 4, dropout: 0.1 }
    linear: {}
search:
  - { model.layers.attention.hidden: 16, learner.lr: 0.01 }
  - { model.layers.attention.layers: 2, model.window: 12 }
  - { model.window: 90 }
