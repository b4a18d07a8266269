"""The epochs of one run: training, validating, and dropping a stack's finished members."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from nfs_torch.features.samples import Samples, evaluate
from nfs_torch.fuzzy.stacking import member_tensors, set_stack_size
from nfs_torch.learning.early_stopping import EarlyStopping
from nfs_torch.learning.graphs import Replayer, can_record
from nfs_torch.learning.procedure import History, Procedure, Schedule
from nfs_torch.model.losses import Loss

# The share of a stack still running at which the others are dropped: if they share their data, if
# they have their own to move, and if a graph must then be recorded again.
_SHRINK_SHARED, _SHRINK_OWN, _SHRINK_REPLAYED = 0.95, 0.8, 0.5
_FEWEST_WORTH_A_GRAPH = 100  # members to drop; fewer cost less than recording again
_BLIND_EPOCHS = 8  # the most that a GPU is given before the host asks who is still running


class Loop:
    """Runs a procedure epoch by epoch, and keeps each model's best parameters.

    Args:
        procedure: The learner at work.
        model: Its model.
        train: The training rows, on the model's device.
        validation: The held-out rows, if any.
        loss: What is watched on those.
        schedule: When to stop.
        is_alone: Whether no other process shares the fit.
    """

    def __init__(
        self,
        procedure: Procedure,
        model: nn.Module,
        train: Samples,
        validation: Samples | None,
        loss: Loss,
        schedule: Schedule,
        is_alone: bool,
    ) -> None:
        self.procedure, self.model, self.train, self.validation = (
            procedure,
            model,
            train,
            validation,
        )
        self.loss, self.schedule, self.choices = loss, schedule, procedure.choices()
        self.epochs = self._asked_at = 0
        self.losses: list[Tensor] = []
        self.stopping: EarlyStopping | None = None
        if validation is not None:
            self.losses.append(self._validate())
            kept = self.choices.values()
            self.stopping = EarlyStopping(model, kept, self.losses[0], schedule.patience)
        is_stack = bool(getattr(model, "stack_size", None))
        may_shrink = is_stack and procedure.can_shrink and is_alone and not schedule.checkpoint
        self._members = _Members(self) if may_shrink and self.stopping else None
        is_recordable = is_alone and can_record(model, loss, train.y.device)
        self._replayer = Replayer(procedure.optimizer) if is_recordable else None

    @property
    def is_ahead(self) -> bool:
        """Whether so many epochs have passed unseen that it is time to ask the device."""
        return self.epochs - self._asked_at >= _BLIND_EPOCHS

    def epoch(self) -> None:
        """Train and validate once more."""
        self.epochs += 1
        if self._replayer and (work := self.procedure.repeated_work(self.epochs)):
            loss = self._replayer(lambda: self._watched(work))
        else:
            loss = self._watched(lambda: self.procedure.epoch(self.epochs))
        if loss is not None:
            self.losses.append(self._members.spread(loss) if self._members else loss.clone())

    def finished(self, ask: bool) -> bool:
        """Whether the run is over. Only if ``ask`` is set does this wait for the device."""
        if self.epochs >= self.schedule.max_epochs:
            return True
        if not ask or self.stopping is None:
            return False
        self._asked_at, running = self.epochs, self.stopping.running()
        count = int(running.sum())
        most = running.numel() * (_SHRINK_OWN if self.train.y.ndim == 3 else _SHRINK_SHARED)
        if self._replayer and self._replayer.is_replaying:
            most = min(running.numel() * _SHRINK_REPLAYED, running.numel() - _FEWEST_WORTH_A_GRAPH)
        if self._members and 0 < count <= most:
            self._replayer = self._replayer and Replayer(self.procedure.optimizer)
            self._members.keep(running.nonzero()[:, 0])
        return not count

    def end(self) -> History:
        """Put the best parameters into the model, and say how the run went."""
        epochs, best_epoch, losses = self.epochs, torch.tensor(self.epochs), torch.empty(0)
        if stopping := self.stopping:
            if self._members:
                self._members.bring_back()
            stopping.restore()
            best_epoch = stopping.best_epoch.cpu()
            epochs = min(
                epochs, int(best_epoch.max()) + stopping.patience
            )  # a GPU runs on a little
            losses = torch.stack(self.losses[: epochs + 1]).cpu()
        self.model.zero_grad()
        self._members = self._replayer = None  # a cycle, which would keep a GPU's memory
        return History(epochs, best_epoch, losses, {k: v.cpu() for k, v in self.choices.items()})

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint must hold besides the model and the optimiser."""
        return {
            "epochs": self.epochs,
            "losses": self.losses and torch.stack(self.losses),
            "choices": self.choices,
            "procedure": self.procedure.state_dict(),
            "stopping": self.stopping and self.stopping.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Resume from :meth:`state_dict`."""
        self.epochs = state["epochs"]
        self.procedure.load_state_dict(state["procedure"])
        for name, choice in self.choices.items():
            choice.copy_(state["choices"][name])
        if self.stopping:
            self.stopping.load_state_dict(state["stopping"])
            self.losses = list(state["losses"].to(self.train.y.device))

    def _watched(self, work: Callable[[], None]) -> Tensor | None:
        work()
        if self.stopping is None:
            return None
        self.stopping.update(loss := self._validate())
        return loss

    def _validate(self) -> Tensor:
        assert self.validation is not None
        output = evaluate(self.model.eval(), self.validation.x)
        self.model.train()
        return self.loss(output, self.validation.y)


class _Members:
    """Takes finished members out of every tensor of a run, and puts them back at its end."""

    def __init__(self, loop: Loop) -> None:
        assert loop.stopping
        self.loop, stopping = loop, loop.stopping
        self.size = len(stopping.best_loss)
        self.places = torch.arange(self.size, device=stopping.best_loss.device)
        tensors = member_tensors(loop.model).values(), stopping.live, stopping.best
        every = [t for part in tensors for t in part] + [stopping.best_loss, stopping.best_epoch]
        self.tensors = list({id(tensor): tensor for tensor in every}.values())
        self.whole = [tensor.detach().clone() for tensor in self.tensors]

    def keep(self, members: Tensor) -> None:
        """Go on with these members only."""
        loop = self.loop
        assert loop.validation
        self._note()
        self.places = self.places[members]
        self._resize([tensor.detach()[members] for tensor in self.tensors])
        loop.train, loop.validation = (s.of_members(members) for s in (loop.train, loop.validation))
        loop.procedure.keep(members, loop.train, loop.validation)

    def bring_back(self) -> None:
        """Make the stack whole again."""
        self._note()
        self._resize(self.whole)

    def spread(self, values: Tensor) -> Tensor:
        """Values of the running members in their places among all, with NaN for the others."""
        return values.new_full((self.size,), torch.nan).index_copy_(0, self.places, values)

    def _note(self) -> None:
        for whole, tensor in zip(self.whole, self.tensors, strict=True):
            whole.index_copy_(0, self.places, tensor.detach())

    def _resize(self, values: list[Tensor]) -> None:
        for tensor, value in zip(self.tensors, values, strict=True):
            tensor.grad, tensor.data = None, value
        set_stack_size(self.loop.model, len(values[0]))
