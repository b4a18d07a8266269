_target_: nfs_torch.Hybrid
lr: 0.05
ridge: auto
optimizer: adam
weighted: null # by the error variance; null means yes for a time series
