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
from lightning.pytorch.utilities.exceptions import SIGTERMException
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from torch import Tensor, nn

from nfs_torch.features.samples import Samples, Windows, evaluate
from nfs_torch.learning.early_stopping import EarlyStopping
from nfs_torch.learning.learner import History, Learner, Schedule, resolve_device
from nfs_torch.learning.losses import Loss

_ROUND_SECONDS = 0.1


def train_model(
    learner: Learner,
    model: nn.Module,
    train: Samples,
    validation: Samples | None,
    loss: Loss,
    schedule: Schedule,
) -> History:
    """See :meth:`Learner.fit`."""
    for samples in filter(None, (train, validation)):
        _check(samples)
    device, home, was_training = resolve_device(schedule.device), _device_of(model), model.training
    checkpoint = None if schedule.checkpoint is None else Path(schedule.checkpoint)
    identity = checkpoint and _fingerprint(learner, model, train, validation, schedule.patience)
    with ExitStack() as exits:
        exits.callback(lambda: model.to(home).train(was_training))
        exits.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
        exits.enter_context(torch.enable_grad())
        exits.enter_context(torch.autocast(device.type, enabled=False))
        exits.enter_context(_quiet_lightning())
        model.to(device)
        train, validation = train.to(device), validation and validation.to(device)
        run = _Run(learner, model, train, validation, loss, schedule, identity)
        if schedule.progress:
            run.bar = exits.enter_context(_progress_bar())
            run.bar.add_task("training", total=schedule.max_epochs)
        trainer = Trainer(
            accelerator=device.type,
            devices=1 if device.index is None else [device.index],
            max_epochs=-1,
            barebones=True,
            plugins=[LightningEnvironment()],  # one process, even inside a SLURM job
        )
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
    return run.history


class _Run(LightningModule):
    def __init__(
        self,
        learner: Learner,
        model: nn.Module,
        train: Samples,
        validation: Samples | None,
        loss: Loss,
        schedule: Schedule,
        identity: str | None,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.model, self.validation, self.loss = model, validation, loss
        self.schedule, self.identity = schedule, identity
        self.procedure = learner.start(model.train(), train, validation, loss, schedule.seed)
        self.choices = self.procedure.choices()
        self.stopping = None
        if validation is not None:
            kept = self.choices.values()
            self.stopping = EarlyStopping(model, kept, self._validate(), schedule.patience)
        self.epochs = 0
        self.bar: Progress | None = None
        self.saved_at = time.monotonic()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.procedure.optimizer

    def training_step(self, batch: Any) -> None:
        deadline = time.monotonic() + _ROUND_SECONDS
        can_ask = self.device.type == "cpu"  # elsewhere, asking whether to stop would stall
        finished = self._finished(True)
        while not finished:
            self.epochs += 1
            self.procedure.epoch(self.epochs)
            if self.stopping:
                self.stopping.update(self._validate())
            last = time.monotonic() > deadline
            finished = self._finished(can_ask or last)
            if last:
                break
        self.trainer.should_stop = finished
        if self.bar:
            best = f", best loss {self.stopping.best_loss.mean():.4g}" if self.stopping else ""
            self.bar.update(
                self.bar.task_ids[0], completed=self.epochs, description="training" + best
            )

    def on_train_epoch_end(self) -> None:
        due = time.monotonic() - self.saved_at >= self.schedule.checkpoint_seconds
        if self.schedule.checkpoint is not None and (due or self.trainer.should_stop):
            self.trainer.save_checkpoint(self.schedule.checkpoint, weights_only=False)
            self.saved_at = time.monotonic()

    def on_train_end(self) -> None:
        self.history = History(self.epochs, torch.tensor(self.epochs), torch.empty(0), {})
        if stopping := self.stopping:
            stopping.restore()
            losses = torch.stack(stopping.losses).cpu()
            self.history = History(self.epochs, stopping.best_epoch.cpu(), losses, {})
        self.history.choices.update({name: value.cpu() for name, value in self.choices.items()})
        self.model.zero_grad()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["run"] = {
            "identity": self.identity,
            "epochs": self.epochs,
            "choices": self.choices,
            "stopping": self.stopping and self.stopping.state_dict(),
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        state = checkpoint.get("run", {})
        if state.get("identity") != self.identity:
            raise ValueError(
                f"{self.schedule.checkpoint} is from other data, another model or other settings; "
                "delete it or name another checkpoint"
            )
        self.epochs = state["epochs"]
        for name, choice in self.choices.items():
            choice.copy_(state["choices"][name])
        if self.stopping:
            self.stopping.load_state_dict(state["stopping"])

    def _finished(self, ask: bool) -> bool:
        out_of_patience = ask and self.stopping is not None and self.stopping.finished()
        return out_of_patience or self.epochs >= self.schedule.max_epochs

    def _validate(self) -> Tensor:
        assert self.validation is not None
        output = evaluate(self.model.eval(), self.validation.x)
        self.model.train()
        return self.loss(output, self.validation.y)


def _check(samples: Samples) -> None:
    x, y = samples
    if y.ndim != 2 or len(x) != len(y) or not len(y):
        raise ValueError(f"targets must have shape ({len(x)}, outputs), got {(*y.shape,)}")
    values = x.series if isinstance(x, Windows) else x
    # A sum is finite only if all its terms are, and it needs no memory.
    bad = ~values.sum(list(range(values.ndim - 1))).isfinite()
    if bad.any():
        raise ValueError(f"input column {int(bad.nonzero()[0])} holds NaN or infinity")
    if y.isinf().any():
        raise ValueError("the targets hold infinity")


def _device_of(model: nn.Module) -> torch.device:
    return next(model.parameters()).device


def _fingerprint(
    learner: Learner, model: nn.Module, train: Samples, validation: Samples | None, patience: int
) -> str:
    """Tells whether a checkpoint belongs to this run."""
    settings = re.sub(r"0x[0-9a-f]+", "", f"{learner!r}{model!r}{patience}")
    digest = hashlib.sha256(settings.encode())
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
