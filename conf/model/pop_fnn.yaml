# @package _global_
# Rules by the pseudo outer product on clustered sets, which are then tuned.
defaults:
  - override /learner: gradient
model:
  _target_: nfs_torch.MamdaniRegressor
  rules: pop
  placement: competitive
  n_sets: 3
  output_sets: 5
  tnorm: min
