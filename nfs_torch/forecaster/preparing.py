"""Everything that happens between a forecaster's settings and the fitting of its model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from nfs_torch.checks import choose
from nfs_torch.data import Table, find_column
from nfs_torch.data.table import listed
from nfs_torch.features.lags import Lagged
from nfs_torch.features.planning import DEFAULT_LAGS, Plan
from nfs_torch.features.recipe import Recipe
from nfs_torch.features.samples import Samples
from nfs_torch.features.sampling import dropped_sample_notes, samples, without_test_rows
from nfs_torch.features.splits import TRAIN, Periods, Scheme, periods
from nfs_torch.features.steps import Select, as_steps
from nfs_torch.forecaster.predictor import steps_remembered
from nfs_torch.model.heads import flood_threshold

if TYPE_CHECKING:
    from nfs_torch.forecaster.forecaster import Forecaster

SIMULATION_MEMORY = (3.0, 12.0, 50.0)
_LONGEST_MEMORY = 100_000


class Prepared(NamedTuple):
    """What a model is fitted to.

    Attributes:
        recipe: The fitted recipe.
        periods: The split.
        train: The training samples, with their targets on the model's scale.
        validation: The validation samples.
        front: Turns their windows into flat rows, unless the model reads windows.
        window: The length of the windows.
        floor: The least possible forecast, or ``None``.
        threshold: The level above which the target counts as a flood.
        notes: What was left out, and why.
    """

    recipe: Recipe
    periods: Periods
    train: Samples
    validation: Samples
    front: Lagged | None
    window: int
    floor: float | None
    threshold: float
    notes: list[str]


def prepare(asked: "Forecaster", tables: list[Table], model: Any = None) -> Prepared:
    """Split the series, fit the recipe to the training rows, and draw the samples."""
    plan = _plan_of(asked, tables[0])
    scheme = scheme_of(asked, plan.plain)
    division = scheme.divide(tables, plan.target, plan.plain)
    period = [periods(table, division) for table in tables]
    visible = list(map(without_test_rows, tables, period)) if scheme.purges else tables
    recipe, notes = plan.fit(visible, [labels == TRAIN for labels in period])
    if any(isinstance(step, Select) for step in recipe.steps):
        kept = [recipe.input_name(n, lag) for n, lags in recipe.features.items() for lag in lags]
        notes.append(f"The selection kept {listed(kept, 20)}.")
    if plan.plain and asked.ordered is None:
        notes.append(
            "The table has no time column, so its target is regressed on the same row's inputs; "
            "set ordered=true if the rows are steps in time."
        )

    if recipe.leads == [0] and asked.horizon != 1:
        notes.append("A simulation has no lead time; horizon applies with known_weather=false.")
    if asked.storms and scheme.name != "events":
        notes.append("storms applies only with scheme=events.")

    window, front = None if model is None else model.look_back(plan.simulating), None
    reads = getattr(model, "reads", "inputs")
    if window is None:
        front = recipe.front(_memory(asked.memory, plan.simulating))
        window = front.window
    elif plan.plain and reads == "inputs":
        raise ValueError("this model reads rows in order of time; if they are, set ordered=true")
    history = recipe.reach + max(recipe.longest_lag, steps_remembered(front, window) - 1)
    purge = history if scheme.purges else None
    train, validation = samples(recipe, visible, period, window, reads, purge)

    lowest = min(
        np.nanmin(recipe.observed(table)[labels == TRAIN], initial=0)
        for table, labels in zip(tables, period, strict=True)
    )
    targets = torch.from_numpy(recipe.to_units(train.y.numpy()))
    if np.nanmin(targets) == np.nanmax(targets):
        notes.append(
            f"{recipe.target!r} is {np.nanmin(targets):g} throughout the training period, so a "
            "model has nothing to learn; check the column, or move the split."
        )
    threshold = flood_threshold(targets, getattr(model, "threshold", None))
    floor, notes = None if lowest < 0 else 0.0, notes + dropped_sample_notes(recipe, tables)
    return Prepared(recipe, division, train, validation, front, window, floor, threshold, notes)


def is_plain(asked: "Forecaster", table: Table) -> bool:
    """Whether the table's rows have no order."""
    if asked.ordered is not None:
        return not asked.ordered
    dated = isinstance(table.frame.index, pd.DatetimeIndex)
    return not (dated or table.counted or table.frame.shape[1] == 1)


def scheme_of(asked: "Forecaster", plain: bool) -> Scheme:
    """The way of splitting that a forecaster asks for."""
    name = asked.scheme or ("shuffled" if plain else "chronological")
    return Scheme(name, asked.split, asked.folds, asked.fold, asked.held_out, asked.storms)


def _plan_of(asked: "Forecaster", table: Table) -> Plan:
    simulating = choose("mode", asked.mode, {"forecast": False, "simulation": True})
    if (wanted := table.target if asked.target in (None, "") else str(asked.target)) is None:
        raise ValueError(f"name the target, one of {listed(table.frame, 60)}")
    if plain := is_plain(asked, table):
        if isinstance(table.frame.index, pd.DatetimeIndex):
            raise ValueError("rows with dates are ordered; to ignore the dates, set time=none")
        stores = _memory(asked.memory, simulating)
        lagged = asked.horizon != 1 or asked.lags != DEFAULT_LAGS
        if lagged or stores or simulating or asked.known_weather:
            raise ValueError(
                "the table has no time column, which horizon, lags, memory and mode need; name it "
                "with time=..., or set ordered=true if the rows are even steps in time"
            )
    return Plan(
        target=find_column(table, wanted),
        inputs=asked.inputs,
        lags=asked.lags,
        horizon=asked.horizon,
        simulating=simulating,
        known_weather=simulating if asked.known_weather is None else asked.known_weather,
        plain=plain,
        steps=as_steps([asked.features, asked.select]),
        transform=asked.transform,
    )


def _memory(given: Sequence[float] | None, simulating: bool) -> Sequence[float]:
    if given is None:
        return SIMULATION_MEMORY if simulating else ()
    memory = np.atleast_1d(given)
    if memory.dtype.kind not in "if" or not ((memory >= 0.5) & (memory <= _LONGEST_MEMORY)).all():
        raise ValueError(f"memory takes time constants from 0.5 to {_LONGEST_MEMORY:,} steps")
    return memory.tolist()
