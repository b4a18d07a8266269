"""A linear model, and a TSK system's consequents, by regularised least squares."""

import math
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from nfs_torch.features.samples import Samples
from nfs_torch.features.scaling import moments
from nfs_torch.fuzzy import TSK, TreeTSK
from nfs_torch.fuzzy.antecedents.focus import Focus
from nfs_torch.fuzzy.numerics import kronecker
from nfs_torch.learning.solvers.normal_equations import (
    Factors,
    NormalEquations,
    normal_equations,
    pairs,
    take_rows,
)
from nfs_torch.learning.solvers.ridge import choose_ridge, exact_rows
from nfs_torch.learning.solvers.tree import monotonic_solution, with_agreement

_FREE_INTERCEPT = 30.0  # a constant column this large is all but exempt from the ridge
_VARIANCE_FLOOR = 0.1  # of the mean squared error; keeps a row that happens to fit from dominating
_VARIANCE_RIDGE = 1e-2  # per row
_SLIGHT_RIDGE = 1e-5
# A tree's splits were chosen on the very rows whose leave-one-out error then chooses the ridge.
_TREE_CAUTION = 2.0
_WIDEST_PRIOR = 10.0  # a variance of a tree's standardised slopes; wider ones extrapolate wildly
_KEPT_PAIRS = {True: 2**23, False: 2**29}  # numbers for one model, on a CPU and elsewhere

Data = tuple[Tensor, Tensor] | Samples
"""Inputs ``(rows, inputs)`` and targets ``(rows, outputs)``, perhaps after a stack's axis."""

Scales = tuple[Tensor, Tensor | None]
"""The roots of further weights for the training and the held-out rows, each ``(*, 1, rows)``."""


