"""What every run of trials gives: long tables, rankings and the fitted models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from nfs_torch.data import Table
from nfs_torch.evaluation.trials import REPEATS
from nfs_torch.evaluation.uncertainty import (
    MANY_SERIES,
    over_series,
    pairs_on_records,
    pairs_over_series,
    resampled_blocks,
    resampled_series,
)
from nfs_torch.forecaster import Forecaster
from nfs_torch.metrics import score

_ROWS_AT_ONCE = 2**19  # of the series whose forecasts are held together
# What ranks trials, of numbers and then of classes, and whether the lowest value is the best.
_CRITERIA = {
    "validation_nse": False,
    "validation_rmse": True,
    "validation_log_loss": True,
    "validation_accuracy": False,
}
_OUTCOMES = *_CRITERIA, "failure"
_SHOWN = ["nse", "kge", "rmse", "crps", "coverage", "brier", "parameters", "rules"]


@dataclass(eq=False)
class Results:
    """The scores of some trials on one record, and through them their models and forecasts.

    Attributes:
        trials: A row for each trial: the number of its ``setting``, its labels, its
            ``validation_nse`` and ``validation_rmse`` (the median over the series of the mean over
            the lead times), and the ``failure`` that stopped it, if any.
        metrics: A row of scores for each trial, series, split and lead time, with the labels.
        tables: The series.
        errors: The error of each trial that failed, by its number.
        chosen: In a benchmark, the number of each model's candidate that validated best.
        failures: In a benchmark, the reason for each model that could not be fitted.
        published: In a benchmark, the NSE that others reached: a column for each of their models.
        is_tested_in_folds: Whether the folds together test once, so that only their test rows
            count as ``predictions``.
    """

    trials: pd.DataFrame
    metrics: pd.DataFrame
    tables: list[Table] = field(repr=False)
    _fitted: Any = field(repr=False)
    errors: dict[int, Exception] = field(default_factory=dict)
    chosen: dict[str, int] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    published: pd.DataFrame | None = None
    is_tested_in_folds: bool = False
    _kept: dict[int, Forecaster] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.metrics = _in_order(self.metrics)

    def load(self, trial: int | None = None) -> Forecaster:
        """A trial's fitted forecaster; by default that of the best setting."""
        trial = int(self.ranking["trial"].iloc[0] if trial is None else trial)
        if trial in self.errors:
            raise ValueError(f"trial {trial} failed: {self.trials.loc[trial, 'failure']}")
        if trial not in self.trials.index:
            raise ValueError(f"there is no trial {trial}; they are numbered from 0")
        return self._fitted(trial)

    def load_all(self) -> None:
        """Keep every fitted model in memory, so that the run's folder is no longer needed."""
        for trial in self._finished.index:
            self._loaded(trial)

    def require_any(self) -> None:
        """Raise a ``ValueError`` if no trial was finished."""
        if self._finished.empty:
            raise ValueError(f"every trial failed; the first: {self.trials['failure'].iloc[0]}")

    def only(self, trials: Sequence[int]) -> "Results":
        """The results of some trials, which keep their numbers."""
        rows = self.metrics[self.metrics["trial"].isin(trials)].reset_index(drop=True)
        errors = {k: error for k, error in self.errors.items() if k in trials}
        return replace(self, trials=self.trials.loc[list(trials)], metrics=rows, errors=errors)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Every trial's forecasts that have an observation, with its labels.

        They are made when first asked for. In a large sweep, ask :meth:`only` for some trials.
        """
        return pd.concat(self._forecasts_of(self.tables), ignore_index=True)

    def predictions_in_pieces(self) -> Iterator[pd.DataFrame]:
        """The rows of :attr:`predictions`, without ever holding those of a large run together."""
        return iter([self.predictions]) if self._is_small else self._forecasts_of(self.tables)

    def forecasts(self, tables: Sequence[Table]) -> pd.DataFrame:
        """The rows of :attr:`predictions` of some of the series."""
        if not self._is_small:
            return pd.concat(self._forecasts_of(list(tables)), ignore_index=True)
        return self.predictions[self.predictions["series"].isin([t.name for t in tables])]

    @cached_property
    def losses(self) -> pd.DataFrame:
        """``train_loss`` and ``val_loss`` at each ``epoch`` of each trial that a learner trained.

        Epoch 0 is the start. The losses are those of the standardised targets.
        """
        blocks, names = [np.empty((0, 5))], [table.name for table in self.tables]
        for trial in self._finished.index:
            members = self._fitted.members[trial]
            for series, (stack, k) in enumerate(members):
                if "losses" in stack.values:
                    own = stack.values["losses"][k].numpy()
                    keys = np.tile(
                        [trial, series if len(members) == len(names) else -1], (len(own), 1)
                    )
                    blocks.append(np.column_stack([keys, np.arange(len(own)), own]))
        columns = ["trial", "series", "epoch", "train_loss", "val_loss"]
        table = pd.DataFrame(np.concatenate(blocks), columns=columns)
        table = table.dropna(how="all", subset=columns[3:]).astype(dict.fromkeys(columns[:3], int))
        table["series"] = np.array([*names, "all"])[table["series"]]
        labels = self._finished.drop(columns=list(_OUTCOMES), errors="ignore")
        return _in_order(with_labels(table.reset_index(drop=True), labels))

    @cached_property
    def forecasters(self) -> dict[str, Forecaster]:
        """For each value of the label ``model``, its first trial's fitted forecaster."""
        first = self._labelled(self._finished).drop_duplicates("model")["model"]
        return {name: self._loaded(trial) for trial, name in first.items()}

    @cached_property
    def notes(self) -> list[str]:
        """What was left out of the data, and why."""
        repeats = [name for name in ("setting", "fold") if name in self.trials]
        each = map(self._fitted.notes, self._finished.drop_duplicates(repeats).index)
        return list(dict.fromkeys(note for notes in each for note in notes))

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """A row for each setting, best first. The test period has no say.

        A setting with a failed repeat comes after all that have none. ``trial`` is the repeat that
        stands for it: of the last fold, the seed that validates best.
        """
        trials = self.trials.assign(failed=self.trials["failure"].notna())
        order = {"failed": True, "fold": False} | _CRITERIA
        order = {column: rising for column, rising in order.items() if column in trials}
        ranked = trials.sort_values(list(order), ascending=list(order.values()), kind="stable")
        table = ranked.drop_duplicates("setting").reset_index().set_index("setting")
        table = table.drop(columns=[*REPEATS, *order, "failure"], errors="ignore")
        each = trials.groupby("setting")
        first, second = criteria_of(trials)
        scores = {
            first: each[first].mean(),
            f"{first}_sd": each[first].std(),
            second: each[second].mean(),
            "repeats": each.size(),
            "failed": each["failed"].sum(),
            "failure": each["failure"].first(),
        }
        order.pop("fold", None)
        table = pd.DataFrame(dict(table.sort_index().items()) | scores)
        return table.sort_values(list(order), ascending=list(order.values()))

    @property
    def summary(self) -> pd.DataFrame:
        """For each series and lead time, the scores of all folds' test forecasts taken together.

        ``nse_min`` and ``nse_max`` are the NSE of the worst and the best fold.
        """
        keys = [name for name in ("model", "series", "lead") if name in self.metrics]
        tested = self.predictions[self.predictions["split"] == "test"]
        pooled = tested.groupby(keys, sort=False)[["observed", "simulated"]].apply(
            lambda rows: pd.Series(score(rows["observed"], rows["simulated"]))
        )
        by_fold = self.metrics[self.metrics["split"] == "test"].groupby(keys)["nse"]
        extremes = by_fold.agg(["min", "max"]).add_prefix("nse_")
        return pooled[["n", "nse", "kge", "rmse", "mae", "pbias"]].infer_objects().join(extremes)

    @property
    def is_plain(self) -> bool:
        """Whether the data count as a plain table, whose rows have no order."""
        return self._fitted.trials[self._finished.index[0]].forecaster.is_plain(self.tables)

    @property
    def split(self) -> str:
        """The period that the leaderboard shows: the test period if there is one."""
        return "test" if (self.metrics["split"] == "test").any() else "validation"

    @property
    def best(self) -> str:
        """The model with the best validation skill. The test period has no say."""
        by_model = self._labelled(self._finished).groupby("model", sort=False)
        return str(best_first(by_model[list(criteria_of(self.trials))].mean()).index[0])

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """A row for each model, best first: means over lead times and seeds, medians over series.

        ``nse_sd`` is the spread over seeds. ``gap`` is the NSE less the top model's, and
        ``gap_low`` and ``gap_high`` bound it with 95% confidence by a bootstrap. ``fit_seconds`` is
        for one seed and all series. Several series add the columns of :func:`over_series`.
        """
        shown = self._shown
        board = typical(shown, ["model"], _SHOWN)
        # A dry river has no NSE.
        board = board.sort_values(["nse", "rmse"], ascending=[False, True])
        held_out = self.metrics[self.metrics["split"] == "validation"]
        board.insert(1, "nse_sd", typical(shown, ["model", "seed"], "nse").groupby("model").std())
        board.insert(2, "gap", board["nse"] - board["nse"].iloc[0])
        scores = self._by_series("nse")[board.index]
        if len(scores) >= MANY_SERIES:
            resampled = resampled_series(scores)
        else:
            resampled = resampled_blocks(self._tested, list(board.index))
        for position, (name, level) in enumerate({"gap_low": 0.025, "gap_high": 0.975}.items(), 3):
            board.insert(position, name, np.quantile(resampled - resampled[0], level, axis=1))
        board.insert(5, "validation_nse", typical(held_out, ["model"], "nse"))
        fits = {name: len(f.models_.predictors) for name, f in self.forecasters.items()}
        each = shown.groupby(["model", "seed", "trial"])["fit_seconds"].mean()
        seconds = each.groupby(["model", "seed"]).sum().groupby("model").mean()
        board["fit_seconds"] = seconds * pd.Series(fits)
        return board.join(over_series(scores).drop(columns="nse")) if len(scores) > 1 else board

    @property
    def by_series(self) -> pd.DataFrame:
        """The leaderboard's NSE on each series: a row for each series, a column for each model."""
        return self._by_series("nse")[self.leaderboard.index]

    @property
    def beside_published(self) -> pd.DataFrame:
        """:attr:`by_series` and the ``published`` scores, on the series that have them all."""
        if self.published is None:
            return self.by_series
        return self.by_series.join(self.published.dropna(), how="inner")

    @cached_property
    def pairwise(self) -> pd.DataFrame:
        """A test of each pair of models on the leaderboard's period.

        Six or more series get Wilcoxon's test over their NSE, with any ``published`` scores. Fewer
        get Diebold and Mariano's on each series' squared errors. ``difference`` is the NSE of
        ``model`` less that of ``other``, ``won`` the share of the series or steps on which it is
        better, and ``p_holm`` the p-value corrected for the number of pairs.
        """
        scores = self.by_series
        if len(scores) < MANY_SERIES:
            return pairs_on_records(self._tested, scores)
        return pairs_over_series(scores if self.published is None else scores.join(self.published))

    @property
    def by_lead(self) -> pd.DataFrame:
        """The leaderboard's NSE at each lead time: a row for each model, a column for each lead."""
        return typical(self._shown, ["model", "lead"], "nse").unstack().loc[self.leaderboard.index]

    def _by_series(self, name: str) -> pd.DataFrame:
        return self._shown.groupby(["series", "model"], sort=False)[name].mean().unstack()

    @property
    def _is_small(self) -> bool:
        rows = len(self._finished) * sum(len(table.frame) for table in self.tables)
        return "predictions" in vars(self) or rows <= _ROWS_AT_ONCE

    @property
    def _shown(self) -> pd.DataFrame:
        return self._labelled(self.metrics)[self.metrics["split"] == self.split]

    @property
    def _finished(self) -> pd.DataFrame:
        return self.trials[self.trials["failure"].isna()]

    @staticmethod
    def _labelled(table: pd.DataFrame) -> pd.DataFrame:
        if "model" not in table:
            raise ValueError("comparing models needs trials with the label 'model'; see ranking")
        return table

    def _forecasts_of(self, tables: list[Table]) -> Iterator[pd.DataFrame]:
        """Each trial's forecasts of these series, in pieces of a bounded size."""
        labels = self._finished.drop(columns=["setting", *_OUTCOMES], errors="ignore")
        piece = np.cumsum([len(table.frame) for table in tables]) // _ROWS_AT_ONCE
        for trial, number in product(labels.index, np.unique(piece)):
            some = [table for table, own in zip(tables, piece, strict=True) if own == number]
            rows = self._loaded(trial)._predictions(some).assign(trial=trial)
            if self.is_tested_in_folds:
                rows = rows[rows["split"] == "test"]
            yield _in_order(with_labels(rows, labels).drop(columns="trial"))

    def _loaded(self, trial: int) -> Forecaster:
        if trial not in self._kept:
            self._kept[trial] = self.load(trial)
        return self._kept[trial]

    @cached_property
    def _tested(self) -> list[pd.DataFrame]:
        """Each series' forecasts in the leaderboard's period."""
        rows = self.forecasts(self.tables)
        return [own for _, own in rows[rows["split"] == self.split].groupby("series", sort=False)]


