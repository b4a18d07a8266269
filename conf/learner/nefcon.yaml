# NEFCON's fuzzy error backpropagation, for Mamdani models.
_target_: nfs_torch.learning.learners.nefcon.Nefcon
lr: 0.01
batch_size: 32
