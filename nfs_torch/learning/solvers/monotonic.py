"""Least squares for the equations of a tree whose output must be monotonic in some inputs."""

from dataclasses import replace

import torch
from torch import Tensor

from nfs_torch.fuzzy.numerics import can_inspect
from nfs_torch.fuzzy.tree import TreeTSK
from nfs_torch.learning.solvers.normal_equations import NormalEquations

_PENALTY = 1e5  # per row, on the square of a violation
_ROUNDS = 6


def monotonic_solution(
    layer: TreeTSK,
    equations: NormalEquations,
    ridge: Tensor,
    basis: Tensor,
    linear: Tensor,
    inequalities: Tensor,
) -> Tensor:
    """The solution ``(*, unknowns, outputs)`` that all but meets the layer's constraints.

    Newton's method minimises the error plus a steep penalty on the inequalities that are violated.
    It works on the few coefficients that they involve, so the large system is factorised once.
    ``constrain_`` then removes what little violation is left.

    Args:
        layer: The layer, or a stack.
        equations: The normal equations, which must not be dual.
        ridge: The ridge per row.
        basis: The terms of the design as functions of the equations' terms.
        linear: The equations from which the solution departs, ``(*, terms, outputs)``.
        inequalities: What the layer's method of that name gives.
    """
    free, outputs = layer.free.flatten(-2).unsqueeze(-1).double(), layer.out_features
    # How each unknown moves each of the coefficients that the inequalities involve.
    moves = layer.lineage[..., :, None, :, None] * layer.signed_part(basis)[..., None, :, None, :]
    moves = moves.flatten(-2).flatten(-3, -2) * free
    right = torch.cat([(equations.right * free).expand(*moves.shape[:-1], -1), moves], -1)
    solved = replace(equations, gram=equations.gram * free * free.mT, right=right).solve(ridge)
    solution, responses = solved[..., :outputs], solved[..., outputs:]
    start = solution.mT @ moves + layer.signed_part(linear.mT).tile(layer.n_rules)
    penalty = _PENALTY * torch.as_tensor(equations.rows).unsqueeze(-1).unsqueeze(-1)
    responses = responses * (penalty if penalty.numel() > 1 else penalty.sum())
    coupling = (moves.mT @ responses).unsqueeze(-3)
    identity = torch.eye(moves.shape[-1], dtype=moves.dtype, device=moves.device)
    rows, start = inequalities.unsqueeze(-3), start.unsqueeze(-1)
    values, force = start, torch.zeros_like(start)
    active = torch.zeros((), dtype=torch.bool, device=start.device)
    for _ in range(_ROUNDS):
        before, active = active, (rows @ values < 0) & layer.steered[:, None, None]
        if can_inspect(start) and not (active != before).any():
            break
        stiffness = rows.mT @ (rows * active)
        values = torch.linalg.solve_ex(identity + coupling @ stiffness, start)[0]
        force = stiffness @ values
    return solution - responses @ force.squeeze(-1).mT
