# @package _global_
# The fuzzy water balance: stores of water whose fluxes are fuzzy rules.
defaults:
  - override /learner: lm
model:
  _target_: nfs_torch.WaterBalanceRegressor
learner:
  tolerance: 1.0e-3
