"""A Gaussian TSK system as one autograd node with a hand-derived gradient.

It computes what :class:`Scatter` and :class:`LinearConsequent` compute, in a third of the tensor
operations. Small batches are bound by the count of operations, so every one here is deliberate.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from nfs_torch.fuzzy.numerics import MIN_LOG_WIDTH

_TO_PRECISION = torch.tensor(math.exp(-2), dtype=torch.float32, device="cpu")

# The expanded square loses about eps * sum(c^2 / sigma^2) in a log-strength. Below this bound
# float32 keeps that under 2e-5.
_FLOAT32_REACH = 100.0


def _evaluate(
    x: Tensor, centers: Tensor, log_widths: Tensor, coefficients: Tensor, sharpness: float
) -> tuple[Tensor, ...]:
    x = x.t()
    shifted = torch.constant_pad_nd(x, (0, 0, 0, 1), 1.0)
    terms = shifted if coefficients.shape[2] > 1 else shifted[-1:]
    narrow = x.is_cpu and x.dtype == torch.float32
    if narrow:
        precision = _TO_PRECISION.pow(log_widths)
        pull = precision * centers
        reach = (pull * centers).sum(1)
        narrow = reach.max().item() * sharpness < _FLOAT32_REACH
    if not narrow:
        centers = centers.double()
        origin = centers.detach().mean(0, keepdim=True)  # less cancels around the rules' middle
        shifted = shifted.to(torch.float64, copy=True)
        x, centers = shifted[:-1].sub_(origin.t()), centers - origin
        precision = (-2 * log_widths.double().clamp_min(MIN_LOG_WIDTH)).exp()
        pull = precision * centers
        reach = (pull * centers).sum(1)
    squares = x * x
    if x.is_cpu:
        logs = reach.unsqueeze_(1).addmm(precision, squares)
        strengths = logs.addmm_(pull, x, beta=-0.5 * sharpness, alpha=sharpness).softmax(0)
    else:  # A GPU's softmax is three times as fast along the last axis, so the rules go there.
        weights = torch.cat([-0.5 * precision, pull, -0.5 * reach.unsqueeze(1)], 1) * sharpness
        strengths = linear(torch.cat([squares, shifted]).t(), weights).softmax(1).t()
    if not narrow:
        strengths = strengths.to(terms.dtype)
    table = coefficients.flatten(1)
    blend = table.t().mm(strengths)
    if coefficients.shape[1] == 1:
        y = (blend * terms).sum(0).unsqueeze_(1)
    else:
        y = (blend.unflatten(0, coefficients.shape[1:]) * terms).sum(1).t()
        y = y.clone(memory_format=torch.contiguous_format)  # a view could not be changed in place
    if sharpness != 1:
        precision = precision * sharpness
    return y, terms, shifted, squares, centers, precision, strengths, table, blend


class GaussianTSK(torch.autograd.Function):
    """Maps ``x (rows, inputs)``, the sets, the coefficients and a sharpness to the output."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        y, *ctx.kept = _evaluate(*inputs)
        ctx.save_for_backward(*inputs[:4])
        ctx.sharpness = inputs[4]
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, _, _, coefficients = inputs = ctx.saved_tensors
        kept, ctx.kept = ctx.kept, None
        if kept is None or torch.is_grad_enabled():  # a second pass, or a higher derivative
            _, *kept = _evaluate(*inputs, ctx.sharpness)  # type: ignore[call-arg]
        terms, shifted, squares, centers, precision, strengths, table, blend = kept
        grad = grad.t()
        if grad.shape[0] == 1:
            grad_blend = terms * grad
        else:
            grad_blend = (terms * grad[:, None]).reshape(blend.shape)
        grad_table = linear(strengths, grad_blend).view_as(coefficients)
        if grad.is_cpu:
            grad_log = torch._softmax_backward_data(table.mm(grad_blend), strengths, 0, grad.dtype)
        else:
            by_rule = linear(grad_blend.t(), table)
            grad_log = torch._softmax_backward_data(by_rule, strengths.t(), 1, grad.dtype).t()
        if squares.dtype != grad.dtype:
            grad_log = grad_log.double()

        # Moments of x under grad_log give the sums of (x - c) and of (x - c)^2 over the rows.
        first, zeroth = linear(grad_log, shifted).split_with_sizes([x.shape[1], 1], 1)
        offset = first.addcmul(centers, zeroth, value=-1)
        spread = linear(grad_log, squares).addcmul_(centers, first + offset, value=-1)
        grad_x = None
        if ctx.needs_input_grad[0]:
            slopes = blend.unflatten(0, coefficients.shape[1:])[:, :-1]
            pull, stiffness = grad_log.t().mm(precision * centers), grad_log.t().mm(precision)
            grad_x = pull - shifted[:-1].t() * stiffness
            if slopes.shape[1]:  # order 0 has none
                grad_x = grad_x + (grad[:, None] * slopes).sum(0).t()
        return grad_x, offset * precision, spread * precision, grad_table, None


# Function.apply first unwraps torch.func's tensors, in Python. Callers here never hold any.
gaussian_tsk = super(torch.autograd.Function, GaussianTSK).apply
