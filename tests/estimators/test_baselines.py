import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.svm import SVR

import nfs_torch as nfs
from nfs_torch.baselines import MLP, CausalCNN
from nfs_torch.estimators.network import ENCODERS
from nfs_torch.features.lags import Lagged
from nfs_torch.features.samples import Windows
from scripts.benchmarks.workloads import smooth_regression


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("kind", ENCODERS)
@pytest.mark.parametrize("steps", [1, 8, 13])
def test_encoders_are_causal_and_their_shortcut_is_the_last_state(kind, steps):
    encoder = ENCODERS[kind](3, hidden=8, layers=2).eval()
    x = torch.randn(2, steps, 3, requires_grad=True)
    states = encoder.states(x)
    torch.testing.assert_close(encoder(x), torch.cat([states[:, -1], x[:, -1]], 1))
    (gradient,) = torch.autograd.grad(states[:, steps // 2].sum(), x)
    assert gradient[:, steps // 2].any()
    assert not gradient[:, steps // 2 + 1 :].any()


def test_cnn_sees_its_receptive_field():
    x = torch.randn(1, 40, 2, requires_grad=True)
    network = CausalCNN(2, layers=3, kernel=3).eval()
    (gradient,) = torch.autograd.grad(network(x).sum(), x)
    assert gradient.any(2).sum() == network.receptive_field == 1 + 2 * (1 + 2 + 4)


def test_three_neuron_network_has_28_parameters():
    assert sum(p.numel() for p in MLP(7, 1, [3], "tanh").parameters()) == 28


@pytest.mark.parametrize("kind", ENCODERS)
def test_encoders_learn_from_an_earlier_step(kind):
    x = np.random.default_rng(0).normal(size=(700, 4, 1))
    model = nfs.NetworkRegressor(
        {kind: {"hidden": 16}, "linear": {}}, learner="gradient", max_epochs=25
    )
    assert model.fit(x[:600], x[:600, 1, 0]).score(x[600:], x[600:, 1, 0]) > 0.9


def test_misplaced_and_misspelt_layers_are_named():
    x = np.zeros((20, 2))
    with pytest.raises(ValueError, match="'lstm' must come first"):
        nfs.NetworkRegressor({"mlp": {}, "lstm": {}}).fit(x, x[:, 0])
    with pytest.raises(ValueError, match=r"'mlp'.*hiden"):
        nfs.NetworkRegressor({"mlp": {"hiden": 3}}).fit(x, x[:, 0])


def standardised():
    data = smooth_regression(300, 3)
    return (data.x - data.x.mean(0)) / data.x.std(0), (data.y - data.y.mean()) / data.y.std()


def test_svr_as_tensors_predicts_as_scikit_learn():
    x, y = standardised()
    theirs = SVR(C=10, gamma=0.1).fit(x, y).predict(x + 0.1)
    assert nfs.SVRRegressor(on_linear=False).fit(x, y).predict(x + 0.1) == pytest.approx(
        theirs, abs=0.01
    )


def test_trees_as_tensors_predict_as_scikit_learn():
    x, y = standardised()
    x = x[:, :1]  # with one input, sampling the inputs changes nothing
    ours = nfs.BoostedTreesRegressor(on_linear=False, max_trees=20, validation_fraction=0)
    theirs = HistGradientBoostingRegressor(
        learning_rate=0.05, max_iter=20, max_leaf_nodes=15, min_samples_leaf=10
    )
    assert ours.fit(x, y).predict(x + 0.1) == pytest.approx(theirs.fit(x, y).predict(x + 0.1))


def test_gpr_reaches_the_noise():
    train, test = smooth_regression(200, 3), smooth_regression(200, 3, seed=1)
    errors = nfs.GPRRegressor().fit(train.x, train.y).predict(test.x) - test.y
    assert errors.std() < 0.065  # the noise has 0.05


def daily(values):
    return pd.DataFrame({"Q": values}, pd.date_range("2000-01-01", periods=len(values)))


@pytest.mark.parametrize("order", [(1, 0, 1), (1, 1, 1)])
def test_arima_expansion_forecasts_as_statsmodels(order):
    from statsmodels.tsa.arima.model import ARIMA
    from statsmodels.tsa.arima_process import arma_generate_sample

    rng = np.random.default_rng(0)
    values = arma_generate_sample([1, -0.7], [1, 0.4], 1000, distrvs=rng.standard_normal)
    values = 500 + (values.cumsum() if order[1] else values)
    forecaster = nfs.Forecaster(nfs.ARIMA(order=order), "Q", horizon=3).fit(daily(values))
    theirs = ARIMA(values[:700], order=order).fit().apply(values).forecast(3)
    assert forecaster.predict(daily(values))["simulated"].tail(3).tolist() == pytest.approx(
        theirs, abs=0.05
    )


def test_seasonal_mean_finds_the_cycle():
    cycle = 10 + 5 * np.sin(2 * np.pi * np.arange(2000) / 365.25)
    record = daily(cycle + np.random.default_rng(0).normal(size=2000))
    found = nfs.Forecaster(nfs.SeasonalMean(), "Q").fit(record).predict(record)["simulated"]
    assert found[:-1].to_numpy() == pytest.approx(cycle[4:], abs=0.3)


@pytest.mark.parametrize("ends", [[70, 300], range(63, 400)], ids=["scattered", "dense"])
def test_store_is_an_exponentially_weighted_mean(ends):
    series, front = torch.rand(400, 2, dtype=torch.float64), Lagged([(0, 0)], [(1, 7.0)])
    weights = np.exp(-np.arange(64) / 7)
    expected = np.convolve(series[:, 1], weights / weights.sum())[list(ends)]
    found = front(Windows(series, torch.tensor(ends), front.window))[:, 1]
    assert found.tolist() == pytest.approx(expected)


def test_time_constant_of_a_linear_reservoir_is_learnt():
    rain = pd.Series(np.random.default_rng(0).exponential(size=1500))
    record = daily(rain.ewm(alpha=1 - np.exp(-1 / 9)).mean().to_numpy()).assign(P=rain.to_numpy())
    forecaster = nfs.Forecaster(nfs.TSKRegressor(1), "Q", mode="simulation", memory=[20], lags=1)
    front = forecaster.fit(record).models_.predictors[0].model[0]
    assert front.time_constants.item() == pytest.approx(9, rel=0.1)


def test_roots_are_added_for_skewed_columns_that_are_never_negative():
    noise = torch.randn(500, dtype=torch.float64)
    windows = Windows(torch.stack([noise.exp(), noise, noise.exp() - 1], 1), torch.arange(500), 1)
    front = Lagged([(0, 0), (1, 0), (2, 0)]).with_roots(windows)
    assert front.names(["a", "b", "c"], []) == ["a", "b", "c", "sqrt(a)"]
    torch.testing.assert_close(front(windows)[:, 3], (noise / 2).exp())


@pytest.mark.parametrize("order", [("linear", "mamdani"), ("tsk", "linear")])
def test_concurrent_system_with_an_identity_network_is_the_bare_fuzzy_system(order):
    x = np.random.default_rng(0).normal(size=(30, 1))
    layers = {order[0]: {"out_features": 1}, order[1]: {}}
    network = nfs.NetworkRegressor(layers, max_epochs=1).fit(x, x[:, 0]).module_
    linear, fuzzy = network if order[0] == "linear" else reversed(network)
    torch.nn.init.eye_(linear.weight)
    torch.nn.init.zeros_(linear.bias)
    torch.testing.assert_close(network(torch.tensor(x)), fuzzy(torch.tensor(x)))
