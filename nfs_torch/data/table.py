"""A record in memory: numeric columns on a regular time axis."""

from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True)
class Table:
    """One series of a record, ready for features to be built from it.

    Attributes:
        frame: The columns, as float64 with NaN for gaps; a plain table may also hold text columns
            as ``category``. The index is a ``DatetimeIndex`` with one row for every step, so that
            shifting by a row is shifting by a step, unless ``step`` is ``None``.
        step: The pandas frequency of the index. ``None`` means that the rows are taken in their
            order: irregular samples (a ``DatetimeIndex``) or a plain table (a ``RangeIndex``).
        name: The name of the series, such as a gauge number or the file's stem.
        units: The unit of each column that states one.
        attributes: Numbers that describe the series and do not change in time.
        notes: What was done while reading that the user should know, one sentence each.
    """

    frame: pd.DataFrame
    step: str | None
    name: str = "series"
    units: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
