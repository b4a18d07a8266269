"""Every class that a model file may name. Nothing else is ever built from a file."""

from importlib import import_module
from typing import Any

# Searched in order, so that a bare layer loads without pandas.
_HOMES = (
    "fuzzy",
    "fuzzy.antecedents.focus",
    "baselines",
    "learning.heads",
    "features.lags",
    "features.scaling",
    "features.recipe",
    "forecaster.intervals",
    "forecaster.predictor",
    "features.steps",
    "learning.online",
    "realtime",
)


def part_named(name: str) -> Any:
    """The class of this package that has this name and a ``spec`` method, or ``None``."""
    for home in _HOMES:
        part = getattr(import_module(f"nfs_torch.{home}"), name, None)
        if isinstance(part, type) and hasattr(part, "spec"):
            return part
    return None
