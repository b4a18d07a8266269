# Empirical modes of the target's trailing window. Needs the emd extra.
_target_: nfs_torch.features.steps.EMD
