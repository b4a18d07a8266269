"""Every learner gives on CUDA what it gives on the CPU."""

import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from nfs_torch import (
    ANFIS,
    RLS,
    TSK,
    Gradient,
    Hybrid,
    LevenbergMarquardt,
    Mamdani,
    Population,
    stack,
)
from nfs_torch.baselines import MLP, Linear, Recurrent
from nfs_torch.features.samples import Samples
from nfs_torch.learning import SWARMS
from nfs_torch.learning.graphs import Replayer
from nfs_torch.learning.learners.nefcon import Nefcon
from nfs_torch.learning.solvers.ridge import eigenpairs
from nfs_torch.model.losses import mse
from tests.faults import Failing

pytestmark = pytest.mark.cuda

# In float64. Least squares and Adam magnify the rounding of sums taken in another order.
near = partial(assert_close, atol=1e-5, rtol=1e-5, check_device=False)


def data(rows=100, *stacked):
    x = torch.randn(*stacked, rows, 2).double()
    return x, (2 * x[..., :1]).sin() * x[..., 1:] + 0.1 * torch.randn(*stacked, rows, 1)


MODELS = {
    "tsk": lambda: TSK(2, n_rules=3),
    "anfis": lambda: ANFIS(2, 1, 4, "bell"),
    "wide": lambda: TSK(2, n_rules=40),  # more unknowns than rows
    "mamdani": lambda: Mamdani(2, 1, 3, "gaussian"),
    "chain": lambda: nn.Sequential(nn.Linear(2, 2), TSK(2, n_rules=3)),
    "mlp": lambda: MLP(2, 1, [4]),
    "stack": lambda: stack([TSK(2, n_rules=3) for _ in range(3)]),
}
# On a CPU, Gaussian candidates are ranked in float32, so the searches here take other sets.
CASES = {
    "gradient": (Gradient(batch_size=32, clip=1.0), "tsk anfis mamdani chain mlp stack"),
    "sgd": (Gradient("sgd", batch_size=None), "tsk"),
    "rmsprop": (Gradient("rmsprop", weight_decay=0.01), "tsk"),
    "lbfgs": (Gradient(partial(torch.optim.LBFGS, max_iter=2), 0.1, None), "tsk"),
    "hybrid": (Hybrid(), "tsk anfis wide chain stack"),
    "weighted": (Hybrid(weighted=True), "tsk stack"),
    "lm": (LevenbergMarquardt(ridge=1e-3), "tsk anfis mlp stack"),
    "rls": (RLS(0.99), "tsk chain"),
    "nefcon": (Nefcon(), "mamdani"),
    "search": (Population("pso", 6, solve=False), "anfis mamdani mlp"),
    "polished": (Population("de", 6, polish=2), "anfis"),
}


def pair(name):
    model = MODELS[name]().double()
    return model, copy.deepcopy(model)


