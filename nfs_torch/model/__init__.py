"""The fitted model, its heads and losses, and the model file."""
