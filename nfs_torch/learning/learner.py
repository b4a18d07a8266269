"""What a learner is."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from nfs_torch.devices import SMALL_WORK, at_most_threads, resolve_device
from nfs_torch.features.samples import Samples, Windows
from nfs_torch.learning.procedure import History, Procedure, Schedule
from nfs_torch.model.losses import Loss, mse


class Learner:
    """A way to fit a model to samples. It holds settings only, so one can serve many fits.

    A subclass needs only :meth:`start`. To train stacks, it is a dataclass that names its
    ``member_settings`` and has :meth:`shared_settings`.

    Attributes:
        only_squared_error: Whether it minimises the squared error whatever the loss, which then
            only decides when to stop.
        trains_front: Whether it also trains a forecaster's leaky stores.
        can_keep_order: Whether a Mamdani model's sets are kept in order between its steps.
    """

    part_kind: ClassVar[str] = "learner"
    only_squared_error: ClassVar[bool] = False
    trains_front: ClassVar[bool] = True
    can_keep_order: ClassVar[bool] = False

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
        held_out = None if validation is None else as_samples(validation)
        return self.run(model, as_samples(train), held_out, loss, Schedule(**schedule))

    def run(
        self,
        model: nn.Module,
        train: Samples,
        validation: Samples | None,
        loss: Loss,
        schedule: Schedule,
    ) -> History:
        """:meth:`fit` with typed arguments. Override it for a learner that has no epochs."""
        from nfs_torch.learning.trainer import train_model  # Lightning takes seconds to import

        device = self.device_for(model, train, schedule.device)
        with at_most_threads(self.step_work(model, train.rows) // SMALL_WORK):
            return train_model(self, model, train, validation, loss, schedule, device)

    def refit(self, model: nn.Module, samples: Samples, history: History) -> None:
        """After :meth:`fit`, let the model also learn from the held-out rows, if that is safe."""

    def adapted(self, is_series: bool, loss: str) -> Self:
        """The learner to use on a time series or a table, under a loss of this name."""
        return self

    def needs_squared_error(self, outputs_per_target: int) -> bool:
        """Whether it fits by squared error, so that gradient descent must follow on the loss."""
        return self.only_squared_error

    def step_work(self, model: nn.Module, rows: int) -> int:
        """About how many multiplications one step takes on that many training rows."""
        return rows * sum(parameter.numel() for parameter in model.parameters())

    def device_for(self, model: nn.Module, train: Samples, name: str) -> torch.device:
        """The device on which to train, where ``name`` may be ``"auto"``."""
        steps = train.x.length if isinstance(train.x, Windows) else 1
        return resolve_device(name, steps * self.step_work(model, train.rows))

    @property
    def member_settings(self) -> tuple[str, ...]:
        """The settings in which the members of a stack may differ."""
        return ()

    def shared_settings(self) -> Hashable | None:
        """What the learners of one stack must agree in, or ``None`` if this one cannot stack."""
        return None

    def shared_layout(self, model: nn.Module, rows: int) -> Hashable:
        """What two members must agree in if their numbers of training rows differ."""
        return rows

    def member_memory(self, model: Any, rows: int) -> int:
        """About how many numbers one member of a stack of fuzzy layers holds at its peak."""
        return rows * (4 * model._scratch() + 4 * model.in_features)

    def stacked(self, members: Sequence["Learner"]) -> Self:
        """The learner for a stack of these, with a list for each setting in which they differ."""
        lists = {name: [getattr(each, name) for each in members] for name in self.member_settings}
        differing = {name: values for name, values in lists.items() if len(set(values)) > 1}
        return replace(self, **differing)  # type: ignore[type-var]


def as_samples(pair: Any) -> Samples:
    """The samples of a pair ``(inputs, targets)``, or a ``ValueError`` if it is none."""
    match pair:
        case [Tensor() | Windows() as x, Tensor() as y]:
            if y.ndim not in (2, 3) or x.shape[: y.ndim - 1] != y.shape[:-1] or not y.numel():
                raise ValueError(f"targets must have shape ({len(x)}, outputs), got {(*y.shape,)}")
            return Samples(x, y)
    raise ValueError(
        "a learner takes pairs of whole tensors, as in fit(model, (x, y), (x_val, y_val)); "
        "the estimators take arrays and data frames"
    )


def last_layer(model: nn.Module) -> tuple[nn.Sequential, Any]:
    """All that comes before a model's last layer, and that layer."""
    *front, layer = model if isinstance(model, nn.Sequential) else [model]
    return nn.Sequential(*front), layer
