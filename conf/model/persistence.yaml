# @package _global_
# The last observation.
model:
  _target_: nfs_torch.Persistence
