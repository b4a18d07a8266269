"""How much a fitted model relies on each input."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn import clone
from torch import Tensor

from nfs_torch.features.samples import Samples, evaluate

MOST_REFITS = 60
_SHUFFLES = 5


def sensitivity(
    estimator: Any, train: Samples, validation: Samples, groups: Mapping[Any, Sequence[int]]
) -> pd.DataFrame:
    r"""Three measures for each group of inputs, on the validation rows.

    Correlated lags stand in for each other, so judge them in groups as well as one by one.

    Args:
        estimator: A regressor of flat rows. It is not changed.
        train: Flat rows and one target, without gaps.
        validation: The same for the held-out rows.
        groups: The inputs of each group, by position.

    Returns:
        ``refit`` and ``permutation``: how far the NSE falls when the model is refitted without the
        group (for 60 groups at most), or when the group's rows are shuffled. ``gradient``: the sum
        over the group of :math:`\overline{|\partial y / \partial x|}\, sd(x) / sd(y)`.
    """
    x: Any = validation.x
    y, inputs = validation.y, x.shape[1]

    def fitted(kept: list[int]) -> torch.nn.Module:
        parts = (Samples(part.x[:, kept], part.y) for part in (train, validation))
        return clone(estimator).fit_samples(*parts).model_

    def misfit(simulated: Tensor) -> float:
        return float((simulated - y).square().mean() / y.var(correction=0))

    model, draws = fitted(list(range(inputs))), torch.Generator().manual_seed(0)
    whole = misfit(evaluate(model, x))
    with torch.enable_grad():
        rows = x.clone().requires_grad_()
        outputs = model(rows).sum() + 0 * rows.sum()  # trees alone have no gradient
        slopes = torch.autograd.grad(outputs, rows)[0].abs().mean(0) * x.std(0) / y.std()

    def shuffled(group: list[int]) -> float:
        mixed = x.clone()
        mixed[:, group] = x[torch.randperm(len(x), generator=draws)][:, group]
        return misfit(evaluate(model, mixed))

    def without(group: list[int]) -> float:
        if len(groups) > MOST_REFITS:
            return np.nan
        kept = [k for k in range(inputs) if k not in group]
        return misfit(evaluate(fitted(kept), x[:, kept]) if kept else train.y.mean())

    measures = [
        {
            "refit": without(group) - whole,
            "permutation": np.mean([shuffled(group) for _ in range(_SHUFFLES)]) - whole,
            "gradient": float(slopes[group].sum()),
        }
        for group in map(list, groups.values())
    ]
    return pd.DataFrame(measures, list(groups))
