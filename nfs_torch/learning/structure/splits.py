"""The ramps by which a tree may split a rule, and what each would gain."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from nfs_torch.fuzzy.numerics import kronecker
from nfs_torch.learning.solvers.normal_equations import gram_index, pairs
from nfs_torch.learning.solvers.tree import AGREEMENT

KNOTS = 5
RAMPS = KNOTS * (KNOTS - 1) // 2

_RIDGE = 2e-4  # per row, on the difference between the two halves' equations
_FEWEST_ROWS = 10  # that each half needs, as a sum of strengths; a tenth of a small table will do


class Splits:
    r"""The candidates on some inputs, for several models at once.

    An input's knots cut it into four stretches, each with a short ramp :math:`e_i`. A candidate is
    the ramp between any two knots, and so a weighted sum of those. Since :math:`e_i e_j = e_j` for
    :math:`i < j`, its square is a sum of the :math:`e_i` and their squares. Eight sums over the
    rows therefore serve all ten candidates.

    Args:
        x: The inputs, ``(models, inputs, rows)``, with NaN where one is missing.
        terms: What the equations multiply, ``(models, terms, rows)``.
        weight: The rows' weights, ``(models, 1, rows)``; 0 in those that only pad.
        jitter: How far the inner knots lie from their usual places, in stretches.

    Attributes:
        ends: Where each candidate begins and ends, ``(models, inputs, RAMPS, 2)``.
        usual: Its mean over the rows, which it also takes where its input is missing.
        overlaps: For each two different candidates on an input, whether they overlap.
        roots: The roots of the weights, by which ``terms`` are scaled.
        count: Each model's number of rows.
    """

    def __init__(self, x: Tensor, terms: Tensor, weight: Tensor, jitter: Tensor) -> None:
        self.is_real, self.roots = weight > 0, weight.sqrt()
        self.count, self.terms = self.is_real.sum((1, 2)), terms * self.roots
        x = x.where(self.is_real, torch.nan)
        knots = _knots(x, jitter)
        widths = knots.diff().unsqueeze(-1)
        short = ((x.unsqueeze(2) - knots[..., :-1, None]) / widths.clamp_min(1e-12)).clamp_(0, 1)
        usual = short.nanmean(-1, keepdim=True).nan_to_num(0.0)
        self.short = short = short.where(short == short, usual)
        self.powers = torch.cat([short, short.square()], 2)

        first, last = torch.triu_indices(KNOTS, KNOTS, 1, device=x.device)
        self.ends = torch.stack([knots[..., first], knots[..., last]], -1)
        stretch = torch.arange(KNOTS - 1, device=x.device)
        shares = widths.mT * ((first.unsqueeze(-1) <= stretch) & (stretch < last.unsqueeze(-1)))
        self.shares = shares = shares / shares.sum(-1, keepdim=True).clamp_min(1e-12)
        self.of_squares = torch.cat(
            [2 * shares * (shares.cumsum(-1) - shares), shares.square()], -1
        )
        self.usual = (shares @ usual).squeeze(-1)
        begins_inside = self.ends[..., :1] < self.ends[..., 1].unsqueeze(-2)
        is_same = torch.eye(RAMPS, dtype=torch.bool, device=x.device)
        self.overlaps = begins_inside & begins_inside.mT & ~is_same
        self.pairs = pairs(self.terms)

    def degrees(self, column: Tensor, ramp: Tensor) -> Tensor:
        """The values of one candidate for each model, ``(models, rows)``."""
        each = torch.arange(len(column), device=column.device)
        shares = self.shares[each, column, ramp].unsqueeze(1)
        return (shares @ self.short[each, column]).squeeze(1)

    def of_rule(self, strength: Tensor, free: Tensor) -> Tensor:
        """For each candidate to split a rule, the matrix with which :meth:`gains` scores it.

        That is the inverse root of the Gram matrix of the split's columns, once the rule's own
        columns are projected out of them. It is zero if a half would hold too few rows.

        Args:
            strength: The rule's strength, ``(models, 1, rows)``.
            free: For each input, the terms in which the halves may differ.

        Returns:
            Shape ``(models, inputs, RAMPS, terms, 2 * terms)``.
        """
        size = self.terms.shape[1]
        values = torch.cat([self.pairs * strength.square(), strength * self.is_real], 1)
        sums = (self.powers.flatten(1, 2) @ values.mT).unflatten(1, self.powers.shape[1:3])
        whole, cross = values.sum(-1), self.shares @ sums[:, :, : KNOTS - 1]
        fewest = (0.1 * self.count).clamp_max(_FEWEST_ROWS).view(-1, 1, 1) - 1e-6
        is_supported = torch.minimum(cross[..., -1], whole[:, -1:, None] - cross[..., -1]) > fewest
        index = gram_index((size,), values.device).long()
        whole, cross, gram = (
            part[..., index].unflatten(-1, (size, size))
            for part in (whole, cross, self.of_squares @ sums)
        )
        identity = torch.eye(size, dtype=gram.dtype, device=gram.device)
        ridge = identity * self.count.view(-1, 1, 1)
        shared = (cross.flatten(1, 3) @ torch.linalg.inv_ex(whole + 1e-6 * ridge)[0]).view_as(cross)
        free = free[:, :, None, :, None]
        gram = (gram.lerp(cross, AGREEMENT) - shared @ cross) * (free * free.mT) + _RIDGE * ridge[
            :, None, None
        ]
        lower, failed = torch.linalg.cholesky_ex(gram)
        right = torch.cat([identity.expand_as(shared), -shared], -1) * free
        scorers = torch.linalg.solve_triangular(lower, right, upper=False)
        return scorers.where((is_supported & (failed == 0))[..., None, None], 0.0)

    def gains(self, scorers: Tensor, strength: Tensor, residual: Tensor) -> Tensor:
        """How far each candidate lowers the squared error by splitting one rule.

        Args:
            scorers: What :meth:`of_rule` gave for the rule.
            strength: Its strength, ``(models, 1, rows)``.
            residual: The weighted errors, ``(models, outputs, rows)``.
        """
        pulls = kronecker([self.terms, strength * residual])
        sums = (self.short.flatten(1, 2) @ pulls.mT).unflatten(1, self.short.shape[1:3])
        sums = self.shares @ sums
        sums = torch.cat([sums, pulls.sum(-1)[:, None, None].expand_as(sums)], -1)
        return (scorers @ sums.unflatten(-1, (-1, residual.shape[1]))).square().sum((-2, -1))


def _knots(x: Tensor, jitter: Tensor) -> Tensor:
    """Five values of each input from its least to its greatest, ``(models, inputs, KNOTS)``.

    They are evenly spaced in the mean of two measures: rank among the distinct values, and value.
    So the few high values of a skewed input get knots too.
    """
    ordered = x.nan_to_num(torch.inf).sort().values
    gaps = ordered.diff().nan_to_num(0.0, 0.0)
    measures = torch.stack([gaps, (gaps > 1e-9).to(gaps.dtype)])
    places = pad((measures / measures.sum(-1, True).clamp_min(1e-12)).mean(0).cumsum(-1), (1, 0))
    levels = (torch.arange(KNOTS, device=x.device) + pad(jitter, (1, 1))) / (KNOTS - 1)
    found = torch.searchsorted(places, levels * places[..., -1:] - 1e-9)
    return ordered.gather(-1, found.clamp_max(x.shape[-1] - 1)).nan_to_num(0.0, 0.0)
