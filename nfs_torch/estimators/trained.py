"""Estimators whose module a learner trains."""

from dataclasses import replace
from typing import Any

from torch import nn

from nfs_torch.estimators.base import Estimator, Problem, Regressor, settings
from nfs_torch.features.samples import Samples
from nfs_torch.fuzzy.numerics import choose
from nfs_torch.learning import LEARNERS, Gradient, Learner
from nfs_torch.learning.losses import WHOLE_RECORD, mse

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

    def _build(self, problem: Problem) -> nn.Module:
        raise NotImplementedError

    def _learner(self) -> Learner:
        named = not isinstance(self.learner, Learner)
        return choose("learner", self.learner, LEARNERS)() if named else self.learner  # type: ignore[arg-type,return-value]

    def _learns_front(self) -> bool:
        return self.dtype.itemsize == 8

    def _fit_module(self, problem: Problem) -> nn.Module:
        learner = self._learner()
        module, head = self._build(problem), problem.head
        model = nn.Sequential(*problem.stages, module) if len(problem.stages) else module
        settings = {"max_epochs": self.max_epochs, "patience": self.patience, "device": self.device}
        settings |= problem.schedule
        if learner.only_squared_error:

            def stand_in(samples: Samples | None) -> Any:
                return samples and Samples(samples.x, head.stand_in(samples.y))

            train, validation = stand_in(problem.train), stand_in(problem.validation)
            self.history_ = learner.fit(model, train, validation, mse, **settings)
            if head.width == 1 and head.point_loss in ("mse", "nse"):
                if problem.whole is not None:
                    learner.refit(model, problem.whole, self.history_)
                return module
            learner = _FINE_TUNING
            if settings.get("checkpoint"):
                settings["checkpoint"] = f"{settings['checkpoint']}.tuning"
        if isinstance(learner, Gradient) and head.point_loss in WHOLE_RECORD:
            learner = replace(
                learner, batch_size=learner.batch_size and max(learner.batch_size, 512)
            )
        self.history_ = learner.fit(model, problem.train, problem.validation, head.loss, **settings)
        return module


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
