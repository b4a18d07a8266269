"""The compiled time loop as a differentiable function."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


def all_steps(
    step: Callable[..., Any], values: Tensor, before: Tensor, weather: Tensor
) -> tuple[tuple[Tensor, ...], Tensor]:
    """Every time step at once, in torch, given the stores ``before`` each.

    Args:
        step: The equations.
        values: ``(*, lanes, values)``.
        before: ``(*, steps, stores, lanes)``.
        weather: ``(*, steps, 5)``.

    Returns:
        What the step returns, each ``(*, steps, lanes)``, and the stores after it.
    """
    stores = list(before.unbind(-2))
    terms = step(values.unsqueeze(-3).unbind(-1), stores, weather.unsqueeze(-2).unbind(-1))
    return terms, torch.stack(torch.broadcast_tensors(*stores), -2)


def shifted_stores(first: Tensor, after: Tensor) -> Tensor:
    """The stores before each step, from the ``first`` ones and those ``after`` each step."""
    start = first.mT.unsqueeze(-3).expand(*after.shape[:-3], 1, *after.shape[-2:])
    return torch.cat([start, after], -3)[..., :-1, :, :]


class Trajectory(torch.autograd.Function):
    r"""The stores after each step, ``(*, steps, stores, lanes)``, with their exact gradient.

    Once the stores are known, all steps can be differentiated at once. Only the adjoint
    :math:`\lambda_t = g_t + A_{t+1}^\top \lambda_{t+1}` runs in sequence, where :math:`A_t` is the
    Jacobian of the stores after step :math:`t` by those before it.
    """

    @staticmethod
    def forward(ctx: Any, step: Any, values: Tensor, first: Tensor, weather: Tensor) -> Tensor:
        from nfs_torch.hydrology.loop import run_loop  # numba takes a while to import

        after = run_loop(step, values, first, weather, keep_stores=True)
        ctx.step = step
        ctx.save_for_backward(values, first, weather, after)
        return after

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        values, first, weather, after = (t.detach() for t in ctx.saved_tensors)
        before = shifted_stores(first, after)
        with torch.enable_grad():
            leaves = [leaf.requires_grad_() for leaf in (values, before, weather)]
            again = all_steps(ctx.step, *leaves)[1]
            totals = [store.sum() for store in again.unbind(-2)]
        rows = [torch.autograd.grad(total, before, retain_graph=True)[0] for total in totals]
        # Steps first; then for each lane a matrix (store after, store before), and a row.
        jacobians = torch.stack(rows, -3).movedim(-1, -3).movedim(-4, 0).flatten(1, -3).contiguous()
        adjoint = gradient.mT.movedim(-3, 0).clone(memory_format=torch.contiguous_format)
        each = adjoint.flatten(1, -2).unsqueeze(-2).unbind()
        for t in range(len(each) - 1, 0, -1):
            each[t - 1].baddbmm_(each[t], jacobians[t])
        found = torch.autograd.grad(again, leaves, adjoint.movedim(0, -3).mT)
        return None, found[0], found[1][..., 0, :, :].mT.sum_to_size(first.shape), found[2]
