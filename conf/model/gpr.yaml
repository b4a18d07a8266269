# @package _global_
# Gaussian process regression.
model:
  _target_: nfs_torch.GPRRegressor
search:
  - { model.steps: 10 }
  - { model.on_linear: false }
  - { memory: [20] }
