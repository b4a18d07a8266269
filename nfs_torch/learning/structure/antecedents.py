"""Antecedents placed where the data are."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from nfs_torch.checks import choose, require_counts
from nfs_torch.features.lags import is_skewed
from nfs_torch.features.scaling import moments
from nfs_torch.fuzzy import Antecedent, Grid, RuleTable, Scatter, partition, sets_around
from nfs_torch.fuzzy.antecedents.focus import Focus, warped
from nfs_torch.fuzzy.antecedents.grid import grid_size
from nfs_torch.fuzzy.memberships.placing import Shapes, per_input
from nfs_torch.fuzzy.numerics import fast_exp, rows_per_chunk
from nfs_torch.learning.structure.clustering import CLUSTERINGS, sample_rows, subtractive

_KNEE = 0.2  # where compression sets in, in standard deviations above the minimum


def cluster_rules(
    x: Tensor,
    n_rules: int = 8,
    membership: Shapes = "gaussian",
    tnorm: str = "product",
    *,
    init: str = "kmeans",
    radius: float = 0.5,
    seed: int = 0,
) -> Scatter:
    """One rule for each cluster of the rows, in any units.

    Args:
        x: The training inputs, ``(rows, inputs)``.
        n_rules: The number of rules. There are fewer if there are fewer distinct rows, or if
            subtractive clustering finds fewer.
        membership: The family of sets, or one for each input.
        tnorm: The AND operator.
        init: ``"kmeans"``, ``"fcm"`` (fuzzy c-means) or ``"subtractive"``.
        radius: For subtractive clustering, a cluster's reach as a share of each input's range.
        seed: Seeds the clustering.

    Example:
        >>> from nfs_torch import TSK
        >>> x = 100 * torch.rand(50, 2)
        >>> TSK(2, antecedent=cluster_rules(x, 3, init="fcm")).n_rules
        3
    """
    require_counts(n_rules=n_rules)
    if not radius > 0:
        raise ValueError(f"radius must be positive, got {radius!r}")
    cluster = choose(
        "init", init, CLUSTERINGS | {"subtractive": partial(subtractive, radius=radius)}
    )
    mean, deviation = moments(x)
    generator = torch.Generator().manual_seed(seed)
    centers = cluster((x - mean).div_(deviation), n_rules, generator).to(x)
    # Log-degrees add up over the inputs, so under a product the sets must widen with their number.
    half_width = max(1.0, 0.6 * math.sqrt(x.shape[1] if tnorm != "htsk" else 1))
    sets = sets_around(centers * deviation + mean, half_width * deviation, membership)
    return Scatter(sets, tnorm)


def grid_rules(
    x: Tensor,
    n_sets: int | Sequence[int] = 2,
    membership: Shapes = "gaussian",
    tnorm: str = "product",
    *,
    max_rules: int | None = None,
) -> RuleTable:
    """A grid of rules over the range of the rows.

    Args:
        x: The training inputs, ``(rows, inputs)``.
        n_sets: The number of sets on each input, or one number for each.
        membership: The family of sets, or one for each input.
        tnorm: The AND operator.
        max_rules: If the full grid is larger, keep the cells that hold data, and of those at most
            this many: the ones that fire most. ``None`` asks for the full grid.
    """
    counts = per_input(n_sets, x.shape[1], "n_sets")
    for count in counts:
        require_counts(n_sets=count)
    if max_rules is None:
        max_rules = grid_size(counts)
    require_counts(max_rules=max_rules)
    low, high = x.amin(0), x.amax(0)
    margin = moments(x)[1] * (high - low <= 1e-6 * moments(x)[1])  # room for a constant input
    low, high = low - margin, high + margin
    sets = partition(low, high, counts, membership)
    if math.prod(map(int, counts)) <= max_rules:
        return Grid(sets, counts, tnorm)

    rows = sample_rows(x, 20_000, torch.Generator().manual_seed(0)).to(x)
    position = (rows - low) / (high - low) * (x.new_tensor(counts) - 1)
    cells, held = position.round().unique(dim=0, return_counts=True)
    cells = cells[held.argsort(descending=True, stable=True)[: 8 * max_rules]]
    # Counts tie at one row a cell in many dimensions; the neighbours' weight breaks the ties.
    distances = (
        torch.cdist(cells, part) for part in position.split(rows_per_chunk(x, 2 * len(cells)))
    )
    support = sum(fast_exp(each.square_().mul_(-2)).sum(1) for each in distances)
    best = torch.as_tensor(support).argsort(descending=True, stable=True)[:max_rules]
    return RuleTable(sets, counts, cells[best.sort().values].long() + 1, tnorm)


def focused(
    build: Callable[[Tensor, list[int]], Antecedent],
    x: Tensor,
    y: Tensor,
    max_inputs: int | None,
    warp: bool,
) -> Antecedent:
    """An antecedent on the most telling inputs, with the skewed ones compressed if ``warp``.

    Args:
        build: Makes an antecedent from what it will see and from the numbers of those inputs.
        x: The training inputs, ``(rows, inputs)``.
        y: The training targets, ``(rows, outputs)``.
        max_inputs: The most inputs that a rule may name, or ``None``.
        warp: Whether to compress inputs with a skewness above 1.
    """
    chosen = list(range(x.shape[1]))
    if max_inputs is not None:
        require_counts(max_inputs=max_inputs)
        if max_inputs < len(chosen):
            chosen = sorted(forward_selection(x, y, max_inputs))
    seen = x[:, chosen]
    table = _fit_warp(seen) if warp else None
    if table is None and len(chosen) == x.shape[1]:
        return build(x, chosen)
    seen = seen if table is None else warped(seen.mT, table).mT
    return Focus(build(seen, chosen), x.shape[1], chosen, table)


def forward_selection(x: Tensor, y: Tensor, count: int) -> list[int]:
    """The inputs that, added one by one, most reduce a linear model's squared error."""
    mean, deviation = moments(x)
    x, y = (x - mean).div_(deviation), (y - y.nanmean(0)).nan_to_num(0.0)
    left, moment = x.square().sum(0), x.mT @ y  # of each input once the chosen are projected out
    directions = x.new_zeros(0, x.shape[1])
    chosen: list[int] = []
    for _ in range(count):
        gain = moment.square().sum(1) / (left + 0.01 * len(x))  # damped against near-copies
        gain[chosen] = -1
        chosen.append(best := int(gain.argmax()))
        norm = left[best].clamp_min(1e-6 * len(x)).sqrt()
        direction = (x[:, best] @ x - directions[:, best] @ directions) / norm
        moment = moment - direction[:, None] * moment[best] / norm
        left = (left - direction.square()).clamp_min(0)
        directions = torch.cat([directions, direction[None]])
    return chosen


def _fit_warp(x: Tensor) -> Tensor | None:
    mean, deviation = moments(x)
    skewed = is_skewed(x)
    if not skewed.any():
        return None
    curvature = torch.where(skewed, 1 / _KNEE, 1e-6) / deviation
    table = torch.stack([x.amin(0), curvature, torch.ones_like(mean), torch.zeros_like(mean)])
    mean, deviation = moments(warped(x.mT, table), -1)
    table[2], table[3] = 1 / deviation, -mean / deviation
    return table
