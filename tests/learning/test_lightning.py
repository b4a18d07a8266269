"""Lightning as its users know it: their trainer, loaders, loggers, callbacks and precision."""

import copy
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import nfs_torch as nfs
from nfs_torch import RLS, TSK, FitModule, Gradient, Hybrid, Population
from nfs_torch.baselines import Recurrent
from nfs_torch.model.losses import mse

pytestmark = [
    pytest.mark.filterwarnings("ignore:You defined a `validation_step`"),
    pytest.mark.filterwarnings("ignore:Be aware that when using `ckpt_path`"),
    pytest.mark.filterwarnings("ignore:.*does not have many workers"),
    pytest.mark.filterwarnings("ignore:.*available but not used"),
]


@pytest.fixture(autouse=True)
def _seeded_and_aside(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)


def data(rows=96):
    x = torch.randn(rows, 2)
    return x, (2 * x[:, :1]).sin() * x[:, 1:] + 0.1 * torch.randn(rows, 1)


def loader(pair, size=32):
    return DataLoader(TensorDataset(*pair), size)


def trainer(epochs, **options):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    quiet |= {"enable_checkpointing": "callbacks" in options, "log_every_n_steps": 1}
    return Trainer(max_epochs=epochs, accelerator="cpu", **quiet | options)


def assert_same(one, other, atol=0.0):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), atol=atol, rtol=0)


def logged(path):
    return pd.read_csv(path).groupby("epoch").mean()


@pytest.mark.parametrize("learner", [Hybrid(), Population("gbo", 6), RLS()], ids=repr)
def test_a_users_trainer_reaches_what_fit_does(learner):
    model, train = TSK(2, n_rules=3), data()
    other = copy.deepcopy(model)
    learner.fit(other, train, max_epochs=5, device="cpu")
    trainer(5).fit(FitModule(model, learner), loader(train))
    assert_same(model, other)


def test_on_a_loader_gradient_equals_a_plain_loop():
    model, batches = TSK(2, n_rules=3), loader(data())
    plain, means = copy.deepcopy(model), []
    optimizer = torch.optim.Adam(plain.parameters(), 0.01)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 4)
    for _ in range(4):
        losses = []
        for x, y in batches:
            optimizer.zero_grad()
            losses.append((plain(x) - y).square().mean())
            losses[-1].backward()
            nn.utils.clip_grad_norm_(plain.parameters(), 0.1)
            optimizer.step()
        scheduler.step()
        means.append(torch.stack(losses).mean().item())
    module = FitModule(model, Gradient(clip=0.1, scheduler="cosine"))
    trainer(4).fit(module, batches)
    assert_same(model, plain, 1e-6)
    assert module.history.train_loss[1:].tolist() == pytest.approx(means)


@pytest.mark.parametrize("learner", [Gradient(lr=0.1), Hybrid(0.3), Population("gbo", 6)], ids=repr)
@pytest.mark.parametrize("is_own_trainer", [True, False])
def test_callbacks_on_val_loss_act_as_documented(learner, is_own_trainer):
    model, train, (x, y) = TSK(2, n_rules=3), data(), data(40)
    stop = EarlyStopping("val_loss", patience=3, min_delta=0.01)
    best = ModelCheckpoint("best", monitor="val_loss")
    options = {"callbacks": [stop, best], "logger": CSVLogger("own", "")}
    if is_own_trainer:
        trainer(90, **options).fit(
            module := FitModule(model, learner), loader(train), loader((x, y))
        )
        history = module.history
    else:
        history = learner.fit(model, train, (x, y), max_epochs=90, patience=90, trainer=options)
    losses = logged("own/version_0/metrics.csv")
    assert history.epochs == len(losses) == stop.stopped_epoch + 1 < 90
    np.testing.assert_allclose(losses["val_loss"], history.validation_loss[1:], 1e-5)
    np.testing.assert_allclose(losses["train_loss"], history.train_loss[1:], 1e-5)
    kept = FitModule.load_from_checkpoint(best.best_model_path, model=TSK(2, n_rules=3))
    assert mse(kept.cpu()(x), y).item() == pytest.approx(losses["val_loss"].min(), 1e-5)


@pytest.mark.parametrize("learner", [Gradient(scheduler="plateau"), Hybrid()], ids=repr)
def test_a_users_trainer_resumes_tests_and_predicts(learner):
    start, train, (x, y) = TSK(2, n_rules=3), loader(data()), data(40)
    unbroken, broken, resumed = (FitModule(copy.deepcopy(start), learner) for _ in range(3))
    trainer(6).fit(unbroken, train, loader((x, y)))
    saver = ModelCheckpoint("saved")
    trainer(3, callbacks=[saver]).fit(broken, train, loader((x, y)))
    (own := trainer(6)).fit(resumed, train, loader((x, y)), ckpt_path=saver.best_model_path)
    assert_same(resumed, unbroken)
    assert resumed.history.epochs == 6
    error = (torch.cat(own.predict(resumed, loader((x, y)))) - y).square().mean().item()
    assert own.test(resumed, loader((x, y)), verbose=False)[0]["test_loss"] == pytest.approx(error)


