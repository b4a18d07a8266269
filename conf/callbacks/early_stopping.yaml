# Stops once the validation loss no longer falls by min_delta.
early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: val_loss
  min_delta: 0.0001
  patience: 10
