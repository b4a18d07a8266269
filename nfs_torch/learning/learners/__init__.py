"""The learners that train a model epoch by epoch."""
