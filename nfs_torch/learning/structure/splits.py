"""The ramps by which a tree may split a rule, and what each would gain."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from nfs_torch.learning.solvers.normal_equations import gram_index, pairs

KNOTS = 5
RAMPS = KNOTS * (KNOTS - 1) // 2

_RIDGE = 3e-4  # per row, on the difference between the two halves' equations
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
        short = short.where(short == short, usual)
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
        return (shares @ self.powers[each, column, : KNOTS - 1]).squeeze(1)

    def gains(self, strength: Tensor, residual: Tensor, free: Tensor) -> Tensor:
        """How far each candidate lowers the squared error by splitting one rule.

        Args:
            strength: The rule's strength, ``(models, 1, rows)``.
            residual: The weighted errors, ``(models, outputs, rows)``.
            free: For each input, the terms in which the halves may differ.
        """
        size, outputs = self.terms.shape[1], residual.shape[1]
        pulls = (strength * residual).unsqueeze(1) * self.terms.unsqueeze(2)
        parts = [self.pairs * strength.square(), pulls.flatten(1, 2), strength * self.is_real]
        values, sizes = torch.cat(parts, 1), [part.shape[1] for part in parts]
        sums = (self.powers.flatten(1, 2) @ values.mT).unflatten(1, self.powers.shape[1:3])
        whole, whole_pull, rows = values.sum(-1)[:, None, None].split(sizes, -1)
        cross, pull, above = (self.shares @ sums[:, :, : KNOTS - 1]).split(sizes, -1)
        index = gram_index((size,), values.device).long()
        whole, cross, gram = (
            part[..., index].unflatten(-1, (size, size))
            for part in (whole, cross, self.of_squares @ sums[..., : sizes[0]])
        )
        ridge = torch.eye(size, dtype=gram.dtype, device=gram.device) * self.count.view(-1, 1, 1)
        # What the rule's own equation can do already is projected out.
        inverse = torch.linalg.inv_ex(whole[:, 0, 0] + 1e-6 * ridge)[0]
        shared = (cross.flatten(1, 3) @ inverse).view_as(cross)
        whole_pull = whole_pull[:, 0, 0].unflatten(-1, (size, outputs))
        explained = (shared.flatten(1, 3) @ whole_pull).view_as(pull)
        free = free[:, :, None, :, None]
        pull = (pull - explained).unflatten(-1, (size, outputs)) * free
        gram = (gram - shared @ cross) * (free * free.mT) + _RIDGE * ridge[:, None, None]
        lower, failed = torch.linalg.cholesky_ex(gram)
        gains = torch.linalg.solve_triangular(lower, pull, upper=False).square().sum((-2, -1))
        fewest = (0.1 * self.count).clamp_max(_FEWEST_ROWS).view(-1, 1, 1)
        is_supported = torch.minimum(above, rows - above).squeeze(-1) > fewest - 1e-6
        return gains.where(is_supported & (failed == 0), 0.0)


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
