# @package _global_
# A TSK system of at most eight short rules, grown as a fuzzy tree.
model:
  _target_: nfs_torch.TSKRegressor
search:
  - { model.n_rules: 4 }
  - { model.n_rules: 12 }
  - { memory: [20] }
