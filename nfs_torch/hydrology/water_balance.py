"""The fuzzy water balance: stores of water whose fluxes are given by fuzzy rules."""

import math
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from nfs_torch.hydrology import snow
from nfs_torch.hydrology.catchment import Catchment
from nfs_torch.hydrology.rules import RuleGrid, rule_grids
from nfs_torch.hydrology.snow import snow_step
from nfs_torch.hydrology.steps import ONE, ZERO, in_loop, lower, positions, positive, ramp
from nfs_torch.registry import register

PRIOR_FILE = "water_balance_prior.csv"

# The fuzzy sets of each quantity are triangles, each of which ends at its neighbours' peaks. The
# loop holds the gaps between the peaks, and how much each rule's flux exceeds the previous rule's.
SOILS, SOIL_GAPS, STORE_GAPS, DELAYS = 2, 5, 4, 4
RAIN_PEAKS = (8.0, 25.0)  # mm in a day
HILLSLOPE_GAPS = (4.0, 8.0, 16.0, 48.0)  # mm, as are the others
GROUNDWATER_GAPS = (20.0, 40.0, 80.0, 5000.0)
CHANNEL_PEAKS = (2.0, 8.0, 24.0)
_WET_DAY = 4.0  # mm
_MEMORY_DAYS = 20.0  # over which a warm or a cold spell is judged

V = positions(
    **snow.SIZES,
    **dict.fromkeys(["rain_factor", "snow_factor", "catch_by_warmth", "forgetting"], 1),
    **dict.fromkeys(["demand", "demand_by_warmth", "wet_step", "shade", "snow_shade"], 1),
    demand_by_season=2,
    **dict.fromkeys(["held", "passing"], 1),
    rain_peaks=2,
    soil_area=SOILS,
    soil_gap=SOILS,
    runoff=3 * (SOIL_GAPS + 1),
    soil_evaporation=SOIL_GAPS,
    percolation=SOILS * SOIL_GAPS,
    sideways=1,
    overland=STORE_GAPS + 1,
    **dict.fromkeys(["hillslope_gaps", "interflow", "recharge"], STORE_GAPS),
    hillslope_evaporation=1,
    **dict.fromkeys(["groundwater_gaps", "baseflow"], STORE_GAPS),
    **dict.fromkeys(["groundwater_evaporation", "seepage", "baseflow_factor"], 1),
    delays=DELAYS + 1,
    channel_peaks=3,
    release=4,
)
S = positions(
    snow=snow.BANDS,
    soil=SOILS,
    surface=1,
    hillslope=1,
    groundwater=1,
    travelling=DELAYS,
    channel=1,
    memory=1,
)


@in_loop
def soil_step(v: Any, s: Any, soil: int, water: Any, demand: Any) -> Any:
    """Update one of the soils. Returns its runoff, evaporation and percolation.

    The rules fire on the wetness at the end of the step. The water that it takes to reach each
    set's peak, with that rule's fluxes, rises from set to set, so one pass finds that wetness.
    """
    area, size = v[V.soil_area + soil], SOIL_GAPS + 1
    light, up_to_heavy = lower(water, v[V.rain_peaks]), lower(water, v[V.rain_peaks + 1])
    a, b, c = light * area, (up_to_heavy - light) * area, (water - up_to_heavy) * area
    runoff = a * v[V.runoff] + b * v[V.runoff + size] + c * v[V.runoff + 2 * size]
    total = s[S.soil + soil] + water * area
    left, evaporation, percolation = total - runoff, ZERO, ZERO
    for k in range(SOIL_GAPS):
        at = V.runoff + k + 1
        more_runoff = a * v[at] + b * v[at + size] + c * v[at + 2 * size]
        more_evaporation = demand * area * v[V.soil_evaporation + k]
        more_percolation = v[V.percolation + soil * SOIL_GAPS + k]
        needed = v[V.soil_gap + soil] + more_runoff + more_evaporation + more_percolation
        degree, left = ramp(left / needed), left - needed
        runoff = runoff + degree * more_runoff
        evaporation = evaporation + degree * more_evaporation
        percolation = percolation + degree * more_percolation
    runoff = runoff + positive(left)
    s[S.soil + soil] = total - runoff - evaporation - percolation
    return runoff, evaporation, percolation


