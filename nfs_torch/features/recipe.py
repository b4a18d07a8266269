"""From tables to windows and targets, by a recipe that is fixed on the training period."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from nfs_torch.data import Table, find_column
from nfs_torch.features.lags import Lagged
from nfs_torch.features.samples import Windows


class Issues(NamedTuple):
    """The times at which one series has all that a forecast needs.

    Attributes:
        rows: Their rows in the table.
        series: What the model reads, with gaps filled, ``(steps, columns)``.
        outside: For each, whether an input lies outside its training range.
    """

    rows: np.ndarray
    series: np.ndarray
    outside: np.ndarray


@dataclass(frozen=True)
class Recipe:
    """Which values a model sees at each issue time, and which it is to predict.

    A forecast is issued wherever every lag is present, whatever the model, so all models are
    scored on the same dates. Older gaps inside a long window read as the training mean.

    Attributes:
        target: The column to predict.
        leads: The lead times, in steps.
        lags: For each input column, how many steps back from its latest known value.
        ahead: How many steps after the issue time the inputs other than the target are known.
        attributes: The static attributes, which follow the columns.
        statistics: The training ``mean``, ``low`` and ``high`` of each column and attribute.
        step: The time step.
        units: The unit of each column that states one.
    """

    target: str
    leads: list[int]
    lags: dict[str, list[int]]
    ahead: int
    attributes: list[str]
    statistics: dict[str, list[float]]
    step: str | None
    units: dict[str, str]

    @property
    def columns(self) -> list[str]:
        """The names of a window's columns."""
        return [*self.lags, *self.attributes]

    def front(self, memory: Sequence[float]) -> Lagged:
        """The module that flattens windows, with a store of each input for each time constant."""
        lags = [(k, lag) for k, name in enumerate(self.columns) for lag in self.lags.get(name, [0])]
        return Lagged(lags, [(k, float(tau)) for k in range(len(self.lags)) for tau in memory])

    def input_names(self, front: Lagged) -> list[str]:
        """Names such as ``rain(t-1)`` for the outputs of :meth:`front`."""
        names = self.columns
        stores = zip(front.stores, front.time_constants.tolist(), strict=True)
        return [self._name(names[k], lag) for k, lag in front.lags] + [
            f"{names[int(k)]}(store {tau:.3g})" for (k, _), tau in stores
        ]

    def output_names(self) -> list[str]:
        """Names such as ``flow(t+1)`` for the targets."""
        return [at_time(self.target, lead) for lead in self.leads]

    def issues(self, table: Table, reads: str = "inputs") -> Issues:
        """Find a table's issue times, and the series for a model that ``reads`` those columns."""
        values = self._values(table)
        beyond = (values < self.statistics["low"]) | (values > self.statistics["high"])
        known = ~np.isnan(values)
        complete, outside = np.ones(len(values), bool), np.zeros(len(values), bool)
        for k, name in enumerate(self.columns):
            for lag in self.lags.get(name, [0]):
                complete &= shifted(known[:, k], -lag, False)
                outside |= shifted(beyond[:, k], -lag, False)
        series = np.where(known, values, self.statistics["mean"])
        return Issues(complete.nonzero()[0], self._select(series, table, reads), outside[complete])

    def windows(self, issues: Sequence[Issues], length: int, reads: str = "inputs") -> Windows:
        """The windows of several series, each of which starts from the training means."""
        start = self._select(np.array([self.statistics["mean"]]), None, reads)
        pieces, ends, offset = [], [], 0
        for part in issues:
            before = np.repeat(start, length - 1, 0)
            if reads == "inputs":  # attributes have no gaps to fill
                before[:, len(self.lags) :] = part.series[0, len(self.lags) :]
            pieces += [before, part.series]
            ends.append(part.rows + offset + length - 1)
            offset += length - 1 + len(part.series)
        series, last = (torch.from_numpy(np.concatenate(part)) for part in (pieces, ends))
        return Windows(series, last, length)

    def observed(self, table: Table) -> np.ndarray:
        """The target column; all NaN if the table has none, as a simulation's need not."""
        try:
            return self._column(table, self.target)
        except ValueError:
            if self.target in self.lags:
                raise
            return np.full(len(table.frame), np.nan)

    def at_leads(self, values: np.ndarray, rows: np.ndarray, missing: Any = np.nan) -> np.ndarray:
        """What a column holds at each lead time after the rows, ``(rows, leads)``."""
        return np.stack([shifted(values, lead, missing)[rows] for lead in self.leads], 1)

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return asdict(self)

    def _name(self, column: str, lag: int) -> str:
        return column if column in self.attributes else at_time(column, self._shift(column) - lag)

    def _shift(self, column: str) -> int:
        return 0 if column == self.target else self.ahead

    def _column(self, table: Table, name: str) -> np.ndarray:
        found = find_column(table, name)
        if table.units.get(found, self.units.get(name)) != self.units.get(
            name, table.units.get(found)
        ):
            raise ValueError(
                f"{found!r} is in {table.units[found]}, but the model learnt it in {self.units[name]}"
            )
        return table.frame[found].to_numpy(np.float64)

    def _values(self, table: Table) -> np.ndarray:
        if not _same_step(table.step, self.step) and len(table.frame) > 1:
            raise ValueError(f"the data have the step {table.step}, but the model has {self.step}")
        if missing := [name for name in self.attributes if name not in table.attributes]:
            raise ValueError(f"the series {table.name!r} lacks the attribute {missing[0]!r}")
        columns = [shifted(self._column(table, name), self._shift(name)) for name in self.lags]
        columns += [np.full(len(table.frame), table.attributes[name]) for name in self.attributes]
        return np.stack(columns, 1)

    def _select(self, series: np.ndarray, table: Table | None, reads: str) -> np.ndarray:
        if reads == "target":
            if self.target not in self.lags:
                raise ValueError(
                    "this model needs the target's past, which a simulation never sees"
                )
            return series[:, [self.columns.index(self.target)]]
        if reads == "season":
            times = pd.DatetimeIndex(["2001-01-01"]) if table is None else table.frame.index
            if not isinstance(times, pd.DatetimeIndex):
                raise ValueError("the seasonal mean needs a time column")
            return ((times.dayofyear - 1) / (365 + times.is_leap_year)).to_numpy()[:, None]
        return series


def at_time(name: str, offset: int) -> str:
    """``name(t)``, ``name(t-1)`` or ``name(t+1)``."""
    return f"{name}(t{offset:+d})" if offset else f"{name}(t)"


def shifted(values: np.ndarray, ahead: int, missing: Any = np.nan) -> np.ndarray:
    """At each row, the value that many rows later; earlier if ``ahead`` is negative."""
    result, size = np.full_like(values, missing), max(0, len(values) - abs(ahead))
    result[max(0, -ahead) :][:size] = values[max(0, ahead) :][:size]
    return result


def _same_step(first: str | None, second: str | None) -> bool:
    months = {"ME": "MS"}  # a month may be labelled by either end
    return months.get(str(first), first) == months.get(str(second), second)


def statistics_of(columns: Mapping[str, np.ndarray]) -> dict[str, list[float]]:
    """The ``statistics`` of a recipe, from each column's training values."""
    summaries = {"mean": np.nanmean, "low": np.nanmin, "high": np.nanmax}
    return {key: [float(f(v)) for v in columns.values()] for key, f in summaries.items()}
