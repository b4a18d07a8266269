"""``key=value`` in Hydra's grammar, from which paths and column names are exempt."""

from itertools import islice
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType, Transformer, ValueType
from hydra.errors import HydraException

from nfs_torch.cli.interpolation import is_text
from nfs_torch.cli.source import items

MAX_TRIALS = 100_000


def parse_override(text: str) -> Override:
    """A setting. ``storms=Rain (mm)`` and ``lags.Flow (m3/s)=2`` need no quotes of Hydra's."""
    key, _, value = text.lstrip("+").partition("=")
    try:
        if key.startswith("lags."):
            override = OverridesParser.create().parse_override(f"lags={value}")
            override.key_or_group = key
            return override
        return OverridesParser.create().parse_override(text)
    except HydraException:
        if not is_text(key):
            raise ValueError(f"cannot read the setting {text!r}; quote unusual text") from None
    literal: Any = items(value) if key.endswith("columns") else value
    return Override(OverrideType.CHANGE, key, ValueType.ELEMENT, literal)


def swept_values(override: Override) -> list[Any]:
    """The values of a list or a range, up to one more than a sweep may have."""
    if not override.is_discrete_sweep() or override.value_type == ValueType.GLOB_CHOICE_SWEEP:
        return []
    each = islice(override.sweep_iterator(Transformer.identity), MAX_TRIALS + 1)
    return [override._convert_value(value) for value in each]


def parse_setting(text: str) -> tuple[str, Any]:
    """The key and the one value of ``key=value``."""
    override = parse_override(text)
    if override.is_delete():
        raise ValueError(f"{text!r} cannot remove a setting; set it to null, or its group to none")
    if override.is_sweep_override():
        raise ValueError(f"{text!r} must give one value; write a list as [a,b], or use nfs sweep")
    return override.key_or_group, override.value()
