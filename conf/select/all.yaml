# Every lag of every column.
_target_: nfs_torch.features.steps.as_steps
steps: []
