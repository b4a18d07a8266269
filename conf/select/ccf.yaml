# Lags by cross-correlation, and the target's own by partial autocorrelation.
_target_: nfs_torch.features.steps.Select
method: ccf
