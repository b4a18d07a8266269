"""One benchmark: the same dates, information, seeds and tuning budget for every model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from sklearn import clone

from nfs_torch.checks import require_counts
from nfs_torch.evaluation.batch_file import one_line
from nfs_torch.evaluation.results import Results, best_first
from nfs_torch.evaluation.runner import Launch, Progress, Runner
from nfs_torch.evaluation.trials import Trial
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
    progress: Progress | None = None,
    launch: Launch | None = None,
) -> Results:
    """Fit and score several forecasters on one record.

    Args:
        models: For each name, a forecaster, or candidates of which the one with the best
            validation NSE under the first seed is kept.
        data: The record.
        seeds: How many seeds, or which.
        folder: Keeps every finished batch, so that a benchmark that was killed resumes.
        required: Models whose failure is raised. Any other is recorded, and the rest go on.
        progress: Called with a line of text before each batch. A long fit then shows a bar too.
        launch: As for :func:`~nfs_torch.sweep`.

    Example:
        >>> from nfs_torch import LinearRegressor, Persistence
        >>> models = {"linear": Forecaster(LinearRegressor()), "naive": Forecaster(Persistence())}
        >>> benchmark(models, "fulda").leaderboard.index.tolist()
        ['linear', 'naive']
    """
    if isinstance(seeds, int):
        require_counts(seeds=seeds)
        seeds = range(seeds)
    require_counts(seeds=len(seeds))
    if not all(isinstance(seed, Integral) and 0 <= seed < 2**32 for seed in seeds):
        raise ValueError(f"a seed must be a whole number from 0 up, got {list(seeds)}")
    pools = {name: [m] if isinstance(m, Forecaster) else list(m) for name, m in models.items()}
    if not pools or not all(pools.values()):
        raise ValueError("a benchmark needs at least one model")
    _require_same_task(pools)
    tables = next(iter(pools.values()))[0].tables(data)
    runner = Runner(tables, folder, launch, progress)
    chosen: dict[str, int] = {}
    errors: dict[str, Exception] = {}
    # The required models go first, so that a mistake in one of them costs no time.
    for names in ([n for n in pools if n in required], [n for n in pools if n not in required]):
        trials = [
            _trial(name, candidate, seeds[0], {"candidate": number} if pools[name][1:] else {})
            for name in names
            for number, candidate in enumerate(pools[name], 1)
        ]
        if not trials:
            continue
        tried = runner.run(trials)
        for name in names:
            own = tried.trials[tried.trials["model"] == name]
            if (finished := own[own["failure"].isna()]).empty:
                errors[name] = tried.errors[own.index[0]]
            else:
                chosen[name] = int(best_first(finished).index[0] - own.index[0])
        _raise_if_fatal(errors, required, len(pools))
    chosen = {name: chosen[name] for name in pools if name in chosen}
    results = runner.run([_trial(n, pools[n][k], s, {}) for n, k in chosen.items() for s in seeds])
    for trial, error in results.errors.items():
        errors.setdefault(results.trials.loc[trial, "model"], error)
    chosen = {name: number for name, number in chosen.items() if name not in errors}
    _raise_if_fatal(errors, required, len(pools))
    results = results.only(list(results.trials.index[results.trials["model"].isin(chosen)]))
    results.chosen, results.failures = chosen, {n: one_line(e) for n, e in errors.items()}
    _ = results.predictions, results.forecasters  # while the folder is sure to be there
    return results


def _trial(name: str, template: Forecaster, seed: int, labels: dict[str, Any]) -> Trial:
    """A model without a seed gives one trial under all seeds, which is then fitted only once."""
    model = clone(template.estimator)
    if "random_state" in model.get_params():
        model.set_params(random_state=seed)
    return Trial(replace(template, model=model), {"model": name, **labels, "seed": seed})


def _raise_if_fatal(errors: dict[str, Exception], required: Sequence[str], models: int) -> None:
    for name, error in errors.items():
        if name in required:
            raise error
    if len(errors) == models:
        raise ValueError(one_line(next(iter(errors.values()))))


def _require_same_task(pools: dict[str, list[Forecaster]]) -> None:
    (leader, (first, *_)), *_ = pools.items()
    for name, pool in pools.items():
        for key in _TASK.split():
            if any(_plain(getattr(other, key)) != _plain(getattr(first, key)) for other in pool):
                raise ValueError(f"{name} and {leader} differ in {key}, so they cannot be compared")


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
