# @package _global_
# Given rules (model.rules=FILE); competitive learning places the sets.
defaults:
  - override /learner: gradient
model:
  _target_: nfs_torch.MamdaniRegressor
  rules: wang_mendel
  placement: competitive
  tune: []
