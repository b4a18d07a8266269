"""Jang's hybrid rule: least squares for the consequents, backpropagation for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from nfs_torch.features.samples import Samples, evaluate
from nfs_torch.fuzzy import TSK
from nfs_torch.fuzzy.numerics import rows_per_chunk
from nfs_torch.learning.learner import History, Learner, Procedure, Seed, device_of, last_layer
from nfs_torch.learning.learners.gradient import OptimizerChoice, make_optimizer, seed_epoch
from nfs_torch.learning.ranks import RANKS
from nfs_torch.learning.solvers.least_squares import ConsequentFit, Scales
from nfs_torch.model.losses import Loss

_CHEAP_CHOICE = 400  # unknowns; choosing the ridge costs about fifteen solves


@dataclass(frozen=True)
class Hybrid(Learner):
    """Each epoch takes one full-batch step on the sets and then solves for the consequents.

    It minimises the squared error of a TSK or ANFIS layer, alone or last in an ``nn.Sequential``.
    Rows with a missing target are left out. For a stack, ``lr`` and ``ridge`` may hold a number for
    each model.

    Attributes:
        lr: The learning rate of the sets.
        ridge: The penalty per row on a rule's departure from the global linear model. ``"auto"``
            chooses it by leave-one-out and validation error, anew at epochs 4, 16, 64 and so on
            (from 64 on for more than 400 coefficients).
        optimizer: As for :class:`Gradient`.
        weighted: Whether rows count in inverse proportion to their estimated error variance, so
            that a few floods do not decide every rule. ``None`` means only in a forecaster.

    Example:
        >>> from nfs_torch import ANFIS
        >>> x = torch.linspace(-2, 2, 200)[:, None]
        >>> layer = ANFIS(1, n_sets=4)
        >>> _ = Hybrid().fit(layer, (x, x.sin()), max_epochs=10)
        >>> bool((layer(x) - x.sin()).abs().max() < 0.01)
        True
    """

    lr: float | Sequence[float] = 0.05
    ridge: float | Sequence[float] | str = "auto"
    optimizer: OptimizerChoice = "adam"
    weighted: bool | None = None
    only_squared_error: ClassVar[bool] = True

    def start(
        self, model: nn.Module, train: Samples, validation: Samples | None, loss: Loss, seed: Seed
    ) -> Procedure:
        return _Alternation(self, model, train, validation, seed)

    def refit(self, model: nn.Module, samples: Samples, history: History) -> None:
        front, layer = _split(model)
        x, y = samples.to(device_of(layer)).complete()
        data = evaluate(front, x), y
        ridges = {name: ridge.to(y.device) for name, ridge in history.choices.items()}
        fit = ConsequentFit(layer, data, None, ridges["linear_ridge"])
        if self.weighted:
            fit = ConsequentFit(layer, data, None, ridges["linear_ridge"], fit.variance_scales())
        fit.solve(ridges["ridge"])


class _Alternation(Procedure):
    def __init__(
        self,
        settings: Hybrid,
        model: nn.Module,
        train: Samples,
        validation: Samples | None,
        seed: Seed,
    ) -> None:
        front, layer = _split(model)
        self.fixed_ridge = as_ridge(settings.ridge, train.y.device)
        self.model, self.front, self.layer, self.seed = model, front, layer, seed
        self.train, self.validation = train.complete(), validation
        solved = layer.consequent.coefficients
        self.parameters = [p for p in model.parameters() if p.requires_grad and p is not solved]
        self.optimizer = make_optimizer(settings.optimizer, self.parameters, settings.lr)
        self.front_learns = any(p.requires_grad for p in self.front.parameters())
        width = (layer.antecedent.scratch + layer.in_features) * (layer.stack_size or 1)
        self.scales: Scales | None = None
        self.fit = self._prepare(None)
        if settings.weighted:
            self.scales = self.fit.variance_scales()
            self.fit = self._prepare(None)
        self.ranks, self.count = RANKS.get(), self.train.rows * train.y.shape[-1]
        own, size = self.ranks.share(self.train.rows), 4 * rows_per_chunk(train.y, width)
        self.batches = self.train.take(own).batches(size)
        self.batch_scales: Sequence[Tensor | None] = [None] * len(self.batches)
        if self.scales:
            self.batch_scales = self.scales[0][..., own].mT.to(train.y.dtype).split(size, -2)
        ridge = self.fit.solve(self.fixed_ridge)
        each = solved.shape[:-3]
        self.ridge = ridge.expand(each).clone()
        self.linear_ridge = self.fit.linear.ridge.clone()

    def choices(self) -> dict[str, Tensor]:
        return {"ridge": self.ridge, "linear_ridge": self.linear_ridge}

    def epoch(self, number: int) -> None:
        if self.front_learns:
            seed_epoch(self.seed, number, self.train.y.device)
        if self.parameters:
            self.optimizer.step(self._backward)
        first = 4 if self.fit.unknowns <= _CHEAP_CHOICE else 64
        choose = number >= first and number.bit_count() == 1 and number.bit_length() % 2 == 1
        if self.front_learns:
            self.fit = self._prepare(None if choose else self.linear_ridge)
            self.linear_ridge.copy_(self.fit.linear.ridge)
        self.ridge.copy_(self.fit.solve(self.fixed_ridge if choose else self.ridge))

    def _prepare(self, linear_ridge: Tensor | None) -> ConsequentFit:
        def encoded(samples: Samples) -> Samples:
            return Samples(evaluate(self.front, samples.x, 2**20), samples.y)

        held_out = encoded(self.validation) if self.validation and linear_ridge is None else None
        return ConsequentFit.on(
            self.layer, encoded(self.train), held_out, linear_ridge, self.scales
        )

    def _backward(self) -> Any:
        for parameter in self.parameters:
            parameter.grad = None
        total: Any = None
        for batch, scales in zip(self.batches, self.batch_scales, strict=True):
            errors = self.model(batch.x) - batch.y
            loss = (errors if scales is None else errors * scales).square().sum() / self.count
            loss.backward(inputs=self.parameters)
            total = loss.detach() if total is None else total + loss.detach()
        self.ranks.sum_gradients(self.parameters)
        return self.ranks.sum(total)


def _split(model: nn.Module) -> tuple[nn.Sequential, TSK]:
    front, layer = last_layer(model)
    if not isinstance(layer, TSK):
        raise ValueError(
            f"the hybrid learner needs a TSK or ANFIS layer, not {type(layer).__name__}; "
            "use the gradient learner"
        )
    return front, layer


def as_ridge(ridge: float | Sequence[float] | str, device: torch.device) -> Tensor | None:
    """A learner's ``ridge`` setting as a tensor, or ``None`` for ``"auto"``."""
    if isinstance(ridge, str) and ridge == "auto":
        return None
    values = torch.tensor(torch.nan if isinstance(ridge, str) else ridge, dtype=torch.float64)
    if not (values.isfinite() & (values >= 0)).all():
        raise ValueError(f"ridge must be 'auto' or a number of at least 0, got {ridge!r}")
    return values.clamp_min(1e-13).to(device)
