"""Many trials, ranked by their validation scores."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from nfs_torch.evaluation.comparison import fit_key
from nfs_torch.evaluation.sweep_work import FAILURE, MODEL, SCORES, Share
from nfs_torch.forecaster import Forecaster
from nfs_torch.forecaster.forecaster import Data

REPEATS = ("seed", "fold")
"""Labels that repeat a setting. A setting is ranked by its mean over them."""


@dataclass(frozen=True)
class Trial:
    """An unfitted forecaster, and the labels that tell it from the others in the tables."""

    forecaster: Forecaster
    labels: Mapping[str, Any] = field(default_factory=dict)

    @property
    def cells(self) -> dict[str, Any]:
        """The labels, with lists and mappings as text."""
        return {k: str(v) if isinstance(v, list | dict) else v for k, v in self.labels.items()}


@dataclass(frozen=True)
class Sweep:
    """What :func:`sweep` found.

    Attributes:
        trials: A row for each trial: the number of its ``setting``, its labels, its
            ``validation_nse`` and ``validation_rmse`` over all series and lead times, and the
            ``failure`` that stopped it, if any.
        metrics: A row of scores for each trial, series, split and lead time.
        paths: Each trial's model file.
    """

    trials: pd.DataFrame
    metrics: pd.DataFrame
    paths: list[Path]

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """A row for each setting, best first. The test period has no say.

        A setting with a failed repeat comes after all that have none. ``trial`` is the repeat that
        stands for it: of the last fold, the seed that validates best.
        """
        trials = self.trials.assign(failed=self.trials["failure"].notna())
        order = {"failed": True, "fold": False, "validation_nse": False, "validation_rmse": True}
        order = {column: rising for column, rising in order.items() if column in trials}
        ranked = trials.sort_values(list(order), ascending=list(order.values()), kind="stable")
        table = ranked.drop_duplicates("setting").reset_index().set_index("setting")
        table = table.drop(columns=[*REPEATS, *order, "failure"], errors="ignore")
        table = table.join(
            trials.groupby("setting").agg(
                validation_nse=("validation_nse", "mean"),
                validation_nse_sd=("validation_nse", "std"),
                validation_rmse=("validation_rmse", "mean"),
                repeats=("failed", "size"),
                failed=("failed", "sum"),
                failure=("failure", "first"),
            )
        )
        order.pop("fold", None)
        return table.sort_index().sort_values(list(order), ascending=list(order.values()))

    def load(self, trial: int | None = None) -> Forecaster:
        """A trial's fitted forecaster; by default the best."""
        return Forecaster.load(
            self.paths[self.ranking["trial"].iloc[0] if trial is None else trial]
        )


def sweep(
    trials: Sequence[Trial],
    data: Data,
    folder: str | os.PathLike[str],
    *,
    launch: Callable[[Share], None] | None = None,
    progress: Callable[[str], None] | None = None,
) -> Sweep:
    """Fit and score trials, the fuzzy ones of one shape as a stack. A failure stops no other.

    Args:
        trials: The trials. Those whose labels differ only in ``seed`` or ``fold`` are one setting.
        data: The record.
        folder: Keeps every finished trial, so that a sweep that was killed resumes.
        launch: Runs the work elsewhere, perhaps after :meth:`Share.split`.
        progress: Called with a line of text before each batch.
    """
    if not trials:
        raise ValueError("a sweep needs at least one trial")
    forecasters = [replace(t.forecaster, model=t.forecaster.estimator) for t in trials]
    tables, folder = forecasters[0].tables(data), Path(folder).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / fit_key(each, tables) for each in forecasters]
    work = Share(dict(zip(paths, forecasters, strict=True)), tables, progress)
    (launch or Share.__call__)(work)

    rows, scores, settings = [], [], dict[str, int]()
    for number, (trial, path) in enumerate(zip(trials, paths, strict=True)):
        labels = {"seed": getattr(forecasters[number].model, "random_state", 0), **trial.cells}
        own = repr([item for item in labels.items() if item[0] not in REPEATS])
        labels = {
            "setting": settings.setdefault(own if trial.labels else path.name, len(settings)),
            **labels,
        }
        if not path.with_suffix(SCORES).exists():
            rows.append(labels | {"failure": path.with_suffix(FAILURE).read_text("utf-8")})
            continue
        table = pd.read_parquet(path.with_suffix(SCORES))
        held_out = table.loc[table["split"] == "validation", ["nse", "rmse"]].mean()
        rows.append(labels | held_out.add_prefix("validation_").to_dict() | {"failure": None})
        scores.append(table.assign(trial=number, **labels))
    for path in paths:
        path.with_suffix(FAILURE).unlink(missing_ok=True)
    if not scores:
        raise ValueError(f"every trial failed; the first: {rows[0]['failure']}")
    summary = pd.DataFrame(rows).rename_axis("trial")
    metrics = pd.concat(scores, ignore_index=True)
    return Sweep(summary, metrics, [path.with_suffix(MODEL) for path in paths])
