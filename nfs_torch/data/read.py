"""Files and data frames to tables."""

from pathlib import Path
from typing import Any

import pandas as pd

from nfs_torch.data.options import ReadOptions
from nfs_torch.data.records import RECORDS, load_record
from nfs_torch.data.table import Table, find_column


def as_table(data: pd.DataFrame | Table, time: str | None = None, **options: Any) -> Table:
    """A data frame as a table."""
    ReadOptions(time=time, **options)
    if isinstance(data, Table):
        return data
    if time or "date" in data:
        column = find_column(data, time or "date")
        data = data.drop(columns=column).set_index(pd.to_datetime(data[column], format="ISO8601"))
    if not isinstance(data.index, pd.DatetimeIndex):
        return Table(data.astype("float64").reset_index(drop=True), None)
    step = pd.infer_freq(data.index) or "D"
    return Table(data.astype("float64").asfreq(step).rename_axis("time"), step)


def read_table(path: str | Path, **options: Any) -> Table:
    """A file, or a built-in record, as a table."""
    if str(path) in RECORDS and not Path(path).exists():
        return load_record(str(path))
    return as_table(pd.read_csv(path), **options)
