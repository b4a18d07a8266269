# Recursive least squares on fixed sets. `nfs update` goes on with the same forgetting.
_target_: nfs_torch.learning.online.RLS
forgetting: 1.0
ridge: 10.0
