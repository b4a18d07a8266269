"""Regularised least squares for linear models and for the consequents of TSK rules."""
