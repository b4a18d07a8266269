"""A trial, and the key by which a run recognises it again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from nfs_torch.data import Table
from nfs_torch.fingerprint import digest, fingerprint
from nfs_torch.forecaster import Forecaster
from nfs_torch.version import __version__

REPEATS = ("seed", "fold")
"""Labels that repeat a setting. A setting is ranked by its mean over them."""


@dataclass(frozen=True)
class Trial:
    """An unfitted forecaster, and the labels that tell it from the others in the tables."""

    forecaster: Forecaster
    labels: Mapping[str, Any] = field(default_factory=dict)

    @property
    def cells(self) -> dict[str, Any]:
        """The labels, with lists and mappings as text."""
        return {k: str(v) if isinstance(v, list | dict) else v for k, v in self.labels.items()}


def data_key(tables: Sequence[Table]) -> bytes:
    """A name that changes with any value of the data, and with the package's version."""
    parts = [__version__.encode()]
    for table in tables:
        described = table.name, list(table.frame), table.attributes, table.units, table.target
        parts += [
            repr(described).encode(),
            pd.util.hash_pandas_object(table.frame).to_numpy().tobytes(),
        ]
    return digest(*parts).encode()


def trial_key(forecaster: Forecaster, data: bytes) -> str:
    """A name that changes with any setting of a forecaster, and with its :func:`data_key`."""
    settings = forecaster.estimator, forecaster.interval, forecaster._features_key()
    return digest(data, fingerprint(settings).encode())
