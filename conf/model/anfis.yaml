# @package _global_
# A TSK system on a grid of rules.
model:
  _target_: nfs_torch.ANFISRegressor
search:
  - { model.warp: true }
  - { model.n_sets: 3, model.max_inputs: 3, model.warp: true }
  - { model.max_inputs: 5, model.warp: true }
