# The gradient learner for networks that run over a whole record.
defaults:
  - gradient
optimizer: adamw
lr: 0.015
batch_size: 360
weight_decay: 0.05
clip: 1.0
averaging: 0.95
