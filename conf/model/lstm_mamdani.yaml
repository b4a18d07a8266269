# @package _global_
# An LSTM whose state feeds a Mamdani head.
defaults:
  - override /learner: sequence
model:
  _target_: nfs_torch.NetworkRegressor
  layers:
    lstm: { hidden: 64, layers: 1, dropout: 0.3 }
    linear: { out_features: 2 }
    mamdani:
      n_sets: 5
      tnorm: product
      aggregation: sum
      defuzzifier: center_average
      input_range: [-4, 4]
      output_range: [-3, 12] # in standard deviations of the target
