"""Differentiable neuro-fuzzy systems for PyTorch.

Names load on first use, so importing a layer costs no more than importing torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_EXPORTS = {
    "fuzzy": ["ANFIS", "TSK", "Mamdani", "stack", "unstack"],
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from nfs_torch.fuzzy import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nfs_torch' has no attribute {name!r}")
    return getattr(import_module(f"nfs_torch.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
