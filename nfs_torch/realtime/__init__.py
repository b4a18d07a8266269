"""Forecasters that learn from each new reading, alone or as an ensemble."""

from nfs_torch.realtime.ensemble import combine
from nfs_torch.realtime.stream import Stream

__all__ = ["Stream", "combine"]
