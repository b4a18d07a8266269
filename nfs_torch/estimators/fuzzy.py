"""What all fuzzy estimators share, and the TSK and ANFIS regressors and classifiers."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from nfs_torch.checks import choose
from nfs_torch.estimators.base import Problem, settings
from nfs_torch.estimators.classifier import Classifier
from nfs_torch.estimators.trained import TrainedEstimator, WithHead
from nfs_torch.fuzzy import ANFIS, TSK, Antecedent
from nfs_torch.fuzzy.memberships.placing import Shapes, per_input
from nfs_torch.learning import Learner, cluster_rules, grid_rules
from nfs_torch.learning.structure.antecedents import focused


@settings
class FuzzyEstimator(TrainedEstimator):
    """The settings that every fuzzy estimator has.

    Attributes:
        membership: The family of sets, or one for each input.
        tnorm: The AND operator.
        max_inputs: The most inputs that the IF parts name, picked by forward selection. ``None``
            allows all; ``"auto"`` depends on the family and on whether the rows are a series.
        warp: Whether sets lie on a compressed scale for inputs with a skewness above 1.
        fallback: The prediction where no rule fires: that of the ``"nearest"`` rules, the
            training ``"mean"``, or ``"nan"``.
        learner: A learner, or its name.
        max_epochs: The most epochs.
        patience: How many epochs without a better validation loss end the training.
        validation_fraction: The share of rows held out at random. With 0, or under five such
            rows, all rows train for exactly ``max_epochs``.
        device: ``"auto"``, ``"cpu"`` or ``"cuda"``.
        random_state: Seeds the held-out rows, the clustering and the batches.
    """

    membership: Shapes = "gaussian"
    tnorm: str = "product"
    max_inputs: int | str | None = "auto"
    warp: bool = False
    fallback: str = "nearest"
    learner: str | Learner = "hybrid"
    max_epochs: int = 100
    patience: int = 20
    validation_fraction: float = 0.15
    device: str = "auto"
    random_state: Any = 0

    # What "auto" allows for a table and for a series, whose lags largely repeat each other.
    _auto_inputs: ClassVar[tuple[int, int]]

    def _rules(self, x: Tensor, chosen: list[int], inputs: int, seed: int) -> Antecedent:
        raise NotImplementedError

    def _layer(self, x: Tensor, y: Tensor, **parts: Any) -> nn.Module:
        raise NotImplementedError

    def _build(self, problem: Problem) -> nn.Module:
        x, y = problem.rows(problem.train)
        antecedent = focused(
            lambda seen, chosen: self._rules(seen, chosen, x.shape[1], problem.schedule["seed"]),
            x,
            y,
            self._most_inputs(problem),
            self.warp,
        )
        y = problem.head.stand_in(y)
        return self._layer(x, y, antecedent=antecedent, fallback=self._fallback())

    def _most_inputs(self, problem: Problem) -> Any:
        is_auto = self.max_inputs == "auto"
        return self._auto_inputs[problem.is_series] if is_auto else self.max_inputs

    def _fallback(self) -> Any:
        """The layer's ``fallback``, on the scale of the standardised targets."""
        meanings = {"nearest": "nearest", "mean": 0.0, "nan": torch.nan}
        return choose("fallback", self.fallback, meanings)

    def _of_chosen(self, name: str, chosen: list[int], inputs: int) -> list:
        values = per_input(getattr(self, name), inputs, name)
        return [values[i] for i in chosen]


@settings
class _TSK(FuzzyEstimator):
    n_rules: int = field(default=8, kw_only=False)
    order: int = 1
    init: str = "kmeans"
    radius: float = 0.5
    warp: bool = True
    roots: bool = True

    _auto_inputs = (32, 12)

    def _rules(self, x: Tensor, chosen: list[int], inputs: int, seed: int) -> Antecedent:
        shapes = self._of_chosen("membership", chosen, inputs)
        options: dict[str, Any] = {"init": self.init, "radius": self.radius, "seed": seed}
        return cluster_rules(x, self.n_rules, shapes, self.tnorm, **options)

    def _layer(self, x: Tensor, y: Tensor, **parts: Any) -> nn.Module:
        return TSK(x.shape[1], y.shape[1], order=self.order, **parts)


@settings
class GridEstimator(FuzzyEstimator):
    """The settings of the estimators whose rules lie on a grid."""

    n_sets: int | Sequence[int] = field(default=2, kw_only=False)
    max_rules: int | None = 256

    def _rules(self, x: Tensor, chosen: list[int], inputs: int, seed: int) -> Antecedent:
        counts, shapes = (self._of_chosen(n, chosen, inputs) for n in ("n_sets", "membership"))
        return grid_rules(x, counts, shapes, self.tnorm, max_rules=self.max_rules)


@settings
class _ANFIS(GridEstimator):
    order: int = 1

    _auto_inputs = (12, 4)

    def _layer(self, x: Tensor, y: Tensor, **parts: Any) -> nn.Module:
        return ANFIS(x.shape[1], y.shape[1], order=self.order, **parts)


@settings
class TSKRegressor(WithHead, _TSK):
    """A TSK system with one rule for each cluster of the data.

    See :class:`FuzzyEstimator` and :class:`WithHead` for the other settings.

    Attributes:
        n_rules: The number of rules, or the most for subtractive clustering.
        order: 1 for linear equations, 0 for constants.
        init: ``"kmeans"``, ``"fcm"`` or ``"subtractive"``.
        radius: For subtractive clustering, a cluster's reach as a share of each input's range.
        roots: In a forecaster, whether the square roots of skewed inputs are inputs too.

    Example:
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, scaled=False)
        >>> TSKRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.45
        True
    """


@settings
class ANFISRegressor(WithHead, _ANFIS):
    """A TSK system on a grid of rules (Jang, 1993).

    See :class:`FuzzyEstimator` and :class:`WithHead` for the other settings.

    Attributes:
        n_sets: The number of sets on each input, or one number for each.
        max_rules: Where the full grid is larger, keep this many of the cells that the data
            support best. ``None`` asks for the full grid.
        order: 1 for linear equations, 0 for constants.
    """


class TSKClassifier(Classifier, _TSK):
    """:class:`TSKRegressor`'s system, with one output for each class."""


class ANFISClassifier(Classifier, _ANFIS):
    """:class:`ANFISRegressor`'s system, with one output for each class."""
