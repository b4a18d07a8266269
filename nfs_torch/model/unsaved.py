"""Cores that no model file can hold."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from nfs_torch.registry import register


def why_unsaved(model: nn.Module) -> str | None:
    """Why no model file can hold a model, if one of its parts knows a reason."""
    return next(filter(None, (vars(part).get("why_unsaved") for part in model.modules())), None)


@register
class UnsavedCore(nn.Module):
    """Takes the place of such a core in a run's batch file.

    Args:
        why_unsaved: The reason.

    Attributes:
        fit_again: Gives the core itself. Whoever knows the trial sets this.
    """

    fit_again: Callable[[], nn.Module]

    def __init__(self, why_unsaved: str) -> None:
        super().__init__()
        self.why_unsaved = why_unsaved

    def forward(self, x: Any) -> Tensor:
        if not hasattr(self, "core"):
            self.core = self.fit_again()
        return self.core(x)

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {"why_unsaved": self.why_unsaved}
