"""A record in, dated forecasts out."""

from nfs_torch.forecaster.forecaster import Forecaster

__all__ = ["Forecaster"]
