"""Rule structure from data, and the learners that fit models. Lightning loads on the first fit."""

from nfs_torch.learning.gradient import Gradient
from nfs_torch.learning.hybrid import Hybrid
from nfs_torch.learning.learner import History, Learner, Schedule
from nfs_torch.learning.structure import cluster_rules, grid_rules

LEARNERS: dict[str, type[Learner]] = {"gradient": Gradient, "hybrid": Hybrid}

__all__ = [
    "LEARNERS", "Gradient", "History", "Hybrid", "Learner", "Schedule", "cluster_rules",
    "grid_rules",
]  # fmt: skip
