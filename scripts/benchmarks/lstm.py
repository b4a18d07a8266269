"""Our LSTM beside NeuralHydrology's, in simulation, on one thread.

``python -m scripts.benchmarks.lstm single [FOLDER]`` fits an LSTM to each of three British basins.
``FOLDER`` is a checkout of another version, such as 0.2.0, which then takes its turn too.
``python -m scripts.benchmarks.lstm regional`` fits one to every fourth British basin together.
The basins are read from ``NFS_REFERENCE_DATA``. A time is the CPU's, for fitting and scoring.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import pandas as pd
import torch

import nfs_torch as nfs

SPLIT = "1996-01-01", "1998-01-01"
# LSTM steps for the peer: our preset's seeds, epochs, basins and days, with a longer warm-up.
BUDGET = 3 * 30 * 24 * 3650 * 2
NETWORK = {"model": "cudalstm", "hidden_size": 64, "initial_forget_bias": 3, "output_dropout": 0.4}
PEER_RUNS: dict[str, dict[str, Any]] = {
    "NeuralHydrology": {"seq_length": 365, "predict_last_n": 1, "batch_size": 128},
    "NeuralHydrology, 365 targets": {"seq_length": 730, "predict_last_n": 365, "batch_size": 8},
}  # fmt: skip


def ours(paths: list[Path]) -> list[float]:
    """The test NSE of each basin."""
    if paths[1:]:
        data: Any = nfs.read_tables(paths[0].parent, gauges=[path.stem for path in paths])
        model: Any = "regional_lstm"
    else:  # in words that 0.2.0 knows too
        data, model = nfs.read_table(paths[0]), nfs.NetworkRegressor({"lstm": {}, "linear": {}})
    forecaster = nfs.Forecaster(model, "flow", mode="simulation", split=SPLIT).fit(data)
    return forecaster.score(data).query("split == 'test'")["nse"].tolist()


def peer(paths: list[Path], settings: dict[str, Any]) -> list[float]:
    """The same from NeuralHydrology. It keeps its last epoch, so it trains on validation too."""
    from neuralhydrology.evaluation import get_tester
    from neuralhydrology.training.train import start_training
    from neuralhydrology.utils.config import Config

    with tempfile.TemporaryDirectory() as name:
        folder, epochs = Path(name), 20
        attributes = _write_for_peer(paths, folder)
        if paths[1:]:
            steps = epochs * settings["batch_size"] * settings["seq_length"]
            settings = settings | {"max_updates_per_epoch": round(BUDGET / steps)}
            settings |= {"static_attributes": attributes}
        periods = {"train": ("01/01/1986", "31/12/1997"), "test": ("01/01/1998", "31/12/2008")}
        for period, (start, end) in periods.items():
            dates = {f"{period}_start_date": start, f"{period}_end_date": end}
            settings = settings | dates | {f"{period}_basin_file": folder / "basins.txt"}
        data = {"dataset": "generic", "data_dir": folder, "run_dir": folder}
        columns = {"dynamic_inputs": ["precip", "temp", "pet"], "target_variables": ["flow"]}
        training = {"epochs": epochs, "learning_rate": {0: 0.01, 10: 0.005, 16: 0.001}}
        training |= {"optimizer": "Adam", "loss": "NSE", "clip_gradient_norm": 1, "seed": 0}
        rest = {"experiment_name": "peer", "device": "cpu", "head": "regression", "verbose": 0}
        rest |= {"log_tensorboard": False, "num_workers": 0, "clip_targets_to_zero": ["flow"]}
        config = Config(NETWORK | settings | data | columns | training | rest)
        start_training(config)
        config.update_config({"predict_last_n": 1, "seq_length": 365, "batch_size": 256})
        tester = get_tester(config, config.run_dir, "test", init_model=True)
        found = tester.evaluate(save_results=False, metrics=["NSE"])
    return [float(found[path.stem]["1D"]["NSE"]) for path in paths]


def _write_for_peer(paths: list[Path], folder: Path) -> list[str]:
    """Lay the basins out as NeuralHydrology's generic data set, and name their attributes."""
    for part in ("time_series", "attributes"):
        (folder / part).mkdir()
    for path in paths:
        series = pd.read_parquet(path).astype({"date": "M8[ns]"}).set_index("date").to_xarray()
        series.to_netcdf(folder / "time_series" / f"{path.stem}.nc")
    (folder / "basins.txt").write_text("\n".join(path.stem for path in paths))
    table = pd.read_csv(paths[0].with_name("attributes.csv"), dtype={"id": str}, index_col="id")
    table = table.loc[[path.stem for path in paths]].select_dtypes("number").dropna(axis=1)
    table = table.loc[:, table.nunique() > 1]
    table.to_csv(folder / "attributes" / "attributes.csv")
    return list(table)


def measure(who: str, paths: list[Path]) -> dict[str, Any]:
    """One run's CPU seconds and scores, once its libraries are loaded."""
    torch.set_num_threads(1)
    __import__("neuralhydrology.training.train" if who in PEER_RUNS else "lightning")
    start = time.process_time()
    with redirect_stdout(sys.stderr):
        scores = peer(paths, PEER_RUNS[who]) if who in PEER_RUNS else ours(paths)
    return {"seconds": time.process_time() - start, "NSE": scores}


def main(part: str, *more: str) -> None:
    """Print a line for each run, and then the medians."""
    if part == "--measure":
        return print(json.dumps(measure(more[0], [*map(Path, more[1:])])))
    paths = sorted(Path(os.environ["NFS_REFERENCE_DATA"]).glob("basins/gb/*.parquet"))
    groups = {"single": [[path] for path in paths[16::32]], "regional": [paths[::4]]}[part]
    peers = list(PEER_RUNS)[: 1 if part == "single" else None]
    here = Path(__file__).parents[2]
    runs = {"ours": here} | {name: Path(name) for name in more} | dict.fromkeys(peers, here)
    rows = []
    for group in groups:
        for who, folder in runs.items():
            command = [sys.executable, "-P", __file__, "--measure", who, *group]
            places = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
            found = json.loads(
                subprocess.check_output(command, env=os.environ | {"PYTHONPATH": places})
            )
            rows += [(who, found["seconds"], nse) for nse in found["NSE"]]
            nse = pd.Series(found["NSE"]).median()
            print(f"{who:40}{found['seconds']:8.1f} s, NSE {nse:.3f}", flush=True)
    table = pd.DataFrame(rows, columns=["run", "seconds", "NSE"]).groupby("run", sort=False)
    print(f"\nMedians:\n{table.median().to_string(float_format='{:.3f}'.format)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
