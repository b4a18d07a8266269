"""Fuzzy sets defined by corners: triangles, trapezoids, and the S, Z and pi curves."""

import math
from functools import partial
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from nfs_torch.fuzzy.derived import inverse_, row_sums, with_gradient
from nfs_torch.fuzzy.memberships.base import Membership, as_floats, require
from nfs_torch.fuzzy.numerics import MIN_WIDTH, safe_log, widened
from nfs_torch.registry import register


def _ramp(x: Tensor, start: Tensor, length: Any, left: Tensor, right: Tensor) -> tuple[Tensor, ...]:
    """The degrees under straight flanks, and how far each value lies below and above the top."""
    # Measured from the start, because the sum that is the plateau's end would be rounded.
    offset = x - start
    above = offset.relu() if length is None else (offset - length).relu_()
    below = offset.neg_().relu_()
    return (below * -left).add_(1).sub_(above * right).relu_(), below, above


def _curve(ramp: Tensor) -> Tensor:
    """Two parabolas that meet halfway up."""
    return ramp.square().sub_((ramp - 0.5).relu_().square(), alpha=2).mul_(2)


def _log_gradient(curved: bool, grad: Tensor, x: Tensor, *shape: Any) -> tuple[Any, ...]:
    _, length, left, right = shape
    ramp, below, above = _ramp(x, *shape)
    if curved:
        of_ramp = inverse_(_curve(ramp)).mul_(ramp.clamp_max_(1 - ramp)).mul_(4).mul_(grad)
    else:
        of_ramp = inverse_(ramp).mul_(grad)
    of_slopes = -row_sums(of_ramp * below), -row_sums(of_ramp * above)
    rising, falling = below.sign_().mul_(of_ramp), above.sign_().mul_(of_ramp)
    of_end = row_sums(falling) * right
    of_top = of_end - row_sums(rising) * left, None if length is None else of_end
    of_x = rising.mul_(left).addcmul_(falling, right, value=-1) if x.requires_grad else None
    return of_x, *of_top, *of_slopes


@with_gradient(partial(_log_gradient, False))
def _log_ramp(x: Tensor, *shape: Any) -> Tensor:
    return safe_log(_ramp(x, *shape)[0])


@with_gradient(partial(_log_gradient, True))
def _log_curve(x: Tensor, *shape: Any) -> Tensor:
    return safe_log(_curve(_ramp(x, *shape)[0]))


class _Cornered(Membership):
    """A plateau between two flanks.

    The parameters are the plateau's start and the three lengths, of which only the size counts.
    So the corners are ordered whatever an optimiser does, and corners that coincide stay together.
    A foot at infinity makes an open shoulder.
    """

    compact = True
    arguments = ("corners",)
    closed: Tensor
    _picks: ClassVar[tuple[int, ...]]  # which of a trapezoid's four corners the family names
    _template: ClassVar[tuple[float, ...]]  # its corners, in half-widths from the center
    _curved: ClassVar[bool] = False

    def __init__(self, corners: Any) -> None:
        super().__init__()
        corners = torch.as_tensor(corners).detach()
        corners = corners.to(torch.result_type(corners, 1.0))
        if corners.shape[-1:] != (len(self._picks),):
            name = type(self).__name__
            raise ValueError(f"{name} sets take {len(self._picks)} corners each, in the last axis")
        require(corners[..., 1:] >= corners[..., :-1], "corners must be in ascending order")
        foot, start, end, toe = self._as_trapezoid(*corners.unbind(-1))
        self.start = nn.Parameter(as_floats(start, "the top corners"))
        as_floats(end, "the top corners")
        flanks = torch.stack([start - foot, toe - end], -1)
        self.register_buffer("closed", flanks.isfinite().to(flanks.dtype))
        flanks = flanks.nan_to_num(posinf=0.0)
        self.flanks = nn.Parameter(flanks + (1 - self.closed) * flanks.flip(-1))
        self.plateau = nn.Parameter(end - start) if len(self._picks) == 4 else None

    @staticmethod
    def _as_trapezoid(*corners: Tensor) -> tuple[Tensor, ...]:
        return corners

    @classmethod
    def around(cls, centers: Tensor, half_widths: Tensor) -> Self:
        offsets = half_widths.unsqueeze(-1) * centers.new_tensor(cls._template)
        return cls(centers.unsqueeze(-1) + offsets)

    @property
    def corners(self) -> Tensor:
        """The corners of each set, in ascending order along the last axis."""
        left, right = self.flanks.abs().masked_fill(self.closed == 0, math.inf).unbind(-1)
        every = self.start - left, self.start, self._end, self._end + right
        return torch.stack([every[i] for i in self._picks], -1)

    @property
    def _end(self) -> Tensor:
        return self.start if self.plateau is None else self.start + self.plateau.abs()

    def extent(self) -> tuple[Tensor, Tensor]:
        start, end = widened(self.start), widened(self._end)
        half_widths = (end - start + widened(self.flanks).abs().mean(-1)) / 2
        return (start + end) / 2, half_widths.clamp_min(MIN_WIDTH)

    def open_ends_(self, lowest: Tensor, highest: Tensor) -> None:
        self.closed.masked_fill_(torch.stack([lowest, highest], -1), 0)

    def forward(self, x: Tensor) -> Tensor:
        ramp = _ramp(x, *self._shape())[0]
        return _curve(ramp) if self._curved else ramp

    def log_degree(self, x: Tensor) -> Tensor:
        return (_log_curve if self._curved else _log_ramp)(x, *self._shape())

    def _shape(self) -> tuple[Any, ...]:
        """The plateau's start and length and the two flanks' slopes, ready to meet the rows."""
        slopes = self.closed / widened(self.flanks).abs().clamp_min(MIN_WIDTH)
        length = None if self.plateau is None else self.plateau.abs().unsqueeze(-1)
        return self.start.unsqueeze(-1), length, *slopes.split(1, -1)


