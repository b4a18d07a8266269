import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone, is_classifier

import nfs_torch as nfs
from nfs_torch.fuzzy import RuleTable, Triangular
from nfs_torch.fuzzy.missing import skipping_missing
from nfs_torch.learning.structure.curves import curved_selection

QUICK = {"max_epochs": 5}


def table(rows=400, seed=0, gaps=0.15):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"a": rng.normal(size=rows), "soil": rng.choice(["clay", "loam", "sand"], rows)}
    )
    X["b"] = rng.normal(size=rows)
    y = X["a"] + 3.0 * (X["soil"] == "loam") + 0.1 * rng.normal(size=rows)
    return X.mask(rng.random(X.shape) < gaps), y


@pytest.mark.parametrize(
    "model",
    [
        nfs.TSKRegressor(**QUICK),
        nfs.TSKRegressor(learner="lm", **QUICK),
        nfs.TSKRegressor(learner=nfs.Population("pso", 4), **QUICK),
        nfs.TSKClassifier(**QUICK),
        nfs.ANFISRegressor(**QUICK),
        nfs.MamdaniRegressor(**QUICK),
        nfs.DENFISRegressor(),
        nfs.LinearRegressor(),
        nfs.NetworkClassifier(max_epochs=30),
    ],
    ids=repr,
)
def test_gaps_and_labels_are_learnt_from_and_saved(model, tmp_path):
    (X, y), (whole, truth) = table(), table(seed=1, gaps=0)
    y, truth = (y > 1.5, truth > 1.5) if is_classifier(model) else (y, truth)
    model = clone(model).fit(X, y)
    assert model.score(whole, truth) > 0.85
    expected = model.predict_proba(X) if is_classifier(model) else model.predict(X)[:, None]
    nfs.save_model(model.model_, tmp_path / "model")
    again = nfs.load_model(tmp_path / "model")
    assert again.inputs == ["a", "soil=clay", "soil=loam", "soil=sand", "b"]
    assert np.isfinite(expected).all()
    assert again(again.encode(X[["b", "a", "soil"]])).detach() == pytest.approx(expected)


def test_a_missing_input_drops_out_of_every_kind_of_condition():
    sets = Triangular([[0, 0, 1], [0, 1, 1]] * 2)
    rules = RuleTable(sets, [2, 2], [[1, 2], [2, -1], [2, 1]], is_or=[False, False, True])
    x = torch.tensor([[0.25], [torch.nan]])
    with skipping_missing(rules):
        assert rules(x).exp().flatten().tolist() == pytest.approx([0.75, 0.25, 0.25], abs=1e-6)
    assert rules(x).isnan().all()


def test_a_gap_leaves_the_other_rows_alone_and_is_explained():
    (X, y), holed = table(gaps=0), table()[0]
    model = nfs.TSKRegressor(**QUICK).fit(X, y)
    predicted, whole = model.predict(holed), holed.notna().all(axis=1).to_numpy()
    assert predicted[whole] == pytest.approx(model.predict(X)[whole])
    why = nfs.explain(model, holed)
    assert why.contributions.sum(axis=1).to_numpy() == pytest.approx(predicted)
    assert "nan" not in str(why)


def test_a_stack_with_gaps_equals_the_lone_fits():
    fits = [(nfs.TSKRegressor(3, **QUICK), *table(200 + k, k)) for k in range(3)]
    assert nfs.fit_together(fits) == [None] * 3
    for model, X, y in fits:
        assert model.predict(X) == pytest.approx(clone(model).fit(X, y).predict(X), abs=1e-6)


def test_any_type_of_label_gives_the_same_and_a_new_one_counts_as_missing():
    X, y = table()
    model = nfs.LinearRegressor().fit(X, y)
    codes = X["soil"].map({"clay": 1, "loam": 2, "sand": 3})
    for soil in (X["soil"].astype(object), X["soil"].astype("category"), codes.astype("category")):
        other = X.assign(soil=soil)
        assert clone(model).fit(other, y).predict(other) == pytest.approx(model.predict(X))
    numbered = clone(model).fit(X.assign(soil=codes.astype("Int64").astype("category")), y)
    assert numbered.predict(X.assign(soil=codes)) == pytest.approx(model.predict(X))
    assert (model.predict(X.assign(soil="peat")) == model.predict(X.assign(soil=None))).all()


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["1.5"] * 399 + ["n.d."], "'b' holds 'n.d.'"),
        (np.nan, "'b' has no values"),
        (np.inf, "'b' holds infinity"),
        ([f"id{k}" for k in range(400)], "'b' has 400 labels"),
    ],
    ids=["text", "empty", "infinite", "names"],
)
def test_a_bad_column_is_named(column, message):
    X, y = table()
    with pytest.raises(ValueError, match=message):
        nfs.LinearRegressor().fit(X.assign(b=column), y)


@pytest.mark.parametrize("effect", [torch.square, lambda x: (9 * x).cos(), torch.abs])
def test_selection_sees_a_curved_effect_before_a_weak_straight_one(effect):
    x = 2 * torch.rand(600, 8, generator=torch.Generator().manual_seed(0)).double() - 1
    y = effect(x[:, 5]) + 0.2 * x[:, 2]
    assert curved_selection(x, y[:, None], 2) == [5, 2]


def test_on_concrete_the_age_is_among_two_inputs(reference):
    data = np.loadtxt(reference / "tabular/concrete.txt")
    model = nfs.ANFISRegressor(max_inputs=2, max_epochs=0).fit(data[:, :-1], data[:, -1])
    assert model.module_.antecedent.chosen == [0, 7]
