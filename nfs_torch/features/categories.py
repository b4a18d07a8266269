"""Text columns of plain tables, as one 0/1 input for each label."""

import numpy as np
import pandas as pd

MAX_CATEGORIES = 100


def mark_of(column: pd.Series, label: str) -> np.ndarray:
    """1 where a column holds the label, else 0, and NaN in its gaps.

    A file in which every label is a number, such as ``01``, was read as numbers.
    """
    wanted = label if column.dtype == "category" else pd.to_numeric(label, errors="coerce")
    return np.where(column.isna(), np.nan, column == wanted)


def marks_for(name: str, training: pd.Series) -> dict[str, list[str]]:
    """The inputs, named ``column=label``, for the labels of a column's training rows."""
    labels = sorted(map(str, training.dropna().unique()))
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(f"{name!r} has {len(labels):,} labels, past the limit of {MAX_CATEGORIES}")
    return {f"{name}={label}": [name, label] for label in labels}
