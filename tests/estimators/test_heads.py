import numpy as np
import pytest
from scipy.stats import norm

import nfs_torch as nfs

MODELS = [
    nfs.TSKRegressor(n_rules=4),
    nfs.NetworkRegressor({"mlp": {"hidden": [16]}}, learner="gradient"),
]
both = pytest.mark.parametrize("model", MODELS, ids=["tsk", "mlp"])
AT = np.array([0.2, 0.8])


def noisy(skewed=False):
    """A line, 50 + 10 x, whose noise grows with x."""
    rng = np.random.default_rng(0)
    x = rng.random(3000)
    noise = rng.exponential(size=3000) if skewed else rng.normal(size=3000)
    return x[:, None], 50 + 10 * x + (0.5 + 2 * x) * noise


def fit(model, data, **options):
    return type(model)(**model.get_params(deep=False) | options | {"max_epochs": 40}).fit(*data)


@both
@pytest.mark.parametrize("head", ["gaussian", "quantile"])
def test_distribution_heads_find_the_true_quantiles(model, head):
    levels = (0.05, 0.5, 0.8)
    truth = 50 + 10 * AT[:, None] + (0.5 + 2 * AT[:, None]) * norm.ppf(levels)
    found = fit(model, noisy(), head=head).predict_quantiles(AT[:, None], levels)
    assert found == pytest.approx(truth, abs=0.45)


@both
def test_exceedance_head_finds_the_true_probability(model):
    at = np.array([0.3, 0.7, 0.9])
    truth = norm.sf(57, 50 + 10 * at, 0.5 + 2 * at)
    found = fit(model, noisy(), head="exceedance", threshold=57).predict_exceedance(at[:, None])
    assert found == pytest.approx(truth, abs=0.08)


@both
@pytest.mark.parametrize(("loss", "center"), [("mse", 1), ("nse", 1), ("mae", np.log(2))])
def test_each_loss_finds_its_own_center(model, loss, center):
    found = fit(model, noisy(skewed=True), loss=loss).predict(AT[:, None])
    assert found == pytest.approx(50 + 10 * AT + (0.5 + 2 * AT) * center, abs=0.25)


@both
def test_kge_loss_keeps_the_spread_that_least_squares_shrinks(model):
    x, y = noisy()
    assert fit(model, (x, y), loss="kge").predict(x).std() / y.std() == pytest.approx(1, abs=0.05)
    assert fit(model, (x, y)).predict(x).std() / y.std() < 0.92
