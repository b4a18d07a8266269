import os
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    """Every test draws the same numbers from torch, whatever ran before it."""
    torch.manual_seed(0)


@pytest.fixture
def reference():
    if "NFS_REFERENCE_DATA" not in os.environ:
        pytest.skip("NFS_REFERENCE_DATA is not set")
    return Path(os.environ["NFS_REFERENCE_DATA"])


@pytest.fixture
def stacks(monkeypatch):
    """The size of each stack of several members that has trained to its end."""
    from nfs_torch.estimators.stacks import Stack

    sizes, train = [], Stack._train_together
    monkeypatch.setattr(Stack, "_train_together", lambda s: (train(s), sizes.append(len(s)))[0])
    return sizes


@pytest.fixture
def own_parts():
    """Forget the parts that a test registers."""
    import nfs_torch.loading  # noqa: F401  The package's own parts must outlast the test.
    from nfs_torch.registry import PARTS

    with ExitStack() as undo:
        for parts in PARTS.values():
            undo.enter_context(patch.dict(parts))
        yield


def pytest_collection_modifyitems(items):
    """The one skip for all tests that are marked ``cuda``."""
    for item in items:
        if item.get_closest_marker("cuda"):
            item.add_marker(pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))
            # torch says so once, if its backward thread begins with a matrix product.
            item.add_marker(pytest.mark.filterwarnings("ignore:Attempting to run cuBLAS"))
