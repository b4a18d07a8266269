# @package _global_
# The three-neuron rainfall-runoff network of El Mezouary et al. (2021). Give it rain alone.
defaults:
  - override /learner: gradient
model:
  _target_: nfs_torch.NetworkRegressor
  max_epochs: 500
  patience: 50
  layers:
    mlp: { hidden: [3], activation: tanh }
lags: { target: 3 } # and four of the rain
