"""From a core's raw outputs to forecasts with intervals, for one model or for a stack."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nfs_torch.features.transforms import Transform
from nfs_torch.forecaster.intervals import Spread
from nfs_torch.fuzzy.numerics import rows_per_chunk
from nfs_torch.metrics.formulas import crps_of_steps, crps_weights

LEVELS = np.linspace(0.01, 0.99, 50)
"""The levels at which every model's distribution is scored."""

NOT_FINITE = "training diverged: the forecasts are not finite; try a lower lr"


class Forecasts(NamedTuple):
    """Forecasts in the target's units. Each part has the shape ``(*, issue times, leads)``.

    Attributes:
        simulated: The point value.
        lower: The lower end of the interval.
        upper: The upper end.
        flood_probability: The chance of exceeding the threshold.
        crps: The score of the distribution, where there is an observation.
    """

    simulated: Tensor
    lower: Tensor
    upper: Tensor
    flood_probability: Tensor
    crps: Tensor


@dataclass(frozen=True)
class Reporting:
    """All that follows a core. For a stack on several series, numbers are ``(members, 1, 1)``.

    Attributes:
        head: The head.
        transform: The scale on which the target was learnt, or ``None``.
        floor: The least possible forecast; minus infinity for none.
        threshold: The level above which the target counts as a flood.
        interval: The probability that the prediction intervals are to hold.
    """

    head: Any
    transform: Transform | None
    floor: Any
    threshold: Any
    interval: float

    def calibrate(self, raw: Tensor, observed: Tensor, may_be_nan: bool) -> tuple[Spread, Tensor]:
        """The spread of the validation errors, and whether each model's forecasts are broken.

        Args:
            raw: The core's outputs on the validation rows.
            observed: Their targets on the model's scale, with NaN for gaps and padding.
            may_be_nan: Whether NaN is the model's answer where no rule fires.
        """
        simulated, scored = self._reported(self.head(raw)), ~observed.isnan().all(-1)
        broken = ~simulated.isfinite().all(-1)
        if may_be_nan:
            is_broken = (broken | ~scored).all(-1) | (simulated.isinf().any(-1) & scored).any(-1)
        else:
            is_broken = (broken & scored).any(-1)
        return Spread.fit(simulated, self._in_units(observed)), is_broken

    def forecasts(self, raw: Tensor, spread: Spread, observed: Tensor) -> Forecasts:
        """The forecasts for raw outputs, scored against the observations ``(*, rows, leads)``."""
        tail = (1 - self.interval) / 2
        levels = torch.tensor([tail, 1 - tail, *LEVELS], dtype=torch.float64)
        from_errors = spread.at(levels.to(raw.device))
        weights = torch.from_numpy(crps_weights(LEVELS)).to(raw.device)

        def summary(raw: Tensor, observed: Tensor) -> Tensor:
            simulated = self._reported(self.head(raw))
            if (quantiles := self.head.quantiles(raw, levels)) is None:
                quantiles = from_errors(simulated)
            else:
                quantiles = self._in_units(quantiles.flatten(-2)).view_as(quantiles)
            flat = quantiles.flatten(-2).clamp_min(self.floor)
            lower, upper, rest = flat.view_as(quantiles).split([1, 1, len(LEVELS)], -1)
            if hasattr(self.head, "probability"):
                probability = self.head.probability(raw)
            else:
                above = (
                    (flat > self.threshold).view_as(quantiles)[..., 2:].sum(-1, dtype=torch.int8)
                )
                probability = above.double() / len(LEVELS) + 0 * simulated  # NaN where that is
            crps = crps_of_steps(observed, rest, weights)
            return torch.stack([simulated, lower[..., 0], upper[..., 0], probability, crps])

        size = rows_per_chunk(raw, len(levels) * observed.shape[-1] * raw.shape[:-2].numel())
        chunks = map(summary, raw.split(size, -2), observed.split(size, -2))
        return Forecasts(*torch.cat(list(chunks), -2))

    def _in_units(self, values: Tensor) -> Tensor:
        return values if self.transform is None else self.transform.inverse(values)

    def _reported(self, values: Tensor) -> Tensor:
        return self._in_units(values).clamp_min(self.floor)
