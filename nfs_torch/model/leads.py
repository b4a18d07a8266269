"""A core that holds a whole model for each lead time."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nfs_torch.features.samples import Windows
from nfs_torch.model.fitted import FittedModel
from nfs_torch.registry import register


def split_leads(windows: Windows, count: int) -> list[Windows]:
    """The windows of each lead time, from windows in which their columns stand side by side."""
    return [windows.over(part) for part in windows.series.chunk(count, -1)]


@register
class LeadModels(nn.Module):
    """Gives each lead time's columns to its own model, and joins the cores' outputs.

    Args:
        models: The model of each lead time, in order.
    """

    def __init__(self, models: Sequence[FittedModel]) -> None:
        super().__init__()
        self.models: Any = nn.ModuleList(models)

    def forward(self, x: Windows) -> Tensor:
        each = zip(self.models, split_leads(x, len(self.models)), strict=True)
        return torch.cat([model.raw(windows) for model, windows in each], -1)

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {"models": list(self.models)}
