"""What a model's raw outputs mean: a value, a distribution, or the chance of a flood.

A head holds the targets' scaling and the loss, so any model can carry any head.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from nfs_torch.checks import choose
from nfs_torch.model.losses import LOSSES, masked_mean

FLOOD_QUANTILE = 0.95
"""By default, a flood is what exceeds this quantile of the training targets."""

_START_SPREAD = 0.3  # of the target's deviation


class Head(nn.Module):
    """The point head: one raw output for each target, which is its standardised value.

    Args:
        mean: The mean of each target.
        scale: The standard deviation of each target.
        loss: For the point value: ``"mse"``, ``"mae"``, ``"nse"`` or ``"kge"``.

    Attributes:
        width: The raw outputs for each target.
    """

    width: ClassVar[int] = 1
    mean: Tensor
    scale: Tensor

    def __init__(self, mean: Tensor, scale: Tensor, loss: str = "mse") -> None:
        super().__init__()
        choose("loss", loss, LOSSES)
        self.register_buffer("mean", mean.detach().clone())
        self.register_buffer("scale", scale.detach().clone())
        self.point_loss = loss

    def forward(self, raw: Tensor) -> Tensor:
        """The point prediction in the targets' units, ``(*, targets)``."""
        return self._parts(raw)[..., 0] * self.scale + self.mean

    def quantiles(self, raw: Tensor, levels: Tensor) -> Tensor | None:
        """The quantiles ``(*, targets, levels)``, if this head predicts a distribution."""
        return None

    def standardize(self, y: Tensor) -> Tensor:
        """The targets on the scale of :meth:`loss`."""
        return (y - self.mean) / self.scale

    def loss(self, raw: Tensor, y: Tensor) -> Tensor:
        """The training loss against standardised targets."""
        # KGE compares means as a ratio, so it needs the true zero.
        shift = _beside(self.mean / self.scale, raw) if self.point_loss == "kge" else None
        loss = LOSSES[self.point_loss]
        return loss(raw, y) if shift is None else loss(raw + shift, y + shift)

    def stand_in(self, y: Tensor) -> Tensor:
        """Raw outputs that suit standardised targets, for least squares to start a model from."""
        return y

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {"mean": self.mean, "scale": self.scale, "loss": self.point_loss}

    def _parts(self, raw: Tensor) -> Tensor:
        return raw.unflatten(-1, (raw.shape[-1] // self.width, self.width))

    def _to_units(self, values: Tensor) -> Tensor:
        return values * self.scale.unsqueeze(-1) + self.mean.unsqueeze(-1)


class GaussianHead(Head):
    """A mean and a standard deviation, trained by their likelihood."""

    width = 2

    def quantiles(self, raw: Tensor, levels: Tensor) -> Tensor:
        mean, deviation = self._normal(raw)
        scores = torch.special.ndtri(levels).to(raw)
        return self._to_units(mean.unsqueeze(-1) + deviation.unsqueeze(-1) * scores)

    def loss(self, raw: Tensor, y: Tensor) -> Tensor:
        mean, deviation = self._normal(raw)
        return masked_mean(lambda y: deviation.log() + ((y - mean) / deviation).square() / 2, y)

    def stand_in(self, y: Tensor) -> Tensor:
        return torch.stack([y, 0 * y + np.log(np.expm1(_START_SPREAD))], -1).flatten(-2)

    def _normal(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        mean, spread = self._parts(raw).unbind(-1)
        return mean, softplus(spread) + 1e-3


class QuantileHead(Head):
    """Nine quantiles, trained by the pinball loss and sorted so that they never cross.

    The point value is the median. Other levels are interpolated in normal scores.
    """

    levels = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
    width = len(levels)

    def forward(self, raw: Tensor) -> Tensor:
        return self._parts(raw).sort().values[..., self.width // 2] * self.scale + self.mean

    def quantiles(self, raw: Tensor, levels: Tensor) -> Tensor:
        known, wanted = (torch.special.ndtri(torch.as_tensor(q)) for q in (self.levels, levels))
        mix = np.array([np.interp(wanted.cpu(), known, unit) for unit in np.eye(self.width)])
        return self._to_units(self._parts(raw).sort().values @ torch.as_tensor(mix).to(raw))

    def loss(self, raw: Tensor, y: Tensor) -> Tensor:
        levels = _beside(torch.tensor(self.levels, dtype=raw.dtype), raw)

        def pinball(y: Tensor) -> Tensor:
            excess = y.unsqueeze(-1) - self._parts(raw)
            return (levels * excess + (-excess).relu()).mean(-1)

        return masked_mean(pinball, y)

    def stand_in(self, y: Tensor) -> Tensor:
        offsets = _START_SPREAD / 2 * torch.special.ndtri(y.new_tensor(self.levels))
        return (y.unsqueeze(-1) + offsets).flatten(-2)


class ExceedanceHead(Head):
    """The probability that the target exceeds a threshold, by cross-entropy, beside its value."""

    width = 2

    def __init__(self, mean: Tensor, scale: Tensor, loss: str = "mse", *, threshold: float) -> None:
        super().__init__(mean, scale, loss)
        self.threshold = float(threshold)

    def probability(self, raw: Tensor) -> Tensor:
        """The probability of exceedance, ``(*, targets)``."""
        return self._parts(raw)[..., 1].sigmoid()

    def loss(self, raw: Tensor, y: Tensor) -> Tensor:
        value, logit = self._parts(raw).unbind(-1)

        def entropy(y: Tensor) -> Tensor:
            flood = (y > self._level(y)).to(logit.dtype).expand_as(logit)
            return binary_cross_entropy_with_logits(logit, flood, reduction="none")

        return super().loss(value, y) + masked_mean(entropy, y)

    def stand_in(self, y: Tensor) -> Tensor:
        return torch.stack([y, (y - self._level(y)) / _START_SPREAD], -1).flatten(-2)

    def spec(self) -> dict[str, Any]:
        return super().spec() | {"threshold": self.threshold}

    def _level(self, like: Tensor) -> Tensor:
        return _beside((self.threshold - self.mean) / self.scale, like)


class ClassHead(Head):
    """Class probabilities: a softmax over estimates of the class indicators, times a sharpness."""

    def __init__(
        self, mean: Tensor, scale: Tensor, loss: str = "mse", sharpness: float = 1.0
    ) -> None:
        super().__init__(mean, scale, loss)
        self.sharpness = sharpness

    def scores(self, raw: Tensor) -> Tensor:
        """The estimates of the indicators."""
        return super().forward(raw)

    def forward(self, raw: Tensor) -> Tensor:
        return (self.sharpness * self.scores(raw)).softmax(-1)

    def spec(self) -> dict[str, Any]:
        return super().spec() | {"sharpness": self.sharpness}


HEADS: dict[str, type[Head]] = {
    "point": Head,
    "gaussian": GaussianHead,
    "quantile": QuantileHead,
    "exceedance": ExceedanceHead,
}


def _beside(values: Tensor, like: Tensor) -> Tensor:
    """``values.to(like)``, without making each training step wait for a GPU."""
    return values.to(like, non_blocking=values.is_cpu)


def flood_threshold(y: Tensor, given: float | None) -> float:
    """The given threshold, or the default one for these training targets."""
    return float(np.nanquantile(y.cpu(), FLOOD_QUANTILE) if given is None else given)
