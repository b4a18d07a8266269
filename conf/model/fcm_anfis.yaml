# @package _global_
# The plain model of the ANFIS-DWT-GBO study: five clustered rules and hybrid learning.
model:
  _target_: nfs_torch.TSKRegressor
  n_rules: 5
  init: fcm
