import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone, is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import nfs_torch as nfs
from nfs_torch.features.samples import evaluate

QUICK = {"max_epochs": 3}
ESTIMATORS = [
    nfs.TSKRegressor(**QUICK),
    nfs.TSKClassifier(**QUICK),
    nfs.ANFISRegressor(**QUICK),
    nfs.ANFISClassifier(**QUICK),
    nfs.MamdaniRegressor(**QUICK),
    nfs.MamdaniClassifier(**QUICK),
    nfs.LinearRegressor(),
    nfs.LinearClassifier(),
    nfs.BoostedTreesClassifier(max_trees=10, lr=0.3),
    nfs.SVRRegressor(),
    nfs.GPRRegressor(steps=1),
    nfs.BoostedTreesRegressor(max_trees=5),
    nfs.NetworkRegressor(learner="gradient", max_epochs=10),
]
every = pytest.mark.parametrize("template", ESTIMATORS, ids=lambda e: type(e).__name__)


NOT_REPEATS = {
    "check_sample_weight_equivalence_on_dense_data": "a weighted row is held out as a whole"
}


@parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=lambda _: NOT_REPEATS, xfail_strict=False
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def fitted(template, scale=1.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 3))
    y = np.sin(2 * x[:, 0]) + x[:, 1] + 0.1 * rng.normal(size=120)
    model = clone(template)
    return model.fit(scale * x, y > 0 if is_classifier(model) else 100 + y), scale * x


def output(model, x):
    return model.predict_proba(x) if is_classifier(model) else model.predict(x)


@every
def test_units_of_the_inputs_change_nothing(template):
    assert output(*fitted(template, 1000.0)) == pytest.approx(output(*fitted(template)), abs=1e-3)


@every
def test_saved_model_predicts_exactly_the_same(template, tmp_path):
    model, x = fitted(template)
    nfs.save_model(model.model_, tmp_path / "m")
    again = evaluate(nfs.load_model(tmp_path / "m"), torch.tensor(x)).numpy()
    assert np.array_equal(again.squeeze(), output(model, x))


@every
def test_infinity_is_named_by_its_column(template):
    frame = pd.DataFrame({"rain": np.arange(20.0), "flow": np.arange(20.0)})
    frame.loc[7, "flow"] = np.inf
    with pytest.raises(ValueError, match=r"'flow' holds infinity.*row 7"):
        clone(template).fit(frame, np.arange(20) % 2)


@every
def test_constant_column_is_harmless(template):
    x = np.column_stack([np.linspace(0, 1, 60), np.full(60, 0.1)])
    model = clone(template).fit(x, (x[:, 0] > 0.5).astype(int))
    assert abs(output(model, x + np.array([0, 1e-9])) - output(model, x)).max() < 1e-3


@every
def test_fitting_leaves_the_global_generator_alone(template):
    before = torch.get_rng_state()
    fitted(template)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("build", [nfs.TSKRegressor, nfs.SVRRegressor, nfs.DENFISRegressor])
def test_the_callers_array_is_neither_changed_nor_kept(build):
    x = np.random.default_rng(0).normal(size=(30, 2))
    y, own = x[:, 0] ** 2, x.copy()
    model, expected = build().fit(own, y), build().fit(x, y)
    assert np.array_equal(own, x)
    own[:] = 0
    if hasattr(model, "partial_fit"):
        model, expected = model.partial_fit(x, y), expected.partial_fit(x, y)
    assert np.array_equal(model.predict(x[::-1]), expected.predict(x[::-1].copy()))
    assert model.predict(x[:1][::-1]) == pytest.approx(expected.predict(x)[0])
