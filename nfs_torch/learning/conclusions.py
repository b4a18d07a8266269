"""A Mamdani system's output sets and conclusions from data."""

from typing import Any

import torch
from torch import Tensor

from nfs_torch.fuzzy import TSK, Antecedent, Mamdani, sets_around
from nfs_torch.fuzzy.memberships.placing import even_places
from nfs_torch.fuzzy.numerics import require_counts
from nfs_torch.learning.least_squares import ConsequentFit

_RIDGE = 1e-4  # per row; keeps a rule that seldom fires near the mean


def mamdani_from_data(
    x: Tensor, y: Tensor, output_sets: int, antecedent: Antecedent, **options: Any
) -> Mamdani:
    """A Mamdani layer in which each rule concludes the set nearest to its least-squares constant.

    The output sets are triangles, spread
    evenly over the targets' range, and the output range holds the
    outermost sets whole, so that predictions can reach the extremes.

    Args:
        x: The training inputs, ``(rows, inputs)``.
        y: The training targets, ``(rows, outputs)``.
        output_sets: The number of sets on each output.
        antecedent: The IF parts.
        **options: Other arguments of :class:`~nfs_torch.Mamdani`.
    """
    require_counts(output_sets=output_sets)
    constants = TSK(x.shape[1], y.shape[1], order=0, antecedent=antecedent)
    ConsequentFit(constants, (x, y)).solve(torch.tensor(_RIDGE).to(x.device, torch.float64))
    low, high = y.amin(0), y.amax(0)
    flat = (high - low < 1e-9) * 1e-9
    centers, half_widths = even_places(low - flat, high + flat, output_sets)
    margin = 2 * half_widths[:, 0]
    return Mamdani(
        x.shape[1],
        y.shape[1],
        antecedent=antecedent,
        output_sets=sets_around(centers, half_widths, "triangular"),
        output_range=torch.stack([low - 2 * margin, high + 2 * margin], -1),
        conclusions=(constants.consequent.coefficients - centers).abs().argmin(-1) + 1,
        **options,
    )
