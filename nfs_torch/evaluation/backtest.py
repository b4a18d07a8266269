"""A forecaster refitted and scored on every fold of its scheme."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pandas as pd

from nfs_torch import metrics
from nfs_torch.forecaster import Forecaster
from nfs_torch.forecaster.forecaster import Data


@dataclass
class Backtest:
    """The outcome of :func:`backtest`.

    Attributes:
        predictions: The test forecasts of every ``fold``.
        metrics: A row for each fold, series, split and lead time.
        notes: What was left out of the data in some fold, and why.
    """

    predictions: pd.DataFrame
    metrics: pd.DataFrame
    notes: list[str]

    @property
    def summary(self) -> pd.DataFrame:
        """For each series and lead time, the scores of all the test forecasts taken together.

        ``nse_min`` and ``nse_max`` are the NSE of the worst and the best fold.
        """
        keys = ["series", "lead"]
        pooled = self.predictions.groupby(keys)[["observed", "simulated"]].apply(
            lambda rows: pd.Series(metrics.score(rows["observed"], rows["simulated"]))
        )
        by_fold = self.metrics[self.metrics["split"] == "test"].groupby(keys)["nse"]
        extremes = by_fold.agg(["min", "max"]).add_prefix("nse_")
        return pooled[["n", "nse", "kge", "rmse", "mae", "pbias"]].infer_objects().join(extremes)


def backtest(
    forecaster: Forecaster, data: Data, progress: Callable[[str], None] | None = None
) -> Backtest:
    """Fit afresh to each fold, features and selection included, and forecast its test rows.

    Args:
        forecaster: The settings. Without a ``scheme``, a series gets rolling origins and a plain
            table k-fold. It is not changed.
        data: The record.
        progress: Called with a line of text before each fold.

    Example:
        >>> from nfs_torch import LinearRegressor
        >>> result = backtest(Forecaster(LinearRegressor(), folds=3), "fulda")
        >>> result.predictions.groupby("fold")["time"].min().dt.year.tolist()
        [1981, 1984, 1986]
    """
    tables = forecaster.tables(data)
    scheme = forecaster.scheme or ("kfold" if forecaster.is_plain(tables) else "rolling")
    template = replace(forecaster, scheme=scheme, fold=0)
    forecasts, scores, notes = [], [], list[str]()
    for fold in range(template.n_folds):
        if progress:
            progress(f"fold {fold + 1} of {template.n_folds}")
        fitted = replace(template, fold=fold).fit(tables)
        predicted, scored = fitted.evaluate(tables)
        notes += [note for note in fitted.notes_ if note not in notes]
        forecasts.append(predicted[predicted["split"] == "test"].assign(fold=fold))
        scores.append(scored.assign(fold=fold))
    predictions, scored = (pd.concat(parts, ignore_index=True) for parts in (forecasts, scores))
    return Backtest(predictions, scored, notes)
