# The mean of each group of gauges on a self-organising map. Needs the som extra.
_target_: nfs_torch.features.steps.SOM
