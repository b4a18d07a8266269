"""Sets and rules placed where the data are, before any training."""
