"""Whether a target is a flow, or any quantity that cannot be negative."""

import re

import numpy as np

from nfs_torch.data.table import normalize_name, split_unit

_SIGNED_NAME = re.compile(
    r"head(?!water)|level|stage|elev|height|depthto|temp|anomal|change|balance|tid(e|al)|surge"
    r"|pegel|wasserstand|niveau|nivel|^(gwl?|wl|h|t|tm(ean|in|ax)|spe?i\d*)$"
)
_SIGNED_UNIT = re.compile(r"c?m|ft|feet|m?\W*(aod|asl|nap|nn|nhn)|(°|deg)[cf]")
_FLOW_NAME = re.compile(r"^q\d*$|^q(obs|sim|mm|m3|cms)|flow|disch|runoff|abfluss|debit|caudal")
_FLOW_UNIT = re.compile(r"(m3|m\^3|l|ft3)/.+|cfs|cumecs?")
_AMOUNT_NAME = re.compile(rf"{_FLOW_NAME.pattern}|^p\d*$|rain|prec|prcp")
_AMOUNT_UNIT = re.compile(r"(m3|m\^3|l|ft3|mm)/.+|cfs|cumecs?|mg/l")
_OFTEN = 0.01  # the share of exact zeros from which a column is seen to stop at zero


def is_flow(name: str, unit: str) -> bool:
    """Whether a column's name or unit says that it is a river's flow.

    Example:
        >>> [is_flow(name, "") for name in ("Q", "streamflow", "gauge 7 (m3/s)", "Head", "rain")]
        [True, True, True, False, False]
    """
    bare, stated = split_unit(name)
    bare, unit = normalize_name(bare), normalize_name(unit or stated)
    return bool(_FLOW_NAME.search(bare) or _FLOW_UNIT.fullmatch(unit))


def cannot_be_negative(name: str, unit: str, seen: np.ndarray) -> bool:
    """Judge a column by its readings, and by its name and unit where those are telling.

    A flow or a rainfall is an amount. A level or a temperature has an arbitrary zero. Any other
    column counts as an amount if its readings crowd toward zero.

    Example:
        >>> readings = np.array([3.0, 4.0, 5.0])
        >>> [cannot_be_negative(name, "", readings) for name in ("Flow", "Head", "x")]
        [True, False, False]
    """
    bare, stated = split_unit(name)
    bare, unit, seen = normalize_name(bare), normalize_name(unit or stated), seen[~np.isnan(seen)]
    if seen.min() < 0:
        return False
    if _AMOUNT_UNIT.fullmatch(unit) or (seen == 0).mean() > _OFTEN:
        return True
    if _SIGNED_NAME.search(bare) or _SIGNED_UNIT.fullmatch(unit):
        return False
    is_skewed = seen.mean() > 1.1 * np.median(seen)
    return bool(_AMOUNT_NAME.search(bare) or is_skewed)
