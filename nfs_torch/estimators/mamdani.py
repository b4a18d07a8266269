"""The Mamdani regressor and classifier."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

from torch import Tensor, nn

from nfs_torch.estimators.base import settings
from nfs_torch.estimators.classifier import Classifier
from nfs_torch.estimators.fuzzy import GridEstimator
from nfs_torch.estimators.trained import WithHead
from nfs_torch.fuzzy.memberships.placing import Shapes
from nfs_torch.learning import Learner
from nfs_torch.learning.conclusions import mamdani_from_data


@settings
class _Mamdani(GridEstimator):
    n_sets: int | Sequence[int] = field(default=3, kw_only=False)
    membership: Shapes = "triangular"
    output_sets: int = 7
    defuzzifier: str = "center_average"
    aggregation: str = "sum"
    learner: str | Learner = "gradient"

    _auto_inputs = (5, 3)

    def _layer(self, x: Tensor, y: Tensor, **parts: Any) -> nn.Module:
        operators = {"defuzzifier": self.defuzzifier, "aggregation": self.aggregation}
        return mamdani_from_data(x, y, self.output_sets, **operators, **parts)


@settings
class MamdaniRegressor(WithHead, _Mamdani):
    """A Mamdani system on a grid of rules, whose predictions stay near the training range.

    See :class:`FuzzyEstimator` and :class:`WithHead` for the other settings.

    Attributes:
        n_sets: The number of sets on each input, or one number for each.
        max_rules: As for :class:`ANFISRegressor`.
        output_sets: The number of sets on each output.
        defuzzifier: ``"center_average"``, ``"area_weighted"`` or ``"centroid"``.
        aggregation: ``"sum"``, ``"bounded_sum"`` or ``"max"``.
    """


class MamdaniClassifier(Classifier, _Mamdani):
    """:class:`MamdaniRegressor`'s system, with one output for each class."""