class Rows(NamedTuple):
    """Data in float64 with the rows last. A stack's rows that lack a target are masked.

    Attributes:
        x: The inputs, ``(*, inputs, rows)``.
        y: The targets, ``(*, outputs, rows)``.
        scales: The roots of the rows' weights, ``(*, 1, rows)``, or ``None`` for equal ones.
        known: Which rows are not masked, ``(*, 1, rows)``, or ``None`` for all.
        count: How many those are.
        weight: The samples' own weights, ``(*, 1, rows)``, which ``scales`` include, or ``None``.
    """

    x: Tensor
    y: Tensor
    scales: Tensor | None
    known: Tensor | None
    count: Any
    weight: Tensor | None = None

    @classmethod
    def of(cls, data: Data, scales: Tensor | None) -> "Rows":
        """The rows of inputs and targets. In a stack, the complete ones must come first."""
        x, y = (part.detach().double().mT.contiguous() for part in data)
        weight = getattr(data, "weight", None)
        known = None if y.ndim == 2 else ~y.isnan().any(-2, keepdim=True)
        if weight is not None:
            weight = weight.double().unsqueeze(-2) * (1 if known is None else known)
            scales = weight.sqrt() * (1 if scales is None else scales)
        if known is None:
            return cls(x, y, scales, None, y.shape[-1], weight)
        scales = known.double() if scales is None else scales
        return cls(x, y.where(known, 0.0), scales, known, known.sum((-2, -1)), weight)

    def roots(self) -> Any:
        """The roots of the samples' own weights, which are 0 in the masked rows."""
        if self.weight is not None:
            return self.weight.sqrt()
        return 1 if self.known is None else self.known

    def scaled(self, values: Tensor) -> Tensor:
        """Values ``(*, K, rows)`` times the roots of their rows' weights."""
        return values if self.scales is None else values * self.scales

    def masked(self, values: Tensor, fill: float = 0.0) -> Tensor:
        """Values ``(*, K, rows)`` with ``fill`` in the masked rows."""
        return values if self.known is None else values.where(self.known, fill)

    def mean(self, values: Tensor) -> Tensor:
        """The mean ``(*, K, 1)`` over the rows, under the samples' own weights."""
        if self.weight is not None:
            total = (self.masked(values) * self.weight).sum(-1, keepdim=True)
            return total / self.weight.sum(-1, keepdim=True)
        total = self.masked(values).sum(-1, keepdim=True)
        return total / (self.count if self.known is None else self.count[..., None, None])

    def moments(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The unweighted mean and deviation ``(*, K)`` over the rows."""
        return moments(self.masked(values, torch.nan), -1)

    def sampled(self, unknowns: int) -> "Rows":
        """As many evenly spaced rows as choosing a ridge for that many unknowns can afford."""
        most, length = exact_rows(unknowns), self.y.shape[-1]
        if length <= most:
            return self
        at: Any = slice(None, None, math.ceil(length / most))
        scales = self.scales
        if self.known is not None:
            count = self.count.unsqueeze(-1)
            at = torch.arange(most, device=count.device) * ((count + most - 1) // most).clamp_min(1)
            at = at.where(at < count, length)  # one more row, of no weight, stands for none
            x, y, scales = (pad(part, (0, 1)) for part in self[:3])  # type: ignore[arg-type]
            return Rows(take_rows(x, at), take_rows(y, at), take_rows(scales, at), None, most)
        return Rows(
            self.x[..., at],
            self.y[..., at],
            None if scales is None else scales[..., at],
            None,
            most,
        )


class LinearFit:
    """A ridge regression on standardised inputs, in float64 whatever the data's type.

    Args:
        train: The rows to fit.
        validation: Held-out rows, which only help to choose the ridge.
        ridge: The ridge per row, or ``None`` to choose it.
        slopes: Whether to fit slopes, or the mean alone.
        scales: Weights for the rows, on top of any that the samples have.
        has_gaps: Whether an input may be NaN, which then counts as 0.
        pick: Gives the inputs to fit on, if not all.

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
        has_gaps: bool = False,
        pick: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self._has_gaps, self._pick = has_gaps, pick
        self.train = rows = Rows.of(train, scales and scales[0])
        if not rows.y.shape[-1]:
            raise ValueError("least squares found no row with all of its targets")
        self.held_out = Rows.of(validation, scales and scales[1]) if validation else None
        if self.held_out and not self.held_out.y.shape[-1]:
            self.held_out = None
        self._width = None if slopes else 0
        mean, deviation = (
            rows.moments(self._filled(rows.x)) if slopes else (rows.y[..., :0, 0],) * 2
        )
        # Maps [x, 1] to the standardised terms, so coefficients are easily mapped back.
        self.basis = pad(1 / deviation, (0, 1), value=1.0).diag_embed()
        self.basis[..., :-1, -1] = -mean / deviation
        terms = self.terms(rows.x, self.basis)
        self._risk = rows.masked(torch.linalg.vector_norm(terms, dim=-2, keepdim=True))[..., 0, :]
        offset = rows.mean(rows.y)
        terms[..., -1, :] = _FREE_INTERCEPT
        free = self.basis.clone()
        free[..., -1, :] *= _FREE_INTERCEPT
        terms, y = rows.scaled(terms), rows.scaled(rows.y - offset)
        held_out = None
        if self.held_out and ridge is None:
            few = self.held_out.sampled(free.shape[-1])
            held_out = [few.scaled(self.terms(few.x, free))], few.scaled(few.y - offset)
        equations, self.ridge = self.equations(
            lambda at: [take_rows(terms, at)], y, ridge, held_out
        )
        solution = equations.solve(self.ridge)
        self.coefficients = free.mT @ solution
        self.coefficients[..., -1, :] += offset[..., 0]
        self.residual = y - solution.mT @ terms

    def terms(self, x: Tensor, basis: Tensor) -> Tensor:
        """The linear functions in the rows of ``basis``, at ``x (inputs, rows)``."""
        return (basis[..., :-1] @ self._filled(x)[..., : self._width, :]).add_(basis[..., -1:])

    def _filled(self, x: Tensor) -> Tensor:
        x = x if self._pick is None else self._pick(x)
        return x.nan_to_num(0.0) if self._has_gaps else x

    def variance_scales(self, basis: Tensor) -> Scales:
        """Weights inverse to the error variance, which a smooth function of the inputs estimates.

        The logarithm of the errors of this fit, which has no ``scales``, is regressed on the
        compressed values of the linear functions in ``basis``.
        """
        rows = self.train
        squares = self.residual.square().sum(-2, keepdim=True)
        if rows.weight is not None:
            squares = squares / rows.weight.clamp_min(1e-300)
        logs = (squares + _VARIANCE_FLOOR * rows.mean(squares) + 1e-30).log()
        terms = rows.masked(self.terms(rows.x, basis)).asinh()
        centered = rows.masked(logs - rows.mean(logs))
        equations = normal_equations(lambda at: [terms[..., at]], centered, rows.count)
        slopes = equations.solve(logs.new_full((), _VARIANCE_RIDGE)).mT
        level = rows.mean((-slopes @ terms).exp())

        def scales(data: Rows) -> Tensor:
            weights = (-slopes @ self.terms(data.x, basis).asinh()).exp() / level
            return data.masked(weights.sqrt())

        return scales(rows), scales(self.held_out) if self.held_out else None

    @cached_property
    def _by_risk(self) -> Tensor:
        return self._risk.argsort(descending=True, stable=True)

    def equations(
        self,
        design: Callable[[Tensor | slice], Factors],
        target: Tensor,
        ridge: Tensor | None,
        held_out: tuple[Factors, Tensor] | None,
        last_pairs: Callable[[], Tensor] | None = None,
        penalized: Callable[[NormalEquations], NormalEquations] | None = None,
    ) -> tuple[NormalEquations, Tensor]:
        """The equations of any design on these rows, and the ridge, chosen if none is given."""
        equations = normal_equations(design, target, self.train.count, last_pairs, not penalized)
        equations = penalized(equations) if penalized else equations
        if ridge is None:
            ridge = choose_ridge(equations, target, design, self._by_risk, held_out)
        return equations, ridge


def variance_scales(train: Any, validation: Any = None, has_gaps: bool = False) -> Scales:
    """:meth:`LinearFit.variance_scales` for a fit on all the inputs."""
    _, y = train
    ridge = y.new_full((), _SLIGHT_RIDGE, dtype=torch.float64)
    linear = LinearFit(train, validation, ridge, has_gaps=has_gaps)
    return linear.variance_scales(linear.basis)


def count_unknowns(layer: TSK) -> int:
    """How many coefficients of a layer :class:`ConsequentFit` solves for, for each output."""
    rules: Any = layer.antecedent
    seen = rules.inner.in_features if _is_narrowed(layer) else 0
    terms = seen + 1 + layer.out_features if seen else layer.consequent.coefficients.shape[-1]
    return layer.n_rules * terms


def _is_narrowed(layer: TSK) -> bool:
    """Whether a first-order layer's rules look at only some of its inputs."""
    rules = layer.antecedent
    return (
        layer.order == 1
        and isinstance(rules, Focus)
        and rules.inner.in_features < rules.in_features
    )


def _prior_spreads(linear: LinearFit) -> Tensor:
    """How far each term of a tree's rules is expected to depart from the linear model.

    That is less for an input whose slope in that model is small.
    """
    inputs = linear.basis[..., :-1, :]
    slopes = linear.coefficients[..., :-1, :] / inputs.diagonal(0, -2, -1).unsqueeze(-1)
    sizes = torch.linalg.vector_norm(slopes, dim=-1) + 0.02
    spreads = (sizes / sizes.amax(-1, keepdim=True)).sqrt()
    return pad(spreads, (0, 1), value=0.5)


class ConsequentFit:
    """Solves a TSK layer's consequents for its present sets, as often as those change.

    The ridge shrinks every rule toward the global linear model rather than toward zero, so a rule
    that seldom fires predicts as that model does. Rules that look at only some inputs depart from
    it in those inputs and in its own prediction. The rules of a tree are shrunk toward their
    nearest relatives.

    Args:
        layer: The layer, or a stack of layers.
        train: The rows to fit, as ``Samples.complete`` gives them.
        validation: Held-out rows, likewise. They only help to choose the ridges.
        linear_ridge: The global model's ridge per row, or ``None`` to choose it.
        scales: Weights for the rows, on top of any that the samples have.
    """

    def __init__(
        self,
        layer: TSK,
        train: Any,
        validation: Any = None,
        linear_ridge: Tensor | None = None,
        scales: Scales | None = None,
    ) -> None:
        _, targets = train
        if targets.shape[-1] != layer.out_features:
            raise ValueError(f"the targets must match the layer's {layer.out_features} outputs")
        self.layer, self._data = layer, (train, validation)
        self.linear = linear = LinearFit(
            train,
            validation,
            linear_ridge,
            layer.order == 1,
            scales,
            layer.consequent.skips_missing,
            getattr(layer.consequent, "pick", None),
        )
        self._basis, rows = linear.basis, linear.train
        if _is_narrowed(layer):
            prediction = linear.coefficients.mT.clone()
            mean, deviation = rows.moments(linear.terms(rows.x, prediction))
            prediction[..., -1] -= mean
            chosen = layer.antecedent.pick(self._basis[..., :-1, :])  # type: ignore[operator]
            rest = torch.cat([self._basis[..., -1:, :], prediction / deviation[..., None]], -2)
            self._basis = torch.cat([chosen, rest.expand(*chosen.shape[:-2], -1, -1)], -2)
        elif isinstance(layer, TreeTSK) and layer.order:
            self._basis = self._basis * _prior_spreads(linear).unsqueeze(-1)
        self._terms = rows.scaled(linear.terms(rows.x, self._basis))
        self.unknowns = count_unknowns(layer)
        count, length = self._terms.shape[-2:]
        is_small = count * count * length <= 2 * _KEPT_PAIRS[self._terms.is_cpu]
        self._term_pairs = cache(partial(pairs, self._terms)) if is_small else None

    @cached_property
    def _plain_terms(self) -> Tensor:
        """The terms before the samples' own weights scale them."""
        rows = self.linear.train
        is_plain = rows.weight is None
        return self._terms if is_plain else rows.masked(self.linear.terms(rows.x, self._basis))

    def variance_scales(self) -> Scales:
        """Weights for the rows, from a fit that has no ``scales``; see :class:`LinearFit`."""
        if not isinstance(self.layer, TreeTSK):
            return self.linear.variance_scales(self._basis)
        # Inputs that the equations leave out still tell how large the errors are.
        return variance_scales(*self._data, self.layer.consequent.skips_missing)

    @torch.no_grad()
    def solve(self, ridge: Tensor | None = None) -> Tensor:
        """Write the layer's coefficients and return the ridge, which is chosen if not given."""
        linear, held_out = self.linear, None
        if ridge is None and linear.held_out:
            few = linear.held_out.sampled(self.unknowns)
            terms = few.scaled(linear.terms(few.x, self._basis))
            residual = few.scaled(few.y - linear.terms(few.x, linear.coefficients.mT))
            held_out = [*self.layer.design_factors(few.x), terms], residual
        equations, ridge = self.equations(ridge, held_out)
        self.write(equations, ridge)
        return ridge

    def equations(
        self, ridge: Tensor | None, held_out: Any = None
    ) -> tuple[NormalEquations, Tensor]:
        """The normal equations for the present sets, and the ridge, chosen if not given."""
        tree = self.layer if isinstance(self.layer, TreeTSK) else None
        options = self._term_pairs, None if tree is None else partial(with_agreement, tree)
        target = self.linear.residual
        equations, chosen = self.linear.equations(self.design, target, ridge, held_out, *options)
        if ridge is None and tree is not None:
            explained = (equations.right * equations.solve(chosen)).sum((-2, -1))
            noise = (target.square().sum((-2, -1)) - explained) / equations.rows / target.shape[-2]
            chosen = torch.maximum(_TREE_CAUTION * chosen, noise / equations.rows / _WIDEST_PRIOR)
        return equations, chosen

    @torch.no_grad()
    def write(self, equations: NormalEquations, ridge: Tensor) -> Tensor:
        """Set the layer's coefficients, and return the solution ``(*, unknowns, outputs)``."""
        layer: Any = self.layer
        linear = self.linear.coefficients
        if layer.is_monotonic:
            limits = layer.inequalities()
            solution = monotonic_solution(layer, equations, ridge, self._basis, linear, limits)
        else:
            solution = equations.solve(ridge)
        local = solution.unflatten(-2, (layer.n_rules, -1)).mT.flatten(-3, -2) @ self._basis
        local = layer.of_rules(local.unflatten(-2, (layer.n_rules, -1)).flatten(-2))
        local = local.unflatten(-1, (layer.out_features, -1))
        layer.consequent.coefficients.copy_(local + linear.mT.unsqueeze(-3))
        if layer.is_monotonic:
            layer.constrain_(limits)
        return solution

    def fitted(self, strengths: Factors, ridge: Tensor) -> Tensor:
        """The output ``(*, rows, outputs)`` that solving would give under other strengths.

        The fit must have no ``scales``.
        """
        linear, dtype = self.linear, strengths[0].dtype
        factors = [*strengths, self._terms.to(dtype)]
        equations = normal_equations(
            lambda rows: [factor[..., rows] for factor in factors], linear.residual.to(dtype)
        )
        table = equations.solve(ridge).unflatten(-2, (self.layer.n_rules, -1))
        blended = (table.flatten(-2).mT @ kronecker(strengths)).unflatten(-2, table.shape[-2:])
        departure = (blended * self._plain_terms.to(dtype).unsqueeze(-2)).sum(-3)
        return (departure + linear.terms(linear.train.x, linear.coefficients.mT)).mT

    def design(self, rows: Tensor | slice) -> Factors:
        """The factors of the design matrix on some of the training rows."""
        strengths = self.layer.design_factors(take_rows(self.linear.train.x, rows))
        return [*strengths, take_rows(self._terms, rows)]