def typical(rows: pd.DataFrame, keys: list[str], columns: Any) -> Any:
    """Scores for each key: the median over the series, so that no odd basin decides."""
    if rows["series"].nunique() <= 1:
        return rows.groupby(keys)[columns].mean()
    return rows.groupby([*keys, "series"])[columns].mean().groupby(keys).median()


def with_labels(table: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """Rows with their trial's labels. One that clashes, as ``split`` does, ends in ``_label``."""
    own = labels.loc[table["trial"]].set_axis(table.index)
    own.columns = [f"{name}_label" if name in table else name for name in own]
    return pd.concat([table, own], axis=1)


def best_first(trials: pd.DataFrame) -> pd.DataFrame:
    """Rows by their validation NSE or log-loss, and by their RMSE where the NSE is undefined."""
    order = criteria_of(trials)
    return trials.sort_values(list(order), ascending=list(order.values()), kind="stable")


def criteria_of(trials: pd.DataFrame) -> dict[str, bool]:
    """The two columns that rank these trials, and for each whether the lowest value is best."""
    return {name: is_rising for name, is_rising in _CRITERIA.items() if name in trials}


def merits(trials: pd.DataFrame) -> pd.Series:
    """One number for each trial, which is higher for a better one and lowest for a failure."""
    first, second = (trials[k] * (-1 if rising else 1) for k, rising in criteria_of(trials).items())
    return first.fillna(second).fillna(-np.inf)  # a dry river has no NSE


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    first = [name for name in ("series", "model", "seed") if name in table]
    return table.reindex(columns=[*first, *(name for name in table if name not in first)])
