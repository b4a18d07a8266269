"""Cluster centers for standardised rows ``(rows, inputs)``."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from nfs_torch.fuzzy.numerics import fast_exp

_MOST_ROWS = 20_000  # a sample this large places a few dozen centers as well as all rows do
_MOST_PAIRED_ROWS = 3_000  # subtractive clustering compares every row with every other


def sample_rows(x: Tensor, most: int, generator: torch.Generator) -> Tensor:
    """At most that many rows, on the CPU."""
    x = x.detach().cpu()
    return x if len(x) <= most else x[torch.randperm(len(x), generator=generator)[:most]]


def kmeans(x: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """The centers of k-means; fewer than ``count`` if there are fewer distinct rows."""
    from sklearn.cluster import KMeans

    x = sample_rows(x, _MOST_ROWS, generator)
    count = min(count, len((x @ torch.randn(x.shape[1], generator=generator).to(x)).unique()))
    seed = int(torch.randint(2**31, (), generator=generator))
    fitted = KMeans(count, n_init=1, max_iter=20, random_state=seed).fit(x.numpy())
    return torch.as_tensor(fitted.cluster_centers_)


def c_means_log_memberships(x: Tensor, centers: Tensor, fuzziness: float = 2.0) -> Tensor:
    """The log-membership ``(centers, rows)`` of each row in each cluster; 0 on a center itself."""
    squares = torch.addmm(x.square().sum(1), centers, x.mT, alpha=-2)
    squares.add_(centers.square().sum(1, keepdim=True)).clamp_min_(1e-30)
    return squares.log_().mul_(-1 / (fuzziness - 1)).log_softmax(0)


def fuzziness_for(x: Tensor) -> float:
    r"""The usual 2 up to four inputs and then ``1 + 4 / inputs``, or less if the rows need it.

    All centers fall onto the mean from :math:`1 / (1 - 2 \lambda)` on, where :math:`\lambda` is the
    largest eigenvalue of the covariance of the rows' directions. The fuzziness goes at most halfway
    there.
    """
    directions = torch.nn.functional.normalize(x - x.mean(0), dim=1)
    largest = float(torch.linalg.matrix_norm(directions, 2)) ** 2 / len(x)
    halfway = largest / (1 - 2 * largest) if 0 < largest < 0.5 else math.inf
    return 1 + min(1.0, max(0.05, 4 / x.shape[1]), halfway)


def fuzzy_c_means(x: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """The centers of fuzzy c-means (Bezdek, 1981), started from those of k-means."""
    x = sample_rows(x, _MOST_ROWS, generator).mT.contiguous().mT  # rows last, for speed
    centers = kmeans(x, count, generator)
    fuzziness = fuzziness_for(x)
    for _ in range(100):
        weights = fast_exp(c_means_log_memberships(x, centers, fuzziness).mul_(fuzziness))
        previous, centers = centers, weights @ x / weights.sum(1, keepdim=True)
        if (centers - previous).abs().max() < 1e-4:
            break
    return centers


def subtractive(x: Tensor, count: int, generator: torch.Generator, radius: float = 0.5) -> Tensor:
    """Up to ``count`` rows as centers, by subtractive clustering (Chiu, 1994).

    The radius is a share of each input's range. The squash factor is 1.25, and candidates are
    accepted above 0.5 and rejected below 0.15 of the first center's potential, as in MATLAB.
    """
    x = sample_rows(x, _MOST_PAIRED_ROWS, generator)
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


CLUSTERINGS: dict[str, Callable[[Tensor, int, torch.Generator], Tensor]] = {
    "kmeans": kmeans,
    "fcm": fuzzy_c_means,
    "subtractive": subtractive,
}
