# Keeps Lightning's checkpoint of the best epoch under logs/ in the run folder.
model_checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  monitor: val_loss
  save_top_k: 1
