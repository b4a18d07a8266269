"""One benchmark: the same dates, information, seeds and tuning budget for every model."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from sklearn import clone, config_context

from nfs_torch import __version__
from nfs_torch.checks import require_counts
from nfs_torch.data import Table
from nfs_torch.estimators import TSKRegressor
from nfs_torch.evaluation.results import Results, misfit
from nfs_torch.forecaster import Forecaster
from nfs_torch.forecaster.forecaster import Data

# Forecasters that agree in these see the same information and are scored on the same dates.
_TASK = "target inputs lags horizon mode known_weather ordered split scheme folds fold held_out"
_TASK += " storms"


def benchmark(
    models: Mapping[str, Forecaster | Sequence[Forecaster]],
    data: Data,
    seeds: int | Sequence[int] = 3,
    *,
    folder: str | os.PathLike[str] | None = None,
    required: Sequence[str] = (),
    progress: Callable[[str], None] | None = None,
) -> Results:
    """Fit and score several forecasters on one record.

    Args:
        models: For each name, a forecaster, or candidates of which the one with the best
            validation NSE under the first seed is kept.
        data: The record.
        seeds: How many seeds, or which.
        folder: Keeps each finished fit, so that a benchmark that was killed resumes.
        required: Models whose failure is raised. Any other is recorded, and the rest go on.
        progress: Called with a line of text before each fit, which then shows a progress bar.

    Example:
        >>> from nfs_torch import LinearRegressor, Persistence
        >>> models = {"linear": Forecaster(LinearRegressor()), "naive": Forecaster(Persistence())}
        >>> benchmark(models, "fulda").leaderboard.index.tolist()
        ['linear', 'naive']
    """
    if isinstance(seeds, int):
        require_counts(seeds=seeds)
        seeds = range(seeds)
    if not all(isinstance(seed, Integral) and 0 <= seed < 2**32 for seed in seeds):
        raise ValueError(f"a seed must be a whole number from 0 up, got {list(seeds)}")
    pools = {name: [m] if isinstance(m, Forecaster) else list(m) for name, m in models.items()}
    if not pools or not all(pools.values()):
        raise ValueError("a benchmark needs at least one model")
    _require_same_task(pools)
    tables = next(iter(pools.values()))[0].tables(data)
    fitter = _Fitter(tables, None if folder is None else Path(folder), progress)
    results = Results(pd.DataFrame(), pd.DataFrame(), {})
    runs: list[tuple[pd.DataFrame, ...]] = []
    for name, pool in pools.items():
        try:
            first = fitter.candidates(name, pool, seeds[0])
            best = min(first, key=lambda number: misfit(first[number].metrics))
            is_random = "random_state" in pool[best].estimator.get_params()
            fits = [first[best]]
            fits += [fitter.fit(name, pool[best], s) if is_random else fits[0] for s in seeds[1:]]
        except Exception as error:
            if name in required:
                raise
            results.failures[name] = " ".join(str(error).split()) or type(error).__name__
            continue
        results.forecasters[name], results.chosen[name] = fits[0].forecaster, best
        results.notes += [note for note in fits[0].forecaster.notes_ if note not in results.notes]
        runs += [fit.labelled(name, seed) for fit, seed in zip(fits, seeds, strict=True)]
    if not runs:
        raise ValueError(next(iter(results.failures.values())))
    results.predictions, results.metrics = (
        pd.concat(parts, ignore_index=True) for parts in zip(*runs, strict=True)
    )
    return results


@dataclass
class _Fit:
    forecaster: Forecaster
    predictions: pd.DataFrame
    metrics: pd.DataFrame

    def labelled(self, name: str, seed: int) -> tuple[pd.DataFrame, ...]:
        frames = self.predictions.copy(), self.metrics.copy()
        for frame in frames:
            frame.insert(1, "model", name)
            frame.insert(2, "seed", seed)
        return frames


@dataclass
class _Fitter:
    tables: list[Table]
    folder: Path | None
    progress: Callable[[str], None] | None

    def candidates(self, name: str, pool: list[Forecaster], seed: int) -> dict[int, _Fit]:
        """The candidates that can be fitted. The first one's error is raised if none can."""
        fits, errors = {}, []
        for number, candidate in enumerate(pool):
            label = f"{name}, candidate {number + 1} of {len(pool)}" if pool[1:] else name
            try:
                fits[number] = self.fit(label, candidate, seed)
            except ValueError as error:
                errors.append(error)
        if not fits:
            raise errors[0]
        return fits

    def fit(self, label: str, template: Forecaster, seed: int) -> _Fit:
        model = clone(template.estimator)
        if "random_state" in model.get_params():
            model.set_params(random_state=seed)
        forecaster = replace(template, model=model)
        saved = self.folder and self.folder / f"{fit_key(forecaster, self.tables)}.safetensors"
        if self.progress:
            self.progress(
                f"{label}, seed {seed}" + " (done before)" * bool(saved and saved.exists())
            )
        if saved and saved.exists():
            forecaster = Forecaster.load(saved)
        else:
            if hasattr(model, "learner"):
                _warm_up()
            checkpoint = saved and saved.with_suffix(".ckpt")
            forecaster.fit(self.tables, checkpoint=checkpoint, progress=bool(self.progress))
            if saved:
                forecaster.save(saved)
        return _Fit(forecaster, *forecaster.evaluate(self.tables))


def fit_key(forecaster: Forecaster, tables: Sequence[Table]) -> str:
    """A name for a fit that changes with the data, any setting and the version."""
    with config_context(print_changed_only=False):
        settings: Any = replace(forecaster, model=sorted(forecaster.model.get_params().items()))
        text = f"{__version__}{type(forecaster.model)}{settings!r}"
    digest = hashlib.sha256(re.sub(r"0x[0-9a-f]+", "", text).encode())
    for table in tables:
        digest.update(repr((table.name, list(table.frame), table.attributes)).encode())
        digest.update(pd.util.hash_pandas_object(table.frame).to_numpy().tobytes())
    return digest.hexdigest()[:24]


@cache
def _warm_up() -> None:
    """Load the trainer, so that its seconds of importing count against no model."""
    rows = torch.linspace(0, 1, 8).unsqueeze(-1).numpy()
    TSKRegressor(2, max_epochs=1, device="cpu").fit(rows, rows[:, 0])


def _require_same_task(pools: dict[str, list[Forecaster]]) -> None:
    (leader, (first, *_)), *_ = pools.items()
    for name, pool in pools.items():
        for key in _TASK.split():
            if any(_plain(getattr(other, key)) != _plain(getattr(first, key)) for other in pool):
                raise ValueError(f"{name} and {leader} differ in {key}, so they cannot be compared")


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
