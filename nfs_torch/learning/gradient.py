"""Backpropagation through every parameter."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from nfs_torch.features.samples import Samples
from nfs_torch.fuzzy.numerics import choose, require_counts
from nfs_torch.learning.learner import Learner, Procedure
from nfs_torch.learning.losses import Loss

OptimizerChoice = str | Callable[..., torch.optim.Optimizer]

_OPTIMIZERS = {
    name.lower(): value
    for name, value in vars(torch.optim).items()
    if isinstance(value, type) and torch.optim.Optimizer in value.__mro__[1:]
}


def make_optimizer(
    choice: OptimizerChoice, parameters: Iterable[Tensor], lr: float, **options: Any
) -> torch.optim.Optimizer:
    """A torch optimiser from its name, in any case, or from its class or a partial of that."""
    if not lr > 0:
        raise ValueError(f"lr must be positive, got {lr!r}")
    parameters = list(parameters)
    build = choose("optimizer", choice.lower(), _OPTIMIZERS) if isinstance(choice, str) else choice
    if build in (torch.optim.Adam, torch.optim.AdamW) and not any(p.is_meta for p in parameters):
        options["fused"] = True
    return build([{"params": parameters}], lr=lr, **options)


@dataclass(frozen=True)
class Gradient(Learner):
    """Mini-batch training with any torch optimiser.

    Attributes:
        optimizer: The name of a class in ``torch.optim``, or a function of the parameters and
            ``lr`` that returns an optimiser.
        lr: The learning rate.
        batch_size: The rows in a step, or ``None`` for all.
        weight_decay: Passed to the optimiser unless it is 0.
        clip: The greatest norm of the gradient, or ``None``.

    Example:
        >>> from nfs_torch import TSK
        >>> x = torch.linspace(-2, 2, 200)[:, None]
        >>> layer = TSK(1)
        >>> Gradient(lr=0.03).fit(layer, (x, x.sin()), max_epochs=100).epochs
        100
    """

    optimizer: OptimizerChoice = "adam"
    lr: float = 0.01
    batch_size: int | None = 128
    weight_decay: float = 0.0
    clip: float | None = None

    def start(
        self, model: nn.Module, train: Samples, validation: Samples | None, loss: Loss, seed: int
    ) -> Procedure:
        return _Descent(self, model, train, loss, seed)


class _Descent(Procedure):
    def __init__(
        self, settings: Gradient, model: nn.Module, train: Samples, loss: Loss, seed: int
    ) -> None:
        self.model, self.train, self.loss, self.seed = model, train, loss, seed
        self.clip = settings.clip
        self.size = len(train.y) if settings.batch_size is None else settings.batch_size
        require_counts(batch_size=self.size)
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        decay = {"weight_decay": settings.weight_decay} if settings.weight_decay else {}
        self.optimizer = make_optimizer(settings.optimizer, self.parameters, settings.lr, **decay)

    def epoch(self, number: int) -> None:
        # Seeding each epoch afresh makes a resumed run the same as an unbroken one.
        torch.manual_seed((self.seed * 1_000_003 + number) % 2**32)
        rows = len(self.train.y)
        if self.size >= rows:
            self._step(self.train)
            return
        order = torch.randperm(rows, device=self.train.y.device)
        for batch in order.tensor_split(-(-rows // self.size)):
            self._step(self.train.take(batch))

    def _step(self, batch: Samples) -> None:
        def closure() -> Any:
            self.optimizer.zero_grad()
            loss = self.loss(self.model(batch.x), batch.y).sum()
            if not loss.requires_grad:
                raise ValueError(
                    "the model's output has no gradient; the bisector and the maxima defuzzify "
                    "for inference only, so train with the centroid"
                )
            loss.backward()
            if self.clip is not None:
                nn.utils.clip_grad_norm_(self.parameters, self.clip)
            return loss.detach()

        self.optimizer.step(closure)
