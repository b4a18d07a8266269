"""Runs any learner under Lightning, with early stopping, checkpoints and a progress bar.

Lightning spends about a millisecond on a step, which is more than a whole epoch of a small fuzzy
model. So one of its steps is a *round* of as many epochs as fit in a tenth of a second.
"""

import hashlib
import logging
import re
import signal
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from torch import nn

from nfs_torch.devices import device_of
from nfs_torch.features.samples import Samples, Windows
from nfs_torch.learning.loop import Loop
from nfs_torch.learning.procedure import DIVERGED, History, Schedule
from nfs_torch.learning.ranks import RANKS, Ranks
from nfs_torch.model.losses import Loss
from nfs_torch.version import __version__

_ROUND_SECONDS = 0.1


def train_model(
    learner: Any,
    model: nn.Module,
    train: Samples,
    validation: Samples | None,
    loss: Loss,
    schedule: Schedule,
    device: torch.device,
) -> History:
    """See :meth:`~nfs_torch.learning.Learner.fit`."""
    for samples in filter(None, (train, validation)):
        _check(samples)
    home, was_training = device_of(model), model.training
    checkpoint = None if schedule.checkpoint is None else Path(schedule.checkpoint)
    identity = None
    if checkpoint:
        loss_name = getattr(getattr(loss, "__self__", None), "point_loss", ""), loss
        settings = learner, model, loss_name, schedule.patience, schedule.seed, __version__
        identity = _fingerprint(settings, train, validation)
    with ExitStack() as exits:
        exits.callback(lambda: model.to(home).train(was_training))
        gpus = range(torch.cuda.device_count() if device.type == "cuda" else 0)
        exits.enter_context(torch.random.fork_rng(gpus))
        if gpus:  # Lightning leaves its own device as the current one
            exits.enter_context(torch.cuda.device(device))
        exits.enter_context(torch.enable_grad())
        exits.enter_context(torch.autocast(device.type, enabled=False))
        exits.enter_context(_quiet_lightning())
        exits.callback(RANKS.reset, RANKS.set(Ranks()))
        run = _Run(learner, model, train, validation, loss, schedule, identity)
        if schedule.progress:
            run.bar = exits.enter_context(_progress_bar())
            run.bar.add_task("training", total=schedule.max_epochs)
        trainer = Trainer(max_epochs=-1, barebones=True, **_placement(device, schedule))
        resume = checkpoint if checkpoint and checkpoint.exists() else None
        interrupt = signal.getsignal(signal.SIGINT)
        try:
            trainer.fit(run, [0], ckpt_path=resume, weights_only=True)
        except SystemExit as stop:
            if isinstance(stop, SIGTERMException):
                raise SystemExit(128 + signal.SIGTERM) from None
            # Lightning answers Ctrl-C by ignoring further ones and ending the interpreter.
            signal.signal(signal.SIGINT, interrupt)
            raise KeyboardInterrupt from None
    del (
        run.loop,
        run.samples,
        run.validation,
    )  # Lightning's reference cycles would keep its copies of the data alive
    is_stack = getattr(model, "stack_size", None)  # in which one failure must spoil no other
    if not (is_stack or all(parameter.isfinite().all() for parameter in model.parameters())):
        raise ValueError(DIVERGED)
    return run.history


def _placement(device: torch.device, schedule: Schedule) -> dict[str, Any]:
    if schedule.processes * schedule.nodes > 1:
        shared = {"devices": schedule.processes, "num_nodes": schedule.nodes}
        return {"accelerator": device.type, "strategy": _Summing(), **shared}
    return {
        "accelerator": device.type,
        "devices": 1 if device.index is None else [device.index],
        "plugins": [LightningEnvironment()],  # one process, even inside a SLURM job
    }


class _Summing(DDPStrategy):
    """DDP without its wrapper, which allows one backward pass a step. Learners sum their own."""

    def configure_ddp(self) -> None:
        pass