@pytest.mark.parametrize("learner", [Gradient(batch_size=None), Hybrid(weighted=True)], ids=repr)
def test_the_training_loss_is_that_before_each_step_and_a_logger_changes_nothing(learner):
    start, (x, y) = TSK(2, n_rules=3), data()
    plain, watched, shorter = (copy.deepcopy(start) for _ in range(3))
    history = learner.fit(plain, (x, y), max_epochs=4)
    learner.fit(watched, (x, y), max_epochs=4, trainer={"logger": "csv"})
    learner.fit(shorter, (x, y), max_epochs=3)
    assert_same(plain, watched)
    assert history.train_loss[4].item() == pytest.approx(mse(shorter(x), y).item(), 1e-5)
    assert len(logged("logs/version_0/metrics.csv")) == 4


def test_tensorboard_gets_both_losses_and_the_learning_rate():
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    halving = partial(torch.optim.lr_scheduler.StepLR, step_size=1, gamma=0.5)
    options = {"logger": "tensorboard", "callbacks": {"lr": partial(LearningRateMonitor, "epoch")}}
    history = Hybrid(0.08, scheduler=halving).fit(
        TSK(2), data(), data(), max_epochs=3, trainer=options
    )
    found = events.EventAccumulator("logs/version_0").Reload()
    expected = {"lr-Adam": [0.08, 0.04, 0.02], "val_loss": history.validation_loss[1:].tolist()}
    for tag, values in (expected | {"train_loss": history.train_loss[1:].tolist()}).items():
        assert [event.value for event in found.Scalars(tag)] == pytest.approx(values)


class Kill(Callback):
    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch == 3:
            raise InterruptedError


@pytest.mark.parametrize("kind", [partial(Gradient, batch_size=32), partial(Hybrid, 0.01)])
def test_a_network_with_a_tsk_head_trains_in_bf16_and_resumes(kind, monkeypatch):
    windows = torch.randn(200, 5, 2)
    y = windows[:, -1, :1].sin() + 0.5 * windows[:, -2, 1:]
    samples = (windows[:150], y[:150]), (windows[150:], y[150:])
    start = nn.Sequential(Recurrent(2, 8), nn.Linear(10, 3), TSK(3, n_rules=2))
    unbroken, broken, resumed, single = (copy.deepcopy(start) for _ in range(4))
    products, solves, factor = set(), set(), torch.linalg.cholesky_ex
    unbroken[1].register_forward_hook(lambda *call: products.add(call[2].dtype))
    monkeypatch.setattr(
        torch.linalg, "cholesky_ex", lambda a, **k: solves.add(a.dtype) or factor(a, **k)
    )
    fit = partial(kind(scheduler="cosine").fit, max_epochs=12, device="cpu")
    options = {"precision": "bf16-mixed", "logger": "csv"}
    history = fit(unbroken, *samples, trainer=options)
    assert products == {torch.bfloat16}
    assert solves == ({torch.float64} if kind.func is Hybrid else set())
    in_float32 = fit(single, *samples).validation_loss
    assert history.validation_loss.min() < 1.1 * in_float32.min()
    assert history.validation_loss.min() < 0.9 * history.validation_loss[0]

    fit = partial(fit, checkpoint="run.ckpt", checkpoint_seconds=0)
    with pytest.raises(InterruptedError):
        fit(broken, *samples, trainer=options | {"callbacks": Kill})
    fit(resumed, *samples, trainer=options)
    assert_same(resumed, unbroken)
    parts = [logged(f"logs/version_{k}/metrics.csv") for k in range(3)]
    pd.testing.assert_frame_equal(pd.concat(parts[1:]), parts[0])


def test_a_run_that_a_callback_ended_stays_ended():
    options = {"callbacks": partial(EarlyStopping, "val_loss", min_delta=9, patience=2)}
    fit = partial(Hybrid().fit, train=data(), validation=data(), checkpoint="run.ckpt")
    assert [fit(TSK(2), trainer=options).epochs for _ in range(2)] == [3, 3]


def test_double_precision_leaves_the_models_type():
    model = nn.Linear(2, 1)
    history = Gradient().fit(model, data(), data(), max_epochs=2, trainer={"precision": "64-true"})
    assert (history.validation_loss.dtype, model.weight.dtype) == (torch.float64, torch.float32)