@in_loop
def hillslope_step(v: Any, s: Any, inflow: Any, demand: Any) -> Any:
    """Update the hillslope store, likewise. Returns its quick flow, recharge and evaporation."""
    total, quick = s[S.hillslope] + inflow, inflow * v[V.overland]
    left, recharge, evaporation = total - quick, ZERO, ZERO
    for k in range(STORE_GAPS):
        more_quick = inflow * v[V.overland + k + 1] + v[V.interflow + k]
        more_evaporation = demand * v[V.hillslope_evaporation] if k == 0 else ZERO
        needed = v[V.hillslope_gaps + k] + v[V.recharge + k] + more_evaporation + more_quick
        degree, left = ramp(left / needed), left - needed
        quick, recharge = quick + degree * more_quick, recharge + degree * v[V.recharge + k]
        evaporation = evaporation + degree * more_evaporation
    quick = quick + positive(left)
    s[S.hillslope] = total - quick - recharge - evaporation
    return quick, recharge, evaporation


@in_loop
def groundwater_step(v: Any, s: Any, inflow: Any, demand: Any) -> Any:
    """Update the groundwater, likewise. Returns its baseflow, evaporation and deep seepage."""
    total, possible = s[S.groundwater] + inflow, demand * v[V.groundwater_evaporation]
    needed = v[V.groundwater_gaps] + v[V.baseflow] + possible + v[V.seepage]
    degree, left = ramp(total / needed), total - needed
    baseflow, evaporation, seepage = (
        degree * v[V.baseflow],
        degree * possible,
        degree * v[V.seepage],
    )
    for k in range(1, STORE_GAPS):
        needed = v[V.groundwater_gaps + k] + v[V.baseflow + k]
        baseflow, left = baseflow + ramp(left / needed) * v[V.baseflow + k], left - needed
    s[S.groundwater] = total - baseflow - evaporation - seepage
    return baseflow, evaporation, seepage


@in_loop
def channel_step(v: Any, s: Any, inflow: Any) -> Any:
    """Delay the quick flow and route it through the channel. Returns the outflow."""
    arriving = ZERO
    for back in range(DELAYS):
        k = DELAYS - 1 - back
        leaving = s[S.travelling + k] * v[V.passing]
        entering = arriving + inflow * v[V.delays + k + 1]
        s[S.travelling + k], arriving = s[S.travelling + k] - leaving + entering, leaving
    total = s[S.channel] + arriving + inflow * v[V.delays]
    outflow, below = ZERO, ZERO
    for k in range(3):
        level = lower(total, v[V.channel_peaks + k])
        outflow, below = outflow + (level - below) * v[V.release + k], level
    outflow = outflow + (total - below) * v[V.release + 3]
    s[S.channel] = total - outflow
    return outflow


@in_loop
def water_balance_step(v: Any, s: Any, weather: Any) -> Any:
    """Update all stores. Returns the flow, evaporation, gauge correction and exchange."""
    rain, temperature, pet, sine, cosine = weather
    s[S.memory] = s[S.memory] + (temperature - s[S.memory]) * v[V.forgetting]
    warmth = temperature - s[S.memory]
    caught = rain * positive(ONE + v[V.catch_by_warmth] * warmth)
    as_rain, as_snow = caught * v[V.rain_factor], caught * v[V.snow_factor]
    fallen, water, cover = snow_step(v, s, as_rain, as_snow, temperature, pet)

    season = v[V.demand_by_season] * sine + v[V.demand_by_season + 1] * cosine
    demand = pet * positive(v[V.demand] + v[V.demand_by_warmth] * warmth + season)
    demand = demand * (ONE - v[V.shade] * lower(rain, v[V.wet_step]))
    demand = demand * (ONE - v[V.snow_shade] * cover)

    change = water * v[V.held] - s[S.surface] * v[V.passing]
    s[S.surface], water = s[S.surface] + change, water - change
    deep, shallow = soil_step(v, s, 0, water, demand), soil_step(v, s, 1, water, demand)
    percolation = deep[2] + shallow[2]
    sideways = percolation * v[V.sideways]
    quick, recharge, from_slopes = hillslope_step(v, s, deep[0] + shallow[0] + sideways, demand)
    recharge = recharge + (percolation - sideways)
    drained, from_below, seepage = groundwater_step(v, s, recharge, demand)
    baseflow = drained * v[V.baseflow_factor]
    flow = channel_step(v, s, quick) + baseflow
    evaporation = deep[1] + shallow[1] + from_slopes + from_below
    return flow, evaporation, fallen - rain, baseflow - drained - seepage


