# Columns scaled to their training mean and deviation.
_target_: nfs_torch.features.steps.Scale
method: standard
