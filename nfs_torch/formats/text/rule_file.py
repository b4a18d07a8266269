"""Rules as text that a person can read, write and edit."""

import math
import re
from dataclasses import replace
from typing import Any

import torch

from nfs_torch.checks import choose
from nfs_torch.formats.text.grammar import parse_rule
from nfs_torch.formats.text_files import FilePath, located, numbered_lines, numbers, write_whole
from nfs_torch.fuzzy import DEFUZZIFIERS, MEMBERSHIPS, TNORMS, FuzzySystem, Triangular
from nfs_torch.fuzzy.fis import SUGENO
from nfs_torch.fuzzy.memberships.placing import even_places
from nfs_torch.fuzzy.tnorms import TCONORMS
from nfs_torch.model.fitted import as_fuzzy_model
from nfs_torch.rules.building import build, fits_own_layers
from nfs_torch.rules.describing import describe_exactly
from nfs_torch.rules.rule_base import RuleBase, Variable
from nfs_torch.rules.sentences import sentence
from nfs_torch.rules.terms import Term, terms_of

_CHOICES: dict[str, Any] = {
    "tnorm": TNORMS,
    "tconorm": TCONORMS,
    "implication": ["min", "product"],
    "aggregation": ["max", "sum", "bounded_sum", "probor"],
    "defuzzifier": [*DEFUZZIFIERS, *SUGENO],
    "quadrature": ["trapezoid", "sum"],
}
_SETTINGS = ("name", *_CHOICES, "points", "fallback")
_MOST_POINTS = 100_001
_VARIABLE = re.compile(r"(input|output) (.+?) from (\S+) to ([^\s:]+)(?: ?: ?(.+))?", re.IGNORECASE)


def read_rules(path: FilePath, encoding: str = "utf-8") -> FuzzySystem:
    """A text file of sets and rules as a differentiable float64 layer, in the file's units."""
    base = parse_rules(path, encoding)
    with located(path):
        return build(base)


def write_rules(model: Any, path: FilePath) -> None:
    """Write the whole of a layer, an estimator or a forecaster as :func:`read_rules` takes it."""
    base = describe_exactly(as_fuzzy_model(model), "a file of rules")
    usual = RuleBase((), (), ())
    lines = []
    for key in _SETTINGS:
        value = getattr(base, key)
        if value != getattr(usual, key) or key in ("tnorm", "defuzzifier"):
            lines.append(f"{key} = {_listed(value) if isinstance(value, tuple) else value}")
    for kind, variables in (("input", base.inputs), ("output", base.outputs)):
        for variable in variables:
            low, high = map(_number, variable.range)
            lines += ["", f"{kind} {variable.name} from {low} to {high}"]
            sets = (term for term in variable.terms if not term.is_equation)
            lines += [f"    {t.label} = {t.shape} {_listed(t.parameters)}" for t in sets]
    lines += ["", *(sentence(base, rule, _number) for rule in base.rules)]
    write_whole(path, ("\n".join(lines) + "\n").encode())


def parse_rules(path: FilePath, encoding: str = "utf-8") -> RuleBase:
    """The system in a text file of sets and rules."""
    settings: dict[str, Any] = {}
    variables: dict[str, list[Variable]] = {"input": [], "output": []}
    latest: list[Variable] = []
    sentences = []
    for line, whole in numbered_lines(path, encoding, "#"):
        text = whole.partition(" # ")[0]
        with located(path, line):
            key, equals, value = (part.strip() for part in text.rpartition("="))
            if text.upper().startswith("IF "):
                sentences.append((line, text))
            elif found := _VARIABLE.fullmatch(text):
                if any(found[2] == v.name for group in variables.values() for v in group):
                    raise ValueError(f"{found[2]!r} is declared twice")
                latest = variables[found[1].lower()]
                latest.append(_variable(*found.groups()))
            elif equals and (not latest or (key.lower() in _SETTINGS and " " not in value)):
                settings[key.lower()] = _setting(key.lower(), value)
            elif equals:
                latest[-1] = _with_set(latest[-1], key, value)
            else:
                raise ValueError(
                    "expected 'input NAME from LOW to HIGH', the same for an output, "
                    "'LABEL = SHAPE NUMBERS', 'SETTING = VALUE' or 'IF ... THEN ...'"
                )
    base = RuleBase(tuple(variables["input"]), tuple(variables["output"]), ())
    if not (any(v.terms for v in base.inputs) and base.outputs and sentences):
        raise ValueError(f"{path} needs an input with sets, an output and a rule")
    rules = []
    equations: list[list[Term]] = [[] for _ in base.outputs]
    for line, text in sentences:
        with located(path, line):
            rules.append(parse_rule(text, base, equations))
    with located(path):
        return _completed(replace(base, rules=tuple(rules)), equations, settings)


