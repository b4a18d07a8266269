"""Fitting many estimators at once, those of one shape as a stack.

Each ``fit`` is called twice. The first call only builds its model and leaves it here; the models
are then trained together; the second call collects its model and finishes as it would alone.
"""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from nfs_torch.estimators.base import Problem
from nfs_torch.estimators.fuzzy import FuzzyEstimator
from nfs_torch.estimators.trained import TrainedEstimator, Training, train_alone
from nfs_torch.learning.jobs import can_stack, run_together


def fit_together(fits: Sequence[Sequence[Any]], **schedule: Any) -> list[Exception | None]:
    """Fit estimators or forecasters in place, each to the result that it would reach alone.

    Fuzzy models under the hybrid or the gradient learner train as a stack if they agree in all but
    their data's values, seed, learning rate and ridge. Any other is fitted by itself.

    Args:
        fits: For each, the estimator or forecaster followed by the arguments of its ``fit``.
        **schedule: Passed to every ``fit``.

    Returns:
        For each, the error that stopped it, or ``None``.

    Example:
        >>> from nfs_torch import Hybrid, TSKRegressor
        >>> x = torch.linspace(-2, 2, 100)[:, None].numpy()
        >>> models = [TSKRegressor(3, learner=Hybrid(lr)) for lr in (0.01, 0.1)]
        >>> fit_together([(model, x, abs(x)) for model in models])
        [None, None]
    """
    turns = [_Turn() for _ in fits]

    def call(turn: _Turn, model: Any, *data: Any) -> Exception | None:
        try:
            model.fit(*data, **schedule, **{"turn": turn} if _is_fuzzy(model) else {})
        except Exception as error:
            return error
        return None

    began = time.perf_counter()
    early = [call(t, *f) if _is_fuzzy(f[0]) else None for t, f in zip(turns, fits, strict=True)]
    waiting = [entry for turn in turns for entry in turn.entries if entry.training]
    _train(waiting)
    share = (time.perf_counter() - began) / max(1, len(waiting))
    errors = []
    for turn, fit, error in zip(turns, fits, early, strict=True):
        turn.collecting = True
        errors.append(error or call(turn, *fit))
        if turn.stacked and not errors[-1] and hasattr(fit[0], "models_"):
            for predictor in fit[0].models_.predictors:
                predictor.fit_seconds += share
    return errors


def _is_fuzzy(model: Any) -> bool:
    estimator = getattr(model, "model", model)  # a forecaster's; None is the default TSK
    return estimator is None or isinstance(estimator, FuzzyEstimator)


@dataclass
class _Entry:
    estimator: TrainedEstimator
    problem: Problem
    module: nn.Module
    training: Training | None
    outcome: Any = None


@dataclass
class _Turn:
    """Stands in for the training within one caller's ``fit``, which may train several models."""

    entries: deque[_Entry] = field(default_factory=deque)
    collecting: bool = False
    stacked: bool = False

    def __call__(self, estimator: TrainedEstimator, problem: Problem) -> nn.Module:
        if not self.collecting:
            module = estimator._build(problem)
            waits = not len(problem.stages) and can_stack(estimator._learner(), module)
            training = estimator._training(module, problem) if waits else None
            self.entries.append(_Entry(estimator, problem, module, training))
            return module
        entry = self.entries.popleft() if self.entries else None
        if not (entry and entry.training and _same_rows(entry.problem, problem)):
            return train_alone(estimator, problem)
        if isinstance(entry.outcome, Exception):
            raise entry.outcome
        estimator.history_, self.stacked = entry.outcome or entry.estimator.history_, True
        return entry.module


def _same_rows(one: Problem, other: Problem) -> bool:
    pairs: Any = zip(one.train, other.train, strict=True)
    return all(torch.equal(a.nan_to_num(), b.nan_to_num()) for a, b in pairs)


def _train(entries: list[_Entry]) -> None:
    """Run everyone's first job together, then everyone's second."""
    while entries:
        asking, jobs = [], []
        for entry in entries:
            if entry.training and not isinstance(entry.outcome, Exception):
                try:
                    jobs.append(entry.training.send(entry.outcome))
                    asking.append(entry)
                except StopIteration:
                    pass
                except Exception as error:
                    entry.outcome = error
        for entry, outcome in zip(asking, run_together(jobs), strict=True):
            entry.outcome = outcome
        entries = asking
