"""What every online learner keeps between samples, and the calls that they all answer."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nfs_torch.features.samples import Samples
from nfs_torch.fuzzy import Antecedent, FuzzySystem, Gaussian, RuleTable
from nfs_torch.learning.online.layers import OnlineTSK
from nfs_torch.learning.structure.antecedents import View


@dataclass(kw_only=True, eq=False)
class Memory:
    """A rule base as plain tables, which learns one sample at a time in float64.

    Attributes:
        state: The tables. A model file holds them, so learning goes on exactly where it stopped.
    """

    state: dict[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.state = {name: np.asarray(table) for name, table in self.state.items()}

    def run(self, x: Tensor, y: Tensor) -> Tensor:
        """Predict each row and then learn it. A row with a NaN target is only predicted."""
        raise NotImplementedError

    def layer(self) -> FuzzySystem:
        """The rules as they now stand, as a differentiable layer."""
        raise NotImplementedError

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        state = {name: torch.tensor(table) for name, table in self.state.items()}
        return {f.name: getattr(self, f.name) for f in fields(self)} | {"state": state}

    def _tables(self, *names: str) -> list[np.ndarray]:
        """Tables for a loop to change in place. Those unpickled may be read-only."""
        self.state |= {name: np.require(self.state[name], None, ["C", "W"]) for name in names}
        return [self.state[name] for name in names]


@dataclass(kw_only=True, eq=False)
class EvolvingRules(Memory):
    """A rule base that starts from nothing. Its first rows fix the scales for good.

    Attributes:
        max_inputs: The most inputs that the IF parts name, or ``None``.
        warp: Whether sets lie on a compressed scale for skewed inputs.
    """

    max_inputs: int | None = None
    warp: bool = False

    def fit(self, train: Samples, validation: Samples | None = None) -> None:
        """Forget everything and learn these rows, which have no gaps."""
        x: Any = train.x
        view = View.fit(x, train.y, self.max_inputs, self.warp)
        self.state = {"inputs": np.array([view.inputs]), "chosen": np.array(view.chosen)}
        self.state |= {} if view.warp is None else {"warp": view.warp.numpy()}
        self._start(x, train.y, validation)

    def _start(self, x: Tensor, y: Tensor, validation: Samples | None) -> None:
        raise NotImplementedError

    @property
    def _view(self) -> View:
        warp = torch.tensor(self.state["warp"]) if "warp" in self.state else None
        return View(int(self.state["inputs"][0]), self.state["chosen"].tolist(), warp)

    def _seen(self, x: Tensor) -> np.ndarray:
        """What the IF parts look at."""
        return as_rows(self._view.seen(x))

    def _tsk(self, antecedent: Antecedent, coefficients: np.ndarray) -> OnlineTSK:
        shape = int(self.state["inputs"][0]), coefficients.shape[1]
        with torch.random.fork_rng([]):
            layer = OnlineTSK(*shape, antecedent=self._view.around(antecedent), memory=self)
        layer.consequent.coefficients.data = torch.tensor(coefficients)
        return layer


def as_rows(values: Any) -> np.ndarray:
    """The one array layout for which the loops are compiled."""
    return np.require(np.asarray(values), np.float64, ["C", "W"])


def with_one(x: Any) -> np.ndarray:
    """The terms ``(x, 1)`` of a linear equation."""
    return as_rows(np.column_stack([x, np.ones(len(x))]))


def bounds(values: np.ndarray) -> np.ndarray:
    """The lowest value and the span of each column; a constant one gets a span of 1."""
    span = np.ptp(values, axis=0)
    return np.stack([values.min(0), np.where(span > 1e-9, span, 1.0)])


def to_unit(values: Any, bounds: np.ndarray) -> np.ndarray:
    """Values scaled so that their :func:`bounds` are 0 and 1. Those beyond are not clipped."""
    return as_rows((np.asarray(values) - bounds[0]) / bounds[1])


def shared_sets(
    inputs: np.ndarray, centers: np.ndarray, widths: np.ndarray, rules: np.ndarray
) -> RuleTable:
    """Rules under the minimum, on those sets ``exp(-(x - c)² / σ²)`` that they name by number."""
    used = np.unique(rules)
    used = used[np.lexsort((centers[used], inputs[used]))]
    counts = np.bincount(inputs[used].astype(int))
    place = np.zeros(len(centers), int)
    place[used] = np.arange(len(used))
    sets = Gaussian(torch.tensor(centers[used]), torch.tensor(widths[used] / np.sqrt(2)))
    return RuleTable(sets, counts.tolist(), place[rules] - (counts.cumsum() - counts) + 1, "min")
