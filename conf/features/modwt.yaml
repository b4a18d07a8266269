# Each column beside its causal MODWT coefficients.
_target_: nfs_torch.features.steps.Wavelet
modwt: true
