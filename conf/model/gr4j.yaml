# @package _global_
# GR4J behind a degree-day snow pack.
defaults:
  - override /learner: lm
model:
  _target_: nfs_torch.GR4JRegressor
learner:
  tolerance: 1.0e-3
