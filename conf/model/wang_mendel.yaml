# @package _global_
# Wang and Mendel's rules on even triangles, with no tuning.
defaults:
  - override /learner: gradient
model:
  _target_: nfs_torch.MamdaniRegressor
  rules: wang_mendel
  placement: even
  n_sets: 5
  output_sets: 5
  tune: []
