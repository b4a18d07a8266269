"""The forecaster: features, a split, a model and its intervals behind two calls."""

import copy
import os
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd

from nfs_torch.data import Table, as_tables, read_tables
from nfs_torch.data.later import read_later
from nfs_torch.features.planning import DEFAULT_LAGS, Lags
from nfs_torch.features.splits import SPLITS, UNUSED
from nfs_torch.forecaster.predictor import FLAGS, Forecasts, Predictor, SeriesModels
from nfs_torch.forecaster.preparing import Prepared, is_plain, prepare, scheme_of
from nfs_torch.forecaster.scoring import score_forecasts
from nfs_torch.formats import load_model, save_model
from nfs_torch.fuzzy.inspection import NoRuleFiredWarning, fuzzy_layers

MODEL_FILE = "model.safetensors"
RUN_FILES = ("config.yaml", MODEL_FILE, "predictions.csv", "metrics.csv", "report.html")

Data = Any
"""A data frame, a file or folder, a built-in record's name, a ``Table``, a list of those, or a
mapping from the names of series to data frames."""


def tables_of(data: Data, **reading: Any) -> list[Table]:
    """The data as one table for each series, read with these options."""
    if isinstance(data, Mapping):
        return [replace(t, name=str(key)) for key in data for t in tables_of(data[key], **reading)]
    items = list(data) if isinstance(data, list | tuple) else [data]
    if all(isinstance(item, str | os.PathLike) for item in items):
        return read_tables(items, **reading)
    tables = [table for item in items for table in as_tables(item, **reading)]
    if len({table.name for table in tables}) < len(tables):
        tables = [replace(t, name=f"{t.name} {k}") for k, t in enumerate(tables, 1)]
    return tables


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
            from some columns to either, in which ``"target"`` stands for the target and
            ``"others"`` for those not named.
        horizon: The longest lead time, meaning all up to it, or a list of lead times.
        mode: ``"forecast"`` uses the target's own past; ``"simulation"`` never does.
        known_weather: Whether the other inputs count as known up to the target time. By default
            they do only in a simulation, whose lead time is then 0.
        memory: The starting time constants, in steps, of a leaky store of each input. By default
            there are none when forecasting, and 3, 12 and 50 when simulating.
        features: Steps that turn the inputs into features: one of :mod:`nfs_torch.features.steps`,
            its name (such as ``"wavelet"``), or a list of those.
        select: Input selection, which follows: ``"ccf"``, ``"mi"``, ``"gamma"``, ``"gamma2"``,
            ``"loadings"`` or a :class:`~nfs_torch.features.steps.Select`.
        transform: ``"log"`` or ``"boxcox"`` to learn the target, and read its past, on that scale.
        ordered: Whether the rows are steps in time. By default they are, unless a table of several
            columns has neither dates nor a column that counts them: that is plain regression.
        split: The shares of training, validation and test, in time order, or the two dates on
            which validation and testing start.
        scheme: ``"chronological"``, the default for a series; ``"shuffled"``, the default for a
            plain table; or ``"kfold"``, ``"leave_p"``, ``"rolling"`` or ``"events"``.
        folds: The number of blocks, of rolling origins or of shuffles.
        fold: Which of the :attr:`n_folds` to fit, from 0.
        held_out: How many blocks ``"leave_p"`` tests at once.
        storms: For ``"events"``, the rain column that marks them. By default the target does.
        interval: The probability that the prediction intervals are to hold.
        regional: With several series, whether one model learns from them all and from their
            static attributes, instead of one model for each.
        reading: Options for files and data frames; see :class:`~nfs_torch.data.ReadOptions`.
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
    features: Any = None
    select: Any = None
    transform: str | None = None
    ordered: bool | None = None
    split: Sequence[Any] = (0.7, 0.15, 0.15)
    scheme: str | None = None
    folds: int = 5
    fold: int = 0
    held_out: int = 2
    storms: str | None = None
    interval: float = 0.9
    regional: bool = False
    reading: dict[str, Any] = field(default_factory=dict)
    _is_loaded = False

    @property
    def estimator(self) -> Any:
        """``model``, or the default in its place."""
        from nfs_torch.estimators import TSKRegressor  # predicting needs no scikit-learn

        return TSKRegressor() if self.model is None else self.model

    @property
    def n_folds(self) -> int:
        """How many values ``fold`` can take under this ``scheme``."""
        return scheme_of(self, plain=False).n_folds

    def fit(self, data: Data, **schedule: Any) -> Self:
        """Fit to the training period, stopping and calibrating on the validation period.

        Args:
            data: The record.
            **schedule: ``checkpoint`` or ``progress``, as in :class:`~nfs_torch.learning.Schedule`.
        """
        if self.model is None and self._is_loaded:
            raise ValueError(
                "a model file keeps no settings for training; make a new Forecaster, or repeat "
                "the run with nfs train --config RUN/config.yaml"
            )
        if not 0 < self.interval <= 0.99:
            raise ValueError(f"interval must lie above 0 and at most at 0.99, got {self.interval}")
        tables = self.tables(data)
        groups = [tables] if self.regional else [[table] for table in tables]
        notes = _by_series({table.name: table.notes for table in tables})
        found: dict[str, list[str]] = {group[0].name: [] for group in groups}
        predictors = []
        for number, group in enumerate(groups):
            own = dict(schedule)
            if len(groups) > 1 and schedule.get("checkpoint"):
                own["checkpoint"] = f"{schedule['checkpoint']}.{number}"
            try:
                predictors.append(self._fit_one(group, found[group[0].name], own))
            except ValueError as error:
                if len(groups) == 1:
                    raise
                raise ValueError(f"series {group[0].name!r}: {error}") from error
        self.notes_ = list(dict.fromkeys(notes + _by_series(found)))
        names = [group[0].name for group in groups]
        self.models_ = SeriesModels(predictors, names, self.reading, self.notes_).eval()
        return self

    def predict(self, data: Data) -> pd.DataFrame:
        """Forecast from every time at which the data hold all the lags, the last included.

        Returns:
            The columns ``series``, ``issue_time``, ``time``, ``lead``, ``observed`` (NaN where
            unknown), ``simulated``, ``lower``, ``upper``, ``flood_probability`` and ``flag``.
        """
        frames = [forecasts.frame for _, _, forecasts in self._forecast(data)]
        frame = pd.concat(frames, ignore_index=True).drop(columns="split")
        fixed = any(layer.fallback != "nearest" for layer in fuzzy_layers(self.models_))
        if fixed and (count := int((frame["flag"] == FLAGS[-1]).sum())):
            message = f"no rule fires for {count} of {len(frame)} forecasts; they get the fallback"
            warnings.warn(message, NoRuleFiredWarning, stacklevel=2)
        return frame

    def evaluate(self, data: Data) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The forecasts that have an observation, with their ``split``, and their scores."""
        each = self._forecast(data)
        predictions = pd.concat([forecasts.frame for _, _, forecasts in each])
        scores = pd.concat([score_forecasts(*parts) for parts in each], ignore_index=True)
        scored = predictions["observed"].notna() & (predictions["split"] != SPLITS[UNUSED])
        return predictions[scored].reset_index(drop=True), scores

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
        if not isinstance(fleet, SeriesModels):
            raise ValueError(f"{path} holds a bare model, not a forecaster; use load_model")
        return cls.of(fleet)

    @classmethod
    def of(cls, fleet: SeriesModels) -> Self:
        """A forecaster around fitted predictors, with those of its settings that they show."""
        first = fleet.predictors[0]
        recipe = first.recipe
        forecaster = cls(target=recipe.target, interval=first.interval, reading=fleet.reading)
        forecaster.ordered = not recipe.plain
        if not recipe.plain:
            forecaster.inputs = [name for name in recipe.lags if name != recipe.target]
            forecaster.lags = recipe.lags
            forecaster.horizon = recipe.leads if recipe.leads[0] else 1
            forecaster.mode = "forecast" if recipe.target in recipe.lags else "simulation"
            forecaster.known_weather = recipe.ahead == recipe.leads[0]
        forecaster.models_, forecaster.notes_, forecaster._is_loaded = fleet, fleet.notes, True
        return forecaster

    def tables(self, data: Data) -> list[Table]:
        """The data as one table for each series."""
        return tables_of(data, **self.reading)

    def is_plain(self, data: Data) -> bool:
        """Whether the data count as a plain table, whose rows have no order."""
        return is_plain(self, self.tables(data)[0])

    def prepare(self, data: Data, model: Any = None) -> Prepared:
        """The recipe, the split and the samples that one model would be fitted to.

        Args:
            data: The record; several series are pooled.
            model: The estimator, if it reads windows. By default the rows are flat.
        """
        return prepare(self, self.tables(data), model)

    def _fleet(self) -> SeriesModels:
        if not hasattr(self, "models_"):
            raise ValueError("this forecaster is not fitted yet; call fit first")
        return self.models_

    def _forecast(self, data: Data) -> list[tuple[Predictor, Table, Forecasts]]:
        fleet = self._fleet()
        tables = read_later(partial(tables_of, data), *fleet.later_reading(self.reading))
        pairs = [(fleet.for_series(table), table) for table in tables]
        each = [(predictor, table, predictor.forecast(table)) for predictor, table in pairs]
        if not any(len(forecasts.rows) for _, _, forecasts in each):
            recipe = pairs[0][0].recipe
            raise ValueError(
                f"no forecast can be issued: it takes {1 + recipe.longest_lag} "
                f"steps in a row with no gap in {', '.join(recipe.needed)}"
            )
        return each

    def _fit_one(
        self, tables: list[Table], notes: list[str], schedule: dict[str, Any]
    ) -> Predictor:
        model = copy.deepcopy(self.estimator)
        if not hasattr(model, "fit_samples") or hasattr(model, "predict_proba"):
            raise ValueError(
                f"model must be a regressor of nfs_torch, such as ANFISRegressor(), got {model!r}"
            )
        ready = prepare(self, tables, model)
        recipe = ready.recipe
        notes += ready.notes
        if recipe.transform and model.threshold is not None:
            model.threshold = float(recipe.to_model(ready.threshold))  # type: ignore[arg-type]
        if ready.front is not None:  # an expert's rules name inputs, and are in the target's units
            outputs = ["transformed " * bool(recipe.transform) + n for n in recipe.output_names()]
            model.series_names_ = recipe.input_names(ready.front), outputs
        began = time.perf_counter()
        model.fit_samples(
            ready.train, ready.validation, ready.front, leads=recipe.leads, **schedule
        )
        seconds = time.perf_counter() - began
        parts = model.model_, model.reads, ready.window, ready.floor, ready.threshold, self.interval
        predictor = Predictor(recipe, *parts, ready.periods, fit_seconds=seconds)
        predictor.calibrate(*ready.validation)  # type: ignore[arg-type]
        return predictor


def _by_series(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """The notes of all series. One that does not hold for all says whose it is."""
    return [
        note if all(note in other for other in notes.values()) else f"{name}: {note}"
        for name, own in notes.items()
        for note in own
    ]
