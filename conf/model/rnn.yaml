# @package _global_
# An Elman network that runs once over the record.
defaults:
  - override /learner: sequence
model:
  _target_: nfs_torch.NetworkRegressor
  layers:
    rnn: { hidden: 64, layers: 1, dropout: 0.3 }
    linear: {}
learner: { batch_size: 120, stretches: 12 } # a CPU runs this cell one step at a time
search:
  - { model.layers.rnn.hidden: 32 }
  - { model.layers.rnn.dropout: 0.1 }
  - { learner.lr: 0.005 }
