"""The daily river records that ship with the package."""

from dataclasses import dataclass
from importlib.resources import files

import pandas as pd

from nfs_torch.data.table import Table, listed


@dataclass(frozen=True)
class Record:
    """A built-in record: the column to forecast, what it is, and whom to credit."""

    target: str
    description: str
    credit: str
    units: dict[str, str]


RECORDS = {
    "fulda": Record(
        "Q",
        "The Fulda, Germany (2,976 km²): daily temperature, rain and flow, 1979-88.",
        "Distributed with SPOTPY by Tobias Houska, MIT licence.",
        {"tmax": "°C", "tmin": "°C", "tmean": "°C", "Prec": "mm/day", "Q": "m³/s"},
    ),
    "leaf_river": Record(
        "Q",
        "Daily rain, potential evaporation and flow, 1952-62, taken to be the Leaf River, USA.",
        "Distributed with SPOTPY by Tobias Houska, MIT licence.",
        {"P": "mm/day", "PET": "mm/day", "Q": "m³/s"},
    ),
    "usgs_flashy": Record(
        "Q",
        "Daily rain and flow of a very flashy stream, 2010-20, taken to be USGS gauge 01585200.",
        "USGS and Daymet; distributed with HydroSignatures by Taher Chegini, MIT licence.",
        {"P": "mm/day", "Q": "mm/day"},
    ),
}


def load_record(name: str) -> Table:
    """Load one of the built-in ``RECORDS``.

    Example:
        >>> load_record("fulda").frame.shape
        (3653, 5)
    """
    if name not in RECORDS:
        raise ValueError(f"there is no built-in record {name!r}; choose from {listed(RECORDS)}")
    with (files("nfs_torch.data") / "builtin" / f"{name}.csv").open("rb") as file:
        frame = pd.read_csv(file, index_col="date", parse_dates=True)
    frame = frame.asfreq("D").astype("float64").rename_axis("time")
    return Table(frame, "D", name, dict(RECORDS[name].units), target=RECORDS[name].target)
