"""From what a user asks for to a recipe, looking at the training period only."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from nfs_torch.data import Table, find_column
from nfs_torch.features.recipe import Recipe, statistics_of

DEFAULT_LAGS = 4
MAX_STEPS = 10_000  # of lag or of lead time
_MOST_MISSING = 0.2  # the share of the target's training rows that a default input may lack

Lags = int | Sequence[int] | Mapping[str, int | Sequence[int]]


def plan(
    tables: Sequence[Table],
    training: Sequence[np.ndarray],
    target: str,
    inputs: Sequence[str] | None,
    lags: Lags,
    horizon: int | Sequence[int],
    simulating: bool,
    known_weather: bool,
) -> tuple[Recipe, list[str]]:
    """The recipe, and notes on the columns left out. See :class:`~nfs_torch.Forecaster`."""
    first = tables[0]
    leads = _steps(horizon, "horizon", start=1)
    if simulating and known_weather:
        leads = [0]
    if known_weather and len(leads) > 1:
        raise ValueError(
            "with known_weather, the shorter lead times would see weather after their target; "
            f"train one model for each, as with horizon=[{leads[-1]}]"
        )

    def seen(name: str) -> np.ndarray:
        pairs = zip(tables, training, strict=True)
        return np.concatenate([t.frame[find_column(t, name)].to_numpy(float)[k] for t, k in pairs])

    asked = [inputs] if isinstance(inputs, str) else inputs
    names = [find_column(first, name) for name in (first.frame if asked is None else asked)]
    if simulating and asked is not None and target in names:
        raise ValueError(f"a simulation never sees its target, so take {target!r} out of inputs")
    names = [name for name in dict.fromkeys(names) if name != target] + [target] * (not simulating)
    has_target, columns, notes = ~np.isnan(seen(target)), {}, []
    if not has_target.any():
        raise ValueError(f"the target {target!r} has no values in the training period")
    for name in names:
        values = seen(name)
        missing = np.isnan(values[has_target]).mean()
        if asked is None and missing > _MOST_MISSING:
            notes.append(
                f"Left out {name!r}, which lacks {missing:.0%} of the training period; "
                "name it in inputs to use it."
            )
        elif missing == 1:
            raise ValueError(f"the input {name!r} has no values in the training period")
        else:
            columns[name] = values
    if not columns:
        raise ValueError(f"a simulation needs inputs besides {target!r}")

    own: dict[str, Any] = {}
    if isinstance(lags, Mapping):
        alias = {} if "target" in columns else {"target": target}
        own = {find_column(first, alias.get(name, name)): lag for name, lag in lags.items()}
        lags = DEFAULT_LAGS
    steps = {name: _steps(own.get(name, lags), "lags", start=0) for name in columns}
    attributes = _telling_attributes(tables)
    statistics = statistics_of(columns | attributes)
    units = {name: first.units[name] for name in (*columns, target) if name in first.units}
    ahead = leads[0] if known_weather else 0
    recipe = Recipe(target, leads, steps, ahead, list(attributes), statistics, first.step, units)
    return recipe, notes


def _steps(given: Any, name: str, start: int) -> list[int]:
    """A count of steps from ``start``, or a list of steps, as a sorted list."""
    counted = isinstance(given, Integral) and not isinstance(given, bool)
    steps = range(start, start + given) if counted else given
    listed = isinstance(steps, list | tuple | range) and 0 < len(steps) <= MAX_STEPS
    if not listed or not all(isinstance(k, Integral) and start <= k <= MAX_STEPS for k in steps):
        raise ValueError(
            f"{name} must be a count from 1 to {MAX_STEPS:,}, or a list of steps from {start} "
            f"up; got {given!r}"
        )
    return sorted({int(k) for k in steps})


def _telling_attributes(tables: Sequence[Table]) -> dict[str, np.ndarray]:
    """The attributes that every series has, and that tell some of them apart."""
    values = {
        name: np.array([table.attributes.get(name, np.nan) for table in tables])
        for name in tables[0].attributes
        if name not in tables[0].frame
    }
    return {name: v for name, v in values.items() if np.isfinite(v).all() and np.ptp(v) > 0}