@pytest.mark.parametrize("loss", [None, nn.CrossEntropyLoss()])
@pytest.mark.parametrize("form", [tuple, loader])
def test_gradient_learns_integer_labels(form, loss):
    x = torch.randn(300, 2)
    labels, model = (x > 0).sum(1), nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 3))
    history = Gradient(lr=0.05).fit(model, form((x, labels)), (x, labels), loss, max_epochs=30)
    assert (model(x).argmax(1) == labels).float().mean() > 0.9
    expected = nn.functional.cross_entropy(model(x), labels).item()
    assert history.validation_loss[history.best_epoch].item() == pytest.approx(expected, 1e-4)


class Stream(IterableDataset):
    """Batches that are never the same twice, and that note the weights which they meet."""

    def __init__(self, model):
        self.model, self.met = model, set()

    def __iter__(self):
        for _ in range(10):
            self.met.add(self.model.bias.item())
            yield (x := torch.randn(64, 2)), 3 * x[:, :1] + 1


def test_gradient_steps_through_a_stream_without_gathering_it():
    stream = Stream(model := nn.Linear(2, 1))
    Gradient("sgd", 0.1).fit(model, DataLoader(stream, None), max_epochs=4, device="cpu")
    assert len(stream.met) > 30
    assert [*model.weight[0].tolist(), model.bias.item()] == pytest.approx([3, 0, 1], abs=0.01)


@pytest.mark.parametrize(
    ("learner", "options", "message"),
    [
        (Hybrid(), {"precison": 32}, "unknown trainer setting 'precison'"),
        (Hybrid(), {"precision": "bf16-true"}, "choose from 32-true"),
        (Hybrid(), {"logger": "nope"}, "unknown logger"),
        (Hybrid(), {"strategy": "ddp_spawn"}, "unknown strategy"),
        (Hybrid(), {"gradient_clip_val": 1}, "learner's clip"),
        (Hybrid(), {"callbacks": LearningRateMonitor}, "Lightning refuses"),
        (Hybrid(scheduler="nope"), {}, "unknown scheduler"),
        (Hybrid(scheduler=torch.optim.lr_scheduler.StepLR), {}, "step_size"),
    ],
)
def test_bad_settings_are_named(learner, options, message):
    with pytest.raises(ValueError, match=message):
        learner.fit(TSK(2), data(), trainer=options)


def test_bad_labels_are_named():
    pair = torch.randn(9, 2), torch.arange(9)
    with pytest.raises(ValueError, match="from 0 to 8, but the model has 3 outputs"):
        Gradient().fit(TSK(2, 3), pair)
    with pytest.raises(ValueError, match="labels need the gradient learner"):
        Hybrid().fit(TSK(2, 9), pair)


@pytest.mark.parametrize("window", [None, 6])
def test_the_data_module_holds_a_forecasters_samples(window):
    samples = nfs.ForecastDataModule(nfs.Forecaster(horizon=2), "fulda", window)
    width = samples.in_features * (window or 1)
    module = FitModule(nn.Sequential(nn.Flatten(), nn.Linear(width, samples.out_features)))
    (own := trainer(8)).fit(module, samples)
    samples.fitted(module.model).save("model.safetensors")
    forecasts, scores = nfs.Forecaster.load("model.safetensors").evaluate("fulda")
    assert scores.query("split == 'test' and lead == 1")["nse"].item() > 0.7
    tested = forecasts[forecasts["split"] == "test"]
    y = samples.test.y
    assert y.isfinite().sum() == len(tested)
    simulated = torch.cat(own.predict(module, samples.test_dataloader()))[y[:, 0].isfinite(), 0]
    assert np.corrcoef(simulated, tested.query("lead == 1")["simulated"])[0, 1] > 0.999


SHARED = """
import copy, torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader, TensorDataset
from nfs_torch import TSK, FitModule, Gradient, Hybrid

torch.manual_seed(0)
x, start = torch.randn(64, 2).double(), TSK(2, n_rules=3).double()
pair = x, x[:, :1].sin() * x[:, 1:]
for learner in (Hybrid(), Gradient(batch_size=None)):
    alone, shared = copy.deepcopy(start), copy.deepcopy(start)
    learner.fit(alone, pair, max_epochs=3, device="cpu")
    trainer = Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=3, logger=False,
        enable_checkpointing=False, enable_progress_bar=False,
    )
    trainer.fit(FitModule(shared, learner), DataLoader(TensorDataset(*pair), 32))
    torch.testing.assert_close(shared(x), alone(x), atol=1e-6, rtol=0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_of_a_users_trainer_match_one(tmp_path, monkeypatch):
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    (tmp_path / "fit.py").write_text(SHARED)
    done = subprocess.run([sys.executable, "fit.py"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
