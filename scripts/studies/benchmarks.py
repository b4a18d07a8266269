"""Studies on public benchmarks, where the published figures are for the same data."""

from typing import Any

import pandas as pd

import nfs_torch as nfs
from scripts.benchmarks import workloads
from scripts.studies.scoring import beside, held_out, preset


def housing(data: str) -> pd.DataFrame:
    """UCI's housing.data by ANFIS and ANFIS-GBO (2022), with a shuffled 30% to test.

    Flaws: the paper seems to split in file order, and runs wavelets over rows that have no order.
    """
    paper = {"fcm_anfis": (10.07, -0.06), "anfis_gbo": (4.17, 0.63)}
    return _plain(_read(data, 14, sep=r"\s+", header=None), paper)


def servo(data: str) -> pd.DataFrame:
    """UCI's servo.data by ANFIS and ANFIS-GBO (2022), with a shuffled 30% to test.

    Flaws: the paper's RRMSE of 0.03 is impossible at its R of 0.90.
    """
    paper = {"fcm_anfis": (0.58, 0.55), "anfis_gbo": (0.55, 0.90)}
    return _plain(_read(data, 5, header=None), paper)


def mackey_glass() -> pd.DataFrame:
    """Jang's (1993) task: x(t+6) from four lags, 16 bell rules, 500 rows to train and 500 to test.

    The published figure is MATLAB 2012b's, on its own integration of the series.
    Flaws: the series has no noise, so the task rewards a close fit and says little about rivers.
    """
    data = workloads.mackey_glass(1000)
    models = {
        "anfis": nfs.ANFISRegressor(membership="bell", validation_fraction=0, max_epochs=500),
        "linear": nfs.LinearRegressor(),
    }
    return beside(_split_at(500, models, data.x, data.y), ["rmse_over_sd"], {"anfis": [0.0111]})


def gas_furnace(data: str) -> pd.DataFrame:
    """Box and Jenkins's series J, a CSV of gas rate u and CO2 y: y(t) from u(t-4) and y(t-1).

    The last 30% tests. The published figures are those of the R package frbs.
    Flaws: they rest on one split, with 88 test rows.
    """
    u, y = _read(data, 2).to_numpy(float).T
    x = pd.DataFrame({"u": u[:-4], "y": y[3:-1]})
    models = {
        "anfis": nfs.ANFISRegressor(),
        "denfis": nfs.DENFISRegressor(),
        "linear": nfs.LinearRegressor(),
    }
    pairs = _split_at(int(0.7 * len(x)), models, x, y[4:])
    return beside(pairs, ["rmse"], {"anfis": [0.64], "denfis": [0.89]})


def _read(path: str, columns: int, **form: Any) -> pd.DataFrame:
    frame = pd.read_csv(path, **form)
    if frame.shape[1] != columns:
        raise ValueError(f"this study takes {columns} columns, but {path} has {frame.shape[1]}")
    return frame.set_axis([*(f"x{k}" for k in range(1, columns)), "y"], axis=1)


def _plain(frame: pd.DataFrame, paper: dict[str, tuple[float, float]]) -> pd.DataFrame:
    task = {"ordered": False, "split": [0.55, 0.15, 0.3]}
    pairs = {name: held_out(preset(name, "y", **task), frame) for name in [*paper, "linear"]}
    return beside(pairs, ["mae", "pearson_r"], paper)


def _split_at(row: int, models: dict[str, Any], x: Any, y: Any) -> dict[str, Any]:
    return {k: (y[row:], m.fit(x[:row], y[:row]).predict(x[row:])) for k, m in models.items()}
