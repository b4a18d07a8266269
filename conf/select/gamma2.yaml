# The Gamma test within each column, and then among the survivors.
_target_: nfs_torch.features.steps.Select
method: gamma2
