# Lags by correlation and mutual information.
_target_: nfs_torch.features.steps.Select
method: mi
