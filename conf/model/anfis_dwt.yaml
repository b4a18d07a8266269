# @package _global_
# fcm_anfis on causal wavelet components.
defaults:
  - fcm_anfis
  - _self_
  - override /features: wavelet
features:
  wavelet: db4
  levels: 3
