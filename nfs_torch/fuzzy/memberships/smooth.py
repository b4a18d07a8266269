"""Fuzzy sets that are positive everywhere: Gaussians, bells and sigmoids."""

import math
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, softplus

from nfs_torch.fuzzy.derived import inverse_, row_sums, with_gradient
from nfs_torch.fuzzy.memberships.base import Membership, as_floats, log_parameter, positive
from nfs_torch.fuzzy.numerics import MIN_LOG_WIDTH, MIN_WIDTH, safe_log, widened
from nfs_torch.registry import register

_HALF_WIDTH = math.sqrt(2 * math.log(2))  # of a unit Gaussian, at degree 0.5
_STEEPNESS = 3.0  # slope times half-width of a sigmoid flank: degree 0.95 at the set's center


@register("gaussian")
class Gaussian(Membership):
    r"""Gaussian sets, :math:`\mu(x) = \exp(-(x - c)^2 / 2\sigma^2)`.

    Example:
        >>> Gaussian([0.0, 1.0], 1.0)(torch.zeros(1)).detach()
        tensor([[1.0000],
                [0.6065]])
    """

    parameter_kinds = "pw"
    fis_name, fis_order = "gaussmf", (1, 0)
    arguments = ("centers", "widths")

    def __init__(self, centers: Any, widths: Any) -> None:
        super().__init__()
        self.centers = nn.Parameter(as_floats(centers, "centers"))
        self.log_widths = log_parameter(widths, "widths", self.centers)

    @classmethod
    def around(cls, centers: Tensor, half_widths: Tensor) -> Self:
        return cls(centers, half_widths / _HALF_WIDTH)

    @property
    def widths(self) -> Tensor:
        return positive(self.log_widths)

    def extent(self) -> tuple[Tensor, Tensor]:
        return self.centers, self.widths * _HALF_WIDTH

    def log_degree(self, x: Tensor) -> Tensor:
        z = (x - self.centers.unsqueeze(-1)) * self.widths.reciprocal().unsqueeze(-1)
        return -0.5 * z * z


@register("gaussian2")
class TwoSidedGaussian(Membership):
    """A Gaussian flank below the first center, another above the second, and 1 between.

    Centers and widths end in an axis of two: left, right. As in MATLAB's ``gauss2mf``, the
    flanks multiply where the centers cross.
    """

    parameter_kinds = "ppww"
    fis_name, fis_order = "gauss2mf", (2, 0, 3, 1)
    arguments = ("centers", "widths")

    def __init__(self, centers: Any, widths: Any) -> None:
        super().__init__()
        self.centers = nn.Parameter(_pairs(centers))
        self.log_widths = log_parameter(widths, "widths", self.centers)

    @classmethod
    def around(cls, centers: Tensor, half_widths: Tensor) -> Self:
        widths = 0.75 * half_widths / _HALF_WIDTH
        return cls(_spread(centers, 0.25 * half_widths), widths.unsqueeze(-1))

    @property
    def widths(self) -> Tensor:
        return positive(self.log_widths)

    def extent(self) -> tuple[Tensor, Tensor]:
        centers, half_plateau = _middle(self.centers)
        return centers, half_plateau + self.widths.mean(-1) * _HALF_WIDTH

    def log_degree(self, x: Tensor) -> Tensor:
        left, right = self.centers.split(1, -1)
        below, above = self.widths.reciprocal().split(1, -1)
        return _log_flank(x, left, -below) + _log_flank(x, right, above)


def _flank_gradient(grad: Tensor, x: Tensor, center: Tensor, scale: Tensor) -> tuple[Any, ...]:
    offset = x - center
    grad = (offset * scale).relu_().mul_(grad)
    of_shape = row_sums(grad) * scale, -row_sums(offset.mul_(grad))
    return grad.mul_(-scale) if x.requires_grad else None, *of_shape


@with_gradient(_flank_gradient)
def _log_flank(x: Tensor, center: Tensor, scale: Tensor) -> Tensor:
    """Half a Gaussian of width ``1 / |scale|``, on the side to which the sign points."""
    return ((x - center) * scale).relu_().square().mul_(-0.5)


@register("bell")
class Bell(Membership):
    r"""Generalised bells, :math:`\mu(x) = 1 / (1 + |(x - c)/a|^{2b})`.

    Args:
        centers: The centers :math:`c`.
        widths: The half-widths :math:`a`.
        slopes: The positive exponents :math:`b`.
    """

    parameter_kinds = "pwe"
    fis_name, fis_order = "gbellmf", (1, 2, 0)
    arguments = ("centers", "widths", "slopes")

    def __init__(self, centers: Any, widths: Any, slopes: Any = 2.0) -> None:
        super().__init__()
        self.centers = nn.Parameter(as_floats(centers, "centers"))
        self.log_widths = log_parameter(widths, "widths", self.centers)
        self.log_slopes = log_parameter(slopes, "slopes", self.centers)

    @classmethod
    def around(cls, centers: Tensor, half_widths: Tensor) -> Self:
        return cls(centers, half_widths)

    @property
    def widths(self) -> Tensor:
        return positive(self.log_widths)

    @property
    def slopes(self) -> Tensor:
        return positive(self.log_slopes)

    def extent(self) -> tuple[Tensor, Tensor]:
        return self.centers, self.widths

    def log_degree(self, x: Tensor) -> Tensor:
        log_widths = self.log_widths.clamp_min(MIN_LOG_WIDTH)
        parts = self.centers, log_widths, 2 * self.slopes
        return _log_bell(widened(x), *(part.unsqueeze(-1) for part in parts))


