"""From a sentence such as ``IF rain is high THEN flow is high WITH 0.5`` to a rule.

Names are matched against those that were declared, so they may hold spaces, signs and keywords.
"""

import math
import re
from collections.abc import Sequence

from nfs_torch.rules.rule_base import Rule, RuleBase, Variable
from nfs_torch.rules.terms import EQUATION, Term

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


class _Cursor:
    """What is left of a line, whose words stand one space apart."""

    def __init__(self, text: str) -> None:
        self.rest = text

    def take(self, word: str) -> bool:
        start, after = self.rest[: len(word)], self.rest[len(word) :]
        cuts_a_word = (word[-1] + after[:1]).isalnum() and bool(after)
        if cuts_a_word or start.lower() != word.lower():
            return False
        self.rest = after.lstrip()
        return True

    def need(self, word: str, wanted: str) -> None:
        if not self.take(word):
            raise self.error(wanted)

    def pick(self, names: Sequence[str], kind: str) -> int:
        """The position of the longest name that comes next; case matters only to break a tie."""
        for k in sorted(
            range(len(names)), key=lambda k: (-len(names[k]), names[k] not in self.rest)
        ):
            if self.take(" ".join(names[k].split())):
                return k
        raise self.error(f"{kind} ({', '.join(names[:12]) or 'none is declared'})")

    def number(self) -> float:
        sign = -1 if self.take("-") else 1
        if not (found := _NUMBER.match(self.rest)) or math.isinf(float(found[0])):
            raise self.error("a number")
        self.rest = self.rest[found.end() :].lstrip()
        return sign * float(found[0])

    def error(self, wanted: str) -> ValueError:
        found = repr(self.rest[:40]) if self.rest else "the end of the line"
        return ValueError(f"expected {wanted} at {found}")


def parse_rule(text: str, base: RuleBase, equations: list[list[Term]]) -> Rule:
    """The rule in a sentence. Any equations that it has are appended to those of each output."""
    cursor = _Cursor(text)
    cursor.need("IF", "IF")
    conditions, conclusions, joints = [0] * len(base.inputs), [0] * len(base.outputs), set()
    while True:
        k = _variable(cursor, base.inputs, conditions, "an input")
        conditions[k] = _set(cursor, base.inputs[k])
        if not (joint := next(filter(cursor.take, ("AND", "OR")), None)):
            break
        joints.add(joint)
    if len(joints) > 1:
        raise ValueError("a rule joins its conditions with AND or with OR, not both; split it")
    cursor.need("THEN", "AND, OR or THEN")
    while not any(conclusions) or cursor.take("AND"):
        k = _variable(cursor, base.outputs, conclusions, "an output")
        if not base.outputs[k].terms and cursor.take("="):
            equations[k].append(
                Term(f"f{len(equations[k]) + 1}", EQUATION, _equation(cursor, base))
            )
            conclusions[k] = len(equations[k])
        else:
            conclusions[k] = _set(cursor, base.outputs[k])
    weight = cursor.number() if cursor.take("WITH") else 1.0
    if cursor.rest.strip(".;"):
        raise cursor.error("AND, WITH or the end of the line")
    if not 0 <= weight <= 1:
        raise ValueError("a rule's weight must lie between 0 and 1")
    return Rule(tuple(conditions), tuple(conclusions), weight, joints == {"OR"})


def _variable(cursor: _Cursor, variables: Sequence[Variable], used: list[int], kind: str) -> int:
    k = cursor.pick([variable.name for variable in variables], kind)
    if used[k]:
        raise ValueError(f"the rule names {variables[k].name!r} twice; write two rules")
    return k


def _set(cursor: _Cursor, variable: Variable) -> int:
    cursor.need("is", "'is'")
    labels = [term.label for term in variable.terms]
    own = [label.lower() for label in labels if label.lower().startswith("not ")]
    negated = not cursor.rest.lower().startswith(tuple(own)) and cursor.take("NOT")
    return (1 + cursor.pick(labels, f"a set of {variable.name!r}")) * (-1 if negated else 1)


def _equation(cursor: _Cursor, base: RuleBase) -> tuple[float, ...]:
    names = [variable.name for variable in base.inputs]
    coefficients, sign = [0.0] * (len(names) + 1), "-" if cursor.take("-") else "+"
    while sign:
        has_factor = bool(_NUMBER.match(cursor.rest))
        factor = cursor.number() if has_factor else 1.0
        k = cursor.pick(names, "an input") if not has_factor or cursor.take("*") else -1
        coefficients[k] += factor if sign == "+" else -factor
        sign = next(filter(cursor.take, "+-"), "")
    return tuple(coefficients if any(coefficients[:-1]) else coefficients[-1:])
