"""The manual's table of skill over many basins: ``python -m scripts.benchmarks.basins``.

The development basins are read from ``NFS_REFERENCE_DATA``, laid out as docs/benchmarks.md says.
With ``--french``, the same table is made for the built-in French basins. Each row's scores are kept
in a file of the ``--out`` folder, and are not computed again while it is there.
"""

import os
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

import nfs_torch as nfs
from nfs_torch.data import Table, write_csv

SPLITS = {
    "gb": ("1996-01-01", "1998-01-01"),
    "us": ("1986-01-01", "1988-01-01"),
    "camels_fr": ("2009-01-01", "2011-01-01"),
}
TASKS: dict[str, tuple[dict[str, Any], str]] = {
    "1day": ({}, "persistence linear tsk water_balance lstm"),
    "7days": ({"horizon": [7], "known_weather": True}, "linear tsk water_balance lstm"),
    "simulation": ({"mode": "simulation"}, "linear tsk gr4j water_balance lstm regional_lstm"),
    "ungauged": ({"scheme": "ungauged", "folds": 4}, "linear water_balance regional_lstm"),
}


@cache
def basins(name: str) -> list[Table]:
    """One set of basins."""
    if name == "camels_fr":
        return nfs.read_tables(name)
    return nfs.read_tables(Path(os.environ["NFS_REFERENCE_DATA"]) / "basins" / name)


def scores(name: str, task: str, model: str, out: Path) -> pd.DataFrame:
    """A preset's scores on each basin and period, with its default settings and seed."""
    path = out / f"{name}-{task}-{model}.csv"
    if not path.exists():
        forecaster = nfs.Forecaster(model, "flow", split=SPLITS[name], **TASKS[task][0])
        results = nfs.benchmark({model: forecaster}, basins(name), seeds=1)
        write_csv(results.metrics[["series", "split", "nse", "kge", "coverage"]], path)
    return pd.read_csv(path, dtype={"series": str})
