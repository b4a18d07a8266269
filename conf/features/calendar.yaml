# The time of year, and of day, beside the columns.
_target_: nfs_torch.features.steps.Calendar
