"""From a sentence such as ``IF rain is high THEN flow is high WITH 0.5`` to a rule.

Names are matched against those that were declared, so they may hold spaces, signs and keywords.
"""

import json
import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

from nfs_torch.rules.rule_base import Rule, RuleBase, Variable
from nfs_torch.rules.terms import EQUATION, Term

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_OPENING, _CLOSING = re.compile(r"\("), re.compile(r"\)")
_SURE = 0.99  # the probability of a class that is concluded without one
_LEAST_LEFT = 1e-6  # for the other classes; with none, one rule would overrule all others
_SLACK = 0.02  # for rounded probabilities
_WITHIN_A_WORD = re.compile(r"(?<=\w)\w")
_NO_CONDITION = re.compile(r"(anything|nothing) (?=then\b)", re.IGNORECASE)
_NO_CONCLUSION = re.compile(r"nothing( (?=with\b)|[.;]*$)", re.IGNORECASE)
_NEEDS_QUOTES = re.compile(
    r"""\b(if|is|not|and|or|then|with|from|anything|nothing)\b|(^| )[-+*]( |$)|[#"=]|^$""",
    re.IGNORECASE,
)


def written_names(names: Iterable[str]) -> list[str]:
    """Names as a file holds them: distinct, and in quotes if they could be read as grammar.

    Example:
        >>> written_names(["Q(t-1)", "not ready", "Q(t-1)"])
        ['Q(t-1)', '"not ready"', 'Q(t-1) 3']
    """
    distinct: dict[str, None] = {}
    for position, given in enumerate(names, 1):
        name = unicodedata.normalize("NFC", " ".join(given.replace("\0", " ").split()))
        while name in distinct:
            name = f"{name} {position}".strip()
        distinct[name] = None
    # A comment, or the colon of a declaration, is found before the quotes are.
    escapes = str.maketrans({"#": r"\u0023", ":": r"\u003a"})
    return [
        json.dumps(name, ensure_ascii=False).translate(escapes)
        if _NEEDS_QUOTES.search(name)
        else name
        for name in distinct
    ]


def unquoted(name: str) -> str:
    """The name that a file spells so."""
    with suppress(ValueError):
        return json.loads(name) if name.startswith('"') else name
    return name


class _Names:
    """Declared names, ready to be looked up in a line."""

    def __init__(self, names: Iterable[str], kind: str) -> None:
        self.names, self.kind = list(names), kind
        self.lengths = sorted({len(name) for name in self.names}, reverse=True)
        self.positions = {name.lower(): k for k, name in enumerate(self.names)}
        self.positions |= {name: k for k, name in enumerate(self.names)}