class _Run(LightningModule):
    def __init__(
        self,
        learner: Any,
        model: nn.Module,
        train: Samples,
        validation: Samples | None,
        loss: Loss,
        schedule: Schedule,
        identity: str | None,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.learner, self.model, self.samples, self.validation = learner, model, train, validation
        self.loss, self.schedule, self.identity = loss, schedule, identity
        self.bar: Progress | None = None
        self.saved_at = time.monotonic()

    def setup(self, stage: str) -> None:
        device, schedule = self.trainer.strategy.root_device, self.schedule
        self.model.to(device).train()
        self.ranks = Ranks(self.trainer.global_rank, self.trainer.world_size)
        RANKS.set(self.ranks)
        if self.ranks.size > 1:
            for tensor in self.model.state_dict().values():
                torch.distributed.broadcast(tensor, 0)
        data = self.samples.to(device), self.validation and self.validation.to(device)
        procedure = self.learner.start(self.model, *data, self.loss, schedule.seed)
        is_alone = self.ranks.size == 1
        self.loop = Loop(procedure, self.model, *data, self.loss, schedule, is_alone)

    def configure_optimizers(self) -> Any:
        return self.loop.procedure.optimizer

    def training_step(self, batch: Any) -> None:
        deadline, loop = time.monotonic() + _ROUND_SECONDS, self.loop
        can_ask = self.device.type == "cpu"  # elsewhere, asking whether to stop would stall
        finished = self._in_any_process(loop.finished(ask=True))
        while not finished:
            loop.epoch()
            is_late = self._in_any_process(time.monotonic() > deadline)
            finished = self._in_any_process(loop.finished(can_ask or is_late or loop.is_ahead))
            if is_late:
                break
        self.trainer.should_stop = finished
        if self.bar:
            best = f", best loss {loop.stopping.best_loss.mean():.4g}" if loop.stopping else ""
            self.bar.update(
                self.bar.task_ids[0], completed=loop.epochs, description="training" + best
            )

    def on_train_epoch_end(self) -> None:
        due = time.monotonic() - self.saved_at >= self.schedule.checkpoint_seconds
        path = self.schedule.checkpoint
        if path is not None and self._in_any_process(due or self.trainer.should_stop):
            self.trainer.save_checkpoint(path, weights_only=False)
            self.saved_at = time.monotonic()

    def on_train_end(self) -> None:
        self.history = self.loop.end()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["run"] = {"identity": self.identity, **self.loop.state_dict()}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        state = checkpoint.get("run", {})
        if state.get("identity") != self.identity:
            raise ValueError(
                f"{self.schedule.checkpoint} is from other data, another model or other settings; "
                "delete it or name another checkpoint"
            )
        self.loop.load_state_dict(state)

    def _in_any_process(self, flag: bool) -> bool:
        """True if the flag is set in any process. All must act alike, or they would deadlock."""
        if self.ranks.size == 1:
            return flag
        return bool(self.ranks.sum(torch.tensor(int(flag), device=self.device)))


def _check(samples: Samples) -> None:
    x, y = samples
    values = x.series if isinstance(x, Windows) else x
    # A sum is finite only if all its terms are, and it needs no memory.
    bad = ~values.sum(list(range(values.ndim - 1))).isfinite()
    if bad.any():
        raise ValueError(f"input column {int(bad.nonzero()[0])} holds NaN or infinity")
    if y.isinf().any():
        raise ValueError("the targets hold infinity")
    if y.isnan().all():
        raise ValueError("all of the training or validation targets are missing")


def _fingerprint(settings: object, train: Samples, validation: Samples | None) -> str:
    """Tells whether a checkpoint belongs to this run."""
    digest = hashlib.sha256(re.sub(r"0x[0-9a-f]+", "", repr(settings)).encode())
    for x, y in filter(None, (train, validation)):
        for tensor in (x.series, x.ends, y) if isinstance(x, Windows) else (x, y):
            digest.update(tensor.detach().cpu().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Silence Lightning's hints, which concern a trainer that the user never sees."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            warnings.filterwarnings("ignore", message=".*LeafSpec")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
