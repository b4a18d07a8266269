"""Fair comparisons of forecasters."""

from nfs_torch.evaluation.comparison import benchmark
from nfs_torch.evaluation.results import Results

__all__ = ["Results", "benchmark"]
