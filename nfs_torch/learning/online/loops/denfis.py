"""The evolving clustering method, and DENFIS on top of it. Inputs are scaled to [0, 1]."""

import numpy as np

from nfs_torch.learning.online.layers import LEAST_FIRING, LEAST_WEIGHT
from nfs_torch.learning.online.loops.common import blend, compiled, grown, is_known, rls_step


@compiled
def distances(x: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """The root mean square difference between a point and each center."""
    result = np.empty(len(centers))
    for r in range(len(centers)):
        total = 0.0
        for i in range(len(x)):
            total += (x[i] - centers[r, i]) ** 2
        result[r] = np.sqrt(total / len(x))
    return result


@compiled
def ecm_step(
    x: np.ndarray, away: np.ndarray, centers: np.ndarray, radii: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Leave the clusters, stretch one to reach ``x``, or add one there."""
    best, reach = -1, np.inf
    for r in range(len(radii)):
        if away[r] <= radii[r]:
            return centers, radii
        if away[r] + radii[r] < reach:
            best, reach = r, away[r] + radii[r]
    pull = 0.0
    if reach > 2 * radius:
        centers, radii, best = grown(centers, -1), grown(radii, -1), len(radii)
    else:
        radii[best] = reach / 2
        pull = radii[best] / away[best]
    for i in range(len(x)):
        centers[best, i] = x[i] + (centers[best, i] - x[i]) * pull
    return centers, radii


@compiled
def ecm(x: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """The centers and radii that one pass over the rows leaves."""
    centers, radii = np.zeros((0, x.shape[1])), np.zeros(0)
    for row in x:
        centers, radii = ecm_step(row, distances(row, centers), centers, radii, radius)
    return centers, radii


@compiled
def run(
    seen: np.ndarray,
    terms: np.ndarray,
    y: np.ndarray,
    centers: np.ndarray,
    radii: np.ndarray,
    theta: np.ndarray,
    cov: np.ndarray,
    radius: float,
    nearest: int,
    overlap: float,
    forgetting: float,
) -> tuple[np.ndarray, ...]:
    """The predictions, then the four tables as they end."""
    predicted = np.zeros_like(y)
    for t in range(len(y)):
        away = distances(seen[t], centers)
        chosen = _smallest(away, nearest)
        weights, firing = np.zeros(len(away)), np.zeros(len(away))
        for r in chosen:
            weights[r], firing[r] = max(1 - away[r], LEAST_WEIGHT), 1.0
            for i in range(seen.shape[1]):
                firing[r] *= max(0.0, 1 - abs(seen[t, i] - centers[r, i]) / (overlap * radius))
        shares = firing if firing.sum() >= LEAST_FIRING else weights
        blend(shares / shares.sum(), theta, terms[t], predicted[t])
        if is_known(y[t]):
            for r in chosen:
                rls_step(theta[r], cov[r], terms[t], y[t], weights[r], forgetting)
            centers, radii = ecm_step(seen[t], away, centers, radii, radius)
            if len(radii) > len(theta):
                theta, cov = grown(theta, chosen[0]), grown(cov, chosen[0])
    return predicted, centers, radii, theta, cov


@compiled
def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    left = values.copy()
    chosen = np.empty(min(count, len(values)), np.int64)
    for k in range(len(chosen)):
        chosen[k] = left.argmin()
        left[chosen[k]] = np.inf
    return chosen
