# @package _global_
# DENFIS: a linear rule for each evolving cluster.
model:
  _target_: nfs_torch.DENFISRegressor
search:
  - { model.radius: 0.15, model.max_inputs: 3 }
  - { model.mode: offline, model.radius: 0.2, model.warp: false }
