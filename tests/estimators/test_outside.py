"""A user's own torch modules and scikit-learn models."""

import copy
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestRegressor, VotingRegressor
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    RidgeClassifier,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeRegressor
from torch import nn

from nfs_torch import TSK, Forecaster, LinearRegressor, Trial, benchmark, load_record, sweep
from nfs_torch.estimators import ModuleRegressor, ScikitModel
from nfs_torch.estimators.outside import wrapped
from nfs_torch.features.samples import evaluate
from nfs_torch.fingerprint import fingerprint


def part_of_fulda(start, stop):
    table = load_record("fulda")
    return replace(table, frame=table.frame.iloc[start:stop])


@pytest.fixture(scope="module")
def record():
    return part_of_fulda(0, 500)


class Net(nn.Module):
    def __init__(self, in_features, out_features, hidden=4):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(in_features, hidden), nn.BatchNorm1d(hidden))
        self.activation, self.rules = torch.tanh, TSK(hidden, out_features, n_rules=2)

    def forward(self, x):
        return self.rules(self.activation(self.body(x)))


class OnWindows(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.lstm, self.out = nn.LSTM(in_features, 4, batch_first=True), nn.LazyLinear(out_features)

    def forward(self, x):
        start = torch.zeros(1, len(x), 4)  # float32, whatever the weights are
        return self.out(self.lstm(x, (start, start))[0][:, -1]).squeeze(-1)


class Reservoir(nn.Module):
    """Its random projection is no weight, so its constructor alone does not restore it."""

    def __init__(self, in_features, out_features):
        super().__init__()
        self.projection, self.out = torch.randn(in_features, 8), nn.Linear(8, out_features)

    def forward(self, x):
        return self.out(x @ self.projection)


class WithLambda(Net):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.activation = lambda x: x.sin()


def with_rules(in_features, out_features):
    return nn.Sequential(nn.Linear(in_features, 2), nn.Tanh(), TSK(2, out_features, n_rules=2))


def windowed(in_features, out_features, window):
    attention = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    last = nn.Linear(4 * window, out_features)
    return nn.Sequential(nn.Linear(in_features, 4), attention, nn.Flatten(), last)


def rows_of(forecaster, record):
    ready = forecaster.prepare(record)
    return evaluate(ready.front, ready.train.x).numpy(), ready.train.y.numpy()


MODULES = {
    "class": {"module": Net},
    "quantiles": {"module": partial(Net, hidden=3), "head": "quantile"},
    "windows": {"module": OnWindows, "window": 5},
    "function on windows": {"module": lambda in_features: OnWindows(in_features, 2), "window": 5},
    "torch's own layers": {"module": windowed, "window": 3},
    "random attribute": {"module": Reservoir},
    "lambda": {"module": WithLambda},
    "hybrid": {"module": with_rules, "learner": "hybrid"},
    "swarm": {"module": with_rules, "learner": "pso"},
    "fuzzy layer": {"module": TSK},
}


@pytest.mark.parametrize("options", MODULES.values(), ids=MODULES)
def test_a_module_is_seeded_and_comes_back_from_its_file(options, record, tmp_path):
    def fitted(seed):
        model = ModuleRegressor(**options, max_epochs=2, random_state=seed)
        return Forecaster(model, horizon=2).fit(record)

    first = fitted(0)
    forecasts = first.predict(record)
    assert forecasts.equals(fitted(0).predict(record))
    assert not forecasts.equals(fitted(1).predict(record))
    first.save(tmp_path / "first")
    Forecaster.load(tmp_path / "first").save(tmp_path / "again")
    assert Forecaster.load(tmp_path / "again").predict(record).equals(forecasts)


def test_an_instance_learns_and_is_left_untouched(record):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(rows_of(Forecaster(), record)[0].shape[1], 1))
    before = copy.deepcopy(network.state_dict())
    scores = Forecaster(network).fit(record).score(record)
    assert scores.set_index("split").loc["train", "nse"] > 0.6
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Linear(3, 1), r"Linear must map \(batch, \d+\) to \(batch, 1\), but failed"),
        (nn.LazyLinear(3), r"but gives \(2, 3\)"),
        (OnWindows, "if it reads windows, set window"),
        (partial(Net, hiden=3), "cannot build Net.*hiden"),
        (StandardScaler(), "model must be"),
        (StandardScaler, "neither a torch module nor a model with fit and predict"),
        (ScikitModel(LogisticRegression(), threshold=1e6), "both sides of the threshold"),
    ],
)
def test_a_model_that_does_not_suit_is_told_why(model, message, record):
    with pytest.raises(ValueError, match=message):
        Forecaster(model).fit(record)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        make_pipeline(StandardScaler(), PoissonRegressor()),
        RandomForestRegressor(5, random_state=42),
    ],
)
def test_a_regressor_forecasts_as_if_fitted_to_the_same_rows(model, record):
    before = fingerprint(model)
    forecaster = Forecaster(model, horizon=2).fit(record)
    assert fingerprint(model) == before
    x, y = rows_of(forecaster, record)
    known = ~np.isnan(y[:, 1])
    expected = copy.deepcopy(model).fit(x[known], y[known, 1]).predict(x).clip(0)
    found = forecaster.predict(record).query("lead == 2")["simulated"]
    np.testing.assert_allclose(found[: len(x)], expected, rtol=1e-6)
    with pytest.raises(ValueError, match="cannot be saved without pickle"):
        forecaster.save("never written")


