"""Everything that a forecast needs once the fitting is done. This is what a model file holds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from nfs_torch.data import Table
from nfs_torch.data.table import listed
from nfs_torch.features.recipe import Recipe
from nfs_torch.features.samples import Windows, evaluate
from nfs_torch.features.splits import SPLITS, Boundary, periods
from nfs_torch.forecaster.intervals import Spread
from nfs_torch.fuzzy.inspection import silent_rows
from nfs_torch.learning.heads import ExceedanceHead

LEVELS = np.linspace(0.01, 0.99, 50)
"""The levels at which every model's distribution is scored."""

FLAGS = ("", "outside training range", "no rule fired")


class Forecasts(NamedTuple):
    """One series' forecasts, a row for each issue time and lead time.

    Attributes:
        frame: The dated values.
        rows: The row of the table that each is for, which may lie beyond its end.
        quantiles: The distribution of each at ``LEVELS``.
    """

    frame: pd.DataFrame
    rows: np.ndarray
    quantiles: np.ndarray


class Predictor(nn.Module):
    """A fitted model with its recipe.

    Args:
        recipe: Turns a table into windows.
        model: Maps windows to forecasts in the user's units; its last module is the head.
        reads: Which columns the windows hold.
        window: Their length.
        floor: The least possible forecast, or ``None``.
        threshold: The level above which the target counts as a flood.
        interval: The probability that the prediction intervals are to hold.
        starts: Where the validation and the test period began.
        spread: The calibrated errors.
        fit_seconds: How long the fit took.
    """

    def __init__(
        self,
        recipe: Recipe,
        model: nn.Sequential,
        reads: str,
        window: int,
        floor: float | None,
        threshold: float,
        interval: float,
        starts: list[Boundary],
        spread: Spread | None = None,
        fit_seconds: float = 0.0,
    ) -> None:
        super().__init__()
        self.recipe, self.model, self.reads, self.window = recipe, model, reads, window
        self.floor, self.threshold, self.interval = floor, threshold, interval
        self.starts, self.spread, self.fit_seconds = starts, spread, fit_seconds

    def windows(self, table: Table) -> tuple[Windows, np.ndarray]:
        """What the model reads at each issue time of a table, and the rows of those times."""
        issues = self.recipe.issues(table, self.reads)
        return self.recipe.windows([issues], self.window, self.reads), issues.rows

    def calibrate(self, windows: Windows, observed: Tensor) -> None:
        """Fit the spread to the validation period."""
        simulated = self._floored(evaluate(self.model, windows))
        if not simulated.isfinite().all():
            raise ValueError("training diverged: the forecasts are not finite; try a lower lr")
        self.spread = Spread.fit(simulated, observed)

    def forecast(self, table: Table) -> Forecasts:
        """Forecast from every time at which the table holds all the lags."""
        recipe, head = self.recipe, self.model[-1]
        issues = recipe.issues(table, self.reads)
        windows = recipe.windows([issues], self.window, self.reads)
        raw = evaluate(self.model[:-1], windows)
        simulated = self._floored(head(raw))
        tail = (1 - self.interval) / 2
        levels = torch.tensor([tail, 1 - tail, *LEVELS])
        quantiles = head.quantiles(raw, levels)  # type: ignore[operator]
        if quantiles is None:
            assert self.spread is not None
            quantiles = self.spread(simulated, levels)
        quantiles = self._floored(quantiles).flatten(0, 1).numpy()
        if isinstance(head, ExceedanceHead):
            probability = head.probability(raw).flatten().numpy()
        else:
            probability = (quantiles[:, 2:] > self.threshold).mean(1)

        leads = np.array(recipe.leads)
        times = table.frame.index.append(table.future(leads[-1]))
        rows = (issues.rows[:, None] + leads).ravel()
        flags = np.where(silent_rows(self.model, windows), 2, issues.outside)
        frame = pd.DataFrame(
            {
                "series": table.name,
                "split": np.take(SPLITS, periods(table, self.starts, leads[-1])[rows]),
                "issue_time": times[issues.rows.repeat(len(leads))],
                "time": times[rows],
                "lead": np.tile(leads, len(issues.rows)),
                "observed": recipe.at_leads(recipe.observed(table), issues.rows).ravel(),
                "simulated": simulated.flatten().numpy(),
                "lower": quantiles[:, 0],
                "upper": quantiles[:, 1],
                "flood_probability": probability,
                "flag": np.take(FLAGS, flags.repeat(len(leads))),
            }
        )
        return Forecasts(frame, rows, quantiles[:, 2:])

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        names = "recipe model reads window floor threshold interval starts spread fit_seconds"
        return {name: getattr(self, name) for name in names.split()}

    def _floored(self, values: Tensor) -> Tensor:
        return values if self.floor is None else values.clamp_min(self.floor)


class Fleet(nn.Module):
    """One predictor for every series, or one that serves them all.

    Args:
        predictors: The predictors.
        names: The series of each, if there are several.
        reading: The options with which the training data were read.
        notes: What was left out of those data, and why.
    """

    def __init__(
        self,
        predictors: Sequence[Predictor],
        names: Sequence[str],
        reading: dict[str, Any],
        notes: Sequence[str],
    ) -> None:
        super().__init__()
        self.predictors: Any = nn.ModuleList(predictors)
        self.names, self.reading, self.notes = list(names), reading, list(notes)

    def serving(self, table: Table) -> Predictor:
        """The predictor for a series."""
        if len(self.predictors) == 1:
            return self.predictors[0]
        if table.name not in self.names:
            raise ValueError(f"there is no model for {table.name!r}, only for {listed(self.names)}")
        return self.predictors[self.names.index(table.name)]

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        texts = {"names": self.names, "reading": self.reading, "notes": self.notes}
        return {"predictors": list(self.predictors)} | texts
