"""Putting weather forecasts on a record's time axis."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nfs_torch.data import Table
from nfs_torch.data.axis import in_zone_of, show
from nfs_torch.data.options import check_size
from nfs_torch.data.series import pick
from nfs_torch.data.table import listed
from nfs_torch.data.weather import Weather
from nfs_torch.features.planning import MAX_STEPS
from nfs_torch.features.recipe import Recipe


class Members(NamedTuple):
    """The weather that follows each of some issue times.

    Attributes:
        table: The record under the model's names, with blank rows for the time to come.
        rows: The row of each issue time, which is the last that counts as observed.
        columns: The names of the weather's columns.
        values: Shape ``(members, issue times, steps, columns)``. From a member's first gap on,
            all are NaN.
        notes: What the user should know.
    """

    table: Table
    rows: np.ndarray
    columns: list[str]
    values: np.ndarray
    notes: list[str]


def weather_columns(recipe: Recipe) -> list[str]:
    """The columns that a weather forecast must hold, or an error if a model can use none."""
    columns = [name for name in recipe.needed if name != recipe.target]
    if recipe.plain or recipe.step is None:
        raise ValueError("a weather forecast needs a model of dated rows on a regular step")
    if recipe.ahead != recipe.leads[-1] or not columns:
        raise ValueError(
            "this model reads no weather after the issue time, so a weather forecast cannot "
            "change it; train it with known_weather=true and some weather among its inputs"
        )
    return columns


def members_of(weather: Weather, table: Table, recipe: Recipe) -> Members:
    """Line up the forecasts for one series with its record."""
    columns, frame = weather_columns(recipe), _of_series(weather.frame, table.name)
    given = Table(frame, recipe.step, units=weather.units, notes=weather.notes)
    values = np.stack([recipe.readings(given, name) for name in columns], 1)
    if lacking := [name for name, x in zip(columns, values.T, strict=True) if np.isnan(x).all()]:
        raise ValueError(
            f"the weather has no values of {listed(lacking)}, only of {listed(frame)}; add them, "
            "or train a model whose inputs are all forecast"
        )
    keys, notes = frame.index.to_frame(index=False), list(weather.notes)
    longest = keys["lead"].max() if "lead" in keys else keys["time"].nunique()
    axis = table.frame.index.append(table.future(recipe.ahead + min(longest, MAX_STEPS) + 2))
    last = _last_reading(table, recipe)
    origins, steps = _origins_and_steps(keys, axis, last, recipe, notes)

    is_usable = (origins >= 0) & (origins < len(table.frame))
    if not (is_usable & (steps == 1)).any():
        first = keys["time" if "time" in keys else "issue_time"]
        raise ValueError(
            "no weather forecast starts one step after a row of the record: the record runs from "
            f"{show(axis[0])} to {show(table.frame.index[-1])}, and the weather's "
            f"{first.name} from {show(first.min())} to {show(first.max())}"
        )
    if origins.max() < last:
        notes.append(
            f"The latest weather forecast starts after {show(axis[origins.max()])}, but the "
            f"readings go on to {show(axis[last])}."
        )
    reach = recipe.ahead or min(
        int(steps[is_usable].max()), MAX_STEPS, len(axis) - len(table.frame)
    )
    kept = is_usable & (steps >= 1) & (steps <= reach)
    rows, issue = np.unique(origins[kept], return_inverse=True)
    by_issue = pd.Series(keys["member"][kept].factorize()[0]).groupby(issue)
    member = by_issue.rank("dense").to_numpy(int) - 1
    check_size((member.max() + 1) * len(rows) * reach // 10, len(columns))
    found = np.full((member.max() + 1, len(rows), reach, len(columns)), np.nan)
    found[member, issue, steps[kept] - 1] = values[kept]
    has_gap = np.isnan(found).any(-1)
    is_cut = np.logical_or.accumulate(has_gap, -1)
    if lost := int((is_cut & ~has_gap).any(-1).sum()):
        notes.append(f"{lost:,} weather forecast(s) have a gap, and are used only up to it.")
    found[is_cut] = np.nan
    named = {name: recipe.readings(table, name) for name in (*columns, recipe.target)}
    record = replace(table, frame=table.frame.assign(**named).reindex(axis))
    return Members(record, rows, columns, found, notes)


def _of_series(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """The rows of one series. Weather that names none serves any."""
    if "series" not in frame.index.names:
        return frame
    names = list(frame.index.unique("series"))
    try:
        return frame.xs(pick(names, [name])[0], level="series")
    except ValueError:
        raise ValueError(f"the weather is for {listed(names)}, not for {name!r}") from None


def _last_reading(table: Table, recipe: Recipe) -> int:
    """The last row with a reading of the target or, for a simulation, of any input."""
    names = [recipe.target] if recipe.ahead and recipe.target in recipe.lags else recipe.needed
    is_read = np.any([~np.isnan(recipe.readings(table, name)) for name in names], 0)
    return int(np.flatnonzero(is_read).max(initial=-1))


def _origins_and_steps(
    keys: pd.DataFrame, axis: Any, last: int, recipe: Recipe, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of weather, the record's row from which it is forecast, and how far ahead."""

    def times(key: str) -> pd.DatetimeIndex:
        found = in_zone_of(pd.DatetimeIndex(keys[key]), axis, str(recipe.step))
        is_labelled = found.is_month_start.all() or found.is_month_end.all()
        if key == "time" and recipe.step in ("ME", "MS") and is_labelled:  # by either of its ends
            last_days = found + pd.offsets.MonthEnd(0)
            return last_days if axis[0].day > 1 else last_days - pd.offsets.MonthBegin()
        return found

    issued = axis.searchsorted(times("issue_time"), "right") - 1 if "issue_time" in keys else None
    if "lead" in keys:
        rows = issued + keys["lead"].to_numpy()
    else:
        rows = axis.searchsorted(valid := times("time"), "right") - 1
        if (off := (rows >= 0) & (rows < len(axis) - 1) & (axis[rows] != valid)).any():
            raise ValueError(
                f"the weather's {show(valid[off][0])} is not on the record's step, {recipe.step} "
                f"from {show(axis[0])}; give the weather for the same steps as the record"
            )
    if issued is None:
        origin = rows.min() - 1 if rows.max() <= last else max(last, rows.min() - 1)
        if origin >= rows.min():
            notes.append(f"The weather up to {show(axis[origin])} is taken from the record.")
        return np.full(len(rows), origin), rows - origin
    # A forecast that covers its own day of issue was made before that day had been observed.
    origins = issued - (pd.Series(rows == issued).groupby(issued).transform("any")).to_numpy(int)
    if (origins < issued).any():
        notes.append(
            "The weather covers the step in which it was issued, so each forecast starts from the "
            "readings of the step before, and its lead times count from there."
        )
    stamps = pd.Series(times("issue_time"))
    if not (is_latest := stamps == stamps.groupby(origins).transform("max")).all():
        notes.append("Of the weather forecasts that were issued in one step, the latest is used.")
    return np.where(is_latest & (issued >= 0), origins, -1), rows - origins
