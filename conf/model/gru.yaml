# @package _global_
# A GRU that runs once over the record.
defaults:
  - override /learner: sequence
model:
  _target_: nfs_torch.NetworkRegressor
  layers:
    gru: { hidden: 64, layers: 1, dropout: 0.3 }
    linear: {}
learner: { batch_size: 120, stretches: 12 } # a CPU runs this cell one step at a time
search:
  - { model.layers.gru.hidden: 32 }
  - { model.layers.gru.dropout: 0.1 }
  - { learner.lr: 0.005 }
