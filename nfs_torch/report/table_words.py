"""The words in which the commands speak of a plain table, which is no river and has no time."""

import re

import pandas as pd

_NAMES = {"time": "row", "simulated": "predicted", "flood_probability": "exceedance_probability"}
_OF_RIVERS = [
    "issue_time", "lead", "kge", "kge_prime", "persistence_index", "peak_error", "peak_timing",
    "fhv", "flv", "moriasi", "KGE",
]  # fmt: skip
_NSE = re.compile(r"^(validation_)?nse(?=$|_(sd|min|max|q25|q75|worst)$)")


def in_table_words(frame: pd.DataFrame, is_plain: bool = True) -> pd.DataFrame:
    """Predictions or scores without the columns that only a river has, and in common names.

    The Nash-Sutcliffe efficiency is the coefficient of determination, ``r2``.
    """
    if not is_plain:
        return frame
    frame = frame.drop(columns=_OF_RIVERS, errors="ignore")
    headings = {name: reworded(name) for name in frame if name.endswith("NSE")}
    return frame.rename(columns=lambda name: (_NAMES | headings).get(name, _NSE.sub(r"\1r2", name)))


def reworded(text: str, is_plain: bool = True) -> str:
    """A heading or a sentence of the package's own, as it reads for a plain table."""
    if not is_plain:
        return text
    for word, plainer in {"NSE": "R²", " period": " rows", "forecasts": "predictions"}.items():
        text = text.replace(word, plainer)
    return text
