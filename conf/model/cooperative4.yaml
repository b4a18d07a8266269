# @package _global_
# Given rules and sets (model.rules=FILE); only the rules' weights are learnt.
defaults:
  - override /learner: gradient
model:
  _target_: nfs_torch.MamdaniRegressor
  rules: wang_mendel
  tune: [weights]
