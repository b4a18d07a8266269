"""Twelve population optimisers behind one ask-and-tell interface."""

from nfs_torch.learning.swarms.base import Swarm
from nfs_torch.learning.swarms.colonies import ABC, ACOR, Bees
from nfs_torch.learning.swarms.evolution import DE, GA, IWO
from nfs_torch.learning.swarms.flocks import GWO, PSO, WOA, Bat, Firefly
from nfs_torch.learning.swarms.gbo import GBO
from nfs_torch.registry import PARTS, register

SWARMS: dict[str, type[Swarm]] = PARTS["swarm"]
for swarm in (GBO, PSO, DE, GA, GWO, WOA, Bat, Firefly, IWO, Bees, ABC, ACOR):
    register(swarm)

__all__ = [
    "ABC", "ACOR", "DE", "GA", "GBO", "GWO", "IWO", "PSO", "SWARMS", "WOA", "Bat", "Bees",
    "Firefly", "Swarm",
]  # fmt: skip
