"""The models that fuzzy systems are compared with, as plain torch modules."""

from nfs_torch.baselines.encoders import Attention, CausalCNN, Recurrent
from nfs_torch.baselines.fixed import Forest, KernelMachine, SeasonalCycle, Sum
from nfs_torch.baselines.networks import MLP, Average, Linear

__all__ = [
    "MLP", "Attention", "Average", "CausalCNN", "Forest", "KernelMachine", "Linear",
    "Recurrent", "SeasonalCycle", "Sum",
]  # fmt: skip
