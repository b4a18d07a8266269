# @package _global_
# ANFIS-DWT-GBO: fcm_anfis on causal wavelet components, trained by GBO.
defaults:
  - fcm_anfis
  - _self_
  - override /features: wavelet
  - override /learner: gbo
model:
  max_epochs: 200 # generations
features:
  wavelet: db4
  levels: 3
