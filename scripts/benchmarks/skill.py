"""The skill of the default settings. Name parts to run only those.

Records that cannot be bundled are read from the folder that ``NFS_REFERENCE_DATA`` names, laid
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
from nfs_torch.data import RECORDS
from scripts.benchmarks.timing import side_by_side
from scripts.benchmarks.workloads import mackey_glass

REFERENCE = Path(os.environ["NFS_REFERENCE_DATA"]) if os.getenv("NFS_REFERENCE_DATA") else None
LSTM = {"lstm": {}, "linear": {}}
SPLITS = ShuffleSplit(5, test_size=0.3, random_state=0)


def show(title: str, table: pd.DataFrame) -> None:
    """Print a titled table."""
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format)}", flush=True)


def rivers() -> None:
    """One day ahead, three seeds, no tuning."""
    tables = [nfs.load_record(name) for name, record in RECORDS.items() if record.step == "D"]
    if REFERENCE:
        tables.append(nfs.read_table(REFERENCE / "camels_us", gauges=["01031500"]))
        tables.append(nfs.read_table(REFERENCE / "caravan"))
    models = {
        "tsk": nfs.TSKRegressor(),
        "lstm": nfs.NetworkRegressor(LSTM),
        "linear": nfs.LinearRegressor(),
        "persistence": nfs.Persistence(),
    }
    forecasters = {name: nfs.Forecaster(model) for name, model in models.items()}
    metrics = pd.concat(nfs.benchmark(forecasters, table).metrics for table in tables)
    test = metrics[metrics["split"] == "test"]
    for score in ("nse", "fit_seconds", "coverage"):
        show(
            score, test.pivot_table(score, "series", "model", sort=False, margins=True).iloc[:, :-1]
        )


def simulation() -> None:
    """Weather alone on CAMELS 01031500, tested from October 1995, three seeds."""
    if not REFERENCE:
        return
    table = nfs.read_table(REFERENCE / "camels_us", gauges=["01031500"])
    models = {"tsk": nfs.TSKRegressor(), "linear": nfs.LinearRegressor()}
    split = ("1992-10-01", "1995-10-01")
    forecasters = {n: nfs.Forecaster(m, mode="simulation", split=split) for n, m in models.items()}
    board = nfs.benchmark(forecasters, table).leaderboard
    show("simulation", board[["nse", "nse_sd", "kge", "coverage", "fit_seconds"]])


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


def overhead() -> None:
    """Our LSTM's fit against a bare torch loop with the same network, batches and clipping."""
    x, y, epochs = torch.randn(2560, 30, 5), torch.randn(2560, 1), 10
    ours = nfs.NetworkRegressor(LSTM, max_epochs=epochs, validation_fraction=0, device="cpu")

    def bare() -> None:
        lstm, last = torch.nn.LSTM(5, 64, batch_first=True), torch.nn.Linear(64, 1)
        parameters = [*lstm.parameters(), *last.parameters()]
        optimizer = torch.optim.Adam(parameters, lr=0.003)
        for _ in range(epochs):
            for rows in torch.randperm(len(y)).split(128):
                optimizer.zero_grad()
                state = torch.nn.functional.dropout(lstm(x[rows])[0][:, -1], 0.1)
                torch.nn.functional.mse_loss(last(state), y[rows]).backward()
                torch.nn.utils.clip_grad_norm_(parameters, 1.0)
                optimizer.step()

    times = side_by_side({"ours": lambda: ours.fit(x.numpy(), y.numpy()), "bare": bare})
    print(f"\nLSTM fit over a bare loop: {times['ours'] / times['bare']:.2f}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = {part.__name__: part for part in (jang, tables, simulation, rivers, overhead)}
    for name in sys.argv[1:] or parts:
        parts[name]()
