# @package _global_
# An LSTM that runs once over the record.
defaults:
  - override /learner: sequence
model:
  _target_: nfs_torch.NetworkRegressor
  layers:
    lstm: { hidden: 64, layers: 1, dropout: 0.3 }
    linear: {}
search:
  - { model.layers.lstm.hidden: 32 }
  - { model.layers.lstm.dropout: 0.1 }
  - { learner.lr: 0.005 }
