# @package _global_
# Given rules and sets (model.rules=FILE); the sets take one gradient step for each row.
defaults:
  - override /learner: gradient
model:
  _target_: nfs_torch.MamdaniRegressor
  rules: wang_mendel
  max_epochs: 2
learner:
  batch_size: 1
  lr: 0.001
