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
search: []
learner:
  name: nefcon
  _target_: nfs_torch.learning.rule_nefcon.Nefcon
  lr: 0.01
  batch_size: 32
features:
  name: lags
  _target_: nfs_torch.features.steps.as_steps
  steps: []
select:
  name: all
  _target_: nfs_torch.features.steps.as_steps
  steps: []
model:
  name: nefcon
  _target_: nfs_torch.MamdaniRegressor
  rules: first_seen
  n_sets: 5
  output_sets: 7
  tnorm: min
  max_epochs: 2
  membership: triangular
  max_inputs: auto
  warp: false
  fallback: nearest
  patience: 10
  validation_fraction: 0.15
  max_rules: 256
  placement: null
  tune:
  - inputs
  - outputs
  defuzzifier: center_average
  aggregation: sum
head:
  name: point
  head: point
  loss: mse
