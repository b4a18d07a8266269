"""What Taylor diagrams and reliability diagrams are drawn from."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from nfs_torch.evaluation.results import Results

_EDGES = np.array([0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9])  # between classes of probability


class Diagnostics(NamedTuple):
    """Of each model's first seed, in the leaderboard's period, with all lead times together.

    Attributes:
        taylor: For each ``model`` and ``series``, the ``correlation`` with the observations, and
            the ``spread``: the forecasts' standard deviation over theirs.
        reliability: For each ``model`` and class of flood probability, the ``count`` of forecasts,
            their mean ``probability``, and the ``frequency`` with which a flood followed.
    """

    taylor: pd.DataFrame
    reliability: pd.DataFrame


def diagnose(results: Results) -> Diagnostics:
    """Go through the forecasts, one series at a time."""
    trials, patterns, sums = results.trials, [], []
    first = trials[trials["failure"].isna() & (trials["seed"] == trials["seed"].min())]
    scored = results.metrics[results.metrics["split"] == results.split].groupby("trial")["series"]
    for trial, model in first["model"].items():
        forecaster, names = results._loaded(trial), {*scored.get_group(trial)}
        for table in (table for table in results.tables if table.name in names):
            rows = forecaster._predictions([table])
            rows = rows[rows["split"] == results.split].dropna(subset="simulated")
            simulated, observed = rows["simulated"], rows["observed"]
            if simulated.std() > 0 and observed.std() > 0:
                pattern = simulated.corr(observed), simulated.std() / observed.std()
                patterns.append((model, table.name, *pattern))
            if "flood_probability" in rows:
                level = forecaster.models_.for_series(table).reporting_for(table).threshold
                chance = rows["flood_probability"]
                each = {"count": 1, "probability": chance, "frequency": observed > level}
                classes = pd.DataFrame(each).groupby(np.digitize(chance, _EDGES)).sum()
                sums.append(classes.reset_index(names="class").assign(model=model))
    taylor = pd.DataFrame(patterns, columns=["model", "series", "correlation", "spread"])
    if not sums:
        return Diagnostics(taylor, pd.DataFrame())
    totals = pd.concat(sums).groupby(["model", "class"]).sum()
    shares = totals[["probability", "frequency"]].div(totals["count"], axis=0)
    return Diagnostics(taylor, shares.join(totals["count"]).reset_index("model"))
