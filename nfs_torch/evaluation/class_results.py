"""The results of trials that predict classes."""

from functools import cached_property

import numpy as np
import pandas as pd
import torch

from nfs_torch.evaluation.results import Results, typical
from nfs_torch.evaluation.uncertainty import paired_on_rows, resampled_rows
from nfs_torch.metrics.classes import CLASS_SCORES, class_scores


class ClassResults(Results):
    """:class:`Results` for classes. Trials are ranked by their ``validation_log_loss``.

    That tells models apart on far fewer rows than the accuracy does.
    """

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """A row for each model, the most accurate first, with means over the seeds.

        ``accuracy_sd`` is the spread over seeds. ``gap`` is the accuracy less the top model's, and
        ``gap_low`` and ``gap_high`` bound it with 95% confidence by a bootstrap over the rows.
        """
        shown, held_out = self._shown, self.metrics[self.metrics["split"] == "validation"]
        board = typical(shown, ["model"], [*CLASS_SCORES, "parameters", "rules", "fit_seconds"])
        board = board.sort_values(["accuracy", "log_loss"], ascending=[False, True])
        hits = self._by_row(self._rows["observed"] == self._rows["predicted"])
        resampled = resampled_rows(hits[board.index])
        low, high = np.quantile(resampled - resampled[0], [0.025, 0.975], axis=1)
        return board.assign(
            accuracy_sd=typical(shown, ["model", "seed"], "accuracy").groupby("model").std(),
            gap=board["accuracy"] - board["accuracy"].iloc[0],
            gap_low=low,
            gap_high=high,
            validation_log_loss=typical(held_out, ["model"], "log_loss"),
        )

    @property
    def by_series(self) -> pd.DataFrame:
        """The leaderboard's accuracy on each table: a row for each, a column for each model."""
        return self._by_series("accuracy")[self.leaderboard.index]

    @cached_property
    def pairwise(self) -> pd.DataFrame:
        """The paired t-test of each two models' log-loss on the leaderboard's rows.

        ``difference`` is how much lower that of ``model`` is than that of ``other``, ``won`` the
        share of rows on which it is, and ``p_holm`` the p-value corrected for the number of pairs.
        """
        indicators, probabilities = _tensors(self._rows)
        losses = -(indicators * probabilities).sum(1).clamp_min(1e-15).log()
        return paired_on_rows(self._by_row(losses.numpy())[self.leaderboard.index])

    @property
    def summary(self) -> pd.DataFrame:
        """The scores of all folds' test rows taken together, and the extremes of the accuracy."""
        keys = [name for name in ("model", "series") if name in self.metrics]
        tested = self.predictions[self.predictions["split"] == "test"].groupby(keys, sort=False)
        pooled = tested.apply(lambda rows: pd.Series(class_scores(*_tensors(rows))).map(float))
        by_fold = self.metrics[self.metrics["split"] == "test"].groupby(keys)["accuracy"]
        return pooled.astype({"n": int}).join(by_fold.agg(["min", "max"]).add_prefix("accuracy_"))

    def confusion(self, model: str | None = None) -> pd.DataFrame:
        """How many of the leaderboard's rows of each observed class were given each class.

        Args:
            model: Whose first seed to count; by default the best in validation, or the only one.
        """
        rows = self._rows
        if model is not None or "model" in rows:
            rows = rows[self._labelled(rows)["model"] == (model or self.best)]
        rows, classes = rows[rows["seed"] == rows["seed"].min()], _classes(rows)
        counts = pd.crosstab(rows["observed"], rows["predicted"])
        return counts.reindex(index=classes, columns=classes, fill_value=0)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        return self.predictions[self.predictions["split"] == self.split]

    def _by_row(self, values: object) -> pd.DataFrame:
        """Values of the predictions as means over the seeds, with a column for each model."""
        rows = self._rows.assign(value=values).astype({"value": float})
        return rows.pivot_table("value", ["series", "time"], "model").dropna()


def _classes(rows: pd.DataFrame) -> list[str]:
    return [name[2:-1] for name in rows if name.startswith("p(")]


def _tensors(rows: pd.DataFrame) -> tuple[torch.Tensor, torch.Tensor]:
    """The indicators of the observed classes, and the probabilities."""
    classes = _classes(rows)
    indicators = rows["observed"].to_numpy()[:, None] == np.array(classes, object)
    probabilities = rows[[f"p({name})" for name in classes]].fillna(0.0).to_numpy()
    return torch.tensor(indicators), torch.tensor(probabilities)
