"""Band similarity, after Yilmaz (2022): a switch between fitted models."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nfs_torch.checks import choose
from nfs_torch.features.samples import Windows
from nfs_torch.registry import register

Change = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
"""Maps the inputs now, one lag ago and two lags ago, and their training ranges, to K values."""

CHANGES: dict[str, Change] = {
    "difference": lambda now, before, earlier, spans: now - before,
    "relative": lambda now, before, earlier, spans: (now - before) / (before.abs() + spans / 100),
    "acceleration": lambda now, before, earlier, spans: now - 2 * before + earlier,
}

_CHUNK = 1024  # rows whose distances are held at once


@register
class BandSimilarity(nn.Module):
    r"""Predicts with the member that did best where the inputs changed as they do now.

    A training row :math:`s` matches the row :math:`t` if :math:`\max_j |K_{tj} - K_{sj}| \le \mu`.
    The member with the least summed error on the matches predicts. Gradients reach only that one.

    Args:
        front: Maps windows to the members' inputs.
        members: The pool, best overall first. That base model wins ties, and rows with no match.
        inputs: The training inputs.
        changes: Their K values; NaN where the record does not reach back far enough.
        losses: Each member's squared error on them, ``(rows, members)``.
        change: One of ``CHANGES``, or a function like those, which a model file cannot hold.
        normalize: Whether K is divided by each input's training range.
        lag: The steps over which inputs change.
        band: The half-width :math:`\mu`.
        switching: If false, the base model always predicts.
    """

    inputs: Tensor
    changes: Tensor
    losses: Tensor

    def __init__(
        self,
        front: nn.Module,
        members: Sequence[nn.Module],
        inputs: Tensor,
        changes: Tensor,
        losses: Tensor,
        change: str | Change = "difference",
        normalize: bool = False,
        lag: int = 1,
        band: float = 0.0,
        switching: bool = True,
    ) -> None:
        super().__init__()
        self.front, self.members = front, nn.ModuleList(members)
        for name, table in {"inputs": inputs, "changes": changes, "losses": losses}.items():
            self.register_buffer(name, table.detach().clone())
        self.change, self.normalize, self.lag = change, normalize, lag
        self.band, self.switching = band, switching

    @property
    def steps_before_window(self) -> int:
        """How many rows it needs before a window, to tell how the inputs have changed."""
        return 2 * self.lag + int(self.front.steps.max())  # type: ignore[operator]

    def forward(self, x: Windows) -> Tensor:
        return self.outputs(x)[torch.arange(len(x)), self.choose(x)[0]]

    def outputs(self, x: Windows) -> Tensor:
        """Every member's predictions, ``(rows, members, outputs)``."""
        flat = self.front(x)
        return torch.stack([member(flat) for member in self.members], 1)

    @torch.no_grad()
    def k_values(self, x: Windows) -> Tensor:
        """How each input has changed, ``(rows, inputs)``."""
        first = x.length - 1 + int(self.front.steps.max())  # type: ignore[operator]

        def back(steps: int) -> Tensor:
            flat = self.front(Windows(x.series, (x.ends - steps).clamp_min(first), x.length))
            return flat.masked_fill((x.ends - steps < first)[:, None], torch.nan)

        spans = self.inputs.amax(0) - self.inputs.amin(0)
        formula = self.change if callable(self.change) else choose("change", self.change, CHANGES)
        values = formula(back(0), back(self.lag), back(2 * self.lag), spans)
        values = values / spans if self.normalize else values
        return values.where(spans > 0, 0.0)

    @torch.no_grad()
    def distances(self, x: Windows) -> Tensor:
        """The distance to each training row. It is NaN to a row itself, and where K is unknown."""
        values = self.k_values(x)
        apart = torch.cdist(values.nan_to_num(), self.changes.nan_to_num(), p=torch.inf)
        rows, twins = (apart == 0).nonzero().T
        is_itself = (self.front(x)[rows] == self.inputs[twins]).all(1)
        apart[rows[is_itself], twins[is_itself]] = torch.nan
        apart[values.isnan().any(1)] = torch.nan
        return apart.masked_fill_(self.changes.isnan().any(1), torch.nan)

    def best_on(self, matches: Tensor) -> Tensor:
        """For each row of a memory map, the member with the least error on its matches."""
        return (matches.to(self.losses) @ self.losses).argmin(1)

    def choose(self, x: Windows) -> tuple[Tensor, Tensor]:
        """For each row, the member that predicts, and the number of matches."""
        starts = range(0, max(len(x), 1), _CHUNK)
        maps = (self.distances(x[start : start + _CHUNK]) <= self.band for start in starts)
        picks, counts = zip(*((self.best_on(m), m.sum(1)) for m in maps), strict=True)
        return torch.cat(picks) * self.switching, torch.cat(counts)

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        names = "front inputs changes losses change normalize lag band switching"
        return {name: getattr(self, name) for name in names.split()} | {"members": [*self.members]}
