_target_: nfs_torch.Gradient
optimizer: adam
lr: 0.01
batch_size: 128
weight_decay: 0.0
clip: null
scheduler: null # cosine, plateau, or a _target_ from torch.optim.lr_scheduler
stretches: 4 # of batch_size rows each, in a step of a network that runs over a record
averaging: 0.0 # the share that a moving average of the weights keeps at each step
