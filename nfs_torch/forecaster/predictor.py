"""Everything that a forecast needs once the fitting is done. This is what a model file holds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from nfs_torch.data import Table
from nfs_torch.data.series import pick
from nfs_torch.data.table import listed
from nfs_torch.features.lags import Lagged
from nfs_torch.features.recipe import IssueTimes, Recipe
from nfs_torch.features.samples import Windows, evaluate
from nfs_torch.features.splits import SPLITS, Periods, periods
from nfs_torch.forecaster.intervals import Spread
from nfs_torch.fuzzy.inspection import silent_rows
from nfs_torch.model.heads import ExceedanceHead

LEVELS = np.linspace(0.01, 0.99, 50)
"""The levels at which every model's distribution is scored."""

FLAGS = ("", "outside training range", "short history", "no rule fired")
"""What may be wrong with a forecast. The last that applies is given."""

_SETTLING = 3  # time constants, after which a store has 95% of its level from real data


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
        model: Maps windows to forecasts, before the recipe's inverse transform if it has one. Its
            last module is the head.
        reads: Which columns the windows hold.
        window: Their length.
        floor: The least possible forecast, or ``None``.
        threshold: The level above which the target counts as a flood.
        interval: The probability that the prediction intervals are to hold.
        starts: Which stretches of the record trained, validated and tested it.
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
        starts: Periods,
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
        """Fit the spread to the validation samples, whose targets are on the model's scale."""
        simulated = self._in_units(evaluate(self.model, windows))
        broken = ~simulated.isfinite().all(1)
        if broken.all() or (broken.any() and (broken & ~silent_rows(self.model, windows)).any()):
            raise ValueError("training diverged: the forecasts are not finite; try a lower lr")
        self.spread = Spread.fit(
            simulated, torch.from_numpy(self.recipe.to_units(observed.numpy()))
        )

    def forecast(self, table: Table, raw: Tensor | None = None) -> Forecasts:
        """Forecast from every time at which the table holds all the lags.

        Args:
            table: The series.
            raw: What the model would give its head at those times, if that is already known.
        """
        recipe, head = self.recipe, self.model[-1]
        issues = recipe.issues(table, self.reads)
        windows = recipe.windows([issues], self.window, self.reads)
        raw = evaluate(self.model[:-1], windows) if raw is None else raw
        simulated = self._in_units(head(raw))
        tail = (1 - self.interval) / 2
        levels = torch.tensor([tail, 1 - tail, *LEVELS], dtype=torch.float64)
        quantiles = head.quantiles(raw, levels)  # type: ignore[operator]
        if quantiles is None:
            assert self.spread is not None
            quantiles = self._floored(self.spread(simulated, levels))
        else:
            quantiles = self._in_units(quantiles)
        quantiles = quantiles.flatten(0, 1).numpy()
        if isinstance(head, ExceedanceHead):
            probability = head.probability(raw).flatten().numpy()
        else:
            above = (quantiles[:, 2:] > self.threshold).mean(1)
            probability = above + 0 * quantiles[:, 0]  # NaN where the forecast is

        leads = np.array(recipe.leads)
        times = table.frame.index.append(table.future(leads[-1]))
        rows = (issues.rows[:, None] + leads).ravel()
        faults = silent_rows(self.model, windows).numpy(), self._is_short(issues), issues.outside
        flags = np.select(faults, [3, 2, 1])
        frame = pd.DataFrame(
            {
                "series": table.name,
                "split": pd.Index(SPLITS).array.take(periods(table, self.starts, leads[-1])[rows]),
                "issue_time": times[issues.rows.repeat(len(leads))],
                "time": times[rows],
                "lead": np.tile(leads, len(issues.rows)),
                "observed": recipe.at_leads(recipe.observed(table), issues.rows).ravel(),
                "simulated": simulated.flatten().numpy(),
                "lower": quantiles[:, 0],
                "upper": quantiles[:, 1],
                "flood_probability": probability,
                "flag": pd.Index(FLAGS).array.take(flags.repeat(len(leads))),
            }
        )
        return Forecasts(frame, rows, quantiles[:, 2:])

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        names = "recipe model reads window floor threshold interval starts spread fit_seconds"
        return {name: getattr(self, name) for name in names.split()}

    def _is_short(self, issues: IssueTimes) -> np.ndarray:
        """Whether each forecast's history starts too late, or is mostly gaps."""
        needed = steps_remembered(self.model, self.window)
        known = np.concatenate([[0], issues.known.cumsum()])
        ends = issues.rows + 1
        recent = known[ends] - known.take(ends - needed, mode="clip")
        starved = (known[ends] < needed) | (recent < needed / 2)
        return ~issues.whole | (starved & (needed > 1))

    def _in_units(self, outputs: Tensor) -> Tensor:
        return self._floored(torch.from_numpy(self.recipe.to_units(outputs.numpy())))

    def _floored(self, values: Tensor) -> Tensor:
        return values if self.floor is None else values.clamp_min_(self.floor)


def steps_remembered(model: nn.Module | None, window: int) -> int:
    """How many steps a model's stores need to settle, or else the length of its window."""
    fronts = [part for part in model.modules() if isinstance(part, Lagged)] if model else []
    if not fronts:
        return window
    longest = max(fronts[0].time_constants.detach().flatten().tolist(), default=0)
    return min(window, max(1, round(_SETTLING * longest)))


class SeriesModels(nn.Module):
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

    def for_series(self, table: Table) -> Predictor:
        """The predictor for a series."""
        if len(self.predictors) == 1:
            return self.predictors[0]
        try:
            return self.predictors[self.names.index(pick(self.names, [table.name])[0])]
        except ValueError:
            names = listed(self.names)
            raise ValueError(f"there is no model for {table.name!r}, only for {names}") from None

    def later_reading(self, options: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
        """The options and the date format that :func:`~nfs_torch.data.later.read_later` takes."""
        recipe = self.predictors[0].recipe
        undated = {"time": "none"} if recipe.plain else {}
        return undated | options, recipe.shown.get("date_format")

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        texts = {"names": self.names, "reading": self.reading, "notes": self.notes}
        return {"predictors": list(self.predictors)} | texts
