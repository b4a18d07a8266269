"""A linear model, and a TSK system's consequents, by regularised least squares."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from nfs_torch.features.samples import Samples
from nfs_torch.features.scaling import moments
from nfs_torch.fuzzy import TSK
from nfs_torch.fuzzy.numerics import kronecker
from nfs_torch.learning.solvers.normal_equations import Factors, normal_equations, take_rows
from nfs_torch.learning.solvers.ridge import choose_ridge, exact_rows

_FREE_INTERCEPT = 30.0  # a constant column this large is all but exempt from the ridge
_VARIANCE_FLOOR = 0.1  # of the mean squared error; keeps a row that happens to fit from dominating
_VARIANCE_RIDGE = 1e-2  # per row

Data = tuple[Tensor, Tensor]
"""Inputs ``(rows, inputs)`` and targets ``(rows, outputs)``, perhaps after a stack's axis."""

Scales = tuple[Tensor, Tensor | None]
"""The roots of the training and the held-out rows' weights, each ``(*, 1, rows)``."""


class LinearFit:
    """A ridge regression on standardised inputs, in float64 whatever the data's type.

    Args:
        train: The rows to fit.
        validation: Held-out rows, which only help to choose the ridge.
        ridge: The ridge per row, or ``None`` to choose it.
        slopes: Whether to fit slopes, or the mean alone.
        scales: Weights for the rows, or ``None`` for equal ones.

    Attributes:
        coefficients: The slopes and then the intercept in the data's units, ``(terms, outputs)``.
        ridge: The ridge that was used.

    Example:
        >>> x = torch.linspace(1000, 1001, 50)[:, None]
        >>> LinearFit((x, 2 * x)).coefficients[0].round(decimals=3)
        tensor([2.], dtype=torch.float64)
    """

    def __init__(
        self,
        train: Data,
        validation: Data | None = None,
        ridge: Tensor | None = None,
        slopes: bool = True,
        scales: Scales | None = None,
    ) -> None:
        self.scales = scales
        self.x, y = (part.detach().double().mT.contiguous() for part in train)
        self.held_out = validation and [part.detach().double().mT for part in validation]
        self._width = self.x.shape[-2] if slopes else 0
        mean, deviation = moments(self.x, -1) if slopes else (y[..., :0, 0], y[..., :0, 0])
        # Maps [x, 1] to the standardised terms, so coefficients are easily mapped back.
        self.basis = torch.nn.functional.pad(1 / deviation, (0, 1), value=1.0).diag_embed()
        self.basis[..., :-1, -1] = -mean / deviation
        terms = self.terms(self.x, self.basis)
        self._risk = torch.linalg.vector_norm(terms, dim=-2)
        offset = y.mean(-1, keepdim=True)
        terms[..., -1, :] = _FREE_INTERCEPT
        free = self.basis.clone()
        free[..., -1, :] *= _FREE_INTERCEPT
        terms, y = self.scaled(terms), self.scaled(y - offset)
        held_out = None
        if self.held_out:
            x, observed = self.held_out
            parts = self.terms(x, free), observed - offset
            inputs, targets = self.sampled(parts, free.shape[-1])
            held_out = [inputs], targets
        solution, self.ridge = self.solve(lambda rows: [take_rows(terms, rows)], y, ridge, held_out)
        self.coefficients = free.mT @ solution
        self.coefficients[..., -1, :] += offset[..., 0]
        self.residual = y - solution.mT @ terms

    def scaled(self, values: Tensor, held_out: bool = False) -> Tensor:
        """Values ``(*, K, rows)`` times the roots of their rows' weights."""
        scales = self.scales and self.scales[held_out]
        return values if scales is None else values * scales

    def sampled(self, held_out: Sequence[Tensor], unknowns: int) -> list[Tensor]:
        """Weighted values of as many evenly spaced held-out rows as choosing a ridge can afford."""
        stride = self.stride(unknowns)
        return [self.scaled(part, held_out=True)[..., ::stride] for part in held_out]

    def stride(self, unknowns: int) -> int:
        """The spacing of those rows."""
        assert self.held_out
        return math.ceil(self.held_out[0].shape[-1] / exact_rows(unknowns))

    def terms(self, x: Tensor, basis: Tensor) -> Tensor:
        """The linear functions in the rows of ``basis``, at ``x (inputs, rows)``."""
        add_product = torch.addmm if x.ndim == 2 else torch.baddbmm
        return add_product(basis[..., -1:], basis[..., :-1], x[..., : self._width, :])

    @cached_property
    def _by_risk(self) -> Tensor:
        return self._risk.argsort(descending=True)

    def solve(
        self,
        design: Callable[[Tensor | slice], Factors],
        target: Tensor,
        ridge: Tensor | None,
        held_out: tuple[Factors, Tensor] | None,
    ) -> tuple[Tensor, Tensor]:
        """The solution for any design on these rows, and the ridge, chosen if none is given."""
        equations = normal_equations(design, target)
        if ridge is None:
            ridge = choose_ridge(equations, target, design, self._by_risk, held_out)
        return equations.solve(ridge), ridge


