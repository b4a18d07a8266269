# @package _global_
# The mean for the time of year.
model:
  _target_: nfs_torch.SeasonalMean
search:
  - { model.harmonics: 2 }
  - { model.harmonics: 8 }
