# No callbacks. Training still stops after `model.patience` epochs without a better loss.
{}
