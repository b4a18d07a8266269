# Noisy copies of the training samples. Use features=[denoise,jitter] to denoise first.
_target_: nfs_torch.features.steps.as_steps
steps:
  - { _target_: nfs_torch.features.steps.Jitter, copies: 3, noise: 0.05 }
