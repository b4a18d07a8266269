"""The skill of the default settings on tables. Name parts to run only those.

Tables that cannot be bundled are read from the folder that ``NFS_REFERENCE_DATA`` names, laid
out as docs/benchmarks.md says. Without it, those are skipped.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nfs_torch as nfs
from scripts.benchmarks.workloads import mackey_glass

REFERENCE = Path(os.environ["NFS_REFERENCE_DATA"]) if os.getenv("NFS_REFERENCE_DATA") else None
SPLITS = ShuffleSplit(5, test_size=0.3, random_state=0)


def show(title: str, table: pd.DataFrame) -> None:
    """Print a titled table."""
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format)}", flush=True)


def uci_tables() -> dict[str, tuple[pd.DataFrame, pd.Series]]:
    """The inputs and the target of each UCI table, if the reference data are there."""
    data = {}
    files = ["housing.data", "servo.data", "concrete.txt", "energy.txt", "yacht.txt"]
    for name in [*files, "airfoil_self_noise.dat"] if REFERENCE else []:
        frame = nfs.read_table(REFERENCE / "tabular" / name).frame
        data[Path(name).stem] = pd.get_dummies(frame.iloc[:, :-1], dtype=float), frame.iloc[:, -1]
    return data


def tables() -> None:
    """RMSE on regression tables."""
    data = {"diabetes": load_diabetes(return_X_y=True, scaled=False), **uci_tables()}
    models = {
        "tsk": nfs.TSKRegressor(),
        "boosting": HistGradientBoostingRegressor(),
        "ridge": make_pipeline(StandardScaler(), Ridge()),
    }
    scoring = {"cv": SPLITS, "scoring": "neg_root_mean_squared_error", "error_score": "raise"}
    rmse = pd.DataFrame(
        {
            name: {key: -cross_val_score(model, *xy, **scoring).mean() for key, xy in data.items()}
            for name, model in models.items()
        }
    )
    if REFERENCE:
        rmse.loc["geometric mean, without diabetes"] = np.exp(np.log(rmse.iloc[1:]).mean())
    show("RMSE", rmse)


def jang() -> None:
    """Jang's Mackey-Glass task."""
    data = mackey_glass(1000)
    model = nfs.ANFISRegressor(membership="bell", max_epochs=500, validation_fraction=0)
    errors = model.fit(data.x[:500], data.y[:500]).predict(data.x[500:]) - data.y[500:]
    print(f"\nMackey-Glass RMSE/SD: {np.sqrt(np.mean(errors**2)) / data.y[500:].std():.4f}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = {part.__name__: part for part in (jang, tables)}
    for name in sys.argv[1:] or parts:
        parts[name]()
