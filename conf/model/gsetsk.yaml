# @package _global_
# GSETSK: linear rules that grow, merge and are pruned.
model:
  _target_: nfs_torch.GSETSKRegressor
search:
  - { model.width: 1.0 }
  - { model.max_inputs: 4 }
