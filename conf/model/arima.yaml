# @package _global_
# ARIMA on the target alone. It needs the arima extra.
model:
  _target_: nfs_torch.ARIMA
search:
  - { model.order: [2, 0, 2] }
  - { model.order: [2, 1, 2] }
