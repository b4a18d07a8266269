"""Estimators whose module a learner trains."""

from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, Self

from torch import nn

from nfs_torch.checks import choose
from nfs_torch.estimators.base import Estimator, Problem, Regressor, settings
from nfs_torch.features.samples import Samples
from nfs_torch.learning import LEARNERS, Gradient, History, Hybrid, Learner, Population
from nfs_torch.learning.jobs import Job
from nfs_torch.model.heads import Head
from nfs_torch.model.losses import WHOLE_RECORD, mse

Training = Generator[Job, Any, None]
"""Yields the jobs that train one module, and is sent the history of each."""

_FINE_TUNING = Gradient(lr=0.002, batch_size=256)


class TrainedEstimator(Estimator):
    """Builds a module, then hands it to a learner.

    A learner that minimises only squared error, such as ``hybrid``, serves any other loss or head
    as the start: gradient descent on that loss follows.

    Attributes:
        history_: How the training went; see :class:`~nfs_torch.learning.History`.
    """

    learner: str | Learner
    max_epochs: int
    patience: int
    device: str
    history_: History

    def set_params(self, **settings: Any) -> Self:
        """As in scikit-learn, with ``learner__lr`` and the like for the learner's settings."""
        own = {key: settings.pop(key) for key in list(settings) if key.startswith("learner__")}
        super().set_params(**settings)
        if own:
            changes = {key.removeprefix("learner__"): value for key, value in own.items()}
            self.learner = replace(self._learner(), **changes)  # type: ignore[type-var]
        return self

    def _build(self, problem: Problem) -> nn.Module:
        raise NotImplementedError

    def _learner(self) -> Learner:
        if isinstance(self.learner, Learner):
            return self.learner
        return choose("learner", self.learner, LEARNERS)()

    def _learns_front(self) -> bool:
        return self.dtype.itemsize == 8 and not isinstance(self._learner(), Population)

    def _during(self) -> Callable[[Any], AbstractContextManager]:
        """What gives the context in which the module, or a stack of such modules, trains."""
        return nullcontext

    def _fit_module(self, problem: Problem) -> nn.Module:
        return problem.schedule.pop("turn", train_alone)(self, problem)  # see fit_together

    def _training(self, module: nn.Module, problem: Problem) -> Training:
        learner, head = self._learner(), problem.head
        if isinstance(learner, Hybrid) and learner.weighted is None:
            learner = replace(learner, weighted=problem.is_series)
        model = nn.Sequential(*problem.stages, module) if len(problem.stages) else module
        settings = {"max_epochs": self.max_epochs, "patience": self.patience, "device": self.device}
        settings |= problem.schedule
        is_squared = head.width == 1 and head.point_loss in ("mse", "nse")
        if learner.only_squared_error or (isinstance(learner, Population) and head.width > 1):

            def stand_in(samples: Samples | None) -> Any:
                return samples and Samples(samples.x, head.stand_in(samples.y))

            train, validation = stand_in(problem.train), stand_in(problem.validation)
            history = yield Job(learner, model, train, validation, mse, settings)
            if not is_squared:
                if settings.get("checkpoint"):
                    settings = settings | {"checkpoint": f"{settings['checkpoint']}.tuning"}
                yield _on_own_loss(_FINE_TUNING, model, problem, settings)
        else:
            job = _on_own_loss(learner, model, problem, settings)
            history = yield replace(job, during=self._during())
        if is_squared and problem.whole is not None:
            learner.refit(model, problem.whole, history)


def train_alone(estimator: TrainedEstimator, problem: Problem) -> nn.Module:
    """Build an estimator's module and run its jobs one after another."""
    module = estimator._build(problem)
    training, history = estimator._training(module, problem), None
    while True:
        try:
            job = training.send(history)
        except StopIteration:
            return module
        estimator.history_ = history = job.run()


def _on_own_loss(learner: Learner, model: nn.Module, problem: Problem, schedule: dict) -> Job:
    head = problem.head
    if isinstance(learner, Gradient) and head.point_loss in WHOLE_RECORD:
        learner = replace(learner, batch_size=learner.batch_size and max(learner.batch_size, 512))
    data = problem.train, problem.validation
    if type(head) is Head and head.point_loss == "mse":
        return Job(learner, model, *data, mse, schedule)
    threshold = getattr(head, "threshold", None)
    key: tuple = type(head), head.point_loss, threshold
    if head.point_loss == "kge" or threshold is not None:  # these losses know the targets' units
        key += (*head.mean.tolist(), *head.scale.tolist())
    return Job(learner, model, *data, head.loss, schedule, key)


@settings
class WithHead(Regressor):
    """The settings of a regressor that can carry any head.

    Attributes:
        head: ``"point"``, ``"gaussian"``, ``"quantile"`` or ``"exceedance"``.
        loss: For the point value: ``"mse"``, ``"mae"``, ``"nse"`` or ``"kge"``.
        threshold: The exceedance head's level; by default the training targets' 95th percentile.
    """

    head: str = "point"
    loss: str = "mse"
    threshold: float | None = None
