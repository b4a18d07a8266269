# @package _global_
# NEFCON: a rule for each new situation, and sets that the error moves.
defaults:
  - override /learner: nefcon
model:
  _target_: nfs_torch.MamdaniRegressor
  rules: first_seen
  n_sets: 5
  output_sets: 7
  tnorm: min
  max_epochs: 30