@register("triangular")
class Triangular(_Cornered):
    """Triangles with corners ``[foot, peak, foot]``.

    Example:
        >>> Triangular([[0, 0, 5], [0, 5, math.inf]])(torch.tensor([0.0, 2.0, 9.0])).detach()
        tensor([[1.0000, 0.6000, 0.0000],
                [0.0000, 0.4000, 1.0000]])
    """

    parameter_kinds = "ppp"
    fis_name, fis_order = "trimf", (0, 1, 2)
    _picks = (0, 1, 3)
    _template = (-2.0, 0.0, 2.0)

    @staticmethod
    def _as_trapezoid(*corners: Tensor) -> tuple[Tensor, ...]:
        foot, peak, toe = corners
        return foot, peak, peak, toe


@register("trapezoidal")
class Trapezoidal(_Cornered):
    """Trapezoids with corners ``[foot, top, top, foot]``."""

    parameter_kinds = "pppp"
    fis_name, fis_order = "trapmf", (0, 1, 2, 3)
    _picks = (0, 1, 2, 3)
    _template = (-1.7, -0.3, 0.3, 1.7)


@register("pi")
class PiShaped(Trapezoidal):
    """An S curve, a plateau and a Z curve, with corners ``[foot, top, top, foot]``."""

    parameter_kinds = "pppp"
    fis_name, fis_order = "pimf", (0, 1, 2, 3)
    _curved = True


@register("s")
class SShaped(_Cornered):
    """Curves that rise from 0 to 1 between the corners ``[foot, top]``."""

    parameter_kinds = "pp"
    fis_name, fis_order = "smf", (0, 1)
    _picks = (0, 1)
    _template = (-2.0, 0.0)
    _curved = True

    @staticmethod
    def _as_trapezoid(*corners: Tensor) -> tuple[Tensor, ...]:
        foot, top = corners
        return foot, top, top, top + math.inf

    def open_ends_(self, lowest: Tensor, highest: Tensor) -> None:
        """Leave the one flank as it is: opened, the set would be a constant."""


@register("z")
class ZShaped(SShaped):
    """Curves that fall from 1 to 0 between the corners ``[top, foot]``."""

    parameter_kinds = "pp"
    fis_name, fis_order = "zmf", (0, 1)
    _picks = (2, 3)
    _template = (0.0, 2.0)

    @staticmethod
    def _as_trapezoid(*corners: Tensor) -> tuple[Tensor, ...]:
        top, toe = corners
        return top - math.inf, top, top, toe
