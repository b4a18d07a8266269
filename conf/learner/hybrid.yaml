_target_: nfs_torch.Hybrid
lr: 0.05
ridge: auto
optimizer: adam
