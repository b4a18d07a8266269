# @package _global_
# Least squares on the lags.
model:
  _target_: nfs_torch.LinearRegressor
search:
  - { model.roots: true }
  - { model.roots: true, memory: [20] }
  - { memory: [3, 12, 50] }
