# All components of the causal à-trous wavelet transform.
_target_: nfs_torch.features.steps.Wavelet
