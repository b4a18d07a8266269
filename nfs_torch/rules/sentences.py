"""Rules and equations in words."""

import math
from collections.abc import Callable, Sequence

from nfs_torch.rules.rule_base import Rule, RuleBase, Variable


def sentence(base: RuleBase, rule: Rule, number: Callable[[float], str] = repr) -> str:
    """``IF rain(t) is high AND flow(t) is low THEN flow(t+1) is medium``."""
    names = [variable.name for variable in base.inputs]

    def clause(variable: Variable, index: int) -> str:
        term = variable.terms[abs(index) - 1]
        if term.is_equation:
            return f"{variable.name} = {equation(term.parameters, names, number)}"
        return f"{variable.name} is {'NOT ' * (index < 0)}{term.label}"

    conditions, conclusions = (
        [clause(variable, k) for variable, k in zip(variables, row, strict=True) if k]
        for variables, row in ((base.inputs, rule.conditions), (base.outputs, rule.conclusions))
    )
    if base.is_classifier and (chances := _probabilities(base, rule)):
        conclusions = [f"{name} ({number(chances[name])})" for name in chances]
    joint, weight = " OR " if rule.is_or else " AND ", f" WITH {number(rule.weight)}"
    given = joint.join(conditions) or ("nothing" if rule.is_or else "anything")
    text = f"IF {given} THEN {' AND '.join(conclusions) or 'nothing'}"
    return text + weight * (rule.weight != 1)


def _probabilities(base: RuleBase, rule: Rule) -> dict[str, float]:
    """The classes' probabilities, highest first, if the rule concludes a constant for each."""
    each = zip(base.outputs, rule.conclusions, strict=True)
    terms = {variable.name: variable.terms[k - 1] for variable, k in each if k > 0}
    is_constant = (term.is_equation and len(term.parameters) == 1 for term in terms.values())
    if len(terms) < len(base.outputs) or not all(is_constant):
        return {}
    ranked = sorted(terms, key=lambda name: -terms[name].parameters[0])
    top = terms[ranked[0]].parameters[0]
    odds = {name: math.exp(max(terms[name].parameters[0] - top, -700)) for name in ranked}
    return {name: value / sum(odds.values()) for name, value in odds.items()}


def equation(
    parameters: Sequence[float], names: Sequence[str], number: Callable[[float], str] = repr
) -> str:
    """A linear equation's right side, from its slopes and then its intercept.

    Example:
        >>> equation([0.5, 0.0, -2.0, 3.0], ["a", "b", "c"])
        '3.0 + 0.5 * a - 2.0 * c'
    """
    *slopes, intercept = parameters
    each = zip(slopes, names, strict=False)
    terms = [f" {'+' if a > 0 else '-'} {number(abs(a))} * {name}" for a, name in each if a]
    return number(intercept) + "".join(terms)
