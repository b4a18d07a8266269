"""Whether the water balance, and not a TSK system, is the default for some data."""

from typing import Any

import numpy as np

from nfs_torch.data import Table
from nfs_torch.data.table import find_columns
from nfs_torch.features.planning import DEFAULT_LAGS
from nfs_torch.features.quantities import is_flow, quantity_of
from nfs_torch.features.steps import as_steps
from nfs_torch.features.steps.weather import Weather

_LONGEST_STEP = 31  # days
_MOST_MISSING = 0.2


def suits_water_balance(asked: Any, tables: list[Table]) -> bool:
    """Whether a forecaster's target is a flow that is to follow from known rain.

    Settings that only a model of lagged inputs has any use for rule the water balance out. Naming
    its columns or the area asks for it. Only the first half of each record is looked at.
    """
    if any(value is not None for value in asked._of_the_catchment().values()):
        return True
    is_known = asked.mode == "simulation" if asked.known_weather is None else asked.known_weather
    if not is_known or asked.transform or asked.memory is not None:
        return False
    try:
        target, weather = asked._target_of(first := tables[0]), Weather.of(tables)
        inputs = [asked.inputs] if isinstance(asked.inputs, str) else asked.inputs
        named = [name for name in find_columns(first, inputs or ()) if name != target]
        if (
            as_steps([asked.features, asked.select])
            or not (isinstance(asked.lags, int) and asked.lags == DEFAULT_LAGS)
            or not all(map(quantity_of, named))
            or not is_flow(target, first.units.get(target, ""))
            or weather.step_days > _LONGEST_STEP
        ):
            return False
        for table in tables:
            early = table.frame.iloc[: len(table.frame) // 2].select_dtypes("number")
            weather_columns = early[named] if inputs is not None else early.drop(columns=target)
            rain = early[list(weather.rain_columns(weather_columns))]
            if rain.isna().mean().max() > _MOST_MISSING or early[target].quantile(0.01) < 0:
                return False
    except (ValueError, KeyError):  # which the fit will explain, if it is a mistake
        return False
    return not (asked.regional and tables[1:]) or _can_be_pooled(tables, weather, target)


def _can_be_pooled(tables: list[Table], weather: Weather, target: str) -> bool:
    """Whether attributes tell the series apart, and their flows can be brought to one unit."""
    differ = any(table.attributes != tables[0].attributes for table in tables)
    rain = list(weather.rain_columns(tables[0].frame.drop(columns=target)))
    halves = [table.frame.iloc[: len(table.frame) // 2] for table in tables]
    ratios = [half[target].mean() / half[rain].mean().mean() for half in halves]
    is_depth = weather.units.get(target, "mm").startswith("mm") and np.nanmedian(ratios) < 1.2
    return differ and bool(weather.areas or is_depth)
