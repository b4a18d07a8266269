"""From a CSV file to samples beside ``pandas.read_csv``, and the exhaustive Gamma test."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

from nfs_torch import Forecaster
from nfs_torch.features.gamma import best_subset
from scripts.benchmarks.timing import cpu_seconds, side_by_side


def csv_to_samples(rows: int, path: Path) -> None:
    """Print the time and the peak memory for a 15-minute record of four columns."""
    values = np.random.default_rng(0).gamma(2, 10, (rows, 4)).round(3)
    times = pd.date_range("1990", periods=rows, freq="15min", name="time")
    pd.DataFrame(values, times, ["rain", "temperature", "level", "Q"]).to_csv(path)
    calls = {
        "pandas": lambda: pd.read_csv(path),
        "samples": lambda: Forecaster(target="Q").prepare(path),
    }
    seconds = side_by_side(calls)
    tracemalloc.start()
    calls["samples"]()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    ratio = seconds["samples"] / seconds["pandas"]
    print(
        f"{rows:>9,} rows: {seconds['samples']:.3f} s, {ratio:.2f} times read_csv's "
        f"{seconds['pandas']:.3f} s; peak {peak / 2**20:.0f} MiB"
    )


def main() -> None:
    """Run both."""
    with tempfile.TemporaryDirectory() as folder:
        for rows in (100_000, 1_000_000):
            csv_to_samples(rows, Path(folder) / "record.csv")
    draws = np.random.default_rng(0)
    x = draws.random((3000, 10))
    y = np.sin(6 * x[:, 0]) + x[:, 1] + draws.normal(0, 0.1, 3000)
    seconds = cpu_seconds(lambda: best_subset(x, y))
    print(f"Gamma test of all 1,023 subsets of 10 candidates, 3,000 rows: {seconds:.1f} s")


if __name__ == "__main__":
    main()
