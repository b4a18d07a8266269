# The sum of the wavelet components that correlate with the target.
_target_: nfs_torch.features.steps.Wavelet
effective: 0.1
