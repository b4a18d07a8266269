"""One training run: its schedule, the procedure that does the work, and its history."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from nfs_torch.checks import require_counts
from nfs_torch.features.samples import Samples

DIVERGED = "training diverged; try a lower lr or a larger ridge"

Seed = int | Sequence[int]
"""A seed, or one for each model of a stack."""


@dataclass(frozen=True)
class Schedule:
    """How long and where to train.

    Attributes:
        max_epochs: The most passes over the training rows.
        patience: How many epochs without a better validation loss end the run. The best epoch's
            parameters are kept. Without validation rows, all epochs run and the last is kept.
        device: ``"cpu"``, ``"cuda"``, ``"cuda:1"``, or ``"auto"``, which takes CUDA
            unless the fit is small.
        seed: Seeds the order of batches and any dropout.
        checkpoint: A file that receives the state every ``checkpoint_seconds`` and at the end.
            If it exists, training resumes from it.
        checkpoint_seconds: See ``checkpoint``.
        progress: Whether to show a progress bar on a terminal.
        processes: How many processes on each machine share the fit, with one GPU each if there
            are GPUs. Lightning's DDP starts them by running the script again.
        nodes: How many machines do.
        trainer: Arguments of Lightning's ``Trainer``. A logger or a callback may be given as a
            function that builds it, so that each fit has its own.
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
    trainer: Mapping[str, Any] | None = None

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
            In a stack it may be NaN after a model has stopped.
        choices: What the learner had chosen at that epoch, such as the hybrid learner's ``ridge``.
    """

    epochs: int
    best_epoch: Tensor
    validation_loss: Tensor
    choices: dict[str, Tensor]

    def of_member(self, member: int, patience: int) -> "History":
        """How the run went for one model of a stack."""
        choices = {k: (v[member] if v.ndim else v).clone() for k, v in self.choices.items()}
        if not len(self.validation_loss):
            return History(self.epochs, self.best_epoch, self.validation_loss, choices)
        best = self.best_epoch[member].clone()
        epochs = min(self.epochs, int(best) + patience)
        return History(epochs, best, self.validation_loss[: epochs + 1, member].clone(), choices)


class Procedure:
    """One learner at work on one model, or on a stack of them.

    Attributes:
        optimizer: Its torch optimiser, or ``None``.
        can_shrink: Whether it has :meth:`keep`, so that a stack's finished members can be dropped.
    """

    optimizer: Any
    can_shrink = False

    def choices(self) -> dict[str, Tensor]:
        """Tensors, updated in place, that checkpoints and early stopping keep with the model."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint must hold besides the model, the optimiser and the choices."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Resume from :meth:`state_dict`."""

    def keep(self, members: Tensor, train: Samples, validation: Samples) -> None:
        """Go on with some members of a stack. The model and these data hold only those by now."""
        raise NotImplementedError

    def repeated_work(self, number: int) -> Callable[[], None] | None:
        """Get ready for an epoch and return its work, if that launches the usual kernels.

        Such work can be recorded once as a CUDA graph and then replayed. ``None`` means that this
        epoch differs, so that :meth:`epoch` has to run it.
        """
        return None

    def epoch(self, number: int) -> None:
        """Make one pass over the training rows; ``number`` counts from 1."""
        raise NotImplementedError
