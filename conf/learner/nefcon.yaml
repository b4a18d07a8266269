# NEFCON's fuzzy error backpropagation, for Mamdani models.
_target_: nfs_torch.learning.Nefcon
lr: 0.01
batch_size: 32