@pytest.mark.parametrize(
    ("learner", "model"), [(name, m) for name, (_, models) in CASES.items() for m in models.split()]
)
def test_agrees_with_the_cpu(learner, model, trained_on):
    (cpu, cuda), samples = pair(model), (data(), data(40))
    fit = partial(CASES[learner][0].fit, max_epochs=6)
    expected, history = fit(cpu, *samples, device="cpu"), fit(cuda, *samples, device="cuda")
    assert learner == "rls" or trained_on[-1] == "cuda"  # rls is a loop over rows, on the CPU
    assert_close(cuda.state_dict(), cpu.state_dict(), atol=1e-5, rtol=1e-5)
    assert_close(history.validation_loss, expected.validation_loss, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("learner", ["gradient", "hybrid", "rls", "nefcon", "polished"])
@pytest.mark.parametrize(
    ("home", "rows", "device"),
    [("cuda", "cuda", "auto"), ("cuda", "cpu", "cpu"), ("cpu", "cuda", "cuda")],
)
def test_model_and_rows_may_start_anywhere(learner, home, rows, device):
    cpu, other = pair({"nefcon": "mamdani", "polished": "anfis"}.get(learner, "chain"))
    learner, train = CASES[learner][0], Samples(*data())
    learner.refit(cpu, train, learner.fit(cpu, train, max_epochs=2, device="cpu"))
    train = train.to(rows)
    learner.refit(other, train, learner.fit(other.to(home), train, max_epochs=2, device=device))
    assert {p.device.type for p in other.parameters()} == {home}
    near(other.state_dict(), cpu.state_dict())


@pytest.mark.parametrize("kind", [Gradient, partial(Hybrid, ridge=[0.1, 0.01, 0.001]), Hybrid])
def test_a_stack_with_its_own_rows_and_rates(kind):
    (cpu, cuda), samples = pair("stack"), (data(200, 3), data(40, 3))
    for model, device in (cpu, "cpu"), (cuda, "cuda"):
        learner = kind(lr=[0.01, 0.02, 0.05])
        learner.fit(model, *samples, max_epochs=5, seed=[1, 2, 3], device=device)
    near(cuda.state_dict(), cpu.state_dict())


@pytest.mark.parametrize("method", SWARMS)
def test_a_seed_gives_the_same_search(method):
    def cost(x):
        return (x - 0.3).square().sum(1)

    cpu, cuda = (SWARMS[method](4, 12, 8, device=d).minimize(cost) for d in ("cpu", "cuda"))
    assert cuda.is_cuda
    near(cuda, cpu)


@pytest.mark.parametrize("method", SWARMS)
def test_populations_learn(method):
    model, (x, y) = MODELS["tsk"]().double(), data()
    losses = Population(method, 20, 10).fit(model, (x, y), (x, y), device="cuda").validation_loss
    assert losses.min() < losses[0]
    near(mse(model(x), y), losses.min())


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="the stand-in has no graphs")
@pytest.mark.parametrize(
    ("learner", "model"),
    [
        ("hybrid", "tsk"),
        ("weighted", "stack"),
        ("hybrid", "anfis"),
        ("gradient", "stack"),
        ("gradient", "mamdani"),
    ],
)
def test_epochs_replayed_as_a_graph_agree_with_the_cpu(learner, model, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    monkeypatch.setattr(Replayer, "_is_keeping_up", lambda _: True)  # even on a busy card
    (cpu, cuda), samples = pair(model), (data(), data(40))
    fit = partial(CASES[learner][0].fit, max_epochs=20)
    expected, history = fit(cpu, *samples, device="cpu"), fit(cuda, *samples, device="cuda")
    assert len(replays) >= 16
    near(cuda.state_dict(), cpu.state_dict())
    near(history.validation_loss, expected.validation_loss)


def test_eigenpairs_are_as_exact_as_on_the_cpu():
    columns = torch.randn(5, 112, 300).double() * torch.logspace(0, -8, 112).double()[:, None]
    gram = columns @ columns.mT
    gram[0] = 0
    values, vectors = (part.cpu() for part in eigenpairs(gram.cuda()))
    exact = partial(assert_close, atol=1e-13 * gram.abs().max(), rtol=0)
    exact(values.sort().values, torch.linalg.eigvalsh(gram))
    exact((vectors * values.unsqueeze(-2)) @ vectors.mT, gram)


def test_patience_ends_the_history_at_the_same_epoch():
    (cpu, cuda), (x, y) = pair("tsk"), data(30)
    fit = partial(Gradient(lr=0.1).fit, train=(x, y), validation=(x, -y), patience=2)
    expected, history = fit(cpu, device="cpu"), fit(cuda, device="cuda")
    assert history.epochs == expected.epochs < 100
    near(history.validation_loss, expected.validation_loss)
    near(cuda.state_dict(), cpu.state_dict())


@pytest.mark.parametrize("cell", ["rnn", "lstm", "gru"])
def test_a_recurrent_network_returns_to_its_best_epoch(cell):
    """cuDNN gives the weights new memory whenever the model is moved, even to where it is."""
    model = nn.Sequential(Recurrent(2, 8, 2, cell=cell), Linear(10, 1))
    x, start = torch.randn(50, 6, 2), copy.deepcopy(model)
    held_out = x, model.eval()(x).detach()
    history = Gradient().fit(model, (x, x[:, -2, :1]), held_out, max_epochs=4, device="cuda")
    assert history.best_epoch == 0
    assert_close(model.state_dict(), start.state_dict(), atol=0, rtol=0)


def crash():
    raise InterruptedError


@pytest.mark.parametrize("learner", ["gradient", "hybrid", "search"])
@pytest.mark.parametrize(("first", "then"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_resumes_on_either_device(learner, first, then, tmp_path, monkeypatch):
    monkeypatch.setattr("nfs_torch.learning.module._ROUND_SECONDS", 0)
    (unbroken, resumed), samples, counter = pair("anfis"), (data(), data(30)), Failing()
    fit = partial(CASES[learner][0].fit, max_epochs=6)
    fit(unbroken, *samples, counter, device="cpu")
    fit = partial(fit, checkpoint=tmp_path / "run.ckpt", checkpoint_seconds=0)
    with pytest.raises(InterruptedError):
        fit(copy.deepcopy(resumed), *samples, Failing(-counter.calls * 2 // 3, crash), device=first)
    fit(resumed, *samples, rest := Failing(), device=then)
    assert rest.calls > counter.calls
    near(resumed.state_dict(), unbroken.state_dict())


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_dropout_follows_the_seed_and_leaves_the_generators_alone(device):
    model, train = MLP(2, 1, [8], dropout=0.5).double(), data()
    other, before = copy.deepcopy(model), (torch.get_rng_state(), torch.cuda.get_rng_state())
    Gradient().fit(model, train, max_epochs=3, device=device)
    assert_close((torch.get_rng_state(), torch.cuda.get_rng_state()), before)
    torch.manual_seed(1)
    Gradient().fit(other, train, max_epochs=3, device=device)
    near(other.state_dict(), model.state_dict())


def test_the_last_gpu_can_be_named_and_the_current_one_stays():
    (cpu, cuda), train, current = pair("tsk"), data(), torch.cuda.current_device()
    Hybrid().fit(cpu, train, max_epochs=2, device="cpu")
    Hybrid().fit(cuda, train, max_epochs=2, device=f"cuda:{torch.cuda.device_count() - 1}")
    assert torch.cuda.current_device() == current
    near(cuda.state_dict(), cpu.state_dict())
