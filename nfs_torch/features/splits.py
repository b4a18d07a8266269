"""Where training ends and validation and testing begin."""

from collections.abc import Sequence
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from nfs_torch.data import Table

SPLITS = ("train", "validation", "test")

Boundary = str | int | None
"""The first time of a period in ISO 8601 (a row number in a table with no time), or never."""


def boundaries(tables: Sequence[Table], target: str, split: Sequence[Any]) -> list[Boundary]:
    """The starts of the validation and the test period, which all the series share.

    Args:
        tables: The series.
        target: The shares count from its first observation to its last.
        split: The shares of training, validation and test, or the two starting dates.
    """
    observed = [table.frame[target].notna().to_numpy().nonzero()[0] for table in tables]
    spans = [
        t.frame.index[k[0] : k[-1] + 1] for t, k in zip(tables, observed, strict=True) if len(k)
    ]
    if not spans:
        raise ValueError(f"the target {target!r} has no values")
    times = reduce(pd.Index.union, spans)
    parts = list(split) if isinstance(split, list | tuple) else []
    if len(parts) == 2 and not any(isinstance(part, Real) for part in parts):
        try:
            starts = [pd.to_datetime(str(part), format="ISO8601") for part in parts]
        except ValueError:
            raise ValueError(f"split takes dates as YYYY-MM-DD, got {parts}") from None
        if starts[0] >= starts[1] or not isinstance(times, pd.DatetimeIndex):
            raise ValueError("split by dates needs a time column, and validation before testing")
        return [(s if s.tz else s.tz_localize(times.tz)).isoformat() for s in starts]
    shares = len(parts) == 3 and all(isinstance(part, Real) for part in parts)
    if not shares or abs(sum(parts) - 1) > 1e-6 or min(parts[:2]) <= 0 or parts[2] < 0:
        raise ValueError(
            "split must be three shares that add up to 1, such as [0.7,0.15,0.15], with some "
            f"validation; or the dates on which validation and testing start; got {split!r}"
        )
    rows = [int(len(times) * share + 1e-6) for share in (parts[0], 1 - parts[2])]
    labels = [times[row] if row < len(times) else None for row in rows]
    return [x.isoformat() if isinstance(x, pd.Timestamp) else x and int(x) for x in labels]


def periods(table: Table, starts: Sequence[Boundary], beyond: int = 0) -> np.ndarray:
    """For each row, and for ``beyond`` more, its period as an index into ``SPLITS``."""
    index = table.frame.index
    period = np.zeros(len(index) + beyond, dtype=np.int8)
    for start in starts:
        if start is not None:
            period[
                index.searchsorted(pd.Timestamp(start) if isinstance(start, str) else start) :
            ] += 1
    return period
