# @package _global_
# A TSK system with a rule for each cluster, on all the lags and their square roots.
model:
  _target_: nfs_torch.TSKRegressor
  init: kmeans
search:
  - { model.n_rules: 4 }
  - { model.n_rules: 12 }
  - { memory: [20] }
