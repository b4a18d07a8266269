"""The report of a run: one self-contained page."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from nfs_torch.data import RECORDS, Table
from nfs_torch.data.axis import show
from nfs_torch.evaluation import Results
from nfs_torch.fuzzy.inspection import fuzzy_layers
from nfs_torch.report import skill_plots
from nfs_torch.report.drawing import style
from nfs_torch.report.fuzzy_section import fuzzy_section
from nfs_torch.report.html import render
from nfs_torch.report.tables import breakdowns_text, leaderboard_text, scores_text

_MOST_SERIES = 4
_MOST_LINES = 4


def write_report(
    path: str | os.PathLike[str], results: Results, kept: str, tables: Sequence[Table]
) -> None:
    """Write the page.

    Args:
        path: The HTML file.
        results: The forecasts and scores.
        kept: The model to show first.
        tables: The series that were forecast.
    """
    models = list(dict.fromkeys([kept, *results.leaderboard.index]))
    predictor = results.forecasters[kept].models_.for_series(tables[0])
    recipe = predictor.recipe
    unit = recipe.units.get(recipe.target, "")
    label = f"{recipe.target} ({unit})" if unit not in recipe.target else recipe.target
    rows = results.predictions
    rows = rows[(rows["seed"] == rows["seed"].min()) & (rows["lead"] == recipe.leads[0])]
    spans = rows[rows["model"] == kept].groupby("split", sort=False)["time"].agg(["min", "max"])
    periods = [f"{name} {show(a)} to {show(b)}" for name, a, b in spans.itertuples()]
    rows = rows[rows["split"] == results.split]
    shown = [table for table in tables if (rows["series"] == table.name).any()]
    fuzzy = [name for name in models if fuzzy_layers(results.forecasters[name].models_)]

    def view(table: Table) -> dict[str, Any]:
        frame = _side_by_side(rows[rows["series"] == table.name], kept, table)
        parts = frame, models[:_MOST_LINES], label
        plots = {
            "scatter": skill_plots.scatter_and_duration(*parts, _one_fit(results, models, table))
        }
        if not recipe.plain:
            plots["hydrograph"] = skill_plots.hydrograph(*parts, predictor.interval)
            plots["floods"] = skill_plots.floods(*parts, predictor.interval)
        return {"name": table.name, "lead": recipe.leads[0], **plots}

    with style():
        page = render(
            "report.html",
            title=f"{label}: {tables[0].name if len(tables) == 1 else f'{len(tables)} series'}",
            summary=f"Predicted from {', '.join(recipe.needed)}."
            + f" Periods: {'; '.join(periods)}." * (not recipe.plain),
            results=results,
            kept=kept,
            leaderboard=leaderboard_text(results),
            breakdowns=breakdowns_text(results),
            scores=scores_text(results, kept),
            skill=skill_plots.skill(results, models),
            views=[view(table) for table in shown[:_MOST_SERIES]],
            hidden=len(shown[_MOST_SERIES:]),
            rules=fuzzy_section(fuzzy[0], results.forecasters[fuzzy[0]], tables[0])
            if fuzzy
            else "",
            credits=[RECORDS[t.name].credit for t in tables if t.name in RECORDS and t.target],
        )
    Path(path).write_text(page, encoding="utf-8")


def _one_fit(results: Results, models: list[str], table: Table) -> pd.DataFrame:
    """The losses on a series of the first of the models that has any, with its first seed."""
    losses = results.losses[results.losses["series"].isin([table.name, "all"])]
    trials = losses.groupby("model")["trial"].min().reindex(models).dropna()
    return losses[losses["trial"].isin(trials.iloc[:1])]


def _side_by_side(rows: pd.DataFrame, kept: str, table: Table) -> pd.DataFrame:
    """A column for each model, on the unbroken time axis so that lines stop at gaps."""
    frame = rows.pivot_table("simulated", "time", "model")
    frame = frame.join(
        rows[rows["model"] == kept].groupby("time")[["observed", "lower", "upper"]].mean()
    )
    return frame.reindex(table.frame.loc[frame.index[0] : frame.index[-1]].index.unique())