def test_a_classifier_forecasts_the_chance_of_a_flood(record):
    model = make_pipeline(StandardScaler(), LogisticRegression())
    forecaster = Forecaster(ScikitModel(model, threshold=50)).fit(record)
    x, y = rows_of(forecaster, record)
    chance = model.fit(x, y[:, 0] > 50).predict_proba(x)[:, 1]
    found = forecaster.predict(record)[: len(x)]
    np.testing.assert_allclose(found["flood_probability"], chance, atol=1e-9)
    expected = chance * y[y > 50].mean() + (1 - chance) * y[y <= 50].mean()
    np.testing.assert_allclose(found["simulated"], expected)


def test_a_classifier_of_zeros_and_ones_gives_the_chance_of_a_one(record):
    table = record.frame[["Prec"]].reset_index(drop=True).assign(wet=lambda t: 1 * (t["Prec"] > 2))
    forecasts = Forecaster(LogisticRegression(), "wet").fit(table).predict(table)
    assert (forecasts["p(1)"].round() == table["wet"]).mean() > 0.98


def test_a_classifier_without_probabilities_is_calibrated(record):
    forecasts = Forecaster(RidgeClassifier(), transform="log").fit(record).predict(record)
    chance = forecasts.groupby(forecasts["observed"] > forecasts["observed"].quantile(0.97))
    low, high = chance["flood_probability"].mean()
    assert 0 < 3 * low < high < 1


def test_a_benchmark_scores_all_on_the_same_dates_and_varies_the_seed(record):
    trees = VotingRegressor([("a", ExtraTreeRegressor()), ("b", ExtraTreeRegressor())])
    models = {"own": LinearRegressor(), "trees": trees, "net": ModuleRegressor(Net, max_epochs=1)}
    results = benchmark({name: Forecaster(m) for name, m in models.items()}, record, 2)
    assert results.predictions.groupby(["model", "seed"])["time"].agg(tuple).nunique() == 1
    assert (results.leaderboard.loc[["trees", "net"], "nse_sd"] > 0).all()
    voter = results.forecasters["trees"].models_.predictors[0].model.core.models[0]
    assert len({tree.random_state for tree in voter.estimators_}) == 2


@pytest.mark.parametrize("kind", ["forest", "module"])
def test_what_no_file_can_hold_is_scored_and_resumed(kind, record, tmp_path):
    class Local(Net):
        pass

    model = RandomForestRegressor(5) if kind == "forest" else ModuleRegressor(Local, max_epochs=1)
    trials, fits = [Trial(Forecaster(model))], []
    alone = sweep(trials, record)
    sweep(trials, record, tmp_path)
    resumed = sweep(trials, record, tmp_path, progress=fits.append)
    assert fits == []
    assert resumed.predictions.equals(alone.predictions)
    assert "keeps no model file for it" in resumed.notes[-1]
    best, later = resumed.load(), part_of_fulda(600, 700)
    best.predict(record)
    assert not best.can_be_saved
    assert not hasattr(best.models_.predictors[0].model.core, "core")  # nothing was fitted again
    assert best.predict(later).equals(alone.load().predict(later))


def test_the_run_s_settings_reach_only_a_model_that_has_them():
    shared = {"learner": "gradient", "head": "point", "random_state": 3, "window": 7}
    forest = wrapped(RandomForestRegressor, {"n_estimators": 5}, shared)
    assert (forest.random_state, forest.estimator.n_estimators) == (3, 5)
    network = wrapped(Net, {"hidden": 8}, shared)
    assert (network.window, network.module.keywords) == (7, {"hidden": 8})


SCRIPT = """
import torch
from torch import nn
from nfs_torch.fingerprint import fingerprint
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
WIDTH = 4
def squash(x):
    return x.tanh() if "a" in {"a", "b", "c"} else x
class Mine(nn.Module):
    def __init__(self, in_features):
        super().__init__()
        self.layer = nn.Linear(in_features, WIDTH)
    def forward(self, x):
        return squash(self.layer(x))
torch.manual_seed(0)
pipeline = make_pipeline(FunctionTransformer(squash), Ridge())
keys = [fingerprint(model) for model in (Mine, Mine(2), pipeline)]
"""


def keys_of(script):
    exec(script, names := {"__name__": "__main__"})
    return names["keys"]


def test_a_model_is_recognised_in_another_process_but_not_after_an_edit():
    command = [sys.executable, "-c", f"\n\n{SCRIPT}print(*keys)"]
    env = os.environ | {"PYTHONHASHSEED": "1"}
    keys = subprocess.run(
        command, capture_output=True, text=True, env=env, check=True
    ).stdout.split()
    assert keys == keys_of(SCRIPT)
    assert keys == keys_of(f"layer = tanh = 1{SCRIPT}")  # these only share attributes' names
    assert not set(keys) & set(keys_of(SCRIPT.replace("tanh", "relu")))
    assert keys_of(SCRIPT.replace("WIDTH = 4", "WIDTH = 5"))[0] != keys[0]
    assert keys_of(SCRIPT.replace("seed(0)", "seed(1)"))[1] != keys[1]
    assert fingerprint(Ridge(1.0)) != fingerprint(Ridge(2.0))


def test_a_file_never_imports_the_class_that_it_names(record, tmp_path):
    Forecaster(ModuleRegressor(Net, max_epochs=1)).fit(record).save(path := tmp_path / "model")
    script = f"from nfs_torch import Forecaster; Forecaster.load({str(path)!r})"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert f"give the nfs command --import {Net.__module__}" in ended.stderr
