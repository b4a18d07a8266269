"""Columns of labels: as one 0/1 input for each label, and as the classes to predict."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

MAX_CATEGORIES = 100


def mark_of(column: pd.Series, label: str) -> np.ndarray:
    """1 where a column holds the label, else 0, and NaN in its gaps.

    A file in which every label is a number, such as ``01``, was read as numbers.
    """
    wanted = label if column.dtype == "category" else pd.to_numeric(label, errors="coerce")
    return np.where(column.isna(), np.nan, column == wanted)


def encoded(
    frame: pd.DataFrame, inputs: Sequence[str], categories: Mapping[str, Sequence[str]]
) -> np.ndarray:
    """A table's ``inputs`` as numbers. A label that training did not have counts as missing.

    Args:
        frame: The table, whose columns are found by name.
        inputs: The names of the columns of numbers, and of the marks.
        categories: For each mark, its column and its label.
    """
    frame, names = frame.rename(columns=str), [categories.get(k, [k])[0] for k in inputs]
    if lacking := [name for name in names if name not in frame]:
        raise ValueError(f"the table has no column {lacking[0]!r}")
    table = np.empty((len(frame), len(inputs)))
    for name in dict.fromkeys(names):
        column, places = frame[name], [k for k, other in enumerate(names) if other == name]
        if inputs[places[0]] not in categories:
            table[:, places[0]] = column.to_numpy(np.float64, na_value=np.nan)
            continue
        column = as_labels(column)
        marks = np.stack([mark_of(column, categories[inputs[k]][1]) for k in places], 1)
        table[:, places] = np.where(marks.any(1, keepdims=True), marks, np.nan)
    return table


def class_columns(probabilities: ArrayLike, classes: Sequence[str]) -> dict[str, np.ndarray]:
    """The ``predicted`` class of each row and ``p(CLASS)`` for each class, as a table's columns."""
    table = np.asarray(probabilities)
    each = {f"p({name})": column for name, column in zip(classes, table.T, strict=True)}
    return {"predicted": np.array(classes, object)[table.argmax(1)]} | each


def as_labels(column: pd.Series) -> pd.Series:
    """A column of labels as categories of text, unless it has the type of numbers."""
    return column if column.dtype.kind in "iuf" else column.astype("str").astype("category")


def marks_for(name: str, training: pd.Series) -> dict[str, list[str]]:
    """The inputs, named ``column=label``, for the labels of a column's training rows."""
    labels = sorted(map(str, training.dropna().unique()))
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(f"{name!r} has {len(labels):,} labels, past the limit of {MAX_CATEGORIES}")
    return {f"{name}={label}": [name, label] for label in labels}
