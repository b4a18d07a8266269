"""The models that fuzzy systems are compared with, as plain torch modules."""

from nfs_torch.baselines.fixed import Forest, KernelMachine, SeasonalCycle, Sum
from nfs_torch.baselines.networks import MLP, Attention, CausalCNN, Linear, Recurrent

__all__ = [
    "MLP", "Attention", "CausalCNN", "Forest", "KernelMachine", "Linear", "Recurrent",
    "SeasonalCycle", "Sum",
]  # fmt: skip
