"""Catchment models whose state is water: the fuzzy water balance and GR4J."""

from nfs_torch.hydrology.catchment import Catchment, Simulation
from nfs_torch.hydrology.gr4j import GR4J
from nfs_torch.hydrology.water_balance import WaterBalance

__all__ = ["GR4J", "Catchment", "Simulation", "WaterBalance"]
