"""The names by which settings and model files refer to parts."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from nfs_torch.checks import choose

KINDS = ("membership", "tnorm", "layer", "learner", "swarm", "step", "head", "preset", "component")

PARTS: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
"""For each kind, its parts by name. A component has no name in settings, only in model files."""


def register(name: Any = None, part: Any = None, *, kind: str | None = None) -> Any:
    """Give a part a name, so that settings can ask for it and model files can hold it.

    Use it as ``@register("name")``, as ``@register``, which takes the class's own name in lower
    case, or as ``register("name", part)``.

    Args:
        name: The name by which settings ask for the part.
        part: A subclass of ``Membership``, ``FuzzySystem``, ``Learner``, ``Swarm``, ``Step`` or
            ``Head``; a mapping of settings, which is a preset; or any other class with a ``spec``
            method, which model files can then hold.
        kind: Needed only where the part does not show it: ``"tnorm"`` for a function, or
            ``"layer"`` for a plain torch module that a network may name.

    Returns:
        The part, unchanged.

    Example:
        >>> from nfs_torch import Forecaster
        >>> _ = register("small_tsk", {"model": "tsk", "model.n_rules": 3})
        >>> Forecaster("small_tsk").model.n_rules
        3
        >>> del PARTS["preset"]["small_tsk"]
    """
    if part is None and callable(name):
        name, part = None, name
    if part is None:
        return partial(register, name, kind=kind)
    kind = kind or _kind_of(part)
    parts = choose("kind", kind, PARTS)
    if name is None:
        name = part.__name__ if kind == "component" else part.__name__.lower()
    if not isinstance(name, str) or not name:
        raise ValueError(f"a part's name must be text, got {name!r}")
    rivals = parts.get(name), stored_class(part.__name__) if _is_storable(part) else None
    for rival in rivals:  # a module may replace its own part, as a notebook cell run twice does
        if rival is not None and _module_of(rival) != _module_of(part):
            raise ValueError(
                f"the {kind} {name!r} clashes with {rival!r}; give it, or its class, another name"
            )
    parts[name] = part
    return part


def outside_parts() -> dict[str, dict[str, Any]]:
    """For each kind, the parts that were registered from outside the package."""
    return {
        kind: {n: p for n, p in parts.items() if not str(_module_of(p)).startswith("nfs_torch.")}
        for kind, parts in PARTS.items()
    }


def stored_class(name: str) -> Any:
    """The registered class of this name that a model file may hold, or ``None``."""
    for parts in PARTS.values():
        for part in parts.values():
            if getattr(part, "__name__", None) == name and _is_storable(part):
                return part
    return None


def _kind_of(part: Any) -> str:
    if isinstance(part, Mapping):
        return "preset"
    if hasattr(built := getattr(part, "func", part), "part_kind"):
        return built.part_kind
    if _is_storable(part):
        return "component"
    raise ValueError(f"say what {part!r} is with kind=, one of {', '.join(KINDS)}")


def _is_storable(part: Any) -> bool:
    return isinstance(part, type) and hasattr(part, "spec")


def _module_of(part: Any) -> str | None:
    return getattr(getattr(part, "func", part), "__module__", None)
