"""Telling apart the series of a long table."""

import re

import pandas as pd

from nfs_torch.data.dates import as_text
from nfs_torch.data.options import ReadOptions
from nfs_torch.data.table import Cells, find_column, listed, normalize_name, place

SERIES_NAME = re.compile(
    r"(site|station|gauge|gage|basin|catchment|series|well|river|location)"
    r"(?P<id>id|no|nr|number|code|name)?"
)
GAUGE = re.compile(r"0\d{7,}")
# Signatures of the flow record, test period included, would give a model its answers.
FLOW_SIGNATURE = re.compile(
    r"(.*_)?(q\d*|\w*flow|discharge|runoff|bfi|fdc|hfd|stream_elas|dis_m3|run_mm)(_.*)?", re.I
)


def take_series(cells: Cells, times: pd.Series | None, options: ReadOptions) -> pd.Series | None:
    """Remove the column that names each row's series from ``cells`` and return it as text."""
    frame = cells.frame
    if options.series is not None:
        found = (
            []
            if normalize_name(options.series) == "none"
            else [find_column(frame.columns, options.series)]
        )
    else:
        found = [
            name for name in frame.columns if times is not None and names_series(frame[name], times)
        ]
        found.sort(key=lambda name: -frame[name].nunique())
    if not found:
        return None
    labels = as_text(frame[found[0]])
    if labels.isna().any():
        raise ValueError(
            f"{place(labels, labels.isna())}; name the series on every row, or set series=none"
        )
    cells.frame = frame.drop(columns=found)
    return labels


def names_series(column: pd.Series, times: pd.Series) -> bool:
    """Whether a column holds labels: one called ``gauge`` or ``well`` may hold water levels."""
    found = SERIES_NAME.fullmatch(normalize_name(column.name))
    if not found or column.isna().all():
        return bool(GAUGE.fullmatch(str(column.iloc[0]))) and column.nunique() < len(column) / 2
    labels = as_text(column.drop_duplicates().dropna())
    if found["id"] or labels.str.fullmatch(r"0\d+|\d{6,}|.*[^-+.,\deE].*").all():
        return True
    whole = labels.str.fullmatch(r"\d+").all()
    return bool(whole) and (len(labels) == 1 or times.duplicated().mean() > 0.25)


def pick(available: list[str], gauges: list[str] | None) -> list[str]:
    """The ``gauges`` asked for, or all. Leading zeros, which spreadsheets lose, are optional."""
    picked = []
    for gauge in gauges or available:
        found = [gauge] if gauge in available else []
        found = found or [
            g
            for g in available
            if normalize_name(g).lstrip("0") == normalize_name(gauge).lstrip("0")
        ]
        if len(found) != 1:
            raise ValueError(f"gauges=... names {gauge!r}, but the series are {listed(available)}")
        picked += found
    return list(dict.fromkeys(picked))


def static_attributes(frame: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    """The columns that differ between series and never change within one, by series."""
    groups = frame.select_dtypes("number").groupby(labels, sort=False)
    low, high = groups.min(), groups.max()
    fixed = ((low == high) | low.isna()).all() & (low.nunique() > 1) & (groups.count().max() > 2)
    return low.loc[:, fixed & (fixed.sum() < len(fixed))]


def safe_attributes(row: pd.Series) -> dict[str, float]:
    """The known attributes of one series that do not describe its flow record."""
    known = row.dropna().items()
    return {str(k): float(v) for k, v in known if not FLOW_SIGNATURE.fullmatch(str(k))}
