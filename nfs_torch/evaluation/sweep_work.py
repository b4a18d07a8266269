"""Fitting a sweep's trials. Each ends as files in one folder, whichever process ran it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import torch

from nfs_torch.data import Table
from nfs_torch.estimators.fuzzy import FuzzyEstimator
from nfs_torch.estimators.together import fit_together
from nfs_torch.files import replacing
from nfs_torch.forecaster import Forecaster
from nfs_torch.learning import Gradient, Hybrid
from nfs_torch.learning.learner import resolve_device

MODEL, SCORES, FAILURE = ".safetensors", ".parquet", ".failed"

_BATCH = {"cpu": 32, "cuda": 4096}  # models fitted between saves; a kill loses no more than these


@dataclass(frozen=True)
class Share:
    """Some trials for one process. Call it with the process's number, which picks its GPU.

    Attributes:
        trials: The unfitted forecasters by the path, less its suffix, of their files.
        tables: The series.
        progress: Called with a line of text after each batch.
    """

    trials: dict[Path, Forecaster]
    tables: list[Table]
    progress: Callable[[str], None] | None = None

    def split(self, count: int) -> list["Share"]:
        """At most ``count`` shares of equal size, with the trials of one stack kept close."""
        items, count = self._pending(), min(count, len(self._pending()))
        parts = (
            items[k * len(items) // count : (k + 1) * len(items) // count] for k in range(count)
        )
        return [replace(self, trials=dict(part)) for part in parts]

    def __call__(self, number: int = 0) -> None:
        done = len(self.trials) - len(self._pending())
        for batch in self._batches():
            if self.progress:
                self.progress(f"{done} of {len(self.trials)} trials done; fitting {len(batch)}")
            self._fit(batch, number)
            done += len(batch)

    def _pending(self) -> list[tuple[Path, Forecaster]]:
        left = [item for item in self.trials.items() if not item[0].with_suffix(SCORES).exists()]
        return sorted(left, key=lambda item: _family(item[1]))

    def _batches(self) -> Iterator[list[tuple[Path, Forecaster]]]:
        for family, members in groupby(self._pending(), lambda item: _family(item[1])):
            alike, size = list(members), 1
            if family:
                device = resolve_device(alike[0][1].model.device)
                size = max(1, _BATCH[device.type] // len(self.tables))
            yield from (alike[start : start + size] for start in range(0, len(alike), size))

    def _fit(self, batch: list[tuple[Path, Forecaster]], number: int) -> None:
        fits = [(replace(forecaster), self.tables) for _, forecaster in batch]
        path, first = batch[0]
        schedule: dict = {} if batch[1:] else {"checkpoint": path.with_suffix(".ckpt")}
        if getattr(first.model, "device", None) in ("auto", "cuda") and torch.cuda.is_available():
            schedule["device"] = f"cuda:{number % torch.cuda.device_count()}"
        errors = fit_together(fits, **schedule)
        for (path, _), (fitted, _), error in zip(batch, fits, errors, strict=True):
            try:
                if error:
                    raise error
                scores = fitted.score(self.tables)
                fitted.save(path.with_suffix(MODEL))
                with replacing(path.with_suffix(SCORES)) as draft:
                    scores.to_parquet(draft)
            except OSError:  # a full disk is no fault of the trial's
                raise
            except Exception as failure:
                reason = " ".join(str(failure).split()) or type(failure).__name__
                path.with_suffix(FAILURE).write_text(reason, encoding="utf-8")


def _family(forecaster: Forecaster) -> str:
    """Equal for trials that are likely to stack, and empty for those that cannot."""
    model = forecaster.model
    if not isinstance(model, FuzzyEstimator):
        return ""
    if model.learner not in ("hybrid", "gradient") and type(model.learner) not in (
        Hybrid,
        Gradient,
    ):
        return ""
    shape = model.get_params(deep=False) | {"learner": type(model.learner), "random_state": None}
    return repr(replace(forecaster, model=(type(model), shape)))
