_target_: nfs_torch.Population
method: gbo
