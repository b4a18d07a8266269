import pytest
import torch
from numba import cuda

from nfs_torch import GR4J, Forecaster, WaterBalance, WaterBalanceRegressor, load_record
from nfs_torch.hydrology import cuda_loop, loop

pytestmark = pytest.mark.cuda


@pytest.fixture
def launches(monkeypatch):
    """Counts the kernel's runs. Where numba has no card, the CPU's loop takes its place."""
    seen, kernel = [], cuda_loop.run_on_cuda

    def run(step, sizes, *tensors, keep_stores):
        seen.append(all(tensor.is_cuda for tensor in tensors))
        if cuda.is_available():
            return kernel(step, sizes, *tensors, keep_stores=keep_stores)
        copies = [tensor.cpu() for tensor in tensors]
        loop.run_on_cpu(step, sizes, *copies, keep_stores=keep_stores)
        tensors[-1].copy_(copies[-1])

    monkeypatch.setattr(cuda_loop, "run_on_cuda", run)
    return seen


@pytest.mark.parametrize("kind", [WaterBalance, GR4J])
def test_flows_agree_with_the_cpu(kind, launches):
    model, x = kind().double(), 9 * torch.rand(2, 1, 40, 3).double() - torch.tensor([0, 4, 0])
    offsets = torch.randn(5, model.n_parameters)
    expected = model(x, offsets)
    torch.testing.assert_close(model.cuda()(x.cuda(), offsets.cuda()).cpu(), expected)
    assert launches == [True]


def test_a_fit_agrees_with_the_cpu_and_only_cuda_by_name_takes_the_kernel(launches):
    record, scores = load_record("fulda").frame[:1100], {}
    for device in ("auto", "cuda"):
        model = WaterBalanceRegressor(ensemble=2, max_epochs=4, device=device)
        scores[device] = Forecaster(model, "Q", mode="simulation").fit(record).score(record)["nse"]
        assert bool(launches) == (device == "cuda")
    assert scores["cuda"].tolist() == pytest.approx(scores["auto"].tolist(), abs=0.01)
