# Principal components of the inputs.
_target_: nfs_torch.features.steps.PCA
