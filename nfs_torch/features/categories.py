"""Text columns of plain tables, as one 0/1 input for each label."""

import pandas as pd

MAX_CATEGORIES = 100


def labels_of(column: pd.Series) -> pd.Series:
    """A column as text. A file in which every label is a number was read as numbers."""
    if column.dtype == "category":
        return column
    return column.map("{:.15g}".format, na_action="ignore")


def marks_for(name: str, training: pd.Series) -> dict[str, list[str]]:
    """The inputs, named ``column=label``, for the labels of a column's training rows."""
    labels = sorted(map(str, training.dropna().unique()))
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(f"{name!r} has {len(labels):,} labels, past the limit of {MAX_CATEGORIES}")
    return {f"{name}={label}": [name, label] for label in labels}
