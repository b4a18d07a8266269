"""What a learner is, and the settings of a run that are the same for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from nfs_torch.checks import require_counts
from nfs_torch.features.samples import Samples, Windows
from nfs_torch.model.losses import Loss, mse

Seed = int | Sequence[int]
"""A seed, or one for each model of a stack."""


@dataclass(frozen=True)
class Schedule:
    """How long and where to train.

    Attributes:
        max_epochs: The most passes over the training rows.
        patience: How many epochs without a better validation loss end the run. The best epoch's
            parameters are kept. Without validation rows, all epochs run and the last is kept.
        device: ``"cpu"``, ``"cuda"``, ``"cuda:1"``, or ``"auto"`` for CUDA where there is one.
        seed: Seeds the order of batches and any dropout.
        checkpoint: A file that receives the state every ``checkpoint_seconds`` and at the end.
            If it exists, training resumes from it.
        checkpoint_seconds: See ``checkpoint``.
        progress: Whether to show a progress bar on a terminal.
        processes: How many processes on each machine share the fit, with one GPU each if there
            are GPUs. Lightning's DDP starts them by running the script again.
        nodes: How many machines do.
    """

    max_epochs: int = 100
    patience: int = 20
    device: str = "auto"
    seed: Seed = 0
    checkpoint: str | Path | None = None
    checkpoint_seconds: float = 10.0
    progress: bool = False
    processes: int = 1
    nodes: int = 1

    def __post_init__(self) -> None:
        require_counts(patience=self.patience, processes=self.processes, nodes=self.nodes)
        if self.max_epochs != 0:
            require_counts(max_epochs=self.max_epochs)


@dataclass(frozen=True)
class History:
    """How a run went.

    Attributes:
        epochs: How many epochs ran.
        best_epoch: The epoch whose parameters were kept; 0 is the start.
        validation_loss: The loss at the start and after each epoch; empty without validation rows.
        choices: What the learner had chosen at that epoch, such as the hybrid learner's ``ridge``.
    """

    epochs: int
    best_epoch: Tensor
    validation_loss: Tensor
    choices: dict[str, Tensor]


class Procedure:
    """One learner at work on one model. No method makes the host wait for the device."""

    optimizer: Any

    def choices(self) -> dict[str, Tensor]:
        """Tensors, updated in place, that checkpoints and early stopping keep with the model."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint must hold besides the model, the optimiser and the choices."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Resume from :meth:`state_dict`."""

    def epoch(self, number: int) -> None:
        """Make one pass over the training rows; ``number`` counts from 1."""
        raise NotImplementedError


class Learner:
    """A way to fit a model to samples. It holds settings only, so one can serve many fits.

    Attributes:
        only_squared_error: Whether it minimises the squared error whatever the loss, which then
            only decides when to stop.
    """

    only_squared_error: ClassVar[bool] = False

    def start(
        self, model: nn.Module, train: Samples, validation: Samples | None, loss: Loss, seed: Any
    ) -> Procedure:
        """Prepare to train a model that is already on the samples' device."""
        raise NotImplementedError

    def fit(
        self,
        model: nn.Module,
        train: tuple[Any, Tensor],
        validation: tuple[Any, Tensor] | None = None,
        loss: Loss = mse,
        **schedule: Any,
    ) -> History:
        """Train a model, or a stack of them, in place. It ends on the device where it began.

        Args:
            model: The model.
            train: Inputs, and targets ``(rows, outputs)``. With the axis of a stack first, each of
                its models has its own.
            validation: Held-out inputs and targets, for early stopping.
            loss: What to minimise.
            **schedule: Fields of :class:`Schedule`.
        """
        from nfs_torch.learning.trainer import train_model  # Lightning takes seconds to import

        held_out = None if validation is None else as_samples(validation)
        return train_model(self, model, as_samples(train), held_out, loss, Schedule(**schedule))

    def refit(self, model: nn.Module, samples: Samples, history: History) -> None:
        """After :meth:`fit`, let the model also learn from the held-out rows, if that is safe."""


def as_samples(pair: Any) -> Samples:
    """The samples of a pair ``(inputs, targets)``, or a ``ValueError`` if it is none."""
    match pair:
        case [Tensor() | Windows() as x, Tensor() as y]:
            return Samples(x, y)
    raise ValueError(
        "a learner takes pairs of whole tensors, as in fit(model, (x, y), (x_val, y_val)); "
        "the estimators take arrays and data frames"
    )


def last_layer(model: nn.Module) -> tuple[nn.Sequential, Any]:
    """All that comes before a model's last layer, and that layer."""
    *front, layer = model if isinstance(model, nn.Sequential) else [model]
    return nn.Sequential(*front), layer


def require_finite(model: nn.Module) -> None:
    """Raise a ``ValueError`` if training has left a parameter that is NaN or infinite."""
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise ValueError("training diverged; try a lower lr or a larger ridge")


def resolve_device(name: str) -> torch.device:
    """The device that a name stands for, or a ``ValueError`` if this machine has none such."""
    name = str(name)
    if name == "cpu":
        return torch.device(name)
    # Cards are counted even where their driver is too old for this torch.
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if count and name in ("auto", "cuda"):
        return torch.device("cuda", torch.cuda.current_device())
    known = ["auto", "cpu", *(f"cuda:{i}" for i in range(count))]
    if name not in known:
        raise ValueError(f"device {name!r} is not available; choose from {', '.join(known)}")
    return torch.device("cpu" if name == "auto" else name)


def device_of(model: nn.Module) -> torch.device:
    """Where a model's parameters are."""
    return next(model.parameters()).device
