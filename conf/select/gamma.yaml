# The lags with the least noise by the Gamma test.
_target_: nfs_torch.features.steps.Select
method: gamma