@register(kind="component")
class WaterBalance(Catchment):
    r"""A recurrent fuzzy model whose state is water, and which therefore conserves it.

    Rain and snow melt pass a deep and a shallow soil, a hillslope store, groundwater and a channel.
    Each store's fluxes are a zero-order TSK system over triangular sets of its level :math:`S`:

    .. math:: S_t = S_{t-1} + \text{inflow} - \sum_r \mu_r(S_t) \, q_r

    This implicit step is solved exactly, so it is stable at any step length. The fluxes
    :math:`q_r` never fall from one rule to the next, so more rain never gives less flow at any
    later time. It starts with the parameters of a typical catchment. See :class:`Catchment`.

    Example:
        >>> weather = torch.tensor([[30.0, 10.0, 1.0]] + [[0.0, 10.0, 1.0]] * 59)
        >>> run = WaterBalance().simulate(weather)
        >>> run.flow.shape, int(run.flow.argmax())
        (torch.Size([60]), 1)
    """

    # Amounts and rates are logarithms, and shares are logits.
    PARAMETERS = snow.PARAMETERS | {
        "rain_factor": (-0.05, 0.12),
        "snow_factor": (0.15, 0.2),
        "catch_by_warmth": (0.0, 0.01),
        "demand": (-0.25, 0.3),
        "demand_by_warmth": (0.01, 0.03),
        "demand_by_season": ((0.0, 0.0), 0.15),
        "shade": (-1.2, 1.3),
        "snow_shade": (1.5, 1.8),
        "held": (-2.4, 1.2),
        "passing": (1.4, 1.0),
        "capacity": (5.5, 0.6),
        "shallow_capacity": (-1.5, 0.7),
        "shallow_area": (-1.3, 1.0),
        "shallow_percolation": (-0.5, 1.0),
        "runoff": ((-4.2, -3.5, -2.7, -2.3, -1.1, 0.1), 1.0),
        "runoff_by_rain": ((0.5, 0.0), 0.6),
        "soil_evaporation": ((-0.7, -2.2, -3.0, -3.7), 1.3),
        "percolation": ((-5.1, -3.7, -3.2, -1.8, 0.1), 1.2),
        "sideways": (0.2, 1.6),
        "overland": ((-2.6, -2.6, -1.1, -0.6, -0.5), 1.1),
        "hillslope_size": (0.0, 0.5),
        "interflow": ((-3.4, -2.4, -1.7, -1.5), 0.8),
        "recharge": ((-2.8, -3.0), 1.1),
        "hillslope_evaporation": (-1.3, 0.8),
        "groundwater_size": (0.0, 0.7),
        "baseflow": ((-5.0, -4.0, -3.3, -3.0), 0.9),
        "groundwater_evaporation": (-2.5, 1.2),
        "seepage": (-3.0, 1.3),
        "baseflow_factor": (-0.1, 0.24),
        "delays": ((0.6, -3.0, -3.1, -4.0), 1.7),
        "release": ((0.35, 0.9, 1.5, 1.5), 1.1),
    }
    VALUES, STORES = V, S
    n_rules = 41
    step = staticmethod(water_balance_step)

    @classmethod
    @cache
    def prior(cls) -> tuple[Tensor, Tensor]:
        with (files("nfs_torch.hydrology") / PRIOR_FILE).open(encoding="utf-8") as file:
            columns = range(1, len(cls.parameter_names()) + 2)
            table = torch.from_numpy(np.loadtxt(file, delimiter=",", usecols=columns))
        return table[:, 0], table[:, 1:]

    def rules(self, offsets: Tensor | float = 0.0) -> dict[str, RuleGrid]:
        return rule_grids(self._values(self._by_name(self.standardized + offsets)))

    def _summary(self, p: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {
            "capacity of the deep soil (mm)": p["capacity"].exp(),
            "capacity of the shallow soil (mm)": (p["capacity"] + p["shallow_capacity"]).exp(),
            "share of the area with shallow soil": p["shallow_area"].sigmoid(),
            "share of the percolation that joins the hillslope": p["sideways"].sigmoid(),
            "evaporative demand over PET": p["demand"].exp(),
            "factor on measured rain": p["rain_factor"].exp(),
            "factor on measured snow": p["snow_factor"].exp(),
            "factor on baseflow": p["baseflow_factor"].exp(),
        } | snow.summary(p)

    def _values(self, p: Mapping[str, Tensor]) -> dict[str, Tensor]:
        days, one = self.step_days, torch.ones_like(p["demand"])
        burst, slowness = days**0.75, math.log(max(days, 1))  # short storms are more intense
        shallow = p["shallow_area"].sigmoid()
        areas = torch.cat([1 - shallow, shallow], -1)
        depths = (p["capacity"] + pad(p["shallow_capacity"], (1, 0))).exp()
        leakiness = areas * pad(p["shallow_percolation"], (1, 0)).exp() * days
        by_rain = pad(p["runoff_by_rain"], (1, 0)).cumsum(-1).unsqueeze(-1)
        slopes = p["hillslope_size"].exp() * one.new_tensor(HILLSLOPE_GAPS)
        below = p["groundwater_size"].exp() * one.new_tensor(GROUNDWATER_GAPS)
        delays = pad(p["delays"], (1, 0)) - slowness * one.new_tensor(range(DELAYS + 1))
        plain = "catch_by_warmth", "demand_by_warmth", "demand_by_season"
        factors = "rain_factor", "snow_factor", "demand", "baseflow_factor"
        factors += "hillslope_evaporation", "groundwater_evaporation"  # type: ignore[assignment]
        return {
            **snow.values(p, days),
            **{name: p[name] for name in plain},
            **{name: p[name].exp() for name in factors},
            "forgetting": one * -math.expm1(-days / _MEMORY_DAYS),
            "wet_step": one * (_WET_DAY * burst),
            "shade": p["shade"].sigmoid() / (_WET_DAY * burst),
            "snow_shade": p["snow_shade"].sigmoid(),
            "held": (p["held"] - slowness).sigmoid(),
            "passing": (p["passing"] + math.log(days)).sigmoid() if days < 1 else one,
            "rain_peaks": one * one.new_tensor(RAIN_PEAKS) * burst,
            "soil_area": areas,
            "soil_gap": areas * depths / SOIL_GAPS,
            "runoff": _rising_shares(p["runoff"].unsqueeze(-2) + by_rain).flatten(-2),
            "soil_evaporation": pad(p["soil_evaporation"], (1, 0)).softmax(-1),
            "percolation": (leakiness[..., None] * p["percolation"][..., None, :].exp()).flatten(
                -2
            ),
            "sideways": p["sideways"].sigmoid(),
            "overland": _rising_shares(p["overland"]),
            "hillslope_gaps": slopes,
            "interflow": slopes * p["interflow"].exp() * days,
            "recharge": slopes * pad(p["recharge"].exp(), (0, 2)) * days,
            "groundwater_gaps": below,
            "baseflow": below * p["baseflow"].exp() * days,
            "seepage": p["seepage"].exp() * days,
            "delays": delays.softmax(-1),
            "channel_peaks": one * one.new_tensor(CHANNEL_PEAKS),
            "release": (p["release"] + math.log(days)).sigmoid(),
        }

    def _first_stores(self, values: Tensor, weather: Tensor) -> dict[str, Tensor]:
        return {
            "soil": 3.5 * values[..., V.soil_gap : V.soil_gap + SOILS],
            "hillslope": values[..., V.hillslope_gaps, None],
            "groundwater": 2 * values[..., V.groundwater_gaps, None],
            "memory": weather[..., 1:2],
        }


def _rising_shares(logarithms: Tensor) -> Tensor:
    """By how much each of some shares exceeds the one before. They rise toward 1."""
    return -pad((-logarithms.exp().cumsum(-1)).exp(), (1, 0), value=1.0).diff()
