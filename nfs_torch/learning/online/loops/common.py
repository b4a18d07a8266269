"""Weighted recursive least squares, and the steps that the evolving loops share."""

from typing import Any

import numpy as np
from numba import njit

compiled: Any = njit(cache=True, error_model="numpy")

MAX_TRACE = 1e6  # beyond this, forgetting would only wind up the directions that never vary
FAINT = 1e-6  # a rule with a smaller share of the output does not learn


@compiled
def rls_step(
    theta: np.ndarray, cov: np.ndarray, p: np.ndarray, y: np.ndarray, weight: float, keep: float
) -> None:
    """Update a rule's coefficients ``(outputs, terms)`` and symmetric matrix, in place."""
    size = len(p)
    v = np.zeros(size)
    for i in range(size):
        for j in range(size):
            v[j] += cov[i, j] * p[i]
    gain = weight / (keep + weight * max(dot(p, v), 0.0))
    for k in range(len(y)):
        step = gain * (y[k] - dot(p, theta[k]))
        for i in range(size):
            theta[k, i] += step * v[i]
    trace = 0.0
    for i in range(size):
        trace += cov[i, i] - gain * v[i] * v[i]
    growth = 1 / keep if trace / keep <= MAX_TRACE else 1.0
    for i in range(size):
        for j in range(size):  # v[i] * v[j] comes first, so the matrix stays exactly symmetric
            cov[i, j] = (cov[i, j] - gain * (v[i] * v[j])) * growth


@compiled
def run(
    shares: np.ndarray,
    terms: np.ndarray,
    y: np.ndarray,
    theta: np.ndarray,
    cov: np.ndarray,
    forgetting: float,
) -> np.ndarray:
    """Learn the equations of fixed rules, which have ``shares`` of each row's output."""
    predicted = np.zeros_like(y)
    for t in range(len(y)):
        blend(shares[t], theta, terms[t], predicted[t])
        if is_known(y[t]):
            share_out(shares[t], theta, cov, terms[t], y[t], forgetting)
    return predicted


@compiled
def share_out(
    shares: np.ndarray,
    theta: np.ndarray,
    cov: np.ndarray,
    p: np.ndarray,
    y: np.ndarray,
    forgetting: float,
) -> None:
    """Let each rule learn a sample, and forget, in proportion to its share."""
    for r, share in enumerate(shares):
        if share > FAINT:
            rls_step(theta[r], cov[r], p, y, share, 1 - share * (1 - forgetting))


@compiled
def blend(shares: np.ndarray, theta: np.ndarray, p: np.ndarray, out: np.ndarray) -> None:
    """Add the rules' equations to ``out``, weighted by their shares."""
    for r, share in enumerate(shares):
        if share > 0:
            for k in range(len(out)):
                out[k] += share * dot(p, theta[r, k])


@compiled
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """The inner product. On vectors this short, a call into BLAS would cost more."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def is_known(y: np.ndarray) -> bool:
    """Whether no target is NaN."""
    return not np.isnan(dot(y, y))


@compiled
def grown(table: np.ndarray, source: int) -> np.ndarray:
    """The table with one more row: a copy of row ``source``, or zeros if that is negative."""
    rows = len(table)
    larger = np.zeros((rows + 1, *table.shape[1:]), table.dtype)
    old, new = table.reshape(-1), larger.reshape(-1)
    for i in range(len(old)):
        new[i] = old[i]
    if source >= 0:
        width = len(new) - len(old)
        for i in range(width):
            new[len(old) + i] = old[source * width + i]
    return larger


@compiled
def without(table: np.ndarray, row: int) -> np.ndarray:
    """The table less one row."""
    smaller = np.empty((len(table) - 1, *table.shape[1:]), table.dtype)
    old, new = table.reshape(-1), smaller.reshape(-1)
    width = len(old) - len(new)
    for i in range(len(new)):
        new[i] = old[i if i < row * width else i + width]
    return smaller


@compiled
def same(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two rules name the same sets."""
    i = 0
    while i < len(a) and a[i] == b[i]:
        i += 1
    return i == len(a)
