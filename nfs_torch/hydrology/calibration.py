"""The sum of squares by which a catchment model is fitted to observed flow."""

from typing import Any

import torch
from torch import Tensor

_NUDGE = 0.02  # of a parameter's spread, for the Jacobian by differences
_DAYS_FOR_ONE_ERROR = 14.0  # errors persist, so this many days count as one observation
_FEWEST = 30.0  # independent errors that any record counts as
_CPU_NUMBERS, _GPU_NUMBERS = 2**21, 2**29  # of the Jacobians that are held at once


class FlowError:
    r"""The error in a power of the flow, under the model's prior.

    .. math:: E = (1 - \text{NSE}_{Q^k}) \exp(\|L^{-1} (p - p_0)\|^2 / n)

    Minimising it gives the most probable parameters :math:`p`, if the errors have an unknown
    variance and count as :math:`n` independent ones. So the prior weighs more where the record is
    short or noisy. It is a :class:`~nfs_torch.learning.Objective`.

    Args:
        model: The catchment model, which gives the equations and the prior's factor :math:`L`.
        standardized: The parameters of each fit, ``(*, n_parameters)``, which change in place.
        forcing: The weather of each, ``(*, steps, 5)``. Fits along the last leading axis may share
            theirs, as an axis of length 1.
        flow: The observed flow in mm, ``(*, steps)``, with NaN where it does not count.
        center: :math:`p_0` for each fit; by default the prior's mean.
        power: :math:`k` for each fit. The higher it is, the more the floods count.
    """

    prior = None

    def __init__(
        self,
        model: Any,
        standardized: Tensor,
        forcing: Tensor,
        flow: Tensor,
        center: Tensor | None = None,
        power: Tensor | float = 0.5,
    ) -> None:
        self.model, self.parameters = model, [standardized]
        mean, factor = (part.to(forcing.device) for part in model.prior())
        self.precision = torch.cholesky_inverse(factor)
        batch, size = standardized.shape[:-1], standardized.shape[-1]
        self.center = (mean if center is None else center).expand(*batch, size).reshape(-1, size)
        self.lanes = batch[-1] if batch and forcing.shape[-3:-2] in ((), (1,)) else 1
        records = (*batch[:-1], 1) if self.lanes > 1 else batch
        self.forcing = forcing.float().expand(*records, -1, -1).reshape(-1, *forcing.shape[-2:])

        # From here on, the first axis counts the fits.
        flow = flow.float().expand(*batch, -1).reshape(len(self.center), -1).clamp_min(0)
        self.power = torch.as_tensor(power).to(flow).expand(batch).reshape(-1, 1)
        self.offset = 0.02 * flow.nanmean(-1, keepdim=True) + 1e-6  # keeps the slope finite at 0
        observed, known = (flow + self.offset) ** self.power, ~flow.isnan()
        squares = (observed - observed.nanmean(-1, keepdim=True)).square().nansum(-1, keepdim=True)
        self.observed, self.weight = observed.nan_to_num(), known / (squares + 1e-6).sqrt()
        independent = known.sum(-1).double() * min(model.step_days / _DAYS_FOR_ONE_ERROR, 0.5)
        self.independent = independent.clamp_min(_FEWEST)
        self._linearized_at = self.center * torch.nan
        self._products = self.center.new_zeros(len(self.center), size + 1, size + 1)

    def cost(self) -> Tensor:
        """The cost of each fit at the present parameters."""
        points = self._points()
        flows = self.model.run_lanes(points.unflatten(0, (-1, self.lanes)), self.forcing)
        simulated = (flows[..., 0, :].mT.flatten(0, 1) + self.offset) ** self.power
        error = ((simulated - self.observed) * self.weight).double().square().sum(-1)
        return (error * self._penalty(points)[0]).view(self.parameters[0].shape[:-1])

    def linearize(self) -> tuple[Tensor, Tensor]:
        """The Gauss-Newton matrix of each fit, and half the gradient of its cost."""
        points, shape, products = self._points(), self.parameters[0].shape, self._products
        moved = (points != self._linearized_at).any(-1).nonzero()[:, 0]
        room = _GPU_NUMBERS if points.is_cuda else _CPU_NUMBERS
        for fits in moved.split(max(1, room // (shape[-1] * self.forcing.shape[1]))):
            columns = self._residuals_and_jacobian(points[fits], fits)
            products[fits] = (columns.mT @ columns).double()
        self._linearized_at = points
        factor, pull = self._penalty(points)
        factor, strength = factor[:, None], (products[:, 0, 0] / self.independent)[:, None]
        gram = factor[..., None] * (products[:, 1:, 1:] + strength[..., None] * self.precision)
        gradient = factor * (products[:, 0, 1:] + strength * pull)
        return gram.view(*shape, -1), gradient.view(shape)

    def _points(self) -> Tensor:
        return self.parameters[0].detach().reshape(self.center.shape).to(self.center, copy=True)

    def _penalty(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The prior's factor on the error, and its pull on each parameter."""
        pull = (points - self.center) @ self.precision
        return ((pull * (points - self.center)).sum(-1) / self.independent).exp(), pull

    def _residuals_and_jacobian(self, points: Tensor, fits: Tensor) -> Tensor:
        """``(fits, steps, 1 + n_parameters)``, from a lane for each nudged parameter."""
        nudges = _NUDGE * torch.eye(points.shape[-1] + 1, device=points.device)[:, 1:]
        flows = self.model.run_lanes(points[:, None] + nudges, self.forcing[fits // self.lanes])
        flows, power, weight = flows[..., 0, :], self.power[fits], self.weight[fits]
        flow = flows[..., 0].clone()
        simulated = (raised := flow + self.offset[fits]) ** power
        slope = weight * power * simulated / raised
        flows.sub_(flow[..., None]).mul_(slope[..., None] / _NUDGE)
        flows[..., 0] = (simulated - self.observed[fits]) * weight
        return flows
