"""Tuning the settings of any model with a population optimiser."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn import clone
from torch import Tensor

from nfs_torch.checks import choose
from nfs_torch.estimators.together import fit_together
from nfs_torch.learning.swarms import SWARMS
from nfs_torch.metrics import rmse


class Tuned(NamedTuple):
    """The best ``settings``, the ``model`` fitted with them, and its ``cost``."""

    model: Any
    settings: dict[str, float]
    cost: float


def tune(
    model: Any,
    bounds: Mapping[str, Sequence[float]],
    train: tuple[Any, Any],
    validation: tuple[Any, Any],
    method: str = "pso",
    *,
    size: int = 10,
    generations: int = 10,
    cost: Callable[[np.ndarray, np.ndarray], float] = rmse,
    seed: int = 0,
) -> Tuned:
    """Search a regressor's numeric settings for the least cost on held-out rows.

    Args:
        model: Any scikit-learn regressor. It is not changed.
        bounds: The lowest and highest value of each setting. Two ``int`` ask for whole numbers.
            A range above zero is searched on a log scale.
        train: The inputs and targets to fit.
        validation: The inputs and targets to score.
        method: As for :class:`~nfs_torch.Population`.
        size: The number of members.
        generations: The number of generations.
        cost: Maps observed and simulated values to what is minimised.
        seed: Seeds the search.

    Example:
        >>> from nfs_torch import SVRRegressor
        >>> x = np.random.default_rng(0).uniform(-3, 3, (100, 1))
        >>> data = (x[:70], np.sin(x[:70, 0])), (x[70:], np.sin(x[70:, 0]))
        >>> tune(SVRRegressor(), {"gamma": (0.01, 10.0)}, *data, generations=2).cost < 0.1
        True
    """
    for name, ends in bounds.items():
        if len(ends) != 2 or not -math.inf < ends[0] < ends[1] < math.inf:
            raise ValueError(f"the bounds of {name} must be (low, high), got {ends!r}")
    tried: dict[tuple, float] = {}
    best, failures = Tuned(None, {}, math.inf), []

    def costs(points: Tensor) -> Tensor:
        nonlocal best
        keys = [tuple(map(_setting, point, bounds.values())) for point in points.tolist()]
        fresh = {key: dict(zip(bounds, key, strict=True)) for key in keys if key not in tried}
        fits = [(clone(model).set_params(**settings), *train) for settings in fresh.values()]
        for key, (fitted, *_), error in zip(fresh, fits, fit_together(fits), strict=True):
            tried[key] = math.inf if error else cost(validation[1], fitted.predict(validation[0]))
            failures.extend([error] if error else [])
            if tried[key] < best.cost:
                best = Tuned(fitted, fresh[key], float(tried[key]))
        return torch.tensor([tried[key] for key in keys], dtype=torch.float64)

    choose("method", method, SWARMS)(len(bounds), size, generations, seed=seed).minimize(costs)
    if best.model is None:
        raise failures[0] if failures else ValueError("no setting had a finite cost")
    return best


def _setting(coordinate: float, ends: Sequence[float]) -> float:
    (low, high), share = ends, (coordinate + 1) / 2
    value = low * (high / low) ** share if low > 0 else low + share * (high - low)
    return round(value) if isinstance(low + high, int) else min(value, high)
