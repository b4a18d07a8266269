"""Rule structure from data, and the learners that fit models. Lightning loads on the first fit."""

from collections.abc import Callable
from functools import partial

from nfs_torch.learning.learner import History, Learner, Schedule
from nfs_torch.learning.learners.gradient import Gradient
from nfs_torch.learning.learners.hybrid import Hybrid
from nfs_torch.learning.learners.nefcon import Nefcon
from nfs_torch.learning.learners.population import Population
from nfs_torch.learning.online import RLS
from nfs_torch.learning.structure.antecedents import cluster_rules, grid_rules
from nfs_torch.learning.swarms import SWARMS

LEARNERS: dict[str, Callable[[], Learner]] = {"gradient": Gradient, "hybrid": Hybrid, "rls": RLS}
LEARNERS |= {"nefcon": Nefcon}
LEARNERS |= {method: partial(Population, method) for method in SWARMS}

__all__ = [
    "LEARNERS", "RLS", "SWARMS", "Gradient", "History", "Hybrid", "Learner", "Population",
    "Schedule", "cluster_rules", "grid_rules",
]  # fmt: skip
