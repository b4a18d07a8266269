"""From tables to windows and targets, by a recipe that is fixed on the training period."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from nfs_torch.data import Table, find_column
from nfs_torch.data.axis import length, parse_step
from nfs_torch.data.table import normalize_name
from nfs_torch.features.categories import mark_of
from nfs_torch.features.classes import class_numbers
from nfs_torch.features.columns import attribute_of, has_column, name_in, numbers_of, of_series
from nfs_torch.features.gaps import can_bridge, estimates
from nfs_torch.features.lags import Lagged
from nfs_torch.features.offsets import at_any_lag, at_time, shifted, unbroken
from nfs_torch.features.samples import Windows
from nfs_torch.features.screening import Limits, Screened
from nfs_torch.features.steps import Step
from nfs_torch.features.steps.simple import cycles
from nfs_torch.features.transforms import Transform
from nfs_torch.registry import register

MAX_INPUTS = 5_000  # of a model that takes flat rows


class IssueTimes(NamedTuple):
    """The times at which one series has all that a forecast needs.

    Attributes:
        rows: Their rows in the table.
        series: What the model reads, with gaps filled, ``(steps, columns)``.
        outside: For each, whether an input lies outside its training range.
        whole: For each, whether the feature steps met no gap, nor the start of the record.
        known: For every row of the table, whether it has all the columns.
        estimated: For each, whether an estimate stands in for a lag that is blank or set aside.
        signed: For each, whether the target has had a negative reading by then.
        first_seen: For each row with a reading that only the next one confirmed, what the model
            read there at the time, in place of that row of ``series``.
    """

    rows: np.ndarray
    series: np.ndarray
    outside: np.ndarray
    whole: np.ndarray
    known: np.ndarray
    estimated: np.ndarray
    signed: np.ndarray
    first_seen: dict[int, np.ndarray]

    def take(self, kept: np.ndarray) -> "IssueTimes":
        """Some of the issue times."""
        names = "rows", "outside", "whole", "estimated", "signed"
        return self._replace(**{name: getattr(self, name)[kept] for name in names})

    def beside(self, others: Sequence["IssueTimes"]) -> "IssueTimes":
        """These issue times, with the series of some others side by side as their series."""
        first_seen = {
            row: np.concatenate([own.first_seen.get(row, own.series[row]) for own in others])
            for row in sorted({row for own in others for row in own.first_seen})
        }
        return self._replace(series=np.hstack([o.series for o in others]), first_seen=first_seen)


@register
@dataclass(frozen=True)
class Recipe:
    """Which values a model sees at each issue time, and which it is to predict.

    A forecast is scored wherever every lag of the file's columns is present, whatever the model
    and the steps, so all are scored on the same dates. One that cannot be scored yet waits only
    for the ``needed`` columns. Across a short gap, or a reading that was set aside, a forecast is
    issued from estimates, and is neither learnt from nor scored.

    Attributes:
        target: The column to predict.
        leads: The lead times, in steps.
        lags: For each input column, how many steps back from its latest known value.
        ahead: How many steps after the issue time the inputs other than the target are known.
            With known weather it is the longest lead time; see :attr:`sees_past_a_target`.
        means: The training mean of each input column.
        step: The time step.
        units: The unit of each column that states one.
        attributes: The static attributes, which follow the features.
        categories: For each input that marks a category, its text column and its label.
        plain: Whether the rows have no order, so that inputs and target share a row.
        steps: The fitted feature steps.
        features: The lags of each column that the steps give.
        origins: The input column that each feature comes from. A mixture of several is its own
            origin, and a calendar term has none.
        statistics: The training ``mean``, ``low`` and ``high`` of each feature and attribute.
        transform: The scale on which the model learns the target.
        shown: The reading options that the training data settled; see ``Table.shown``.
        zone: Their time zone, in which the time of day is told.
        limits: For each training series, what each column's readings are screened by.
        autocorrelations: Of each input column, for estimates in its gaps. Without them, gaps read
            as the training mean, and no forecast is issued while a lag is missing.
        attribute_fills: For each training series that lacks attributes, their stand-ins.
        heeds_sign: Whether a negative reading of the target lifts the floor from then on.
        classes: The labels of a target that holds classes. It is then read as their positions.
        takes_gaps: Whether the missing inputs of a plain table reach the model, as NaN. Otherwise
            a row that lacks one gets no prediction.
        sample_weight: The column of a plain table that says how much each row counts in the fit.
    """

    target: str
    leads: list[int]
    lags: dict[str, list[int]]
    ahead: int
    means: dict[str, float]
    step: str | None
    units: dict[str, str]
    attributes: list[str]
    categories: dict[str, list[str]]
    plain: bool
    steps: list[Step] = field(default_factory=list)
    features: dict[str, list[int]] = field(default_factory=dict)
    origins: dict[str, str | None] = field(default_factory=dict)
    statistics: dict[str, list[float]] = field(default_factory=dict)
    transform: Transform | None = None
    shown: dict[str, Any] = field(default_factory=dict)
    zone: str | None = None
    limits: dict[str, dict[str, Limits]] = field(default_factory=dict)
    autocorrelations: dict[str, float] = field(default_factory=dict)
    attribute_fills: dict[str, dict[str, float]] = field(default_factory=dict)
    heeds_sign: bool = False
    classes: list[str] = field(default_factory=list)
    takes_gaps: bool = False
    sample_weight: str | None = None

    @property
    def columns(self) -> list[str]:
        """The names of a window's columns."""
        return [*self.features, *self.attributes]

    @property
    def needed(self) -> list[str]:
        """The input columns that new data must hold: all but those that a selection dropped."""
        origins = {origin for origin in self.origins.values() if origin}
        if not origins or not origins <= set(self.lags):  # a mixture may hold any of them
            return list(self.lags)
        return [name for name in self.lags if name in origins or name == self.target]

    @property
    def reach(self) -> int:
        """How many earlier rows a feature's value depends on."""
        return sum(step.reach for step in self.steps)

    @property
    def longest_lag(self) -> int:
        """The furthest that an input is taken from the past."""
        return max(map(max, self.lags.values()))

    @property
    def sees_past_a_target(self) -> bool:
        """Whether the weather is known beyond the target time of the shorter leads.

        A model then has to keep that weather from them, or read ``"leads"``: the columns of
        :meth:`for_lead` for every lead time, side by side.
        """
        return self.ahead > self.leads[0]

    def for_lead(self, lead: int) -> "Recipe":
        """The recipe of one lead time, whose known weather ends at its own target time."""
        return replace(self, leads=[lead], ahead=min(lead, self.ahead))

    def front(self, memory: Sequence[float]) -> Lagged:
        """The module that flattens windows, with a store of each input for each time constant."""
        lags = [(k, lag) for k, name in enumerate(self.columns) for lag in self._lags_of(name)]
        stored = [k for k, name in enumerate(self.features) if self.origins[name]]
        stores = [(k, float(tau)) for k in stored for tau in memory]
        if (count := len(lags) + len(stores)) > MAX_INPUTS:
            raise ValueError(f"that makes {count:,} inputs, past the limit of {MAX_INPUTS:,}")
        return Lagged(lags, stores)

    def input_names(self, front: Lagged) -> list[str]:
        """Names such as ``rain(t-1)`` for the outputs of :meth:`front`."""
        names = self.columns
        stores = zip(front.stores, front.time_constants.tolist(), strict=True)
        return front.names(
            [self.input_name(names[k], lag) for k, lag in front.lags],
            [f"{names[int(k)]}(store {tau:.3g})" for (k, _), tau in stores],
        )

    def input_name(self, column: str, lag: int) -> str:
        """The name of one lag of one of the ``columns``."""
        origin = self.origins.get(column)
        return column if self.plain or not origin else at_time(column, self._shift(origin) - lag)

    def output_names(self) -> list[str]:
        """Names such as ``flow(t+1)`` for the targets, or those of the classes."""
        if self.classes:
            return self.classes
        return [self.target if self.plain else at_time(self.target, lead) for lead in self.leads]

    def readings(self, table: Table, name: str) -> np.ndarray:
        """One column as the table gives it, or all NaN if the table lacks it."""
        if not self._holds(table, name):
            return np.full(len(table.frame), np.nan)
        return self._column(table, name)

    def screened(self, table: Table, name: str) -> Screened:
        """One column without its impossible readings. Only the target of a simulation may lack."""
        values = self._column(table, name) if name in self.lags else self.readings(table, name)
        only = next(iter(self.limits.values())) if len(self.limits) == 1 else {}
        limits = only or of_series(self.limits, table, {})
        if name not in limits:
            return Screened.untouched(values)

        def storms() -> np.ndarray:
            others = [n for n in self.needed if n in limits and n not in (name, self.target)]
            each = [
                limits[n].storms(self.readings(table, n)) for n in others if limits[n].is_rainlike
            ]
            return np.reshape(each, (-1, len(values)))

        return limits[name].screen(values, storms, _steps_of_a_storm(self.step))

    def sources(self, table: Table) -> dict[str, np.ndarray]:
        """The input columns as they are known at each row, with their gaps.

        One that is absent and not ``needed`` stands at its training mean.
        """
        return {name: column.values for name, column in self._screened_sources(table).items()}

    def filled(self, sources: dict[str, np.ndarray], index: pd.Index) -> pd.DataFrame:
        """What the first step reads: the ``sources`` with estimates in their gaps."""
        columns = {
            name: np.where(gaps, self._estimates(name, x), x) if (gaps := np.isnan(x)).any() else x
            for name, x in sources.items()
        }
        if self.zone and isinstance(index, pd.DatetimeIndex) and index.tz:
            index = index.tz_convert(self.zone)
        return pd.DataFrame(columns, index, copy=False)

    def complete(self, sources: dict[str, np.ndarray]) -> np.ndarray:
        """For each row, whether every lag is present; if it ``takes_gaps``, whether any is."""
        if self.takes_gaps:
            return ~np.all([np.isnan(x) for x in sources.values()], 0)
        return ~at_any_lag({name: np.isnan(x) for name, x in sources.items()}, self.lags, True)

    def issue_times(self, table: Table, reads: str = "inputs", is_due: bool = False) -> IssueTimes:
        """Find a table's issue times, and the series for a model that ``reads`` those columns.

        A row with no reading is taken for the future, unless a forecast from it ``is_due``.
        """
        if reads == "leads":
            leads = [self.for_lead(lead).issue_times(table) for lead in self.leads]
            return self.issue_times(table, is_due=is_due).beside(leads)
        columns = self._screened_sources(table)
        sources = {name: column.values for name, column in columns.items()}
        raw = self.filled(sources, table.frame.index)
        values = self._features(raw, table)
        limits = zip(self.statistics["low"], values, self.statistics["high"], strict=True)
        beyond = dict(zip(self.columns, ((x < a) | (x > b) for a, x, b in limits), strict=True))
        outside = at_any_lag(beyond, {name: self._lags_of(name) for name in beyond}, False)
        for text in {text for text, _ in self.categories.values()}:  # a label that is new
            marks = [sources[name] for name, (of, _) in self.categories.items() if of == text]
            outside |= np.sum(marks, 0) == 0

        complete, needed = self.complete(sources), {name: sources[name] for name in self.needed}
        if len(needed) < len(sources):
            unscored = np.isnan(self.at_leads(self.observed(table), np.arange(len(raw)))).all(1)
            complete |= unscored & self.complete(needed)
        late = np.any([columns[name].late for name in needed], 0)
        estimated = self._bridged({n: columns[n] for n in needed}, is_due) | (late & complete)
        rows, known = (complete | estimated).nonzero()[0], all_known(needed)
        whole = np.ones(len(known), bool)
        if self.reach:
            lags = {"any": sorted({lag for lags in self.features.values() for lag in lags})}
            whole = ~at_any_lag({"any": ~unbroken(known, self.reach)}, lags, True)
        series = np.stack(values, 1) if reads == "inputs" else self._alone(raw, reads)
        if self.takes_gaps and reads == "inputs":  # a mixture of columns keeps their means
            for k, name in enumerate(self.features):
                if (origin := self.origins[name]) in sources:
                    series[np.isnan(sources[origin]), k] = np.nan

        first_seen = {}
        guesses = {name: self._estimates(name, x) for name, x in needed.items() if late.any()}
        for row in np.flatnonzero(late).tolist():
            seen = raw.iloc[max(0, row - self.reach) : row + 1].copy()
            for name in (name for name in needed if columns[name].late[row]):
                seen.iloc[-1, list(sources).index(name)] = guesses[name][row]
            each = self._features(seen, table) if reads == "inputs" else self._alone(seen, reads).T
            first_seen[row] = np.array(each)[:, -1]
        signed = np.zeros(len(known), bool)
        if self.heeds_sign and (past := columns.get(self.target)):
            signed = np.logical_or.accumulate((past.values < 0) & ~past.late)
        times = IssueTimes(
            np.arange(len(raw)), series, outside, whole, known, estimated, signed, first_seen
        )
        return times.take(rows)

    def windows(
        self, issues: Sequence[IssueTimes], length: int, reads: str = "inputs", whole: bool = False
    ) -> Windows:
        """The windows of several series, each of which starts from the training means.

        A row that was ``first_seen`` with other values gets a copy of its window, or with
        ``whole`` a copy of all its past, which a model that reads records needs.
        """
        copies = {"inputs": 1, "leads": len(self.leads)}.get(reads, 0)
        start = np.array([self.statistics["mean"] * copies])
        is_fixed = np.tile(np.arange(len(self.columns)) >= len(self.features), copies)
        if not copies:
            start = self._alone(pd.DataFrame(self.means, pd.DatetimeIndex(["2001"])), reads)
        pieces, ends, starts, offset = [], [], [], 0
        for part in issues:
            before = np.repeat(start, length - 1, 0)
            if copies:  # attributes have no gaps to fill
                before[:, is_fixed] = part.series[0, is_fixed]
            pieces += [before, part.series]
            ends.append(part.rows + offset + length - 1)
            starts.append(np.full(len(part.rows), offset))
            offset += length - 1 + len(part.series)
            for row, values in part.first_seen.items():
                first = 0 if whole else max(0, row + 1 - length)
                pieces += [before[0 if whole else row :], part.series[first:row], values[None]]
                starts[-1][part.rows == row] = offset
                offset += sum(map(len, pieces[-3:]))
                ends[-1][part.rows == row] = offset - 1
        series, last, begin = (torch.from_numpy(np.concatenate(x)) for x in (pieces, ends, starts))
        return Windows(series, last, length, begin)

    def observed(self, table: Table) -> np.ndarray:
        """The screened target; all NaN if the table has none, as a simulation's need not."""
        return self.screened(table, self.target).values

    def at_leads(self, values: np.ndarray, rows: np.ndarray, missing: Any = np.nan) -> np.ndarray:
        """What a column holds at each lead time after the rows, ``(rows, leads)``."""
        return np.stack([shifted(values, lead, missing)[rows] for lead in self.leads], 1)

    def to_model(self, target: np.ndarray) -> np.ndarray:
        """Values of the target on the scale on which the model learns them."""
        return self.transform.forward(target) if self.transform else target

    def as_learnt(self, y: torch.Tensor) -> torch.Tensor:
        """Targets ``(rows, leads)`` as they are, or for classes as a column of 0 and 1 for each."""
        return (y == torch.arange(len(self.classes))) + 0 * y if self.classes else y

    def to_units(self, outputs: np.ndarray) -> np.ndarray:
        """The model's outputs in the target's units."""
        return self.transform.inverse(outputs) if self.transform else outputs

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {f.name: getattr(self, f.name) for f in fields(self)}

    def _lags_of(self, column: str) -> list[int]:
        return self.features.get(column, [0])

    def _shift(self, column: str) -> int:
        return 0 if column == self.target else self.ahead

    def _screened_sources(self, table: Table) -> dict[str, Screened]:
        if not _same_step(table.step, self.step) and len(table.frame) > 1:
            raise ValueError(f"the data have the step {table.step}, but the model has {self.step}")
        needed, columns = set(self.needed), {}
        for name in self.lags:
            if name in needed or self._holds(table, self.categories.get(name, [name])[0]):
                column = self.screened(table, name)
                if self.sees_past_a_target and name != self.target:
                    column = column.unconfirmed()  # what confirms it may lie past a target time
                parts = zip(column, (np.nan, False, False), strict=True)
                columns[name] = Screened(*(shifted(x, self._shift(name), gap) for x, gap in parts))
            else:
                columns[name] = Screened.untouched(np.full(len(table.frame), self.means[name]))
        return columns

    def _estimates(self, name: str, values: np.ndarray) -> np.ndarray:
        return estimates(values, self.means[name], self.autocorrelations.get(name, 0.0))

    def _features(self, frame: pd.DataFrame, table: Table) -> list[np.ndarray]:
        """The values of the ``columns``, from filled sources."""
        for step in self.steps:
            frame = step.apply(frame)
        fills = of_series(self.attribute_fills, table, {}) if self.attribute_fills else {}
        fixed = [np.full(len(frame), attribute_of(table, name, fills)) for name in self.attributes]
        return [frame[name].to_numpy() for name in self.features] + fixed

    def _bridged(self, columns: dict[str, Screened], is_due: bool) -> np.ndarray:
        """For each row, whether some lags are missing and estimates may stand in for them all."""
        gaps = {name: np.isnan(column.values) for name, column in columns.items()}
        if not self.autocorrelations or not any(map(np.any, gaps.values())):
            return np.zeros_like(next(iter(gaps.values())))
        blank = {name: gaps[name] & ~column.aside for name, column in columns.items()}
        too_old = {name: blank[name] & ~can_bridge(columns[name].values) for name in columns}
        bridged = at_any_lag(gaps, self.lags, False) & ~at_any_lag(too_old, self.lags, True)
        shifts = {*map(self._shift, columns)}  # the issue time, and the time of known weather
        for shift in () if is_due else shifts:
            bridged &= ~np.all([blank[n] for n in columns if self._shift(n) == shift], 0)
        return bridged

    def _column(self, table: Table, name: str) -> np.ndarray:
        if self.classes and name == self.target:
            return class_numbers(table.frame[find_column(table, name)], self.classes)
        if name in self.categories:
            text, label = self.categories[name]
            return mark_of(table.frame[find_column(table, text)], label)
        found = find_column(table, name_in(table, name, [*self.means, *self.units]))
        stated, learnt = table.units.get(found), self.units.get(name)
        if stated and learnt and normalize_name(stated) != normalize_name(learnt):
            raise ValueError(f"{found!r} is in {stated}, but the model learnt it in {learnt}")
        return numbers_of(table, found)

    def _holds(self, table: Table, name: str) -> bool:
        return has_column(table, name_in(table, name, [*self.means, *self.units]))

    def _alone(self, filled: pd.DataFrame, reads: str) -> np.ndarray:
        if reads == "season":
            return cycles(filled.index)["year"][:, None]
        if self.target not in self.lags:
            raise ValueError(
                "this model needs the target's past, which simulations and plain tables lack"
            )
        return self.to_model(filled[[self.target]].to_numpy())


def all_known(sources: dict[str, np.ndarray]) -> np.ndarray:
    """For each row, whether no column has a gap."""
    return ~np.any([np.isnan(x) for x in sources.values()], 0)


@cache
def _steps_of_a_storm(step: str | None) -> int:
    """For how many steps rain can explain a rise: three days, and at least three steps."""
    return max(3, pd.Timedelta(days=3) // length(parse_step(step, "step"))) if step else 3


def _same_step(first: str | None, second: str | None) -> bool:
    months = {"ME": "MS"}  # a month may be labelled by either end
    return months.get(str(first), first) == months.get(str(second), second)
