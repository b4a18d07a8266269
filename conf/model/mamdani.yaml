# @package _global_
# A Mamdani system on a grid of rules.
defaults:
  - override /learner: gradient
model:
  _target_: nfs_torch.MamdaniRegressor
search:
  - { model.warp: true, model.output_sets: 11 }
  - { model.n_sets: 5, model.max_inputs: 2 }
  - { model.max_inputs: 4 }
