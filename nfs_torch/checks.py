"""Checks of arguments, with messages that name the fix."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeVar

T = TypeVar("T")


def choose(kind: str, name: str, options: Mapping[str, T]) -> T:
    """Look ``name`` up, or raise a ``ValueError`` that lists the choices."""
    if not isinstance(name, str) or name not in options:
        raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(options)}")
    return options[name]


def require_counts(**counts: int) -> None:
    """Raise a ``ValueError`` unless every named value is a whole number of at least 1."""
    for name, count in counts.items():
        if not hasattr(count, "__index__") or count < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, got {count!r}")


def require_within(low: float, high: float, **settings: Any) -> None:
    """Raise a ``ValueError`` unless each setting is a number above ``low``, up to ``high``."""
    for name, value in settings.items():
        if not isinstance(value, Real) or not low < float(value) <= high:
            limit = f" and at most {high:g}" if high < math.inf else ""
            raise ValueError(f"{name} must be a number above {low:g}{limit}, got {value!r}")