def _completed(base: RuleBase, equations: list[list[Term]], settings: dict[str, Any]) -> RuleBase:
    """The system with its equations, and with the defaults that suit it."""
    if any(equations):
        if not all(equations):
            raise ValueError("either all outputs have sets, or all have equations")
        outputs = (replace(v, terms=tuple(e)) for v, e in zip(base.outputs, equations, strict=True))
        base = replace(base, outputs=tuple(outputs), defuzzifier="wtaver")
    base = replace(base, **settings)
    if base.is_sugeno != any(equations) or not all(output.terms for output in base.outputs):
        needed = "equations" if base.is_sugeno else "sets"
        raise ValueError(f"the defuzzifier {base.defuzzifier} needs {needed} on every output")
    if not isinstance(base.fallback, str) and len(base.fallback) != len(base.outputs):
        raise ValueError("fallback takes nearest, middle, or one number for each output")
    if fits_own_layers(base):
        return base
    if base.points != RuleBase.points:
        raise ValueError("rules like these run with MATLAB's semantics, which fix points at 101")
    return replace(base, fallback=settings.get("fallback", "middle"))


def _variable(kind: str, name: str, start: str, end: str, labels: str | None) -> Variable:
    low, high = numbers(f"{start} {end}")
    if not 0 < high - low < math.inf:
        raise ValueError("a range must be finite and end above its start")
    variable = Variable(name, (low, high))
    if labels is None:
        return variable
    names = [label.strip() for label in labels.split(",")]
    ends = torch.tensor([low, high], dtype=torch.float64)
    sets = Triangular.around(*even_places(ends[0], ends[1], len(names)))
    is_input = kind.lower() == "input"
    place = torch.arange(len(names))
    sets.open_ends_((place == 0) & is_input, (place == len(names) - 1) & is_input)
    for label, term in zip(names, terms_of(sets)[0], strict=True):
        variable = _with_term(variable, replace(term, label=label))
    return variable


def _with_set(variable: Variable, label: str, text: str) -> Variable:
    shape, _, values = text.lower().partition(" ")
    choose("shape", shape, MEMBERSHIPS)
    return _with_term(variable, Term(label, shape, numbers(values)).checked())


def _with_term(variable: Variable, term: Term) -> Variable:
    if not term.label or any(term.label.lower() == other.label.lower() for other in variable.terms):
        raise ValueError(f"each set of {variable.name!r} needs a label of its own: {term.label!r}")
    return replace(variable, terms=(*variable.terms, term))


def _setting(key: str, value: str) -> Any:
    choose("setting", key, dict.fromkeys(_SETTINGS))
    if key in _CHOICES:
        choose(key, value.lower(), dict.fromkeys(_CHOICES[key]))
        return value.lower()
    if key == "points":
        if not (value.isdecimal() and 2 <= int(value) <= _MOST_POINTS):
            raise ValueError(f"points must be a whole number from 2 to {_MOST_POINTS:,}")
        return int(value)
    if key == "fallback":
        return value.lower() if value.lower() in ("nearest", "middle") else numbers(value)
    return value


def _number(value: float) -> str:
    return f"{value:.12g}"


def _listed(values: tuple[float, ...]) -> str:
    return " ".join(map(_number, values))
