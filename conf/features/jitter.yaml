# Denoised columns, and noisy copies of the training samples.
_target_: nfs_torch.features.steps.as_steps
steps:
  - _target_: nfs_torch.features.steps.Denoise
  - { _target_: nfs_torch.features.steps.Jitter, copies: 3, noise: 0.05 }
