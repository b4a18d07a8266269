"""The forecaster: lags, a chronological split, a model and its intervals behind two calls."""

import copy
import os
import time
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from nfs_torch.data import Table, as_table, find_column, read_tables
from nfs_torch.features.planning import DEFAULT_LAGS, Lags, plan
from nfs_torch.features.recipe import Recipe
from nfs_torch.features.samples import Samples
from nfs_torch.features.splits import boundaries, periods
from nfs_torch.forecaster.predictor import Fleet, Forecasts, Predictor
from nfs_torch.forecaster.scoring import score_forecasts
from nfs_torch.formats import load_model, save_model
from nfs_torch.fuzzy.numerics import choose
from nfs_torch.learning.heads import flood_threshold

MODEL_FILE = "model.safetensors"
SIMULATION_MEMORY = (3.0, 12.0, 50.0)
_FEWEST_ROWS = {"training": 10, "validation": 3}
_LONGEST_MEMORY = 100_000

Data = Any
"""A data frame, a file or folder, a built-in record's name, a ``Table``, or a list of those."""


@dataclass(eq=False)
class Forecaster:
    """Learns to forecast one column of a record, and to say how sure it is.

    Nothing is fitted or chosen on the test period, and a forecast uses nothing after its issue
    time unless ``known_weather`` says so. A target never seen below zero is floored at zero.

    Attributes:
        model: Any regressor of this package; by default ``TSKRegressor()``. It is not changed.
        target: The column to forecast. A built-in record knows its own.
        inputs: The other columns to use. By default, all that cover 80% of the training period.
        lags: How many of each input's latest values to use, or a list of steps back, or a mapping
            from some columns to either, in which ``"target"`` stands for the target.
        horizon: The longest lead time, meaning all up to it, or a list of lead times.
        mode: ``"forecast"`` uses the target's own past; ``"simulation"`` never does.
        known_weather: Whether the other inputs count as known up to the target time. By default
            they do only in a simulation, whose lead time is then 0.
        memory: The starting time constants, in steps, of a leaky store of each input. By default
            there are none when forecasting, and 3, 12 and 50 when simulating.
        split: The shares of training, validation and test, in time order, or the two dates on
            which validation and testing start.
        interval: The probability that the prediction intervals are to hold.
        regional: With several series, whether one model learns from them all and from their
            static attributes, instead of one model for each.
        reading: Options for reading files and data frames; see :class:`~nfs_torch.data.ReadOptions`.
        notes_: After fitting, what was left out and why.

    Example:
        >>> forecaster = Forecaster(horizon=2).fit("fulda")
        >>> forecaster.predict("fulda").tail(2)[["issue_time", "time", "lead"]]
             issue_time       time  lead
        7298 1988-12-31 1989-01-01     1
        7299 1988-12-31 1989-01-02     2
    """

    model: Any = None
    target: str | None = None
    _: KW_ONLY
    inputs: Sequence[str] | None = None
    lags: Lags = DEFAULT_LAGS
    horizon: int | Sequence[int] = 1
    mode: str = "forecast"
    known_weather: bool | None = None
    memory: Sequence[float] | None = None
    split: Sequence[Any] = (0.7, 0.15, 0.15)
    interval: float = 0.9
    regional: bool = False
    reading: dict[str, Any] = field(default_factory=dict)

    def fit(self, data: Data, **schedule: Any) -> Self:
        """Fit to the training period, stopping and calibrating on the validation period.

        Args:
            data: The record.
            **schedule: ``checkpoint`` or ``progress``, as in :class:`~nfs_torch.learning.Schedule`.
        """
        if not 0 < self.interval <= 0.99:
            raise ValueError(f"interval must lie above 0 and at most at 0.99, got {self.interval}")
        tables = self.tables(data)
        groups = [tables] if self.regional else [[table] for table in tables]
        notes = [note for table in tables for note in table.notes]
        predictors = []
        for number, group in enumerate(groups):
            own = dict(schedule)
            if len(groups) > 1 and schedule.get("checkpoint"):
                own["checkpoint"] = f"{schedule['checkpoint']}.{number}"
            try:
                predictors.append(self._fit_one(group, notes, own))
            except ValueError as error:
                if len(groups) == 1:
                    raise
                raise ValueError(f"series {group[0].name!r}: {error}") from error
        self.notes_ = list(dict.fromkeys(notes))
        names = [group[0].name for group in groups]
        self.fleet_ = Fleet(predictors, names, self.reading, self.notes_).eval()
        return self

    def predict(self, data: Data) -> pd.DataFrame:
        """Forecast from every time at which the data hold all the lags, the last included.

        Returns:
            The columns ``series``, ``issue_time``, ``time``, ``lead``, ``observed`` (NaN where
            unknown), ``simulated``, ``lower``, ``upper``, ``flood_probability`` and ``flag``.
        """
        frames = [forecasts.frame for _, _, forecasts in self._forecast(data)]
        return pd.concat(frames, ignore_index=True).drop(columns="split")

    def evaluate(self, data: Data) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The forecasts that have an observation, with their ``split``, and their scores."""
        each = self._forecast(data)
        predictions = pd.concat([forecasts.frame for _, _, forecasts in each])
        scores = pd.concat([score_forecasts(*parts) for parts in each], ignore_index=True)
        return predictions.dropna(subset="observed").reset_index(drop=True), scores

    def score(self, data: Data) -> pd.DataFrame:
        """A row of scores for each series, split and lead time."""
        return self.evaluate(data)[1]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file."""
        save_model(self._fleet(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model file or a run folder. The result predicts and scores as the original did."""
        fleet = load_model(Path(path) / MODEL_FILE if Path(path).is_dir() else path)
        if not isinstance(fleet, Fleet):
            raise ValueError(f"{path} holds a bare model, not a forecaster; use load_model")
        forecaster = cls(target=fleet.predictors[0].recipe.target, reading=fleet.reading)
        forecaster.fleet_, forecaster.notes_ = fleet, fleet.notes
        return forecaster

    def tables(self, data: Data) -> list[Table]:
        """The data as one table for each series."""
        items = list(data) if isinstance(data, list | tuple) else [data]
        if all(isinstance(item, str | os.PathLike) for item in items):
            return read_tables(items, **self.reading)
        tables = [as_table(item, **self.reading) for item in items]
        if len({table.name for table in tables}) < len(tables):
            tables = [replace(t, name=f"{t.name} {k}") for k, t in enumerate(tables, 1)]
        return tables

    def _fleet(self) -> Fleet:
        if not hasattr(self, "fleet_"):
            raise ValueError("this forecaster is not fitted yet; call fit first")
        return self.fleet_

    def _forecast(self, data: Data) -> list[tuple[Predictor, Table, Forecasts]]:
        fleet = self._fleet()
        pairs = [(fleet.serving(table), table) for table in self.tables(data)]
        each = [(predictor, table, predictor.forecast(table)) for predictor, table in pairs]
        if not any(len(forecasts.rows) for _, _, forecasts in each):
            recipe = pairs[0][0].recipe
            raise ValueError(
                f"no forecast can be issued: it takes {1 + max(map(max, recipe.lags.values()))} "
                f"steps in a row with no gap in {', '.join(recipe.lags)}"
            )
        return each

    def _fit_one(
        self, tables: list[Table], notes: list[str], schedule: dict[str, Any]
    ) -> Predictor:
        from nfs_torch.estimators import TSKRegressor  # predicting needs no scikit-learn

        model = TSKRegressor() if self.model is None else copy.deepcopy(self.model)
        if not hasattr(model, "fit_samples") or hasattr(model, "predict_proba"):
            raise ValueError(f"model must be a regressor of nfs_torch, got {type(model).__name__}")
        simulating = choose("mode", self.mode, {"forecast": False, "simulation": True})
        known_weather = simulating if self.known_weather is None else self.known_weather
        wanted = self.target or tables[0].target
        if wanted is None:
            raise ValueError(f"name the target, one of {', '.join(map(repr, tables[0].frame))}")
        target = find_column(tables[0], wanted)
        starts = boundaries(tables, target, self.split)
        period = [periods(table, starts) for table in tables]
        asked = self.inputs, self.lags, self.horizon, simulating, known_weather
        recipe, left_out = plan(tables, [p == 0 for p in period], target, *asked)

        window, front = model.look_back(simulating), None
        if window is None:
            front = recipe.front(self._memory(simulating))
            window = front.window
        train, validation, dropped = _samples(recipe, tables, period, window, model.reads)
        notes += left_out + dropped
        began = time.perf_counter()
        model.fit_samples(train, validation, front, leads=recipe.leads, **schedule)
        seconds = time.perf_counter() - began

        past = np.concatenate(
            [recipe.observed(t)[p == 0] for t, p in zip(tables, period, strict=True)]
        )
        floor = 0.0 if np.nanmin(past) >= 0 else None
        threshold = flood_threshold(train.y, model.threshold)
        parts = model.model_, model.reads, window, floor, threshold, self.interval, starts
        predictor = Predictor(recipe, *parts, fit_seconds=seconds)
        predictor.calibrate(*validation)  # type: ignore[arg-type]
        return predictor

    def _memory(self, simulating: bool) -> Sequence[float]:
        if self.memory is None:
            return SIMULATION_MEMORY if simulating else ()
        memory = np.atleast_1d(self.memory)
        if (
            memory.dtype.kind not in "if"
            or not ((memory >= 0.5) & (memory <= _LONGEST_MEMORY)).all()
        ):
            raise ValueError(f"memory takes time constants from 0.5 to {_LONGEST_MEMORY:,} steps")
        return memory.tolist()


def _samples(
    recipe: Recipe, tables: list[Table], period: list[np.ndarray], window: int, reads: str
) -> tuple[Samples, Samples, list[str]]:
    """The training and validation samples, and a note on those lost to gaps.

    A sample belongs to a period only if all of its targets do.
    """
    issues = [recipe.issues(table, reads) for table in tables]
    each = list(zip(tables, period, issues, strict=True))
    y = np.concatenate([recipe.at_leads(recipe.observed(t), i.rows) for t, _, i in each])
    where = np.concatenate([recipe.at_leads(p, i.rows, 2) for _, p, i in each])
    everything = Samples(recipe.windows(issues, window, reads), torch.from_numpy(y))
    parts = []
    for number, (name, fewest) in enumerate(_FEWEST_ROWS.items()):
        rows = (where == number).all(1) & ~np.isnan(y).all(1)
        if (count := int((~np.isnan(y[rows])).all(1).sum())) < fewest:
            raise ValueError(
                f"the {name} period has {count} complete samples and needs {fewest}; use a longer "
                "record, fewer lags, a shorter horizon, inputs with fewer gaps or another split"
            )
        parts.append(everything.take(torch.from_numpy(rows)))
    reach = max(map(max, recipe.lags.values())) + recipe.leads[0]
    possible = sum(max(0, len(table.frame) - reach) for table in tables)
    lost = possible - int((~np.isnan(y[:, 0])).sum())
    return *parts, [f"Dropped {lost:,} of {possible:,} samples for gaps."] * (lost > 0)  # type: ignore[return-value]
