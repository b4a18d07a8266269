"""The sum of squares by which a catchment model is fitted to observed flow."""

from typing import Any

import torch
from torch import Tensor

_NUDGE = 0.02  # of a parameter's spread, for the Jacobian by differences
_DAYS_FOR_ONE_ERROR = 14.0  # errors persist, so this many days count as one observation
_FEWEST = 30.0  # independent errors that any record counts as
_CPU_NUMBERS, _GPU_NUMBERS = 2**21, 2**29  # of the Jacobians that are held at once


class FlowError:
    r"""The error in the square root of the flow, under the model's prior.

    .. math:: E = (1 - \text{NSE}_{\sqrt Q}) \exp(\|L^{-1} (p - p_0)\|^2 / n)

    Minimising it gives the most probable parameters :math:`p`, if the errors have an unknown
    variance and count as :math:`n` independent ones. So the prior weighs more where the record is
    short or noisy. It is a :class:`~nfs_torch.learning.Objective`.

    Args:
        model: The catchment model, which gives the equations and the prior's factor :math:`L`.
        standardized: The parameters of each fit, ``(*, n_parameters)``, which change in place.
        forcing: The weather of each, ``(*, steps, 5)``. Fits along the last leading axis may share
            theirs, as an axis of length 1.
        flow: The observed flow in mm, ``(*, steps)`` likewise, with NaN where it does not count.
        center: :math:`p_0` for each fit; by default the prior's mean.
    """

    prior = None

    def __init__(
        self,
        model: Any,
        standardized: Tensor,
        forcing: Tensor,
        flow: Tensor,
        center: Tensor | None = None,
    ) -> None:
        self.model, self.parameters = model, [standardized]
        mean, factor = (part.to(forcing.device) for part in model.prior())
        self.precision = torch.cholesky_inverse(factor)
        batch, size = standardized.shape[:-1], standardized.shape[-1]
        is_shared = (
            bool(batch) and forcing.shape[-3:-2] in ((), (1,)) and flow.shape[-2:-1] in ((), (1,))
        )
        self.lanes = batch[-1] if is_shared else 1
        records = (*batch[:-1], 1) if is_shared else batch
        self.center = (mean if center is None else center).expand(*batch, size).reshape(-1, size)
        self.forcing = forcing.float().expand(*records, -1, -1).reshape(-1, *forcing.shape[-2:])
        flow = flow.float().expand(*records, -1).reshape(len(self.forcing), -1)
        known = ~flow.isnan()
        count = known.sum(-1, keepdim=True)
        flow = flow.clamp_min(0)
        self.offset = 0.02 * flow.nanmean(-1, keepdim=True) + 1e-6  # keeps the root's slope finite
        roots = (flow + self.offset).sqrt()
        squares = (roots - roots.nanmean(-1, keepdim=True)).square().nansum(-1, keepdim=True)
        self.roots, self.weight = roots.nan_to_num(), known / (squares + 1e-6).sqrt()
        independent = count.double() * min(model.step_days / _DAYS_FOR_ONE_ERROR, 0.5)
        self.independent = independent.clamp_min(_FEWEST).expand(-1, self.lanes).flatten()
        self._at = self.center * torch.nan
        self._squares = self.center.new_zeros(len(self.center), size + 1, size + 1)

    def cost(self) -> Tensor:
        """The cost of each fit at the present parameters."""
        points = self._points()
        lanes = points.view(-1, self.lanes, points.shape[-1])
        flow = self.model.run_lanes(lanes, self.forcing)[..., 0, :].mT
        residuals = ((flow + self.offset[..., None]).sqrt() - self.roots[:, None]) * self.weight[
            :, None
        ]
        error = residuals.double().square().sum(-1).flatten()
        return (error * self._penalty(points)[0]).view(self.parameters[0].shape[:-1])

    def linearize(self) -> tuple[Tensor, Tensor]:
        """The Gauss-Newton matrix of each fit, and half the gradient of its cost."""
        points, shape = self._points(), self.parameters[0].shape
        moved = (points != self._at).any(-1).nonzero()[:, 0]
        room = _GPU_NUMBERS if points.is_cuda else _CPU_NUMBERS
        for fits in moved.split(max(1, room // (shape[-1] * self.forcing.shape[1]))):
            self._squares[fits] = self._products(points[fits], fits // self.lanes).double()
        self._at = points
        factor, pull = self._penalty(points)
        strength = (self._squares[:, 0, 0] / self.independent)[:, None]
        gram = self._squares[:, 1:, 1:] + strength[..., None] * self.precision
        gradient = self._squares[:, 0, 1:] + strength * pull
        return (factor[:, None, None] * gram).view(*shape, -1), (factor[:, None] * gradient).view(
            shape
        )

    def _points(self) -> Tensor:
        return self.parameters[0].detach().reshape(self.center.shape).to(self.center, copy=True)

    def _penalty(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The prior's factor on the error, and its pull on each parameter."""
        pull = (points - self.center) @ self.precision
        return ((pull * (points - self.center)).sum(-1) / self.independent).exp(), pull

    def _products(self, points: Tensor, records: Tensor) -> Tensor:
        """The products of the residuals and the Jacobian's columns, with the residuals first."""
        nudges = _NUDGE * torch.eye(points.shape[-1] + 1, device=points.device)[:, 1:]
        flows = self.model.run_lanes(points.unsqueeze(-2) + nudges, self.forcing[records])[
            ..., 0, :
        ]
        flow, weight = flows[..., 0].clone(), self.weight[records]
        roots = (flow + self.offset[records]).sqrt()
        flows.sub_(flow.unsqueeze(-1)).mul_((weight / (2 * _NUDGE * roots)).unsqueeze(-1))
        flows[..., 0] = (roots - self.roots[records]) * weight
        return flows.mT @ flows
