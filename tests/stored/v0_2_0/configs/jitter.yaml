data:
- gauge.csv
target: Q
inputs: null
read: {}
horizon: 1
lags: 2
mode: forecast
known_weather: null
memory: null
transform: null
ordered: null
split:
- 0.7
- 0.15
- 0.15
scheme: null
folds: 5
fold: 0
held_out: 2
storms: null
interval: 0.9
regional: false
seed: 0
device: auto
search:
- model.n_rules: 4
- model.n_rules: 12
- memory:
  - 20
learner:
  name: hybrid
  _target_: nfs_torch.Hybrid
  lr: 0.05
  ridge: auto
  optimizer: adam
  weighted: null
features:
  name: jitter
  _target_: nfs_torch.features.steps.as_steps
  steps:
  - _target_: nfs_torch.features.steps.Denoise
  - _target_: nfs_torch.features.steps.Jitter
    copies: 3
    noise: 0.05
select:
  name: ccf
  _target_: nfs_torch.features.steps.Select
  method: ccf
  count: null
model:
  name: tsk
  _target_: nfs_torch.TSKRegressor
  n_rules: 8
  membership: gaussian
  tnorm: product
  max_inputs: auto
  warp: true
  fallback: nearest
  max_epochs: 2
  patience: 20
  validation_fraction: 0.15
  order: 1
  init: kmeans
  radius: 0.5
  roots: true
head:
  name: point
  head: point
  loss: mse
