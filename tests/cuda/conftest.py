import pytest

from nfs_torch.learning.module import FitModule


@pytest.fixture
def trained_on(monkeypatch):
    """The kind of device of each training run so far: agreement means nothing if both are CPUs."""
    seen, finish = [], FitModule.on_train_end

    def noting(run):
        seen.append(next(run.model.parameters()).device.type)
        finish(run)

    monkeypatch.setattr(FitModule, "on_train_end", noting)
    return seen