def _bell_gradient(
    grad: Tensor, x: Tensor, center: Tensor, log_width: Tensor, power: Tensor, logit: Tensor
) -> tuple[Any, ...]:
    grad = logit.sigmoid().mul_(grad)
    pull = inverse_(x - center).mul_(grad)
    of_places = row_sums(pull) * power, row_sums(grad) * power
    of_power = -row_sums(grad.mul_(logit)) / power
    return pull.mul_(-power) if x.requires_grad else None, *of_places, of_power


@with_gradient(_bell_gradient)
def _log_bell(x: Tensor, center: Tensor, log_width: Tensor, power: Tensor) -> tuple[Tensor, Tensor]:
    # The power is taken in log space, where it cannot overflow. The 1e-30 is for the center.
    logit = ((x - center).abs_().add_(1e-30).log_() - log_width) * power
    return softplus(logit, threshold=40).neg_(), logit  # half the cost of logsigmoid


@register("sigmoid")
class Sigmoid(Membership):
    r"""Sigmoids, :math:`\mu(x) = 1 / (1 + \exp(-a (x - c)))`, falling where :math:`a < 0`."""

    parameter_kinds = "ps"
    fis_name, fis_order = "sigmf", (1, 0)
    arguments = ("centers", "slopes")

    def __init__(self, centers: Any, slopes: Any) -> None:
        super().__init__()
        self.centers = nn.Parameter(as_floats(centers, "centers"))
        self.slopes = nn.Parameter(as_floats(slopes, "slopes", self.centers))

    @classmethod
    def around(cls, centers: Tensor, half_widths: Tensor) -> Self:
        return cls(centers - half_widths, _STEEPNESS / half_widths)

    def extent(self) -> tuple[Tensor, Tensor]:
        half_widths = _STEEPNESS / widened(self.slopes).abs().clamp_min(MIN_WIDTH)
        return self.centers + self.slopes.sign() * half_widths, half_widths

    def log_degree(self, x: Tensor) -> Tensor:
        return logsigmoid(self.slopes.unsqueeze(-1) * (x - self.centers.unsqueeze(-1)))


class _SigmoidPair(Membership):
    arguments = ("centers", "slopes")
    _signs: tuple[float, float]

    def __init__(self, centers: Any, slopes: Any) -> None:
        super().__init__()
        self.centers = nn.Parameter(_pairs(centers))
        self.slopes = nn.Parameter(as_floats(slopes, "slopes", self.centers))

    @classmethod
    def around(cls, centers: Tensor, half_widths: Tensor) -> Self:
        slopes = _STEEPNESS / half_widths.unsqueeze(-1) * centers.new_tensor(cls._signs)
        return cls(_spread(centers, half_widths), slopes)

    def extent(self) -> tuple[Tensor, Tensor]:
        centers, half_widths = _middle(self.centers)
        return centers, half_widths.clamp_min(MIN_WIDTH)

    def _logits(self, x: Tensor) -> list[Tensor]:
        flanks = zip(self.centers.split(1, -1), self.slopes.split(1, -1), strict=True)
        return [slope * (x - center) for center, slope in flanks]


@register("sigmoid_product")
class SigmoidProduct(_SigmoidPair):
    """The product of two sigmoids. Centers and slopes end in an axis of two."""

    parameter_kinds = "ppss"
    fis_name, fis_order = "psigmf", (2, 0, 3, 1)
    _signs = (1.0, -1.0)

    def log_degree(self, x: Tensor) -> Tensor:
        u, v = self._logits(x)
        return logsigmoid(u) + logsigmoid(v)


@register("sigmoid_difference")
class SigmoidDifference(_SigmoidPair):
    """The absolute difference of two sigmoids. Centers and slopes end in an axis of two."""

    parameter_kinds = "ppss"
    fis_name, fis_order = "dsigmf", (2, 0, 3, 1)
    compact = True  # zero where the two cross
    _signs = (1.0, 1.0)

    def log_degree(self, x: Tensor) -> Tensor:
        return _log_difference(*self._logits(widened(x)))


def _difference_gradient(grad: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    gap = u - v
    side, crossing = gap.sign(), inverse_(gap.abs_().clamp_max_(60).expm1_())
    of_u, of_v = (side * u).neg_().sigmoid_(), (side * v).sigmoid_()
    side.mul_(grad)
    return of_u.add_(crossing).mul_(side), of_v.add_(crossing).mul_(side).neg_()


@with_gradient(_difference_gradient)
def _log_difference(u: Tensor, v: Tensor) -> Tensor:
    # s(u) - s(v) = s(u) s(-v) (1 - exp(v - u)) does not cancel in the tails.
    high, low = torch.maximum(u, v), torch.minimum(u, v)
    return (
        safe_log(-(low - high).expm1_())
        .sub_(softplus(high.neg_(), 1, 40))
        .sub_(softplus(low, 1, 40))
    )


def _pairs(centers: Any) -> Tensor:
    pairs = as_floats(centers, "centers")
    if pairs.shape[-1:] != (2,):
        raise ValueError(f"centers must end in an axis of two, got shape {tuple(pairs.shape)}")
    return pairs


def _spread(centers: Tensor, offsets: Tensor) -> Tensor:
    return torch.stack([centers - offsets, centers + offsets], -1)


def _middle(pairs: Tensor) -> tuple[Tensor, Tensor]:
    left, right = widened(pairs).unbind(-1)
    return (left + right) / 2, (right - left).abs() / 2
