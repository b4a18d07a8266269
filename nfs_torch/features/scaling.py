"""Standardisation as a module, so that it is saved, moved and exported with its model."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from nfs_torch.features.samples import Inputs, Windows
from nfs_torch.registry import register


def moments(x: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation along ``dim``, ignoring NaN.

    A column that is constant up to rounding gets a deviation of its own size (1 if it is zero),
    so that rounding noise is not blown up and a change of unit changes nothing.
    """
    count = (x == x).count_nonzero(dim).unsqueeze(dim)  # nanmean counts through a copy in int64
    mean = x.nansum(dim, keepdim=True) / count
    deviation = ((x - mean).square_().nansum(dim, keepdim=True) / count).sqrt()
    size = mean.abs()
    flat = ~(deviation > 8 * torch.finfo(x.dtype).eps * size)
    deviation = torch.where(flat, size + (size == 0), deviation)
    return mean.squeeze(dim), deviation.squeeze(dim)


@register
class Standardize(nn.Module):
    """Maps the last axis to ``(x - mean) / scale``."""

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean.detach().clone())
        self.register_buffer("scale", scale.detach().clone())

    @classmethod
    def fit(cls, x: Inputs) -> Self:
        """The scaling of these rows; of windows, that of their last steps."""
        return cls(*moments(x.series[x.ends] if isinstance(x, Windows) else x))

    def forward(self, x: Inputs) -> Any:
        if isinstance(x, Windows):
            return Windows(self.forward(x.series), x.ends, x.length)
        return (x - self.mean).div_(self.scale)

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {"mean": self.mean, "scale": self.scale}