class _Cursor:
    """A place in a line, whose words stand one space apart."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def ahead(self, length: int) -> str:
        """The next characters, or none if that many would end within a word."""
        cuts_a_word = _WITHIN_A_WORD.match(self.text, self.at + length)
        return "" if cuts_a_word else self.text[self.at : self.at + length]

    def skip(self, length: int) -> None:
        self.at += length + self.text.startswith(" ", self.at + length)

    def take(self, word: str) -> bool:
        if is_next := self.ahead(len(word)).lower() == word.lower():
            self.skip(len(word))
        return is_next

    def match(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.text, self.at)
        self.skip(len(text := found[0] if found else ""))
        return text

    def need(self, word: str, wanted: str) -> None:
        if not self.take(word):
            raise self.error(wanted)

    def find(self, names: _Names) -> int | None:
        """The position of the longest name that comes next; case matters only to break a tie."""
        for text in map(self.ahead, names.lengths):
            if (k := names.positions.get(text, names.positions.get(text.lower()))) is not None:
                return k
        return None

    def pick(self, names: _Names) -> int:
        if (k := self.find(names)) is None:
            listed = ", ".join(name[:40] for name in names.names[:12])
            raise self.error(f"{names.kind} ({listed or 'none is declared'})")
        self.skip(len(names.names[k]))
        return k

    def number(self) -> float:
        sign = -1 if self.take("-") else 1
        if not (found := _NUMBER.match(self.text, self.at)) or math.isinf(float(found[0])):
            raise self.error("a number")
        self.skip(len(found[0]))
        return sign * float(found[0])

    def error(self, wanted: str) -> ValueError:
        rest = self.text[self.at : self.at + 40]
        return ValueError(f"expected {wanted} at {repr(rest) if rest else 'the end of the line'}")


class Grammar:
    """Reads the sentences about some variables.

    Attributes:
        equations: For each output, the equations that the sentences so far have concluded.
    """

    def __init__(self, base: RuleBase) -> None:
        self.inputs = _Names((variable.name for variable in base.inputs), "an input")
        self.outputs = _Names(
            (variable.name for variable in base.outputs),
            "a class" if base.is_classifier else "an output",
        )
        self.input_sets = list(map(_labels, base.inputs))
        self.output_sets = list(map(_labels, base.outputs))
        self.has_classes = base.is_classifier
        self.equations: list[list[Term]] = [[] for _ in base.outputs]

    def rule(self, text: str) -> Rule:
        """The rule in a sentence."""
        cursor = _Cursor(text)
        cursor.need("IF", "IF")
        conditions, is_or = self._conditions(cursor)
        cursor.need("THEN", "AND, OR or THEN")
        conclusions = self._conclusions(cursor)
        weight = cursor.number() if cursor.take("WITH") else 1.0
        if text[cursor.at :].strip(".;"):
            raise cursor.error("AND, WITH or the end of the line")
        if not 0 <= weight <= 1:
            raise ValueError("a rule's weight must lie between 0 and 1")
        return Rule(tuple(conditions), tuple(conclusions), weight, is_or)

    def _conditions(self, cursor: _Cursor) -> tuple[list[int], bool]:
        conditions, joints = [0] * len(self.input_sets), set()
        if word := cursor.match(_NO_CONDITION):
            return conditions, word.lower().startswith("nothing")
        while True:
            k = _variable(cursor, self.inputs, conditions)
            conditions[k] = _set(cursor, self.input_sets[k])
            if not (joint := next(filter(cursor.take, ("AND", "OR")), None)):
                break
            joints.add(joint)
        if len(joints) > 1:
            raise ValueError("a rule joins its conditions with AND or with OR, not both; split it")
        return conditions, joints == {"OR"}

    def _conclusions(self, cursor: _Cursor) -> list[int]:
        conclusions = [0] * len(self.output_sets)
        chances: dict[int, float] = {}
        goes_on = not cursor.match(_NO_CONCLUSION)
        while goes_on:
            k = _variable(cursor, self.outputs, conclusions)
            if not self.output_sets[k].names and cursor.take("="):
                conclusions[k] = self._added(k, _equation(cursor, self.inputs))
            elif not self.output_sets[k].names and self.has_classes:
                chances[k], conclusions[k] = _probability(cursor), 1
            else:
                conclusions[k] = _set(cursor, self.output_sets[k])
            goes_on = cursor.take("AND")
        if not chances:
            return conclusions
        if len(chances) < sum(map(bool, conclusions)):
            raise ValueError("a rule gives its classes probabilities or equations, not both")
        every = _completed(chances, len(conclusions))
        return [self._added(k, (math.log(chance),)) for k, chance in enumerate(every)]

    def _added(self, output: int, coefficients: tuple[float, ...]) -> int:
        """The number of a new equation for an output."""
        own = self.equations[output]
        own.append(Term(f"f{len(own) + 1}", EQUATION, coefficients))
        return len(own)


def _probability(cursor: _Cursor) -> float:
    """The number in brackets after a class."""
    if not cursor.match(_OPENING):
        return _SURE
    if not 0 < (chance := cursor.number()) <= 1:
        raise ValueError("a class's probability must lie above 0 and at most at 1")
    if not cursor.match(_CLOSING):
        raise cursor.error("')'")
    return chance


def _completed(chances: dict[int, float], count: int) -> list[float]:
    """The probabilities of all classes. Those that a rule does not name share what is left."""
    if (left := 1 - sum(chances.values())) < -_SLACK:
        raise ValueError("a rule's probabilities add up to more than 1")
    if len(chances) == count and left > _SLACK:
        raise ValueError("a rule names every class, but its probabilities add up to less than 1")
    other = max(left, _LEAST_LEFT) / max(1, count - len(chances))
    return [chances.get(k, other) for k in range(count)]


def _labels(variable: Variable) -> _Names:
    return _Names((term.label for term in variable.terms), f"a set of {variable.name[:40]!r}")


def _variable(cursor: _Cursor, names: _Names, used: list[int]) -> int:
    if used[k := cursor.pick(names)]:
        raise ValueError(f"the rule names {names.names[k]!r} twice; write two rules")
    return k


def _set(cursor: _Cursor, labels: _Names) -> int:
    cursor.need("is", "'is'")
    k = cursor.find(labels)  # a label such as "not ready" is no negation
    is_negated = (k is None or labels.names[k].lower() == "not") and cursor.take("NOT")
    return (1 + cursor.pick(labels)) * (-1 if is_negated else 1)


def _equation(cursor: _Cursor, inputs: _Names) -> tuple[float, ...]:
    coefficients, sign = [0.0] * (len(inputs.names) + 1), "-" if cursor.take("-") else "+"
    while sign:
        has_factor = bool(_NUMBER.match(cursor.text, cursor.at))
        factor = cursor.number() if has_factor else 1.0
        k = cursor.pick(inputs) if not has_factor or cursor.take("*") else -1
        coefficients[k] += factor if sign == "+" else -factor
        sign = next(filter(cursor.take, "+-"), "")
    if not all(map(math.isfinite, coefficients)):
        raise ValueError("an equation's coefficients must be finite")
    return tuple(coefficients if any(coefficients[:-1]) else coefficients[-1:])
