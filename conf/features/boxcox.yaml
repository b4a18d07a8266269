# The Box-Cox transform of each column that is never negative.
_target_: nfs_torch.features.steps.Scale
method: boxcox
