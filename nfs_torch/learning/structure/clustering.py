"""Cluster centers for standardised rows ``(*, rows, inputs)``.

K-means and fuzzy c-means take a seed for each member of a stack, and cluster all at once. The
members share their rows, or each has its own, padded at the end with rows of NaN.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from nfs_torch.fuzzy.numerics import can_inspect, fast_exp
from nfs_torch.learning.draws import uniform
from nfs_torch.learning.solvers.ridge import eigenpairs

_MOST_ROWS = 20_000  # a sample this large places a few dozen centers as well as all rows do
_MOST_PAIRED_ROWS = 3_000  # subtractive clustering compares every row with every other
_TIE = 1e-9  # squared distances this close count as equal, so that rounding decides nothing
_KMEANS_STEPS, _C_MEANS_STEPS = 20, 100


def sample_rows(x: Tensor, most: int = _MOST_ROWS) -> Tensor:
    """At most that many evenly spread rows."""
    if x.shape[-2] <= most:
        return x
    count = (~x[..., 0].isnan()).sum(-1, keepdim=True).clamp_min(most)
    rows = torch.arange(most, device=x.device) * count // most
    return x.take_along_dim(rows.unsqueeze(-1), -2)


def count_distinct(x: Tensor) -> int:
    """How many different rows the sample for clustering holds."""
    direction = uniform(torch.tensor(0, device=x.device), 0, x.shape[1])
    return len((sample_rows(x) * direction).sum(1).unique())


class _Points:
    """The rows as ``[x, 1]``, rows last. A padded row is all zeros, so it adds to no sum."""

    def __init__(self, x: Tensor) -> None:
        x = sample_rows(x).double().mT
        self.known = (~x[..., :1, :].isnan()).double()
        self.terms = torch.cat([x.nan_to_num(), self.known], -2)
        self.squares = self.terms[..., :-1, :].square().sum(-2, keepdim=True)

    def take(self, rows: Tensor) -> Tensor:
        """The rows with the numbers ``(*, count)``, as centers ``(*, count, inputs)``."""
        x = self.terms[..., :-1, :].mT
        return x[rows] if x.ndim == 2 else x.take_along_dim(rows.unsqueeze(-1), -2)

    def scores(self, centers: Tensor) -> Tensor:
        """The squared distances ``(*, centers, rows)``, less the square of each row."""
        return torch.cat([-2 * centers, centers.square().sum(-1, keepdim=True)], -1) @ self.terms

    def distances(self, centers: Tensor) -> Tensor:
        """The squared distances ``(*, centers, rows)``."""
        return self.scores(centers).add_(self.squares).clamp_min_(0)

    def means(self, weights: Tensor, otherwise: Tensor) -> Tensor:
        """The weighted mean of the rows for each center, unless it has no weight."""
        sums = weights @ self.terms.mT
        return torch.where(sums[..., -1:] > 0, sums[..., :-1] / sums[..., -1:], otherwise)


def kmeans(x: Tensor, count: int, seeds: Tensor) -> Tensor:
    """The centers ``(*seeds.shape, count, inputs)`` of k-means, from a greedy k-means++ start."""
    points = _Points(x)
    centers = _spread_out(points, count, seeds)
    for _ in range(_KMEANS_STEPS):
        scores = points.scores(centers)
        nearest = scores.le_(scores.amin(-2, keepdim=True) + _TIE)
        previous, centers = centers, points.means(nearest, centers)
        if can_inspect(centers) and torch.equal(centers, previous):
            break
    return centers


def _spread_out(points: _Points, count: int, seeds: Tensor) -> Tensor:
    """Rows drawn by their squared distance from those before (Arthur and Vassilvitskii, 2007)."""
    tries = 2 + int(math.log(count))
    draws = uniform(seeds, 0, count * tries).unflatten(-1, (count, tries))

    def drawn(weights: Tensor, shares: Tensor) -> Tensor:
        totals = weights[..., 0, :].cumsum(-1).expand(*seeds.shape, -1).contiguous()
        return points.take(torch.searchsorted(totals, shares * totals[..., -1:]))

    centers = [drawn(points.known, draws[..., 0, :1])]
    nearest = points.distances(centers[0])
    for k in range(1, count):
        candidates = drawn(nearest, draws[..., k, :])
        left = torch.minimum(points.distances(candidates), nearest)
        best = left.sum(-1, keepdim=True).float().argmin(-2, keepdim=True)  # rounded, for ties
        centers.append(candidates.take_along_dim(best, -2))
        nearest = left.take_along_dim(best, -2)
    return torch.cat(centers, -2)


def c_means_log_memberships(squares: Tensor, fuzziness: Tensor | float = 2.0) -> Tensor:
    """The log-membership of each row in each cluster, from squared distances ``(*, K, rows)``."""
    return squares.clamp_min(1e-30).log_().mul_(-1 / (fuzziness - 1)).log_softmax(-2)


def fuzziness_for(x: Tensor) -> Tensor:
    r"""The usual 2 up to four inputs and then ``1 + 4 / inputs``, or less if the rows need it.

    All centers fall onto the mean from :math:`1 / (1 - 2 \lambda)` on, where :math:`\lambda` is the
    largest eigenvalue of the covariance of the rows' directions. The fuzziness goes at most halfway
    there.
    """
    directions = torch.nn.functional.normalize((x - x.nanmean(-2, True)).nan_to_num(), dim=-1)
    largest = eigenpairs(directions.mT @ directions)[0].amax(-1) / (~x[..., 0].isnan()).sum(-1)
    halfway = (largest / (1 - 2 * largest)).where((largest > 0) & (largest < 0.5), torch.inf)
    return 1 + halfway.clamp_max(min(1.0, max(0.05, 4 / x.shape[-1])))


def fuzzy_c_means(x: Tensor, count: int, seeds: Tensor) -> Tensor:
    """The centers of fuzzy c-means (Bezdek, 1981), started from those of k-means."""
    x = sample_rows(x).double()
    points, centers, fuzziness = (
        _Points(x),
        kmeans(x, count, seeds),
        fuzziness_for(x)[..., None, None],
    )
    settled = torch.zeros_like(centers[..., :1, :1], dtype=torch.bool)
    for _ in range(_C_MEANS_STEPS):
        logs = c_means_log_memberships(points.distances(centers), fuzziness)
        moved = points.means(fast_exp(logs.mul_(fuzziness)), centers)
        change = (moved - centers).abs().amax((-2, -1), keepdim=True)
        centers, settled = torch.where(settled, centers, moved), settled | (change < 1e-4)
        if can_inspect(settled) and settled.all():
            break
    return centers


def subtractive(x: Tensor, count: int, radius: float = 0.5) -> Tensor:
    """Up to ``count`` rows as centers, by subtractive clustering (Chiu, 1994).

    The radius is a share of each input's range. The squash factor is 1.25, and candidates are
    accepted above 0.5 and rejected below 0.15 of the first center's potential, as in MATLAB.
    """
    x = sample_rows(x, _MOST_PAIRED_ROWS).cpu()
    unit = x / ((x.amax(0) - x.amin(0)).clamp_min(1e-12) * radius)
    blocks = (torch.cdist(block, unit) for block in unit.split(32))  # each stays in the cache
    potential = torch.cat([fast_exp(each.square_().mul_(-4)).sum(1) for each in blocks])
    first = float(potential.max())
    chosen: list[int] = []
    while len(chosen) < count and (share := float(potential.max()) / first) >= 0.15:
        row = int(potential.argmax())
        distances = (unit - unit[row]).norm(dim=1)
        nearest = float(distances[chosen].min()) if chosen else math.inf
        if share > 0.5 or share + nearest >= 1:
            chosen.append(row)
            potential = potential - potential[row] * (-4 * (distances / 1.25).square()).exp()
        potential[row] = 0
    return x[chosen]


SEEDED: dict[str, Callable[[Tensor, int, Tensor], Tensor]] = {
    "kmeans": kmeans,
    "fcm": fuzzy_c_means,
}
"""The clusterings that take seeds, and always give as many centers as were asked for."""

CLUSTERINGS = dict.fromkeys([*SEEDED, "subtractive"])
