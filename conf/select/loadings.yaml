# The lag that loads most on each principal component.
_target_: nfs_torch.features.steps.Select
method: loadings
