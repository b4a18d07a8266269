"""Rain, evaporation and flow as millimetres in each time step."""

import math
import re

import pandas as pd

from nfs_torch.data.axis import length, parse_step
from nfs_torch.data.table import normalize_name, split_unit

_MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "inch": 25.4, "inches": 25.4}
_MILLIMETRES |= {"kgm-2": 1.0, "kg/m2": 1.0, "l/m2": 1.0}
_CUBIC_METRES = {"m3": 1.0, "l": 1e-3, "ft3": 0.3048**3}
_DAYS = {"s": 1 / 86_400, "sec": 1 / 86_400, "h": 1 / 24, "hr": 1 / 24, "hour": 1 / 24}
_DAYS |= {"d": 1.0, "day": 1.0, "j": 1.0, "jour": 1.0, "tag": 1.0, "month": 365.25 / 12}
_SPELLINGS = {"cumec": "m3/s", "cumecs": "m3/s", "cms": "m3/s", "cfs": "ft3/s"}
_FLOW = re.compile(
    r"^q(obs|sim|spec|mean|mm|ls|m3s|cfs|d)?\d*$|flow|disch|runoff|abfluss|debit|caudal|00060"
)


def is_flow(name: str, unit: str) -> bool:
    """Whether a column's unit, or else its name, says that it holds a river's flow.

    Example:
        >>> is_flow("Fulda", "m³/s"), is_flow("Q", ""), is_flow("Head", "m"), is_flow("Flow", "%")
        (True, True, False, False)
    """
    bare = normalize_name(split_unit(name)[0])
    is_named = bool(_FLOW.search(bare)) and not re.search(r"coef|ratio|anom|log|index", bare)
    return bool(volume_factor(unit, 1) or (is_named and depth_factor(unit or "mm", 1)))


def days_in(step: str) -> float:
    """The mean length of a time step, in days.

    Example:
        >>> days_in("6h"), days_in("ME")
        (0.25, 30.4375)
    """
    offset = parse_step(step, "step")
    days = length(offset) / pd.Timedelta(days=1)
    is_fixed = isinstance(offset, pd.offsets.Tick | pd.offsets.Day | pd.offsets.Week)
    return days if is_fixed or days < 28 else round(days / _DAYS["month"]) * _DAYS["month"]


def depth_factor(unit: str, step_days: float) -> float | None:
    """The millimetres in a step for one unit of a depth or of its rate; ``None`` for other units.

    Example:
        >>> depth_factor("mm/h", 1), depth_factor("in", 1), depth_factor("m3/s", 1)
        (24.0, 25.4, None)
    """
    return _factor(unit, _MILLIMETRES, step_days)


def volume_factor(unit: str, step_days: float) -> float | None:
    """The millimetres in a step that one unit of discharge makes over 1 km², likewise.

    Example:
        >>> round(volume_factor("m³/s", 1), 6)
        86.4
    """
    factor = _factor(unit, _CUBIC_METRES, step_days)
    return factor and factor / 1000


def celsius_scale(unit: str, mean: float) -> tuple[float, float]:
    """For a temperature with this unit and mean, the °C in one degree and its value at 0 °C."""
    is_fahrenheit = normalize_name(unit).endswith(("f", "fahrenheit")) if unit else 35 < mean < 150
    return (5 / 9, 32.0) if is_fahrenheit else (1.0, 273.15 if mean > 150 else 0.0)


def expected_runoff_share(rain: float, pet: float) -> float:
    """The share of the rain that runs off in the long run, on the curve of Budyko (1974)."""
    aridity = max(pet, 1e-9) / rain
    return max(0.02, 1 - math.sqrt(aridity * math.tanh(1 / aridity) * -math.expm1(-aridity)))


def _factor(unit: str, amounts: dict[str, float], step_days: float) -> float | None:
    unit = re.sub(r"[\^*.·]", "", normalize_name(unit)).replace("\N{MINUS SIGN}", "-")
    unit = _SPELLINGS.get(unit, unit)
    found = re.fullmatch(rf"({'|'.join(amounts)})(?:(?:/|per)?({'|'.join(_DAYS)})(?:-1)?)?", unit)
    return found and amounts[found[1]] * (step_days / _DAYS[found[2]] if found[2] else 1)
