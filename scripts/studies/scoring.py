"""Presets by name, and test scores beside a paper's."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from nfs_torch import Forecaster, metrics
from nfs_torch.cli.settings import Request, build
from nfs_torch.cli.source import Source

Pair = tuple[Any, Any]
"""Observed and simulated values."""


def preset(name: str, target: str | None = None, **settings: Any) -> Forecaster:
    """The forecaster of ``nfs train model=NAME`` with these settings."""
    source = Source(target=target)
    return build(Request(source, {"model": name}, settings).compose(), source)


def held_out(forecaster: Forecaster, data: Any) -> Pair:
    """Fit a forecaster, and predict its test rows."""
    rows = forecaster.fit(data).evaluate(data)[0].query("split == 'test'")
    return rows["observed"], rows["simulated"]


def beside(
    pairs: Mapping[str, Pair], scores: Sequence[str], paper: Mapping[str, Sequence[float]]
) -> pd.DataFrame:
    """A row for each model: our scores, then those published, which may stop short."""
    ours = {name: [getattr(metrics, s)(*pair) for s in scores] for name, pair in pairs.items()}
    theirs = {name: dict(zip(scores, row, strict=False)) for name, row in paper.items()}
    sides = {"ours": pd.DataFrame(ours, index=scores).T, "published": pd.DataFrame(theirs).T}
    return pd.concat(sides, axis=1)
