"""Sums of squares that Levenberg-Marquardt can minimise."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.func import functional_call, jvp, vmap

from nfs_torch.features.samples import Samples, evaluate
from nfs_torch.fuzzy.numerics import rows_per_chunk


class Objective(Protocol):
    r"""A sum of squared residuals :math:`r`, as a function of some of a model's parameters.

    A model supplies its own through a method ``least_squares(train)``. In the shapes below, ``*``
    is the axis of a stack or nothing, and ``P`` counts one model's parameters, flattened in order.

    Attributes:
        parameters: The tensors that the learner changes in place.
        prior: ``None``, or a center :math:`p_0` and a precision :math:`k` that broadcast to
            ``(*, P)``. They add :math:`\sum k (p - p_0)^2` to the cost.
    """

    parameters: list[Any]
    prior: Any

    def cost(self) -> Tensor:
        """The sum of squares ``(*,)`` at the parameters' present values."""

    def linearize(self) -> tuple[Tensor, Tensor]:
        r""":math:`J^\top J` ``(*, P, P)`` and :math:`J^\top r` ``(*, P)``, with :math:`J = dr/dp`.

        It is called only at the values for which :meth:`cost` was called last.
        """


def flattened(parameters: Sequence[Tensor], axes: int) -> Tensor:
    """The parameters in float64, ``(*, P)``, of which the first ``axes`` axes are kept."""
    return torch.cat([p.reshape(*p.shape[:axes], -1) for p in parameters], -1).double()


def unflattened(values: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    """The inverse of :func:`flattened`: tensors with the parameters' shapes and types."""
    sizes = [p.shape[values.ndim - 1 :].numel() for p in parameters]
    parts = values.split(sizes, -1)
    return [part.reshape(p.shape).to(p.dtype) for part, p in zip(parts, parameters, strict=True)]


class SquaredError:
    """The mean squared error of any module, with a Jacobian from forward-mode differentiation."""

    prior: tuple[Tensor, Tensor] | None = None

    def __init__(self, model: nn.Module, train: Samples) -> None:
        if any(isinstance(part, nn.RNNBase) for part in model.modules()):
            raise ValueError("the lm learner cannot train recurrent layers; use learner=network")
        self.model, self.train = model, train
        self.named = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self.parameters = list(self.named.values())
        self.count = (train.y == train.y).sum((-2, -1)).clamp_min(1)

    def cost(self) -> Tensor:
        errors = _errors(evaluate(self.model.eval(), self.train.x), self.train)
        return errors.square().sum(-1) / self.count

    def linearize(self) -> tuple[Tensor, Tensor]:
        start = flattened(self.parameters, 1 if getattr(self.model, "stack_size", None) else 0)
        directions = torch.eye(start.shape[-1]).to(start)
        gram, gradient = start.new_zeros(*start.shape, len(directions)), torch.zeros_like(start)
        for batch in self.train.batches(rows_per_chunk(start, 8 * start.numel())):

            def residuals(values: Tensor, batch: Samples = batch) -> Tensor:
                named = dict(zip(self.named, unflattened(values, self.parameters), strict=True))
                return _errors(functional_call(self.model.eval(), named, (batch.x,)), batch)

            def along(direction: Tensor) -> Tensor:
                return jvp(residuals, (start,), (direction.expand_as(start),))[1]

            slopes = vmap(along, out_dims=-2, chunk_size=256)(directions)
            gram += slopes @ slopes.mT
            gradient += (slopes @ residuals(start).unsqueeze(-1)).squeeze(-1)
        return gram / self.count[..., None, None], gradient / self.count[..., None]


def _errors(output: Tensor, samples: Samples) -> Tensor:
    """All the weighted errors of each model in one row, with 0 for a missing target."""
    target, weight = samples.y, samples.weight
    if output.shape[-2:] != target.shape[-2:]:
        raise ValueError(f"outputs {(*output.shape,)} and targets {(*target.shape,)} must match")
    errors = (output - target.nan_to_num(0.0)) * (target == target)
    return (errors if weight is None else errors * weight.sqrt().unsqueeze(-1)).flatten(-2).double()
