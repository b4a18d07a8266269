"""Reading data for a fitted model, which need not be saved the way its training data were."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from nfs_torch.data.read import NoSeriesError
from nfs_torch.data.table import Table

# These describe one file. The others, such as the step or a code for gaps, describe the record.
_OF_THE_FILE = "time date_format separator decimal encoding header sheet order series"
# In a file of another kind, these would change the values without any refusal.
_SILENT = {"decimal": (",", "."), "order": ("swap", "sort")}


def read_later(
    read: Callable[..., list[Table]], saved: Mapping[str, Any], date_format: str | None = None
) -> list[Table]:
    """Read with the training data's options, less those that the new data do not fit.

    Args:
        read: Reads the data, given options as keywords.
        saved: The options of the training data.
        date_format: The format that their dates showed, for dates that fit two.
    """
    lasting = {key: value for key, value in saved.items() if key not in _OF_THE_FILE.split()}
    try:
        tables = _read(read, saved)
    except ValueError:
        with suppress(ValueError):
            if lasting != saved:
                return _read(read, lasting)
        with suppress(ValueError):
            if date_format and not saved.get("date_format"):
                return read_later(read, {**saved, "date_format": date_format})
        with suppress(ValueError):
            if saved.get("step"):  # the model then names the data's step beside its own
                return _read(read, {**saved, "step": None})
        raise
    for key, (risky, other) in _SILENT.items():
        if saved.get(key) == risky and _differ(tables, read, {**saved, key: None}):
            raise ValueError(
                f"the training data needed {key}={risky!r}, and these data read differently "
                f"with and without it; set {key}={risky!r} or {key}={other!r}"
            )
    return tables


def _read(read: Callable[..., list[Table]], options: Mapping[str, Any]) -> list[Table]:
    """Data that name no gauge are the model's own; those that name only others are refused."""
    try:
        return read(**options)
    except NoSeriesError:
        tables, gauges = read(**{**options, "gauges": None}), np.atleast_1d(options["gauges"])
        return (
            [replace(tables[0], name=str(*gauges))] if len(tables) == len(gauges) == 1 else tables
        )


def _differ(tables: list[Table], read: Callable[..., list[Table]], options: dict[str, Any]) -> bool:
    try:
        others = _read(read, options)
    except ValueError:
        return False
    return not all(a.frame.equals(b.frame) for a, b in zip(tables, others, strict=True))
