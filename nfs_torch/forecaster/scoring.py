"""Scores for each period and lead time."""

from typing import Any

import numpy as np
import pandas as pd

from nfs_torch import metrics
from nfs_torch.data import Table
from nfs_torch.features.offsets import shifted
from nfs_torch.features.splits import SPLITS, UNUSED
from nfs_torch.forecaster.predictor import LEVELS, Forecasts, Predictor
from nfs_torch.fuzzy.inspection import fuzzy_layers


def score_forecasts(predictor: Predictor, table: Table, forecasts: Forecasts) -> pd.DataFrame:
    """A row of scores for each split and lead time that has observations."""
    frame, record = forecasts.frame, predictor.recipe.observed(table)
    size = {"parameters": _parameters(predictor), "fit_seconds": predictor.fit_seconds}
    size = {"rules": sum(layer.n_rules for layer in fuzzy_layers(predictor))} | size
    scores: list[dict[str, Any]] = []
    for split in SPLITS[:UNUSED]:
        in_split = (frame["split"] == split) & frame["observed"].notna()
        for lead in predictor.recipe.leads:
            chosen = (in_split & (frame["lead"] == lead)).to_numpy()
            if not chosen.any():
                continue
            part, rows = frame[chosen], forecasts.rows[chosen]
            # Peak timing counts steps, so the forecasts go back onto the unbroken time axis.
            simulated, span = np.full_like(record, np.nan), slice(rows[0], rows[-1] + 1)
            simulated[rows] = part["simulated"]
            last = shifted(record, -lead)[span] if lead else None
            observed = part["observed"].to_numpy()
            scores.append(
                {"series": table.name, "split": split, "lead": lead}
                | metrics.score(record[span], simulated[span], last)
                | {
                    "crps": metrics.crps_quantiles(observed, forecasts.quantiles[chosen], LEVELS),
                    "coverage": metrics.coverage(observed, part["lower"], part["upper"]),
                    "brier": metrics.brier(
                        observed > predictor.threshold, part["flood_probability"]
                    ),
                }
                | size
            )
    return pd.DataFrame(scores)


def _parameters(predictor: Predictor) -> int:
    """The fitted numbers, which kernel machines and trees keep in buffers."""
    tables = (
        b for name, b in predictor.model.named_buffers() if name.endswith(("weights", "values"))
    )
    return sum(tensor.numel() for tensor in (*predictor.model.parameters(), *tables))
