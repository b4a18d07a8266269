import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nfs_torch as nfs
from nfs_torch.fuzzy import MEMBERSHIPS, TNORMS
from nfs_torch.fuzzy.inspection import NoRuleFiredWarning
from scripts.benchmarks.workloads import mackey_glass, smooth_regression

FOLDS = KFold(3, shuffle=True, random_state=0)


def diabetes_rmse(model):
    x, y = load_diabetes(return_X_y=True, scaled=False)
    return root_mean_squared_error(y, cross_val_predict(model, x, y, cv=FOLDS))


def test_tsk_on_raw_diabetes_is_as_good_as_ridge_on_scaled():
    ridge = diabetes_rmse(make_pipeline(StandardScaler(), Ridge()))
    assert diabetes_rmse(nfs.TSKRegressor()) <= 1.03 * ridge


@pytest.mark.parametrize("build", [nfs.ANFISRegressor, nfs.MamdaniRegressor])
def test_grids_beat_the_mean_on_raw_diabetes(build):
    assert diabetes_rmse(build()) < 0.8 * load_diabetes().target.std()


def test_jangs_mackey_glass_task():
    data = mackey_glass(1000)
    model = nfs.ANFISRegressor(membership="bell", max_epochs=500, validation_fraction=0)
    model.fit(data.x[:500], data.y[:500])
    assert (model.module_.n_rules, model.history_.epochs) == (16, 500)
    error = root_mean_squared_error(data.y[500:], model.predict(data.x[500:]))
    assert error / data.y[500:].std() <= 0.007


@pytest.mark.parametrize(
    "options",
    [{"membership": name} for name in MEMBERSHIPS]
    + [{"tnorm": name} for name in TNORMS]
    + [{"init": "fcm"}, {"init": "subtractive"}, {"order": 0, "n_rules": 16}]
    + [{"learner": "gradient"}, {"membership": ["bell", "triangular"]}],
    ids=str,
)
def test_every_part_learns_a_curve_that_a_line_cannot(options):
    train, test = smooth_regression(400, 2), smooth_regression(400, 2, seed=1)
    model = nfs.TSKRegressor(max_epochs=30, **options).fit(train.x, train.y)
    assert Ridge().fit(train.x, train.y).score(test.x, test.y) < 0.5
    assert model.score(test.x, test.y) > 0.8


def test_large_grid_keeps_the_supported_cells_unless_asked_for_whole():
    data = smooth_regression(300, 10)
    model = nfs.ANFISRegressor(3, max_rules=20, max_epochs=1).fit(data.x, data.y)
    assert model.module_.n_rules == 20
    with pytest.raises(ValueError, match=r"59,049 rules.*cluster"):
        nfs.ANFISRegressor(3, max_rules=None).fit(data.x, data.y)


@pytest.mark.parametrize("build", [nfs.TSKClassifier, nfs.ANFISClassifier, nfs.MamdaniClassifier])
def test_classifiers_give_useful_probabilities_on_raw_data(build):
    x, y = load_wine(return_X_y=True)
    labels = np.array(["a", "b", "c"])[y]
    chances = cross_val_predict(build(max_epochs=30), x, labels, cv=FOLDS, method="predict_proba")
    assert (chances.argmax(1) == y).mean() > 0.88
    assert log_loss(y, chances) < 0.35


def test_fixed_fallback_warns_once_and_spares_other_rows():
    x = np.linspace(0, 1, 50)[:, None]
    model = nfs.TSKRegressor(2, membership="triangular", fallback="mean", validation_fraction=0)
    model.fit(x, 10 + x[:, 0])
    with pytest.warns(NoRuleFiredWarning, match="2 of 3") as caught:
        assert model.predict([[0.2], [90], [99]]) == pytest.approx([10.2, 10.5, 10.5], abs=1e-3)
    assert len(caught) == 1


def test_swarm_improves_sets_that_start_useless():
    x = np.random.default_rng(0).uniform(-1, 1, size=(600, 6))
    y = np.cos(4 * x[:, 0])  # two rules are the least that can bend; their split must find x0
    model = nfs.TSKRegressor(2, learner="gbo").fit(x[:300], y[:300])
    start = nfs.TSKRegressor(2, max_epochs=0).fit(x[:300], y[:300])
    assert start.history_.choices["ridge"] > 1
    assert model.score(x[300:], y[300:]) > 0.5 > start.score(x[300:], y[300:])
