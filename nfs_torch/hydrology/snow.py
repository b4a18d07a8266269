"""A degree-day snow pack in three bands of height, which both catchment models start with."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nfs_torch.hydrology.steps import (
    HALF,
    ONE,
    TWO,
    ZERO,
    in_loop,
    lower,
    positions,
    positive,
    ramp,
)

BANDS = 3

# The usual value and the spread of each, as a logarithm unless it is a temperature.
PARAMETERS: dict[str, tuple[Any, float]] = {
    "snowfall_temperature": (0.5, 1.5),
    "snowfall_range": (1.7, 0.6),
    "band_temperature": (0.5, 0.5),
    "melt_temperature": (0.7, 1.4),
    "melt_rate": (1.3, 0.8),
    "melt_by_pet": (-0.4, 1.1),
    "ground_melt": (-3.0, 1.0),
    "full_cover": (2.7, 1.4),
}
SIZES = {
    "snowfall_temperature": BANDS,
    "snowfall_slope": 1,
    "melt_temperature": BANDS,
    "melt_rate": 1,
    "melt_by_pet": 1,
    "ground_melt": 1,
    "full_cover": 1,
    "band_share": 1,
}
"""The values with which a model's own begin. Its first stores are the packs."""

V = positions(**SIZES)
_QUARTER = np.float32(0.25)


def values(p: Mapping[str, Tensor], days: float) -> dict[str, Tensor]:
    """The constants of the snow pack for a step of that many days. Melt is per band's share."""
    colder = p["band_temperature"].exp() * p["band_temperature"].new_tensor([-1, 0, 1])
    return {
        "snowfall_temperature": p["snowfall_temperature"] + colder,
        "snowfall_slope": (-p["snowfall_range"]).exp(),
        "melt_temperature": p["melt_temperature"] + colder,
        "melt_rate": p["melt_rate"].exp() * days / BANDS,
        "melt_by_pet": p["melt_by_pet"].exp() / BANDS,
        "ground_melt": p["ground_melt"].exp() * days / BANDS,
        "full_cover": p["full_cover"].exp() / BANDS,
        "band_share": torch.full_like(p["melt_rate"], 1 / BANDS),
    }


def summary(p: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The snow pack's main parameters."""
    return {
        "melting point (°C)": p["melt_temperature"],
        "melt under full cover (mm a day for each °C)": p["melt_rate"].exp(),
        "more melt for each °C and mm of PET (mm)": p["melt_by_pet"].exp(),
        "snow that gives full cover (mm)": p["full_cover"].exp(),
        "the highest band is colder by (°C)": p["band_temperature"].exp(),
    }


@in_loop
def snow_step(v: Any, s: Any, as_rain: Any, as_snow: Any, temperature: Any, pet: Any) -> Any:
    """Update the packs. Returns what fell, the rain and melt that go on, and the snow cover.

    The precipitation is ``as_rain`` if it is warm and ``as_snow`` if it is cold.
    """
    fallen = water = cover = ZERO
    rate, share = v[V.melt_rate] + v[V.melt_by_pet] * pet, v[V.band_share]
    for band in range(BANDS):
        cold = ramp((v[V.snowfall_temperature + band] - temperature) * v[V.snowfall_slope] + HALF)
        snow, rain = as_snow * share * cold, as_rain * share * (ONE - cold)
        degrees = temperature - v[V.melt_temperature + band]
        thawing = ramp(degrees * _QUARTER + HALF)  # rounds the corner at the melting point
        possible = (TWO * thawing * thawing + positive(degrees - TWO)) * rate + v[V.ground_melt]
        pack = s[band] + snow
        covered = lower(pack / (v[V.full_cover] + possible), ONE)
        s[band] = pack - possible * covered
        fallen, water = fallen + snow + rain, water + rain + possible * covered
        cover = cover + covered * share
    return fallen, water, cover
