# @package _global_
# SaFIN: a Mamdani system that finds its own sets and rules.
model:
  _target_: nfs_torch.SaFINRegressor
search:
  - { model.lr: 0.4, model.max_epochs: 300 }
  - { model.beta: 0.7 }
