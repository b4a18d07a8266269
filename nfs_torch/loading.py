"""Opening a model file of any kind."""

import os
from typing import Any

import nfs_torch.realtime  # noqa: F401  With all below it, this registers the package's own parts.
from nfs_torch.model.file import read_model


def load_model(path: str | os.PathLike[str]) -> Any:
    """Read what :func:`~nfs_torch.save_model` wrote, on the CPU and in evaluation mode.

    A part from outside the package must be registered first.
    """
    return read_model(path)
