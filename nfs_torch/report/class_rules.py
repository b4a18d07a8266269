"""What each rule of a classifier concludes: a class by name, with its probability."""

from collections.abc import Sequence

import torch
from torch import Tensor

from nfs_torch.model.fitted import FittedModel
from nfs_torch.report.wording import as_mark
from nfs_torch.rules.rule_base import RuleBase, Variable

_CONTESTED = 0.1  # the probability from which a rule's second class is named too
_MOST_INPUTS = 2


@torch.no_grad()
def rule_probabilities(model: FittedModel, x: Tensor, shares: Tensor) -> Tensor:
    """Each rule's own probabilities, ``(rules, classes)``, averaged over the rows as it fires.

    Args:
        model: The classifier.
        x: Flat inputs in the user's units.
        shares: Each rule's share of the firing on those rows, ``(rows, rules)``.
    """
    own = model.head(model.layer.rule_outputs(model.scaled(x).nan_to_num(0.0).to(x)))
    own = own[:, : shares.shape[1]]  # a tree's last rules may be unused
    weights = (shares + 1e-12).unsqueeze(-1)  # a rule that never fires is averaged over all rows
    return (own * weights).sum(0) / weights.sum(0)


def class_conclusions(base: RuleBase, probabilities: Tensor, deviations: Tensor) -> list[str]:
    """The THEN parts. A contested rule names its second class, and the inputs that favour it.

    Args:
        base: The rules.
        probabilities: See :func:`rule_probabilities`.
        deviations: The standard deviation of each input.
    """
    names = [variable.name for variable in base.outputs]
    names = [name if name[:1].isalpha() else f"class {name}" for name in names]
    slopes = torch.stack([base.equations(k)[:, :-1] for k in range(len(names))], 1) * deviations
    words = []
    for chances, effects in zip(probabilities, slopes.nan_to_num(0.0), strict=True):
        first, second = chances.argsort(descending=True, stable=True)[:2].tolist()
        text = f"{names[first]} ({chances[first]:.2f})"
        if chances[second] >= _CONTESTED:
            text += f", else {names[second]} ({chances[second]:.2f})"
            text += _favoured_by(effects[second] - effects[first], base.inputs)
        words.append(text)
    return words


def _favoured_by(effects: Tensor, inputs: Sequence[Variable]) -> str:
    order = effects.abs().argsort(descending=True, stable=True)[:_MOST_INPUTS].tolist()
    clauses = [_more_or_less(inputs[k], bool(effects[k] > 0)) for k in order if effects[k] != 0]
    return f", which is likelier with {' and '.join(clauses)}" if clauses else ""


def _more_or_less(variable: Variable, is_more: bool) -> str:
    if mark := as_mark(variable):
        return (" " if is_more else " other than ").join(mark)
    return f"{'higher' if is_more else 'lower'} {variable.name}"
