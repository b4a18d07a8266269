# The gradient learner as deep networks like it.
defaults:
  - gradient
lr: 0.003
clip: 1.0
