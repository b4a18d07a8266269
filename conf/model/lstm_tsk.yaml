# @package _global_
# An LSTM whose state feeds a TSK head.
defaults:
  - override /learner: sequence
model:
  _target_: nfs_torch.NetworkRegressor
  layers:
    lstm: { hidden: 64, layers: 1, dropout: 0.3 }
    linear: { out_features: 4 }
    tsk: { n_rules: 4 }
