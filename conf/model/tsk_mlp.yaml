# @package _global_
# A TSK layer followed by a network.
defaults:
  - override /learner: network
model:
  _target_: nfs_torch.NetworkRegressor
  layers:
    tsk: { n_rules: 8, out_features: 8 }
    mlp: { hidden: [32] }
