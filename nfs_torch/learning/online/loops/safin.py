"""SaFIN: CLIP, rules by vote, and gradient tuning. Values are scaled to [0, 1].

The variables are the inputs and then the outputs. Each has a row of ``centers`` and ``widths``,
of which the first ``counts`` are sets ``exp(-((x - center) / width) ** 2)``. A row of ``rules``
names a set of every variable, and ``votes`` holds the weight of each conclusion that it could have.

Gradient steps go into ``tuning``, a shift and a stretch for each set, which only inference sees.
If rows were matched to the tuned sets, they would name new rules that undo the tuning.
"""

import math

import numpy as np

from nfs_torch.learning.online.loops.common import compiled, grown, is_known, same, without

_LEAST_WIDTH = 1e-6
_LONGEST_STEP = 0.1  # of a set's width, in one gradient step
_MOST_STRETCH = 30.0
_FORGOTTEN = 1e-3  # a rule whose votes have all faded below this is dropped

Sets = tuple[np.ndarray, np.ndarray, np.ndarray]


@compiled
def clip(values: np.ndarray, sets: Sets, alpha: float, beta: float) -> None:
    """Give a set to each value, in rows of one for each variable, that no set covers."""
    centers, widths, counts = sets
    kappa = 1 / math.sqrt(-math.log(alpha))
    for row in values:
        for i, value in enumerate(row):
            new = counts[i]
            if new == centers.shape[1] or _best(value, i, sets)[1] >= math.log(beta):
                continue
            left = right = -1
            for s in range(new):
                if centers[i, s] < value and (left < 0 or centers[i, s] > centers[i, left]):
                    left = s
                if centers[i, s] > value and (right < 0 or centers[i, s] < centers[i, right]):
                    right = s
            total, sides = 0.0, 0
            for s in (left, right):
                if s >= 0:
                    total += (kappa * abs(value - centers[i, s]) + widths[i, s]) / 2
                    sides += 1
            width = max(total / sides if sides else kappa / 2, _LEAST_WIDTH)
            for s in (left, right, new):
                if s >= 0:
                    widths[i, s] = width
            centers[i, new], counts[i] = value, new + 1


@compiled
def vote(
    values: np.ndarray, sets: Sets, rules: np.ndarray, votes: np.ndarray, forgetting: float
) -> tuple[np.ndarray, np.ndarray]:
    """Add a vote for the rule that each row names. Only the heaviest conclusion is in force."""
    inputs = values.shape[1] - votes.shape[1]
    named = np.empty(values.shape[1], np.int64)
    for row in values:
        if forgetting < 1:
            votes *= forgetting
            for r in range(len(rules) - 1, -1, -1):
                if votes[r].max() < _FORGOTTEN:
                    rules, votes = without(rules, r), without(votes, r)
        for i, value in enumerate(row):
            named[i] = _best(value, i, sets)[0]
        r = 0
        while r < len(rules) and not same(named[:inputs], rules[r]):
            r += 1
        if r == len(rules):
            rules, votes = grown(rules, -1), grown(votes, -1)
            for i in range(inputs):
                rules[r, i] = named[i]
        for k, s in enumerate(named[inputs:]):
            votes[r, k, s] += 1
            if votes[r, k, s] >= votes[r, k, rules[r, inputs + k]]:
                rules[r, inputs + k] = s
    return rules, votes


@compiled
def infer(
    seen: np.ndarray, y: np.ndarray, sets: Sets, tuning: np.ndarray, rules: np.ndarray, rate: float
) -> np.ndarray:
    """Predict each row, and then step down the gradient of its squared error if ``rate`` > 0."""
    inputs, counts, room = seen.shape[1], sets[2], tuning.shape[2]
    predicted = np.zeros_like(y)
    logs, heights, areas = np.empty((inputs, room)), np.empty(room), np.empty(room)
    strengths, weakest = np.empty(len(rules)), np.empty(len(rules), np.int64)
    strongest = np.zeros(room, np.int64)
    for t in range(len(y)):
        for i in range(inputs):
            for s in range(counts[i]):
                center, width = _tuned(sets, tuning, i, s)
                logs[i, s] = -(((seen[t, i] - center) / width) ** 2)
        for r in range(len(rules)):
            strengths[r] = np.inf
            for i in range(inputs):
                if logs[i, rules[r, i]] < strengths[r]:
                    strengths[r], weakest[r] = logs[i, rules[r, i]], i
        top = strengths.max()
        for k in range(y.shape[1]):
            out = inputs + k
            heights[:] = -np.inf
            for r in range(len(rules)):
                if strengths[r] > heights[rules[r, out]]:
                    heights[rules[r, out]], strongest[rules[r, out]] = strengths[r], r
            total = moment = 0.0
            for s in range(counts[out]):
                center, width = _tuned(sets, tuning, out, s)
                areas[s] = math.exp(heights[s] - top) * width
                total, moment = total + areas[s], moment + areas[s] * center
            predicted[t, k] = value = moment / total
            for s in range(counts[out] * (rate > 0)):
                if areas[s] > 0:
                    step = rate * (y[t, k] - value) * areas[s] / total
                    center, width = _tuned(sets, tuning, out, s)
                    lift = step * (center - value)  # on the log of its height or width
                    _move(tuning, out, s, width, step, lift)
                    i = weakest[strongest[s]]
                    cause = rules[strongest[s], i]
                    center, width = _tuned(sets, tuning, i, cause)
                    z = (seen[t, i] - center) / width
                    _move(tuning, i, cause, width, 2 * lift * z / width, 2 * lift * z * z)
    return predicted


@compiled
def run(
    seen: np.ndarray,
    values: np.ndarray,
    y: np.ndarray,
    sets: Sets,
    tuning: np.ndarray,
    rules: np.ndarray,
    votes: np.ndarray,
    alpha: float,
    beta: float,
    forgetting: float,
    rate: float,
) -> tuple[np.ndarray, ...]:
    """The predictions, then the two tables as they end. ``values`` is ``seen`` beside ``y``."""
    predicted = np.zeros_like(y)
    for t in range(len(y)):
        row, known = slice(t, t + 1), is_known(y[t])
        for k, value in enumerate(infer(seen[row], y[row], sets, tuning, rules, rate * known)[0]):
            predicted[t, k] = value
        if known:
            clip(values[row], sets, alpha, beta)
            rules, votes = vote(values[row], sets, rules, votes, forgetting)
    return predicted, rules, votes


@compiled
def _best(value: float, i: int, sets: Sets) -> tuple[int, float]:
    """The set of variable ``i`` that suits a value best, and the log of its degree."""
    centers, widths, counts = sets
    best, top = -1, -np.inf
    for s in range(counts[i]):
        log_degree = -(((value - centers[i, s]) / widths[i, s]) ** 2)
        if log_degree > top:
            best, top = s, log_degree
    return best, top


@compiled
def _tuned(sets: Sets, tuning: np.ndarray, i: int, s: int) -> tuple[float, float]:
    return sets[0][i, s] + tuning[0, i, s], sets[1][i, s] * tuning[1, i, s]


@compiled
def _move(tuning: np.ndarray, i: int, s: int, width: float, shift: float, stretch: float) -> None:
    tuning[0, i, s] += min(max(shift, -_LONGEST_STEP * width), _LONGEST_STEP * width)
    factor = tuning[1, i, s] * math.exp(min(max(stretch, -_LONGEST_STEP), _LONGEST_STEP))
    tuning[1, i, s] = min(max(factor, 1 / _MOST_STRETCH), _MOST_STRETCH)
