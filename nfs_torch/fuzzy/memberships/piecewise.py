"""Fuzzy sets defined by corners: triangles, trapezoids, and the S, Z and pi curves."""

import math
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from nfs_torch.fuzzy.memberships.base import Membership, as_floats, require
from nfs_torch.fuzzy.numerics import MIN_WIDTH, safe_log, widened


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
        left, right = (self.closed / widened(self.flanks).abs().clamp_min(MIN_WIDTH)).split(1, -1)
        # Measured from the start, because the sum that is the plateau's end would be rounded.
        offset = x - self.start.unsqueeze(-1)
        above = offset if self.plateau is None else offset - self.plateau.abs().unsqueeze(-1)
        ramp = (1 - (-offset).relu() * left - above.relu() * right).relu()
        if self._curved:  # two parabolas that meet halfway up
            return 2 * ramp.square() - 4 * (ramp - 0.5).relu().square()
        return ramp

    def log_degree(self, x: Tensor) -> Tensor:
        return safe_log(self.forward(x))


class Triangular(_Cornered):
    """Triangles with corners ``[foot, peak, foot]``.

    Example:
        >>> Triangular([[0, 0, 5], [0, 5, math.inf]])(torch.tensor([0.0, 2.0, 9.0])).detach()
        tensor([[1.0000, 0.6000, 0.0000],
                [0.0000, 0.4000, 1.0000]])
    """

    _picks = (0, 1, 3)
    _template = (-2.0, 0.0, 2.0)

    @staticmethod
    def _as_trapezoid(*corners: Tensor) -> tuple[Tensor, ...]:
        foot, peak, toe = corners
        return foot, peak, peak, toe


class Trapezoidal(_Cornered):
    """Trapezoids with corners ``[foot, top, top, foot]``."""

    _picks = (0, 1, 2, 3)
    _template = (-1.7, -0.3, 0.3, 1.7)


class PiShaped(Trapezoidal):
    """An S curve, a plateau and a Z curve, with corners ``[foot, top, top, foot]``."""

    _curved = True


class SShaped(_Cornered):
    """Curves that rise from 0 to 1 between the corners ``[foot, top]``."""

    _picks = (0, 1)
    _template = (-2.0, 0.0)
    _curved = True

    @staticmethod
    def _as_trapezoid(*corners: Tensor) -> tuple[Tensor, ...]:
        foot, top = corners
        return foot, top, top, top + math.inf

    def open_ends_(self, lowest: Tensor, highest: Tensor) -> None:
        """Leave the one flank as it is: opened, the set would be a constant."""


class ZShaped(SShaped):
    """Curves that fall from 1 to 0 between the corners ``[top, foot]``."""

    _picks = (2, 3)
    _template = (0.0, 2.0)

    @staticmethod
    def _as_trapezoid(*corners: Tensor) -> tuple[Tensor, ...]:
        top, toe = corners
        return top - math.inf, top, top, toe
