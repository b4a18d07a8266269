# @package _global_
# Support vector regression.
model:
  _target_: nfs_torch.SVRRegressor
search:
  - { model.C: 1.0, model.gamma: 1.0 }
  - { model.on_linear: false, model.gamma: 0.1, model.epsilon: 0.02 }
  - { model.C: 50.0, model.gamma: 0.1 }
