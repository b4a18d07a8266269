"""The long tables that every comparison produces."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from nfs_torch.forecaster import Forecaster

_RESAMPLES = 1000
_SHOWN = ["nse", "kge", "rmse", "crps", "coverage", "brier", "parameters", "rules"]


@dataclass
class Results:
    """Forecasts and scores of several models on the same dates.

    Attributes:
        predictions: A row for each series, model, seed, issue time and lead time.
        metrics: A row for each series, model, seed, split and lead time.
        forecasters: Each model as fitted with the first seed.
        chosen: For each model, the number of the candidate that validated best.
        failures: The error of each model that could not be fitted.
        notes: What was left out of the data, and why.
    """

    predictions: pd.DataFrame
    metrics: pd.DataFrame
    forecasters: dict[str, Forecaster]
    chosen: dict[str, int] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def split(self) -> str:
        """The period that the leaderboard shows: the test period if there is one."""
        return "test" if (self.metrics["split"] == "test").any() else "validation"

    @property
    def best(self) -> str:
        """The model with the best validation skill. The test period has no say."""
        return min(
            self.forecasters, key=lambda name: misfit(self.metrics[self.metrics["model"] == name])
        )

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """A row for each model, best first, of means over the series, lead times and seeds.

        ``nse_sd`` is the spread over seeds. ``gap`` is the NSE less the top model's, and
        ``gap_low`` and ``gap_high`` bound it with 95% confidence by a moving-block bootstrap.
        ``fit_seconds`` is for one seed and all series.
        """
        shown = self.metrics[self.metrics["split"] == self.split]
        board = shown.groupby("model")[_SHOWN].mean()
        board = board.sort_values(
            ["nse", "rmse"], ascending=[False, True]
        )  # a dry river has no NSE
        held_out = self.metrics[self.metrics["split"] == "validation"]
        board.insert(
            1, "nse_sd", shown.groupby(["model", "seed"])["nse"].mean().groupby("model").std()
        )
        board.insert(2, "gap", board["nse"] - board["nse"].iloc[0])
        gaps = self._resampled_nse(list(board.index))
        for position, (name, level) in enumerate({"gap_low": 0.025, "gap_high": 0.975}.items(), 3):
            board.insert(position, name, np.quantile(gaps - gaps[0], level, axis=1))
        board.insert(5, "validation_nse", held_out.groupby("model")["nse"].mean())
        fits = {name: len(f.models_.predictors) for name, f in self.forecasters.items()}
        board["fit_seconds"] = shown.groupby("model")["fit_seconds"].mean() * pd.Series(fits)
        return board

    def _resampled_nse(self, models: list[str]) -> np.ndarray:
        """Each model's mean NSE on records made of random blocks, ``(models, resamples)``."""
        rows = self.predictions[self.predictions["split"] == self.split]
        rows = rows.assign(error=(rows["simulated"] - rows["observed"]) ** 2)
        scores = []
        for _, part in rows.groupby(["series", "lead"]):
            errors = part.pivot_table("error", "time", "model").reindex(columns=models).dropna()
            observed = part.groupby("time")["observed"].first()[errors.index]
            observed -= observed.mean()
            table = np.column_stack([errors, observed, observed**2])
            size = int(np.sqrt(len(table)))  # long enough to hold a flood and its recession
            if size < 2:
                continue
            totals = np.vstack([0 * table[:1], table.cumsum(0)])
            blocks = totals[size:] - totals[:-size]
            # One seed for all parts, so that lead times and gauges share their floods.
            picks = np.random.default_rng(0).random((_RESAMPLES, len(table) // size)) * len(blocks)
            sums = blocks[picks.astype(int)].sum(1).T
            variation = sums[-1] - sums[-2] ** 2 / (size * picks.shape[1])
            scores.append(1 - sums[:-2] / np.where(variation > 0, variation, np.nan))
        return np.mean(scores, 0) if scores else np.full((len(models), 1), np.nan)


def misfit(metrics: pd.DataFrame) -> tuple[float, float]:
    """What candidates are ranked by: validation NSE, and RMSE where that is undefined."""
    nse, rmse = metrics.loc[metrics["split"] == "validation", ["nse", "rmse"]].mean()
    return float(np.nan_to_num(-nse, nan=np.inf)), rmse
