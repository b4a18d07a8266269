"""Fuzzy AND and OR. Each maps log-degrees ``(*, terms, rows)`` to log-strengths ``(*, rows)``."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from nfs_torch.fuzzy.numerics import equals, fast_exp, log_complement, safe_log
from nfs_torch.registry import PARTS, register

TNorm = Callable[[Tensor], Tensor]


@register("product", kind="tnorm")
def product(log_degrees: Tensor) -> Tensor:
    r"""The product :math:`\prod_d \mu_d`."""
    return log_degrees.sum(-2)


@register("htsk", kind="tnorm")
def scaled_product(log_degrees: Tensor) -> Tensor:
    r"""The geometric mean :math:`\prod_d \mu_d^{1/D}` of HTSK (Cui, Wu and Xu, 2021).

    Over hundreds of inputs a plain product lets one rule win outright and the gradients vanish.
    """
    return log_degrees.mean(-2)


@register("min", kind="tnorm")
def minimum(log_degrees: Tensor) -> Tensor:
    r"""The minimum :math:`\min_d \mu_d`."""
    if not torch.is_grad_enabled():
        return log_degrees.amin(-2)
    least = log_degrees.detach().amin(-2)
    # The added term is zero but carries the gradient, several times faster than amin's own.
    hit = equals(log_degrees, least.unsqueeze(-2))
    return least + ((log_degrees - log_degrees.detach()) * hit).sum(-2) / hit.sum(-2)


def schweizer_sklar(log_degrees: Tensor, power: float) -> Tensor:
    r"""The t-norm :math:`(1 + \sum_d (\mu_d^{-p} - 1))^{-1/p}`, for :math:`p > 0`.

    It is Hamacher's product at :math:`p = 1` and tends to the minimum as :math:`p` grows.
    """
    least = log_degrees.detach().amin(-2)
    terms = fast_exp(power * (least.unsqueeze(-2) - log_degrees)).sum(-2)
    return least - (terms - (log_degrees.shape[-2] - 1) * (power * least).exp()).log() / power


@register("lukasiewicz", kind="tnorm")
def lukasiewicz(log_degrees: Tensor) -> Tensor:
    r"""The bounded difference :math:`\max(0, 1 - \sum_d (1 - \mu_d))`."""
    return safe_log((fast_exp(log_degrees).sum(-2) - (log_degrees.shape[-2] - 1)).relu())


def _dual(tnorm: TNorm, log_degrees: Tensor) -> Tensor:
    return log_complement(tnorm(log_complement(log_degrees)))


TNORMS: dict[str, TNorm] = PARTS["tnorm"]
register("softmin", partial(schweizer_sklar, power=10.0), kind="tnorm")
register("hamacher", partial(schweizer_sklar, power=1.0), kind="tnorm")

ADDITIVE = ("product", "htsk")
"""The t-norms that are sums in log space, and so matrix products."""

TCONORMS: dict[str, TNorm] = {
    "max": lambda log_degrees: -minimum(-log_degrees),
    "probor": partial(_dual, product),
    "bounded_sum": partial(_dual, lukasiewicz),
}
