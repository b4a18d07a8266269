"""Many models of one shape as a single module whose parameters have a leading stack axis."""

import copy
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)

_CPU_STACK = 2**18
_GPU_STACK = 2**25


def stack(models: Sequence[M]) -> M:
    """Join layers of one structure, so that one forward pass evaluates them all.

    The result maps shared data ``(rows, in_features)``, or each model's own data
    ``(len(models), *, in_features)``, to ``(len(models), *, out_features)``.

    Example:
        >>> from nfs_torch import TSK
        >>> stack([TSK(3) for _ in range(5)])(torch.randn(100, 3)).shape
        torch.Size([5, 100, 1])
    """
    if not models or getattr(models[0], "stack_size", "unsupported") is not None:
        raise ValueError("stack takes one or more fuzzy layers that are not stacks themselves")
    shared = structure(models[0])
    if any(structure(model) != shared for model in models[1:]):
        raise ValueError(
            "only layers with the same sizes, operators and rule tables can be stacked"
        )
    states = [model.state_dict() for model in models]
    return _rebuilt(models[0], len(models), lambda name: torch.stack([s[name] for s in states]))


def unstack(model: M) -> list[M]:
    """Independent copies of the layers in a stack."""
    size = getattr(model, "stack_size", None)
    if size is None:
        raise ValueError("unstack takes a stack of layers")
    state = model.state_dict()
    return [_rebuilt(model, None, lambda name, i=i: state[name][i].clone()) for i in range(size)]


def repeat(model: M, count: int) -> M:
    """A stack of ``count`` copies of one layer."""
    state = model.state_dict()
    return _rebuilt(model, count, lambda name: torch.stack([state[name]] * count))


def members_per_chunk(like: Tensor, elements_per_member: int) -> int:
    """How many models to stack when each has that many rules times rows.

    On a CPU, a stack that outgrows the cache is slower for each member.
    """
    return max(1, (_CPU_STACK if like.is_cpu else _GPU_STACK) // elements_per_member)


def _rebuilt(template: M, size: int | None, value_of: Any) -> M:
    model = copy.deepcopy(template)
    for name, tensor in model.state_dict(keep_vars=True).items():
        if tensor.is_floating_point():
            tensor.grad, tensor.data = None, value_of(name)
    for module in model.modules():
        if hasattr(module, "stack_size"):
            module.stack_size = size  # type: ignore[assignment]
    return model


def structure(model: nn.Module) -> list[Any]:
    """All that members of a stack must share: everything but their floating-point values."""
    settings = [
        (type(module), [(k, repr(v)) for k, v in vars(module).items() if _is_setting(k)])
        for module in model.modules()
    ]
    tensors = [
        tensor.shape if tensor.is_floating_point() or tensor.is_meta else tensor.tolist()
        for tensor in model.state_dict().values()
    ]
    return settings + tensors


def _is_setting(name: str) -> bool:
    return not name.startswith("_") and name not in ("training", "stack_size")
