# Columns scaled to their training range.
_target_: nfs_torch.features.steps.Scale
method: minmax
