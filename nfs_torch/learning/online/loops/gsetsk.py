"""GSETSK: growth, merging and Hebbian pruning.

The sets are the rows of one table, whose columns are named below. A set is
``exp(-((x - center) / width) ** 2)``, and a rule is the numbers of its sets, one for each input.
"""

import math

import numpy as np

from nfs_torch.learning.online.loops.common import (
    blend,
    compiled,
    grown,
    is_known,
    same,
    share_out,
    without,
)

INPUT, CENTER, WIDTH, PLASTICITY = range(4)

_LOG_REUSE, _LOG_WIDEN = math.log(0.8), math.log(0.5)
_LEAST_POTENTIAL = 0.5


@compiled
def run(
    seen: np.ndarray,
    terms: np.ndarray,
    y: np.ndarray,
    sets: np.ndarray,
    rules: np.ndarray,
    potential: np.ndarray,
    theta: np.ndarray,
    cov: np.ndarray,
    widths: np.ndarray,
    novelty: float,
    similarity: float,
    decay: float,
    ridge: float,
    forgetting: float,
) -> tuple[np.ndarray, ...]:
    """The predictions, then the five tables as they end."""
    predicted = np.zeros_like(y)
    for t in range(len(y)):
        firing, shares = _fire(seen[t], sets, rules)
        blend(shares, theta, terms[t], predicted[t])
        if not is_known(y[t]):
            continue
        older = len(rules)
        if older == 0 or firing.max() < novelty:
            parent = shares.argmax() if older else -1
            rules, potential = grown(rules, -1), grown(potential, -1)
            theta, cov = grown(theta, parent), grown(cov, -1)
            for k in range(y.shape[1] * (older == 0)):
                theta[0, k, -1] = y[t, k]
            for i in range(terms.shape[1]):
                cov[-1, i, i] = 1 / ridge
            for i in range(seen.shape[1]):
                sets, rules[-1, i] = _set_for(seen[t, i], i, sets, widths[i])
                _merge(rules[-1, i], sets, rules, similarity)
            potential[-1] = 1.0
            firing, shares = _fire(seen[t], sets, rules)
        share_out(shares, theta, cov, terms[t], y[t], forgetting)
        for r in range(older):
            potential[r] = decay * potential[r] + firing[r]
        changed = len(rules) > older
        if changed:
            _pool_twins(rules, potential)
        for r in range(len(rules) - 1, -1, -1):
            if potential[r] < _LEAST_POTENTIAL and len(rules) > 1:
                rules, potential = without(rules, r), without(potential, r)
                theta, cov, changed = without(theta, r), without(cov, r), True
        if changed:
            sets = _drop_unused(sets, rules)
    return predicted, sets, rules, potential, theta, cov


@compiled
def jaccard(center: float, width: float, other_center: float, other_width: float) -> float:
    """The area that two sets share over the area that they cover, by quadrature."""
    low = min(center - 4 * width, other_center - 4 * other_width)
    high = max(center + 4 * width, other_center + 4 * other_width)
    shared = covered = 0.0
    for step in range(129):
        x = low + (high - low) * step / 128
        a = math.exp(-(((x - center) / width) ** 2))
        b = math.exp(-(((x - other_center) / other_width) ** 2))
        shared, covered = shared + min(a, b), covered + max(a, b)
    return shared / covered


@compiled
def _log_degree(value: float, sets: np.ndarray, s: int) -> float:
    return -(((value - sets[s, CENTER]) / sets[s, WIDTH]) ** 2)


@compiled
def _fire(x: np.ndarray, sets: np.ndarray, rules: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each rule's strength, and its share, which is taken in log space."""
    logs, top = np.zeros(len(rules)), -np.inf
    for r in range(len(rules)):
        for i in range(len(x)):
            logs[r] = min(logs[r], _log_degree(x[i], sets, rules[r, i]))
        top = max(top, logs[r])
    relative = np.exp(logs - top)
    return relative * math.exp(top), relative / relative.sum()


@compiled
def _set_for(value: float, i: int, sets: np.ndarray, width: float) -> tuple[np.ndarray, int]:
    """Reuse, widen or create a set of input ``i`` for a new rule."""
    best, log_degree = -1, -np.inf
    for s in range(len(sets)):
        if sets[s, INPUT] == i and _log_degree(value, sets, s) > log_degree:
            best, log_degree = s, _log_degree(value, sets, s)
    away = abs(value - sets[best, CENTER]) if best >= 0 else 0.0
    if log_degree < _LOG_WIDEN:
        sets, best = grown(sets, -1), len(sets)
        sets[best, INPUT], sets[best, CENTER] = i, value
        sets[best, WIDTH], sets[best, PLASTICITY] = max(width, away / 2), 0.5
    elif log_degree < _LOG_REUSE:
        wanted = away / math.sqrt(-_LOG_REUSE)
        sets[best, WIDTH] += sets[best, PLASTICITY] * (wanted - sets[best, WIDTH])
        sets[best, PLASTICITY] /= 2
    return sets, best


@compiled
def _merge(kept: int, sets: np.ndarray, rules: np.ndarray, similarity: float) -> None:
    """Average set ``kept`` with each near-identical one, and hand it that set's rules."""
    i = int(sets[kept, INPUT])
    for s in range(len(sets)):
        if s == kept or sets[s, INPUT] != i:
            continue
        a, b = sets[kept], sets[s]
        if jaccard(a[CENTER], a[WIDTH], b[CENTER], b[WIDTH]) > similarity:
            a[CENTER], a[WIDTH] = (a[CENTER] + b[CENTER]) / 2, (a[WIDTH] + b[WIDTH]) / 2
            for r in range(len(rules)):
                if rules[r, i] == s:
                    rules[r, i] = kept


@compiled
def _pool_twins(rules: np.ndarray, potential: np.ndarray) -> None:
    """Where merging left rules with the same sets, the oldest takes the others' potential."""
    for r in range(len(rules)):
        for older in range(r):
            if same(rules[r], rules[older]):
                potential[older], potential[r] = potential[older] + potential[r], 0.0
                break


@compiled
def _drop_unused(sets: np.ndarray, rules: np.ndarray) -> np.ndarray:
    names = rules.reshape(-1)
    for s in range(len(sets) - 1, -1, -1):
        if not (names == s).any():
            sets = without(sets, s)
            for k in range(len(names)):
                names[k] -= names[k] > s
    return sets
