"""Classification on top of any estimator: one output for each class."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from torch import Tensor

from nfs_torch.estimators.base import Estimator
from nfs_torch.estimators.problem import Problem, Trained
from nfs_torch.features.samples import Samples, evaluate
from nfs_torch.model.heads import ClassHead, Head
from nfs_torch.model.losses import cross_entropy


class Classifier(ClassifierMixin, Estimator):
    """An :class:`Estimator` of classes.

    The module is fitted to class indicators. One temperature, fitted afterwards, turns its
    outputs into probabilities.

    Attributes:
        classes_: The labels, in the order of :meth:`predict_proba`'s columns.
    """

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        **schedule: Any,
    ) -> Self:
        """Fit to raw data. The arguments are those of a regressor's ``fit``."""
        return self.fit_samples(*self._fitting_data(X, y, X_val, y_val, sample_weight), **schedule)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, ``(rows, classes)``."""
        raw = self._raw(X)
        return self.model_.head(raw).numpy()

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def _samples(self, X: Any, y: Any, reset: bool) -> Samples:
        x, y = self._inputs(X, reset, y)
        if reset:
            check_classification_targets(y)
            self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError("a classifier needs two classes or more, but y has only one class")
        indicators = torch.tensor(y[:, None] == self.classes_).double()
        if not indicators.any(1).all():
            raise ValueError("y_val holds a class that y lacks")
        return Samples(x, indicators)

    def _make_head(self, y: Tensor) -> Head:
        return ClassHead(y.mean(0), torch.full_like(y[0], 0.5))

    def _holding_order(self, y: Tensor) -> Tensor:
        """Hold out each class in proportion, and a class's only row last of all."""
        order = torch.randperm(len(y))
        share = (y[order].cumsum(0) / y.sum(0) * y[order]).sum(1)
        return order[share.argsort(stable=True)]

    def _finish(self, problem: Problem, trained: Trained) -> Self:
        """Also fit the temperature: to the validation rows if they were given, or else to all."""
        head = super()._finish(problem, trained).model_.head
        x, y = rows = problem.whole or problem.validation or problem.train
        scores, y = head.values(evaluate(self.module_, x)), head.values(y).round()
        # Platt's softened targets keep the temperature finite when the classes separate.
        count = (y * y.sum(0)).sum(1, keepdim=True)
        targets = (count * y + 1) / (count + len(self.classes_))
        candidates = torch.logspace(-1, 2, 61).tolist()
        head.sharpness = min(
            candidates, key=lambda s: float(cross_entropy(s * scores, targets, rows.weight))
        )
        return self
