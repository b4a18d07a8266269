"""A plain table whose target holds classes: the predictions, and their scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from nfs_torch.features.categories import class_columns
from nfs_torch.features.samples import Windows
from nfs_torch.features.splits import SPLITS, periods
from nfs_torch.forecaster.predictor import FLAGS, Issued, Predictor
from nfs_torch.forecaster.reporting import NOT_FINITE
from nfs_torch.forecaster.scoring import Targets, in_columns
from nfs_torch.metrics.classes import class_scores
from nfs_torch.registry import register


@register
class ClassPredictor(Predictor):
    """A :class:`Predictor` of classes. It has no intervals, floor or threshold."""

    def calibrate(
        self, windows: Windows, observed: Tensor, was_learnt: Tensor | None = None
    ) -> None:
        """Only check the model's outputs, since probabilities need no spread."""
        raw = self.model.predict_raw(windows, self.device)
        if raw.isnan().any() and not self.may_be_nan:
            raise ValueError(NOT_FINITE)

    def forecasts(self, issued: Issued) -> Any:
        raise ValueError(f"this model predicts the classes of {self.recipe.target!r}, not numbers")

    def frame(self, issued: Issued, thresholds: Sequence[float] = ()) -> pd.DataFrame:
        """Each row's ``observed`` and ``predicted`` class, and the probability of every class."""
        if thresholds:
            raise ValueError("threshold needs a model of numbers, but this one predicts classes")
        table, rows, classes = issued.table, issued.times.rows, self.recipe.classes
        numbers = np.nan_to_num(self.recipe.observed(table)[rows], nan=-1).astype(int)
        columns = {
            "series": table.name,
            "split": pd.Index(SPLITS).array.take(periods(table, self.starts)[rows]),
            "time": table.frame.index[rows],
            "lead": 0,
            "observed": pd.Index(classes).array.take(numbers, allow_fill=True),
            **class_columns(self.model.head(issued.raw), classes),
            "flag": pd.Index(FLAGS).array.take(self.flags(issued)),
        }
        return pd.DataFrame(columns)

    def _scored(self, issued: Issued, targets: Sequence[Targets]) -> np.ndarray:
        return score_classes(self.model.head(issued.raw), targets)


def score_classes(probabilities: Tensor, targets: Sequence[Targets]) -> np.ndarray:
    """What :func:`score_forecasts` gives, for the probabilities ``(*, rows, classes)``."""
    blocks, count = [], probabilities.shape[-1]
    for split, (issue, observed, *_) in enumerate(targets):
        index = issue.unsqueeze(-1).expand(*probabilities.shape[:-2], -1, count)
        indicators = one_hot(observed[..., 0].nan_to_num(count).long(), count + 1)[..., :count]
        scores = class_scores(indicators.expand_as(index), probabilities.gather(-2, index))
        blocks.append(in_columns(scores | {"split": split, "lead": 0}).unsqueeze(-2))
    return torch.cat(blocks, -2).cpu().numpy()
