"""Prediction intervals for any point model, from its errors in the validation period."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from nfs_torch.registry import register

GRID = 0.005, 0.995, 199  # the first and the last level that are kept, and their number


@register
class Spread(nn.Module):
    r"""Split conformal quantiles of the error, on a scale that grows with the forecast.

    .. math:: q_p = \hat y + e_p \, (\max(\hat y - y_0, 0) + c)

    Here :math:`e_p` is a quantile of the scaled validation errors and :math:`y_0` the lowest
    validation forecast. The offset :math:`c` maximises a Laplace likelihood: it is small where
    errors grow with the flow, and huge where they do not.

    Args:
        origin: :math:`y_0` for each lead time.
        offset: :math:`c` for each lead time.
        errors: :math:`e_p` at 199 even levels from 0.005 to 0.995, ``(leads, 199)``.

    For a stack of models, each has the stack's axis first.
    """

    origin: Tensor
    offset: Tensor
    errors: Tensor

    def __init__(self, origin: Tensor, offset: Tensor, errors: Tensor) -> None:
        super().__init__()
        for name, value in {"origin": origin, "offset": offset, "errors": errors}.items():
            self.register_buffer(name, value.clone())

    @classmethod
    def fit(cls, simulated: Tensor, observed: Tensor) -> Self:
        """Calibrate on forecasts and observations ``(*, rows, leads)``, skipping gaps."""
        error = (observed - simulated).mT
        known, simulated = ~error.isnan(), simulated.mT
        count = known.sum(-1, keepdim=True)
        origin = simulated.where(known, torch.inf).amin(-1, keepdim=True)
        height = (simulated - origin).where(known, torch.nan)
        typical = height.nansum(-1, keepdim=True) / count
        factors = torch.logspace(-1.5, 3, 19, dtype=error.dtype, device=error.device)
        offsets = (typical + (typical == 0)) * factors
        scales = height.unsqueeze(-2) + offsets.unsqueeze(-1)
        relative = (error.abs().unsqueeze(-2) / scales).nansum(-1) / count
        misfit = scales.log_().nansum(-1) / count + (relative + 1e-300).log()
        offset = offsets.gather(-1, misfit.argmin(-1, keepdim=True))
        # Weibull's plotting position is the finite-sample correction of conformal prediction.
        levels = torch.linspace(*GRID, dtype=error.dtype, device=error.device)
        places = (levels * (count + 1) - 1).minimum(count - 1)
        errors = interpolated((error / (height + offset)).sort().values, places)
        return cls(origin.squeeze(-1), offset.squeeze(-1), errors)

    def at(self, levels: Tensor) -> Callable[[Tensor], Tensor]:
        """The function from forecasts ``(*, rows, leads)`` to their quantiles, in a last axis."""
        first, last, count = GRID
        places = ((levels - first) / (last - first) * (count - 1)).clamp_max(count - 1)
        errors = interpolated(self.errors, places.expand(*self.errors.shape[:-1], -1))

        def quantiles(simulated: Tensor) -> Tensor:
            scale = (simulated - self.origin.unsqueeze(-2)).relu() + self.offset.unsqueeze(-2)
            return torch.addcmul(simulated.unsqueeze(-1), scale.unsqueeze(-1), errors.unsqueeze(-3))

        return quantiles

    def of_lead(self, position: int) -> "Spread":
        """The spread at one of the lead times."""
        return Spread(*(part[position : position + 1] for part in self.spec().values()))

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return dict(self._buffers)


def interpolated(values: Tensor, places: Tensor) -> Tensor:
    """The values at fractional places along the last axis."""
    places = places.clamp_min(0)
    below, above = (values.gather(-1, each.long()) for each in (places.floor(), places.ceil()))
    return below.lerp(above, places.frac())
