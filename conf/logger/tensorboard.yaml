# Writes logs/version_N in the run folder, for `tensorboard --logdir`. It needs tensorboard.
_target_: lightning.pytorch.loggers.TensorBoardLogger
default_hp_metric: false
