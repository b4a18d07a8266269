"""Training losses. Each maps outputs and targets ``(*, rows, outputs)`` to a loss ``(*,)``.

A third argument, ``weight (*, rows)`` with a mean of about 1, says how much each row counts.
Missing targets are masked before any arithmetic, so they leave no NaN in the gradient.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

Loss = Callable[..., Tensor]

_TINY = 1e-12  # keeps roots and ratios differentiable at a perfect or a constant fit


def masked_mean(
    error: Callable[[Tensor], Tensor], target: Tensor, weight: Tensor | None = None
) -> Tensor:
    """The mean of ``error(target)``, shape ``(*, rows, outputs)``, over the known targets.

    It divides by their count and not by their weight, so that small batches are not biased.
    """
    known = target == target
    total = (error(target.nan_to_num(0.0)) * _weighted(known, weight)).sum((-2, -1))
    return total / known.sum((-2, -1)).clamp_min(1)


def _weighted(values: Tensor, weight: Tensor | None) -> Tensor:
    return values if weight is None else values * weight.unsqueeze(-1)


def _check(output: Tensor, target: Tensor) -> None:
    if target.ndim < 2 or output.shape[-2:] != target.shape[-2:]:
        raise ValueError(f"outputs {(*output.shape,)} and targets {(*target.shape,)} must match")


def mse(output: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """The mean squared error."""
    _check(output, target)
    return masked_mean(lambda y: (output - y).square(), target, weight)


def unmasked_mse(output: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """:func:`mse` for targets without gaps, in a quarter of the operations."""
    _check(output, target)
    squares = mse_loss(output, target.expand_as(output), reduction="none")
    return _weighted(squares, weight).mean((-2, -1))


def mae(output: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """The mean absolute error."""
    _check(output, target)
    return masked_mean(lambda y: (output - y).abs(), target, weight)


def _column_means(
    target: Tensor, weight: Tensor | None
) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    known = _weighted(target == target, weight)
    count = known.sum(-2, keepdim=True).clamp_min(1 if weight is None else _TINY)
    return target.nan_to_num(0.0), lambda values: (values * known).sum(-2, keepdim=True) / count


def nse(output: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """One minus the Nash-Sutcliffe efficiency, averaged over the outputs."""
    _check(output, target)
    y, mean = _column_means(target, weight)
    return (mean((output - y).square()) / (mean((y - mean(y)).square()) + _TINY)).mean((-2, -1))


def kge(output: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """One minus the Kling-Gupta efficiency of 2009, for targets whose mean is not near zero."""
    _check(output, target)
    y, mean = _column_means(target, weight)
    simulated, observed = output - mean(output), y - mean(y)
    spreads = [(mean(part.square()) + _TINY).sqrt() for part in (simulated, observed)]
    correlation = mean(simulated * observed) / (spreads[0] * spreads[1])
    terms = torch.stack([correlation, spreads[0] / spreads[1], mean(output) / (mean(y) + _TINY)])
    return ((terms - 1).square().sum(0) + _TINY).sqrt().mean((-2, -1))


def cross_entropy(logits: Tensor, indicators: Tensor, weight: Tensor | None = None) -> Tensor:
    """The negative log-likelihood of classes given as indicator columns.

    Only the rows that pad a stack may lack their class.
    """
    _check(logits, indicators)
    if logits.ndim == 2 and weight is None:  # in a third of the operations
        return torch.nn.functional.cross_entropy(logits, indicators.to(logits.dtype))
    return logits.shape[-1] * masked_mean(lambda y: -logits.log_softmax(-1) * y, indicators, weight)


LOSSES: dict[str, Loss] = {"mse": mse, "mae": mae, "nse": nse, "kge": kge}

WHOLE_RECORD = ("nse", "kge")
"""Losses that a small batch estimates poorly, as they divide by its spread."""