class ConsequentFit:
    """Solves a TSK layer's consequents for its present sets, as often as those change.

    The ridge shrinks every rule toward the global linear model rather than toward zero, so a rule
    that seldom fires predicts as that model does. Rules that look at only some inputs depart from
    it in those inputs and in its own prediction.

    Args:
        layer: The layer, or a stack of layers.
        train: The rows to fit.
        validation: Held-out rows, which only help to choose the ridges.
        linear_ridge: The global model's ridge per row, or ``None`` to choose it.
        scales: Weights for the rows, or ``None`` for equal ones.
    """

    def __init__(
        self,
        layer: TSK,
        train: Data,
        validation: Data | None = None,
        linear_ridge: Tensor | None = None,
        scales: Scales | None = None,
    ) -> None:
        if train[1].shape[-1] != layer.out_features:
            raise ValueError(f"the targets must match the layer's {layer.out_features} outputs")
        self.layer = layer
        self.linear = linear = LinearFit(train, validation, linear_ridge, layer.order == 1, scales)
        self._basis = linear.basis
        chosen = getattr(layer.antecedent, "chosen", range(layer.in_features))
        if layer.order == 1 and len(chosen) < layer.in_features:
            prediction = linear.coefficients.mT.clone()
            mean, deviation = moments(linear.terms(linear.x, prediction), -1)
            prediction[..., -1] -= mean
            kept = self._basis[..., [*chosen, -1], :]
            self._basis = torch.cat([kept, prediction / deviation[..., None]], -2)
        self._terms = linear.scaled(linear.terms(linear.x, self._basis))
        self.unknowns = layer.n_rules * self._basis.shape[-2]

    @classmethod
    def on(
        cls,
        layer: TSK,
        train: Samples,
        validation: Samples | None = None,
        linear_ridge: Tensor | None = None,
        scales: Scales | None = None,
    ) -> Self:
        """The fit to those of the flat samples that have all of their targets."""
        fitted: Any = train.complete()
        held_out: Any = validation and validation.complete()
        if not fitted.rows:
            raise ValueError("least squares found no row with all of its targets")
        held_out = held_out if held_out and held_out.rows else None
        return cls(layer, fitted, held_out, linear_ridge, scales)

    def variance_scales(self) -> Scales:
        """Weights inverse to the error variance, which a smooth function of the inputs estimates.

        The logarithm of this unweighted fit's linear errors is regressed on its compressed terms.
        """
        linear = self.linear
        squares = linear.residual.square().sum(-2, keepdim=True)
        logs = (squares + _VARIANCE_FLOOR * squares.mean(-1, keepdim=True) + 1e-30).log()
        terms = self._terms.asinh()
        equations = normal_equations(
            lambda at: [terms[..., at]], logs - logs.mean(-1, keepdim=True)
        )
        slopes = equations.solve(logs.new_full((), _VARIANCE_RIDGE)).mT
        level = (-slopes @ terms).exp().mean(-1, keepdim=True)

        def scales(x: Tensor) -> Tensor:
            return ((-slopes @ linear.terms(x, self._basis).asinh()).exp() / level).sqrt()

        return scales(linear.x), scales(linear.held_out[0]) if linear.held_out else None

    @torch.no_grad()
    def solve(self, ridge: Tensor | None = None) -> Tensor:
        """Write the layer's coefficients and return the ridge, which is chosen if not given."""
        linear, held_out = self.linear, None
        if ridge is None and linear.held_out:
            x, y = linear.held_out
            parts = linear.terms(x, self._basis), y - linear.terms(x, linear.coefficients.mT)
            terms, residual = linear.sampled(parts, self.unknowns)
            strengths = self.layer.strength_factors(x[..., :: linear.stride(self.unknowns)])
            held_out = [*strengths, terms], residual
        solution, ridge = linear.solve(self._design, linear.residual, ridge, held_out)
        local = solution.unflatten(-2, (self.layer.n_rules, -1)).mT.flatten(-3, -2) @ self._basis
        local = local.unflatten(-2, (self.layer.n_rules, -1))
        self.layer.consequent.coefficients.copy_(local + linear.coefficients.mT.unsqueeze(-3))
        return ridge

    def fitted(self, strengths: Factors, ridge: Tensor) -> Tensor:
        """The output ``(*, rows, outputs)`` that solving would give under other strengths.

        The rows must have equal weights.
        """
        linear, dtype = self.linear, strengths[0].dtype
        factors = [*strengths, self._terms.to(dtype)]
        equations = normal_equations(
            lambda rows: [factor[..., rows] for factor in factors], linear.residual.to(dtype)
        )
        table = equations.solve(ridge).unflatten(-2, (self.layer.n_rules, -1))
        blended = (table.flatten(-2).mT @ kronecker(strengths)).unflatten(-2, table.shape[-2:])
        departure = (blended * factors[-1].unsqueeze(-2)).sum(-3)
        return (departure + linear.terms(linear.x, linear.coefficients.mT)).mT

    def _design(self, rows: Tensor | slice) -> Factors:
        strengths = self.layer.strength_factors(take_rows(self.linear.x, rows))
        return [*strengths, take_rows(self._terms, rows)]
