# @package _global_
# Boosted trees.
model:
  _target_: nfs_torch.BoostedTreesRegressor
search:
  - { model.on_linear: false, model.min_rows: 5 }
  - { model.max_leaves: 6, model.min_rows: 20 }
  - { memory: [20] }
