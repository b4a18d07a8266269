# Columns with their small wavelet details removed.
_target_: nfs_torch.features.steps.Denoise
