"""What every feature step is: fitted on training rows, and blind to later ones."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from nfs_torch.data import find_column
from nfs_torch.features.offsets import shifted
from nfs_torch.features.samples import Samples


class Input(NamedTuple):
    """One column that a model reads: its lags, and the file's column that it comes from."""

    lags: list[int]
    origin: str | None


@dataclass(frozen=True)
class Seen:
    """What a step may learn from.

    Attributes:
        frames: The columns so far, for each series.
        rows: Which of their rows are training rows with a whole history.
        goals: For each row, the target at the first lead time.
        inputs: The lags and the origin of each column.
        target: The name of the target.
    """

    frames: Sequence[pd.DataFrame]
    rows: Sequence[np.ndarray]
    goals: Sequence[np.ndarray]
    inputs: Mapping[str, Input]
    target: str

    def take(self, arrays: Sequence[Any]) -> np.ndarray:
        """The training rows of one array for each series, end to end."""
        return np.concatenate([np.asarray(a)[k] for a, k in zip(arrays, self.rows, strict=True)])

    def values(self, columns: str | list[str]) -> np.ndarray:
        """The training values of one column, or of several."""
        return self.take([frame[columns] for frame in self.frames])

    def lagged(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Every lag of every column, labelled ``(column, lag)``, and the target."""
        pairs = list(zip(self.frames, self.rows, strict=True))
        table = pd.DataFrame(
            {
                (name, lag): self.take(
                    [shifted(np.where(k, frame[name], np.nan), -lag) for frame, k in pairs]
                )
                for name, given in self.inputs.items()
                for lag in given.lags
            }
        )
        goal = self.take(self.goals)
        whole = table.notna().all(axis=1).to_numpy() & ~np.isnan(goal)
        return table[whole], goal[whole]

    def named(self, wanted: str | Sequence[str] | None) -> list[str]:
        """The columns that come from those wanted, of which ``"target"`` is the target."""
        if wanted is None:
            return list(self.inputs)
        known = dict.fromkeys([*self.inputs, *(i.origin for i in self.inputs.values() if i.origin)])
        alias = {} if "target" in known else {"target": self.target}
        names = [wanted] if isinstance(wanted, str) else wanted
        found = {find_column(known, alias.get(name, str(name))) for name in names}
        return [name for name, given in self.inputs.items() if {name, given.origin} & found]


@dataclass(frozen=True, kw_only=True)
class Step:
    """Turns columns into other columns, using nothing after the row that it computes.

    Attributes:
        fitted: What :meth:`fit` learnt, as plain numbers and text for the model file.
    """

    part_kind: ClassVar[str] = "step"
    fitted: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def reach(self) -> int:
        """How many earlier rows a value depends on."""
        return 0

    def fit(self, seen: Seen) -> Self:
        """A fitted copy."""
        return replace(self, fitted=self._learn(seen))

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The columns after this step, from columns without gaps."""
        return frame

    def inputs(self, before: Mapping[str, Input]) -> dict[str, Input]:
        """The lags and the origin of each column after this step."""
        return dict(before)

    def augment(self, train: Samples, features: int) -> Samples:
        """The training samples, and any new ones. Static attributes follow the ``features``."""
        return train

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return asdict(self)

    def _learn(self, seen: Seen) -> dict[str, Any]:
        return {}


@dataclass(frozen=True, kw_only=True)
class ColumnStep(Step):
    """Replaces each chosen column by one or several, which keep its lags.

    Attributes:
        columns: The columns to change, where ``"target"`` is the target. By default, all.
    """

    columns: Sequence[str] | None = None

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        made: dict[str, Any] = {}
        for name in frame:
            values = frame[str(name)].to_numpy()
            parts = self._parts(values, self.fitted[name]) if name in self.fitted else [values]
            made |= dict(zip(self._after(str(name)), parts, strict=True))
        return pd.DataFrame(made, frame.index)

    def inputs(self, before: Mapping[str, Input]) -> dict[str, Input]:
        return distinct([(new, given) for old, given in before.items() for new in self._after(old)])

    def _after(self, name: str) -> list[str]:
        return self._names(name) if name in self.fitted else [name]

    def _learn(self, seen: Seen) -> dict[str, Any]:
        return {name: self._learn_column(name, seen) for name in seen.named(self.columns)}

    def _learn_column(self, name: str, seen: Seen) -> Any:
        return None

    def _names(self, name: str) -> list[str]:
        raise NotImplementedError

    def _parts(self, values: np.ndarray, learnt: Any) -> Sequence[np.ndarray]:
        raise NotImplementedError


def distinct(inputs: Sequence[tuple[str, Input]]) -> dict[str, Input]:
    """The inputs by name, refusing a new column that would hide an old one."""
    names = pd.Index([name for name, _ in inputs])
    if names.has_duplicates:
        raise ValueError(f"a feature would be called {names[names.duplicated()][0]!r} twice")
    return dict(inputs)


def from_extra(module: str, extra: str) -> Any:
    """Import a library that only an extra installs."""
    try:
        return import_module(module)
    except ImportError:
        raise ValueError(f"this needs {module}: install the {extra!r} extra") from None
