# @package _global_
# fcm_anfis with its sets searched by the gradient-based optimiser.
defaults:
  - fcm_anfis
  - _self_
  - override /learner: gbo
model:
  max_epochs: 200 # generations
