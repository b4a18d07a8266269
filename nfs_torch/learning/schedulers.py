"""Torch's learning-rate schedulers, by name or from a function."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch.optim.lr_scheduler import CosineAnnealingLR, ReduceLROnPlateau

from nfs_torch.checks import choose

SchedulerChoice = str | Callable[..., Any] | None


def make_scheduler(choice: SchedulerChoice, optimizer: Any, epochs: int) -> Any:
    """The learning-rate scheduler of a name or a function, for a run of that many epochs."""
    if choice is None:
        return None
    named = {
        "cosine": partial(CosineAnnealingLR, T_max=max(epochs, 1)),
        "plateau": partial(ReduceLROnPlateau, factor=0.5, patience=5),
    }
    build: Any = choice if callable(choice) else choose("scheduler", str(choice), named)
    try:
        return build(optimizer)
    except TypeError as error:
        raise ValueError(f"cannot build the scheduler: {error}") from error
