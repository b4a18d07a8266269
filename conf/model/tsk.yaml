# @package _global_
# A TSK system on clustered rules.
model:
  _target_: nfs_torch.TSKRegressor
search:
  - { model.n_rules: 4 }
  - { model.n_rules: 12 }
  - { memory: [20] }
