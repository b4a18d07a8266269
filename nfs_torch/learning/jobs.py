"""Fits that wait to be run, so that those of one shape can run as a stack."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from nfs_torch.features.samples import Samples
from nfs_torch.fuzzy.stacking import members_per_chunk, stack, structure
from nfs_torch.fuzzy.system import FuzzySystem
from nfs_torch.learning.learner import (
    History,
    Learner,
    Schedule,
    last_layer,
    require_finite,
    resolve_device,
)
from nfs_torch.learning.learners.gradient import STACKABLE, Gradient
from nfs_torch.learning.learners.hybrid import Hybrid
from nfs_torch.model.losses import Loss


@dataclass(frozen=True)
class Job:
    """The arguments of one :meth:`Learner.fit`.

    Attributes:
        loss_key: Equal for two jobs only if their losses are the same function.
        during: Gives a context for the last layer, or for its stack, to train in.
    """

    learner: Any
    model: Any
    train: Samples
    validation: Samples | None
    loss: Loss
    schedule: dict[str, Any]
    loss_key: Hashable = None
    during: Callable[[Any], AbstractContextManager] = nullcontext

    def run(self) -> History:
        """Fit the model alone."""
        data: Any = self.train, self.validation
        with self.during(last_layer(self.model)[1]):
            return self.learner.fit(self.model, *data, self.loss, **self.schedule)

    def kind(self) -> Hashable:
        """What the jobs of one stack share: all but their values, data, rate, ridge and seed."""
        if not can_stack(self.learner, self.model) or self.schedule.get("checkpoint"):
            return id(self)
        learner = replace(self.learner, **dict.fromkeys(_own_settings(self.learner)))
        data = [
            (part.x.shape, part.y.shape, part.y.dtype, _gaps(part) * isinstance(learner, Hybrid))
            for part in filter(None, (self.train, self.validation))
        ]
        frozen = [p.requires_grad for p in self.model.parameters()]
        shared = learner, self.schedule | {"seed": None}, data, structure(self.model), frozen
        return repr(shared), self.loss_key or self.loss, self.during


def can_stack(learner: Learner, model: nn.Module) -> bool:
    """Whether this learner can train such a model in a stack, with the same result as alone."""
    return (
        type(learner) in (Gradient, Hybrid)
        and str(getattr(learner, "optimizer", "")).lower() in STACKABLE
        and isinstance(model, FuzzySystem)
        and not model._forward_pre_hooks  # a stack would run the first member's on all
    )


def run_together(jobs: Sequence[Job]) -> list[History | Exception]:
    """Run jobs in as few stacks as suit the device. Each gets its history, or its own error."""
    kinds = defaultdict(list)
    outcomes: dict[int, History | Exception] = {}
    for job in jobs:
        kinds[job.kind()].append(job)
    for alike in kinds.values():
        count = -(-len(alike) // _stack_size(alike[0])) if alike[1:] else 1
        for group in (alike[start::count] for start in range(count)):
            outcomes.update(zip(map(id, group), _attempt(group), strict=True))
    return [outcomes[id(job)] for job in jobs]


def _stack_size(job: Job) -> int:
    device = resolve_device(job.schedule.get("device", "auto"))
    width = job.model.n_rules
    if isinstance(job.learner, Hybrid):  # many rules need more for the Gram matrix than for rows
        unknowns = width * (job.model.in_features + 1)
        width = max(width, min(unknowns, job.train.rows) ** 2 // job.train.rows)
    return members_per_chunk(torch.empty(0, device=device), job.train.rows * width)


def _attempt(jobs: list[Job]) -> list[History | Exception]:
    """Run one stack. If it fails as a whole, halve it until the job at fault stands alone."""
    try:
        return _run_stack(jobs) if jobs[1:] else [jobs[0].run()]
    except Exception as error:
        if not jobs[1:]:
            return [error]
    return _attempt(jobs[: len(jobs) // 2]) + _attempt(jobs[len(jobs) // 2 :])


def _run_stack(jobs: list[Job]) -> list[History | Exception]:
    first, models = jobs[0], stack([job.model for job in jobs])
    own = {name: [getattr(j.learner, name) for j in jobs] for name in _own_settings(first.learner)}
    train = _stacked([job.train for job in jobs])
    validation = first.validation and _stacked([job.validation for job in jobs])
    schedule: dict[str, Any] = first.schedule | {
        "seed": [job.schedule.get("seed", 0) for job in jobs]
    }
    learner = replace(first.learner, **own)
    history = Job(
        learner, models, train, validation, first.loss, schedule, during=first.during
    ).run()
    state, patience = models.state_dict(), Schedule(**schedule).patience
    outcomes: list[History | Exception] = []
    for number, job in enumerate(jobs):
        for name, value in job.model.state_dict().items():
            if value.is_floating_point():
                value.copy_(state[name][number])
        try:
            require_finite(job.model)
            outcomes.append(_member(history, number, patience))
        except ValueError as error:
            outcomes.append(error)
    return outcomes


def _member(history: History, number: int, patience: int) -> History:
    choices = {name: values[number].clone() for name, values in history.choices.items()}
    if not len(history.validation_loss):
        return replace(history, choices=choices)
    best = history.best_epoch[number].clone()
    epochs = min(history.epochs, int(best) + patience)
    return History(epochs, best, history.validation_loss[: epochs + 1, number].clone(), choices)


def _own_settings(learner: Learner) -> list[str]:
    return ["lr"] if isinstance(getattr(learner, "ridge", "auto"), str) else ["lr", "ridge"]


def _stacked(each: list[Any]) -> Samples:
    return Samples(*(torch.stack(parts) for parts in zip(*each, strict=True)))


def _gaps(samples: Samples) -> bytes:
    return hashlib.sha256(samples.y.isnan().any(-1).cpu().numpy().data).digest()
