"""Results as tables of text, for the terminal and the page alike."""

import numpy as np
import pandas as pd

from nfs_torch.evaluation import Results
from nfs_torch.evaluation.results import typical

_MOST_LEADS = 14  # columns that fit in a terminal


def number(value: float, pattern: str = ".4g") -> str:
    """A number, or a dash where it is undefined."""
    if pd.isna(value):
        return "-"
    return format(value, ",.0f" if pattern.endswith("g") and 1e3 <= abs(value) < 1e9 else pattern)


def leaderboard_text(results: Results) -> pd.DataFrame:
    """The leaderboard, ready to print."""
    board = results.leaderboard

    def column(name: str, pattern: str = ".3f") -> pd.Series:
        return board[name].map(lambda value: number(value, pattern))

    gap = column("gap_low", "+.3f") + " to " + column("gap_high", "+.3f")
    gap = gap.replace("- to -", "-")
    gap.iloc[0] = "best"
    columns = {
        "model": board.index,
        "NSE": column("nse"),
        "seed SD": column("nse_sd"),
        "gap to best (95%)": gap,
        "val. NSE": column("validation_nse"),
        "KGE": column("kge"),
        "RMSE": column("rmse", ".4g"),
        "CRPS": column("crps", ".4g"),
        "coverage": column("coverage", ".0%"),
        "parameters": column("parameters", ",.0f"),
        "rules": column("rules", ".0f").replace("0", "-"),
        "fit (s)": column("fit_seconds", ".2f"),
    }
    table = pd.DataFrame(columns)
    return table.drop(columns="seed SD") if results.metrics["seed"].nunique() == 1 else table


def breakdowns_text(results: Results) -> dict[str, pd.DataFrame]:
    """Tables of the NSE by lead time and over the series, by their titles, if there are several."""
    tables, count = {}, results.metrics["series"].nunique()
    if (by_lead := results.by_lead).shape[1] > 1:
        shown = np.unique(np.linspace(0, by_lead.shape[1] - 1, _MOST_LEADS).round().astype(int))
        tables["NSE by lead time"] = by_lead.iloc[:, shown].rename(columns=str)
    if count > 1:
        tables[f"Spread of the NSE over the {count} series"] = results.spread
    return {
        title: table.map(number, pattern=".3f").rename_axis(columns=None).reset_index()
        for title, table in tables.items()
    }


def scores_text(results: Results, model: str) -> pd.DataFrame:
    """Every score of one model's first seed: a row for each score, a column for each split."""
    rows = results.metrics[results.metrics["model"] == model]
    rows = rows[rows["seed"] == rows["seed"].min()]
    rows = rows.loc[:, "split":"brier"].drop(columns="lead").assign(series=rows["series"])
    by_split = rows.groupby("split", sort=False)
    table = typical(rows, ["split"], list(rows.select_dtypes("number")))
    table = table.loc[rows["split"].unique()].map(number)
    if len(table) == len(rows):  # ratings cannot be averaged over lead times or series
        table["moriasi"] = by_split["moriasi"].first().fillna("-")
    return table.T.rename_axis("score").rename_axis(None, axis=1).reset_index()
