"""Choosing the ridge from the data."""

from collections.abc import Callable

import torch
from torch import Tensor

from nfs_torch.fuzzy.numerics import kronecker
from nfs_torch.learning.solvers.normal_equations import Factors, NormalEquations, take_rows

_CANDIDATES = (-13.0, 3.0, 49)  # powers of ten of the ridge over the largest eigenvalue, and count
_LARGEST_BATCHED = 32
_BUDGET = 2**27  # multiplications spent on the leverage of single rows


def exact_rows(columns: int) -> int:
    """For how many rows :func:`choose_ridge` can afford the exact leave-one-out error."""
    return min(max(256, _BUDGET // columns**2), 20_000)


def eigenpairs(gram: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues and eigenvectors of Gram matrices, in any order.

    On CUDA, ``eigh`` takes matrices above 32 by 32 one at a time, a hundred times slower than
    cuSOLVER's batched SVD. That routine is inexact on an ill-conditioned matrix, so the spectrum
    is first shifted away from zero.
    """
    if gram.is_cpu or gram.shape[-1] <= _LARGEST_BATCHED:
        return torch.linalg.eigh(gram)
    shift = torch.linalg.matrix_norm(gram).clamp_min(1e-100).unsqueeze(-1)
    shifted = gram / shift.unsqueeze(-1)
    shifted.diagonal(dim1=-2, dim2=-1).add_(1)
    driver = "gesvda" if gram.is_cuda and torch.version.cuda else None
    _, values, vectors = torch.linalg.svd(shifted, full_matrices=False, driver=driver)
    return (values - 1) * shift, vectors.mT


def choose_ridge(
    equations: NormalEquations,
    target: Tensor,
    design: Callable[[Tensor | slice], Factors],
    by_risk: Tensor,
    validation: tuple[Factors, Tensor] | None = None,
) -> Tensor:
    """The ridge per row with the least leave-one-out error, plus validation error if given.

    Generalised cross-validation gives every row the mean leverage. That misses the flood which
    alone decides a rule's equation, and picks ridges far too small on river records. Here the
    riskiest rows get their own leverage, and only the remainder of a large problem gets the mean.

    Args:
        equations: The normal equations.
        target: The targets, ``(*, outputs, rows)``.
        design: Gives the factors of the design at some rows.
        by_risk: The rows, those with the most outlying inputs first.
        validation: The factors and targets of held-out rows.
    """
    values, vectors = eigenpairs(equations.gram.nan_to_num(0.0, 0.0, 0.0))
    values = values.clamp_min(0)
    largest = values.amax(-1, keepdim=True).clamp_min(1e-30)
    ridges = largest * torch.logspace(*_CANDIDATES, dtype=values.dtype, device=values.device)
    inverse = 1 / (values.unsqueeze(-1) + ridges.unsqueeze(-2))  # (*, unknowns, candidates)
    rotated = vectors.mT @ equations.right
    solutions = (rotated.unsqueeze(-1) * inverse.unsqueeze(-2)).flatten(-2)

    def errors(basis: Tensor, observed: Tensor) -> Tensor:
        """Squared errors ``(*, rows, candidates)``, summed over the outputs."""
        fitted = (basis @ solutions).unflatten(-1, (-1, ridges.shape[-1]))
        squares = fitted.sub_(observed.mT.unsqueeze(-1)).square_()
        return squares.squeeze(-2) if squares.shape[-2] == 1 else squares.sum(-2)

    if equations.dual is not None:
        left_out = errors(vectors, torch.zeros_like(target)) / (vectors.square() @ inverse).square()
        score = left_out.sum(-2)
    else:
        rows = by_risk[..., : exact_rows(values.shape[-1])]
        basis = kronecker(design(rows)).mT @ vectors
        squares, leverage = errors(basis, take_rows(target, rows)), basis.square_() @ inverse
        score = (1 - leverage).clamp_min_(1e-9).square_().reciprocal_().mul_(squares).sum(-2)
        if target.shape[-1] > rows.shape[-1]:
            others = torch.as_tensor(equations.rows - rows.shape[-1], device=values.device)[
                ..., None
            ]
            explained = (
                rotated.square().sum(-1, True) * inverse * (1 + ridges[..., None, :] * inverse)
            )
            rest = target.square().sum((-2, -1))[..., None] - explained.sum(-2) - squares.sum(-2)
            freedom = (values.unsqueeze(-1) * inverse).sum(-2) - leverage.sum(-2)
            rest = rest.clamp_min(0) / (1 - freedom / others).clamp_min(1e-9).square()
            score = score + rest.where(others > 0, 0.0)
    if validation is not None:
        factors, observed = validation
        if equations.dual is None:
            columns = kronecker(factors).mT
        else:
            columns = torch.ones((), dtype=values.dtype, device=values.device)
            for held_out, fitted in zip(factors, equations.dual, strict=True):
                columns = columns * (held_out.mT @ fitted)
        score = score + errors(columns @ vectors, observed).sum(-2)
    return ridges.gather(-1, score.nan_to_num(torch.inf).argmin(-1, True))[..., 0] / equations.rows
