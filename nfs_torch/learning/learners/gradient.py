"""Backpropagation through every parameter."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from nfs_torch.checks import choose, require_counts
from nfs_torch.features.samples import Samples
from nfs_torch.learning.learner import Learner, Procedure, Seed
from nfs_torch.learning.ranks import RANKS
from nfs_torch.model.losses import Loss, mse, unmasked_mse

OptimizerChoice = str | Callable[..., torch.optim.Optimizer]

_OPTIMIZERS = {
    name.lower(): value
    for name, value in vars(torch.optim).items()
    if isinstance(value, type) and torch.optim.Optimizer in value.__mro__[1:]
}

STACKABLE = ("adadelta", "adagrad", "adam", "adamax", "adamw", "nadam", "radam", "rmsprop", "sgd")
"""Optimisers that treat each number alone and step in proportion to ``lr``."""


def make_optimizer(
    choice: OptimizerChoice,
    parameters: Iterable[Tensor],
    lr: float | Sequence[float],
    **options: Any,
) -> torch.optim.Optimizer:
    """A torch optimiser from its name, in any case, or from its class or a partial of that.

    With a rate for each model of a stack, it steps at the least and lengthens the others' steps.
    """
    rates = torch.tensor(lr, dtype=torch.float64)
    if not (rates.isfinite() & (rates > 0)).all():
        raise ValueError(f"lr must be positive, got {lr!r}")
    parameters = list(parameters)
    build = choose("optimizer", choice.lower(), _OPTIMIZERS) if isinstance(choice, str) else choice
    if build in (torch.optim.Adam, torch.optim.AdamW) and not any(p.is_meta for p in parameters):
        options["fused"] = True
    optimizer = build([{"params": parameters}], lr=float(rates.min()), **options)
    if rates.ndim and parameters:
        if str(choice).lower() not in STACKABLE or {len(p) for p in parameters} != {len(rates)}:
            raise ValueError(f"several rates need a stack of as many models and one of {STACKABLE}")
        _scale_steps(optimizer, parameters, (rates / rates.min()).to(parameters[0]))
    return optimizer


def _scale_steps(optimizer: torch.optim.Optimizer, parameters: list[Tensor], by: Tensor) -> None:
    before: list[Tensor] = []

    def remember(*_: Any) -> None:
        before[:] = [p.detach().clone() for p in parameters]

    def rescale(*_: Any) -> None:
        for old, new in zip(before, parameters, strict=True):
            torch.lerp(old, new.detach(), _per_model(by, old), out=new.detach())

    optimizer.register_step_pre_hook(remember)
    optimizer.register_step_post_hook(rescale)


def _per_model(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))


def seed_epoch(seed: Seed, number: int, device: torch.device) -> None:
    """Seed any dropout afresh, which makes a resumed run the same as an unbroken one."""
    first = seed[0] if isinstance(seed, Sequence) else seed
    value = int(first * 1_000_003 + number) % 2**32
    torch.default_generator.manual_seed(value)
    if device.type == "cuda":
        torch.cuda.manual_seed(value)


def shuffled(rows: int, seeds: Tensor, number: int) -> Tensor:
    """An order of the rows for each seed in epoch ``number``, ``(*seeds.shape, rows)``.

    Sorting a hash gives a model the same batches alone, in a stack and on any device.
    """

    def mixed(keys: Tensor) -> Tensor:
        for _ in range(2):
            keys = (keys ^ (keys >> 16)) * 0x45D9F3B & 0xFFFFFFFF
        return keys

    start = mixed(mixed(seeds & 0xFFFFFFFF) + number).unsqueeze(-1)
    return mixed(start + torch.arange(rows, device=seeds.device)).argsort()


@dataclass(frozen=True)
class Gradient(Learner):
    """Mini-batch training with any torch optimiser.

    Attributes:
        optimizer: The name of a class in ``torch.optim``, or a function of the parameters and
            ``lr`` that returns an optimiser.
        lr: The learning rate, or one for each model of a stack.
        batch_size: The rows in a step, or ``None`` for all.
        weight_decay: Passed to the optimiser unless it is 0.
        clip: The greatest norm of a model's gradient, or ``None``.

    Example:
        >>> from nfs_torch import TSK
        >>> x = torch.linspace(-2, 2, 200)[:, None]
        >>> layer = TSK(1)
        >>> Gradient(lr=0.03).fit(layer, (x, x.sin()), max_epochs=100).epochs
        100
    """

    optimizer: OptimizerChoice = "adam"
    lr: float | Sequence[float] = 0.01
    batch_size: int | None = 128
    weight_decay: float = 0.0
    clip: float | None = None

    def start(
        self, model: nn.Module, train: Samples, validation: Samples | None, loss: Loss, seed: Seed
    ) -> Procedure:
        return _Descent(self, model, train, loss, seed)


class _Descent(Procedure):
    def __init__(
        self, settings: Gradient, model: nn.Module, train: Samples, loss: Loss, seed: Seed
    ) -> None:
        self.model, self.train, self.loss, self.seed = model, train, loss, seed
        if loss is mse and not (train.y.is_meta or train.y.isnan().any()):
            self.loss = unmasked_mse
        self.clip, self.ranks = settings.clip, RANKS.get()
        if self.clip is not None and not self.clip > 0:
            raise ValueError(f"clip must be positive, got {self.clip!r}")
        self.seeds = torch.tensor(seed, device=train.y.device)
        self.size = train.rows if settings.batch_size is None else settings.batch_size
        require_counts(batch_size=self.size)
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        decay = {"weight_decay": settings.weight_decay} if settings.weight_decay else {}
        self.optimizer = make_optimizer(settings.optimizer, self.parameters, settings.lr, **decay)

    def epoch(self, number: int) -> None:
        seed_epoch(self.seed, number, self.train.y.device)
        rows = self.train.rows
        if self.size >= rows:
            self._step(self.train)
            return
        for batch in shuffled(rows, self.seeds, number).tensor_split(-(-rows // self.size), -1):
            self._step(self.train.take(batch))

    def _step(self, batch: Samples) -> None:
        def closure() -> Any:
            for parameter in self.parameters:
                parameter.grad = None
            loss = self._own_loss(batch).sum()
            if not loss.requires_grad:
                raise ValueError(
                    "the model's output has no gradient; the bisector and the maxima defuzzify "
                    "for inference only, so train with the centroid"
                )
            loss.backward()
            self.ranks.sum_gradients(self.parameters)
            if self.clip is not None:
                self._clip(self.clip)
            return self.ranks.sum(loss.detach())

        self.optimizer.step(closure)

    def _own_loss(self, batch: Samples) -> Tensor:
        """This process's part of the batch's loss."""
        if self.ranks.size == 1:
            return self.loss(self.model(batch.x), batch.y)
        own = batch.take(self.ranks.share(batch.rows))
        known, all_known = (part.y.isfinite().sum((-2, -1)) for part in (own, batch))
        return self.loss(self.model(own.x), own.y) * known / all_known.clamp_min(1)

    def _clip(self, most: float) -> None:
        """As ``clip_grad_norm_`` does, but in a third of its time and for each model of a stack."""
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        models = getattr(self.model, "stack_size", None)
        norms = torch.cat([g.reshape(models or 1, -1) for g in gradients], 1).norm(dim=1)
        factors = norms.add_(1e-6).reciprocal_().mul_(most).clamp_max_(1)
        if not models:
            torch._foreach_mul_(gradients, factors[0])
            return
        for gradient in gradients:
            gradient.mul_(_per_model(factors, gradient))
