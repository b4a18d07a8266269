"""Estimate the prior of the water balance's parameters from many catchments.

    python -m scripts.water_prior basins/gb 1998-01-01 basins/us 1988-01-01

Each folder of daily ``precip``, ``temp``, ``pet`` and ``flow``, in millimetres, is followed by the
date from which its records are kept for testing, and are not read. The mean and the covariance are
found by expectation-maximisation, and written into the package.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from nfs_torch import LevenbergMarquardt, WaterBalance
from nfs_torch.features.steps.simple import cycles
from nfs_torch.hydrology import water_balance
from nfs_torch.hydrology.calibration import FlowError

ROUNDS = 6
WARM_UP = 365
KEPT_CORRELATION = 0.85  # shrinks the correlations, of which there are more than catchments


def records(folder: str, end: str) -> list[torch.Tensor]:
    """The weather, the time of year and the flow of each catchment, up to a date."""
    found = []
    for path in sorted(Path(folder).glob("*.parquet")):
        frame = pd.read_parquet(path)
        frame = frame.set_index(pd.DatetimeIndex(frame["date"]))[lambda f: f.index < end]
        frame["year"] = cycles(frame.index)["year"]
        found.append(torch.tensor(frame[["precip", "temp", "pet", "year", "flow"]].to_numpy()))
    return found


def main(arguments: list[str]) -> None:
    """Estimate the prior and write it."""
    pairs = zip(arguments[::2], arguments[1::2], strict=True)
    data = torch.stack([record for pair in pairs for record in records(*pair)])
    data[:, :WARM_UP, -1] = torch.nan
    model, names = WaterBalance(), WaterBalance.parameter_names()
    mean, factor = torch.zeros(len(names)).double(), torch.eye(len(names)).double()
    model.prior = lambda: (mean, factor)
    for number in range(ROUNDS):
        fitted = mean.repeat(len(data), 1)
        error = FlowError(model, fitted, model.forcing(data[..., :4]), data[..., 4])
        costs = LevenbergMarquardt(tolerance=1e-3).minimize(error, 20)[-1]
        uncertainty = error.linearize()[0].inverse() * (costs / error.independent)[:, None, None]
        covariance = fitted.T.cov() + uncertainty.mean(0)
        covariance = covariance.diag().diag().lerp(covariance, KEPT_CORRELATION)
        mean, factor = fitted.mean(0), torch.linalg.cholesky(covariance)
        print(f"round {number + 1}: median cost {costs.median():.4f}")
    table = pd.DataFrame(np.column_stack([mean, factor]), names).round(3) + 0.0
    path = Path(water_balance.__file__).with_name(water_balance.PRIOR_FILE)
    table.to_csv(path, header=False, float_format="%g")


if __name__ == "__main__":
    main(sys.argv[1:])
