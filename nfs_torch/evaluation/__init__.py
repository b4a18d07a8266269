"""Fair comparisons of forecasters."""

from nfs_torch.evaluation.class_results import ClassResults
from nfs_torch.evaluation.comparison import benchmark
from nfs_torch.evaluation.results import Results
from nfs_torch.evaluation.search import tpe_sweep

__all__ = ["ClassResults", "Results", "benchmark", "tpe_sweep"]
