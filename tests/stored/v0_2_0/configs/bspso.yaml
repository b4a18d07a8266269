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
  name: hybrid
  _target_: nfs_torch.Hybrid
  lr: 0.05
  ridge: auto
  optimizer: adam
  weighted: null
features:
  name: lags
  _target_: nfs_torch.features.steps.as_steps
  steps: []
select:
  name: all
  _target_: nfs_torch.features.steps.as_steps
  steps: []
model:
  name: bspso
  _target_: nfs_torch.estimators.band_similarity.BandSimilarityRegressor
  pool: null
  seeds: 2
  change: null
  normalize: null
  lag: null
  band: null
  max_rows: 3000
  validation_fraction: 0.2857142857142857
head:
  name: point
  head: point
  loss: mse
