"""The Mamdani regressor and classifier."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import field
from typing import Any

import torch
from torch import Tensor, nn

from nfs_torch.estimators.base import Problem, settings
from nfs_torch.estimators.classifier import Classifier
from nfs_torch.estimators.fuzzy import GridEstimator
from nfs_torch.estimators.given_rules import FROM_DATA, given_layer
from nfs_torch.estimators.trained import Training, WithHead
from nfs_torch.fuzzy import Antecedent, Mamdani, RuleTable
from nfs_torch.fuzzy.antecedents.focus import Focus
from nfs_torch.fuzzy.memberships.placing import Shapes
from nfs_torch.learning import Gradient, History, Learner
from nfs_torch.learning.learners.nefcon import Nefcon
from nfs_torch.learning.rule_smrgt import smrgt_from_data
from nfs_torch.learning.rule_tuning import labels_in_order, rule_table, tune_only
from nfs_torch.learning.structure.antecedents import focused, forward_selection
from nfs_torch.learning.structure.mamdani import mamdani_from_data

_SERIES_SETS = (4, 3, 2)  # from the most telling input down; any further input has two
_TABLE_SETS = 3
_SMRGT_SETS, _SMRGT_INPUTS = 5, 3
_START_WEIGHT = 0.5  # from which a rule can gain on the others as well as lose


@settings
class _Mamdani(GridEstimator):
    n_sets: int | Sequence[int] | None = field(default=None, kw_only=False)  # type: ignore[assignment]
    membership: Shapes = "triangular"
    output_sets: int = 9
    placement: str | None = None
    rules: Any = "least_squares"
    tune: Sequence[str] = ("inputs", "outputs")
    defuzzifier: str = "center_average"
    aggregation: str = "sum"
    learner: str | Learner = "gradient"
    max_epochs: int = 50
    patience: int = 10

    _auto_inputs = (5, 3)

    def _build(self, problem: Problem) -> nn.Module:
        if self._has_given_rules:
            columns = getattr(self, "feature_names_in_", None)
            inputs, outputs = getattr(self, "series_names_", (columns, None))
            layer = given_layer(self.rules, problem, inputs, outputs, self.placement)
        else:
            layer = self._from_data(problem)
        if "weights" in self.tune and rule_table(layer).weights is None:
            layer.antecedent = _with_weights(layer.antecedent)
        tune_only(layer, self.tune)
        return layer

    def _training(self, module: Any, problem: Problem) -> Training:
        if not any(parameter.requires_grad for parameter in module.parameters()):
            self.history_ = History(0, torch.tensor(0), torch.empty(0), {})
            return
        yield from super()._training(module, problem)

    def _during(self) -> Callable[[Any], AbstractContextManager]:
        return labels_in_order if isinstance(self._learner(), Gradient | Nefcon) else nullcontext

    @property
    def _has_given_rules(self) -> bool:
        return not (isinstance(self.rules, str) and self.rules in FROM_DATA)

    def _from_data(self, problem: Problem) -> Mamdani:
        x, y = problem.rows(problem.train)
        targets = problem.head.stand_in(y)
        operators = {name: getattr(self, name) for name in ("tnorm", "defuzzifier", "aggregation")}
        operators |= {"fallback": self._fallback()}
        options = {name: getattr(self, name) for name in ("rules", "max_rules", "output_sets")}
        options |= operators | {"placement": self.placement or "dense"}
        is_smrgt = self.rules == "smrgt"
        built: list[Mamdani] = []

        def rules(seen: Tensor, chosen: list[int]) -> Antecedent:
            counts = self._set_counts(seen, y, chosen, problem.is_series, x.shape[1])
            shapes = self._of_chosen("membership", chosen, x.shape[1])
            built.append(
                smrgt_from_data(seen, targets, counts, **operators)
                if is_smrgt
                else mamdani_from_data(seen, targets, counts, membership=shapes, **options)
            )
            return built[0].antecedent

        most = (
            _SMRGT_INPUTS if is_smrgt and self.max_inputs == "auto" else self._most_inputs(problem)
        )
        wider: Any = {
            "antecedent": focused(rules, x, y, most, self.warp),
            "in_features": x.shape[1],
        }
        return Mamdani(**built[0].spec() | wider, conclusions=built[0].conclusions)

    def _set_counts(
        self, seen: Tensor, y: Tensor, chosen: list[int], is_series: bool, inputs: int
    ) -> list[int]:
        if self.n_sets is not None:
            return self._of_chosen("n_sets", chosen, inputs)
        if self.rules == "smrgt":
            return [_SMRGT_SETS] * len(chosen)
        if not is_series:
            return [_TABLE_SETS] * len(chosen)
        ranks = dict(zip(forward_selection(seen, y, len(chosen)), _SERIES_SETS, strict=False))
        return [ranks.get(k, 2) for k in range(len(chosen))]


def _with_weights(antecedent: Any) -> Antecedent:
    if isinstance(antecedent, Focus):
        inner = _with_weights(antecedent.inner)
        return Focus(inner, antecedent.in_features, antecedent.chosen, antecedent.warp)
    arguments = RuleTable.spec(antecedent)
    arguments["weights"] = [_START_WEIGHT] * antecedent.n_rules
    return RuleTable(**arguments)


@settings
class MamdaniRegressor(WithHead, _Mamdani):
    """A Mamdani system, whose rules read as words. Its predictions stay near the training range.

    See :class:`FuzzyEstimator` and :class:`WithHead` for the other settings.

    Attributes:
        n_sets: The number of sets on each input, or one number for each. By default 3; for a
            series, 4, 3 and 2 on its three most telling inputs, which makes 24 rules.
        max_rules: Keep at most this many rules: those that match the most rows.
        output_sets: The number of sets on each output.
        placement: Where the sets start: ``"dense"`` (closer where the data crowd), ``"even"`` or
            ``"competitive"``. By default dense, or for given rules where they were put.
        rules: How to find the rules: ``"least_squares"``, ``"wang_mendel"``, ``"pop"``,
            ``"falcon"``, ``"first_seen"`` or ``"som"``. Or the rules themselves, with their sets
            and operators: a text file, a ``.fis`` file or a layer in the data's units. Or
            ``"smrgt"``, which lays out its own triangles, by default five on each of three inputs,
            and takes only ranges and directions from the data.
        tune: What the learner may change, of ``"inputs"`` and ``"outputs"`` (their sets),
            ``"conclusions"`` and ``"weights"``.
        defuzzifier: ``"center_average"``, ``"area_weighted"`` or ``"centroid"``.
        aggregation: ``"sum"``, ``"bounded_sum"`` or ``"max"``.
    """


class MamdaniClassifier(Classifier, _Mamdani):
    """:class:`MamdaniRegressor`'s system, with one output for each class."""
