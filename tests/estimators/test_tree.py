import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import make_friedman1

import nfs_torch as nfs
from nfs_torch.estimators.together import fit_together
from nfs_torch.formats import describe

NAMES = ["age", "dose", "load", "size", "noise"]


def table(rows=400, seed=0):
    """The target rises with age and falls with dose on the whole, but not everywhere."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.uniform(-1, 1, (rows, 5)), columns=NAMES)
    y = np.tanh(4 * x["age"]) + 0.7 * np.sin(5 * x["age"]) * x["load"] - x["dose"] ** 3
    return x, y + x["dose"] * x["size"] + x["load"].abs() + 0.1 * rng.normal(size=rows)


def tree(**settings):
    return nfs.TSKRegressor(**{"init": "tree", "max_epochs": 5} | settings)


def worst_step(model, column, sign):
    """The least signed change along lines through points near the data and very far from them."""
    rng = np.random.default_rng(1)
    starts = rng.uniform(-1, 1, (150, 5)) * 10.0 ** rng.choice([0, 0, 1, 3], (150, 5))
    steps = np.r_[-1e4, -30, np.linspace(-1.5, 1.5, 120), 30, 1e4]
    x = pd.DataFrame(starts.repeat(len(steps), 0), columns=NAMES)
    x[column] = np.tile(steps, len(starts))
    return (sign * np.diff(model.predict(x).reshape(len(starts), -1))).min()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n_rules", "max_conditions"), [(8, 3), (24, 2), (12, 1)])
def test_rules_stay_within_their_limits_and_are_the_model(seed, n_rules, max_conditions):
    x, y = make_friedman1(600, 8, noise=0.2, random_state=seed)
    model = tree(n_rules=n_rules, max_conditions=max_conditions, max_terms=4).fit(x, y)
    base = describe(model)
    assert 2 <= len(base.rules) <= n_rules
    assert max(np.count_nonzero(rule.conditions) for rule in base.rules) <= max_conditions
    assert base.equations(0)[:, :-1].count_nonzero(1).max() <= 4
    points = 3 * x - 1
    strengths = np.ones((len(base.rules), len(x)))
    for k, variable in enumerate(base.inputs):
        assert len({term.label for term in variable.terms}) == len(variable.terms) <= 5
        for row, rule in zip(strengths, base.rules, strict=True):
            if rule.conditions[k]:
                a, b, c, d = variable.terms[rule.conditions[k] - 1].parameters
                rise = np.interp(points[:, k], [a, b], [0, 1]) if a > -np.inf else 1
                row *= rise * (np.interp(points[:, k], [c, d], [1, 0]) if d < np.inf else 1)
    assert strengths.sum(0) == pytest.approx(1)
    own = base.equations(0).numpy() @ np.c_[points, np.ones(len(x))].T
    assert (strengths * own).sum(0) == pytest.approx(model.predict(points))


def test_a_kink_is_found_and_a_plane_keeps_one_rule(tmp_path):
    x, _ = table()
    kinked = tree(n_rules=2, max_epochs=40).fit(x, x["load"].abs() + x["age"])
    assert [v.name for v in describe(kinked).inputs if v.terms] == ["load"]
    assert kinked.score(x, x["load"].abs() + x["age"]) > 0.995
    plane = tree().fit(x, 3 + 2 * x["age"])
    assert nfs.explain(plane, x).rules["if"].tolist() == ["always"]
    nfs.write_fis(plane, tmp_path / "plane.fis")
    again = nfs.read_fis(tmp_path / "plane.fis")(torch.tensor(x.to_numpy())).detach()
    assert again[:, 0].numpy() == pytest.approx(3 + 2 * x["age"], abs=1e-3)


def test_the_search_finds_a_violation_in_a_free_model():
    assert worst_step(tree().fit(*table()), "age", 1) < -0.01


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"n_rules": 20},
        {"order": 0},
        {"max_terms": 1},
        {"ensemble": 3},
        {"learner": "lm"},
        {"learner": "gradient"},
        {"learner": "rls"},
        {"learner": "pso", "max_epochs": 1},
        {"head": "quantile", "max_epochs": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("monotonic", [{"age": 1}, {0: 1, "dose": -1, "load": -1}], ids=str)
def test_no_violation_of_monotonicity_can_be_found(settings, monotonic):
    model = tree(monotonic=monotonic, **settings).fit(*table())
    for key, sign in monotonic.items():
        assert worst_step(model, NAMES[key] if key == 0 else key, sign) > -1e-8


def test_a_monotonic_effect_may_level_off():
    x = np.linspace(0, 10, 300)[:, None]
    assert nfs.TSKRegressor(monotonic={0: 1}).fit(x, np.tanh(x[:, 0])).score(x, np.tanh(x)) > 0.99


@pytest.mark.parametrize("init", ["tree", "kmeans"])
def test_if_parts_name_only_the_given_inputs(init):
    model = tree(init=init, if_inputs=["load", 3]).fit(*table())
    assert {v.name for v in describe(model).inputs if v.terms} == {"load", "size"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotonic": {"weight": 1}}, "'weight', which is none of the inputs"),
        ({"monotonic": {7: 1}}, "positions are 0 to 4"),
        ({"monotonic": {"age": 2}}, "takes 1, -1 or 0"),
        ({"monotonic": "age"}, "must map inputs"),
        ({"monotonic": {"age": 1}, "init": "fcm"}, "only the rules of a tree"),
        ({"membership": "bell"}, "no use for membership"),
        ({"if_inputs": []}, "must name an input"),
        ({"ensemble": 0}, "ensemble must be"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        tree(**settings).fit(*table(50))


def test_trees_grown_in_a_stack_equal_those_grown_alone():
    fits = [(tree(monotonic={"age": 1}), *table(700 + 20 * k, k)) for k in range(3)]
    assert fit_together(fits) == [None] * 3
    for model, x, y in fits:
        assert model.predict(x) == pytest.approx(clone(model).fit(x, y).predict(x), abs=1e-5)


def test_rows_of_little_weight_do_not_shape_the_tree():
    x, _ = table(600)
    is_true = np.arange(600) % 2 == 0
    y = np.where(is_true, x["load"].abs(), 3 * x["size"].abs())
    model = tree(n_rules=2).fit(x, y, sample_weight=np.where(is_true, 1, 1e-4))
    assert [v.name for v in describe(model).inputs if v.terms] == ["load"]


@pytest.mark.parametrize("init", ["tree", "kmeans"])
def test_an_ensemble_is_the_mean_of_different_members_and_is_saved(init, tmp_path):
    x, y = table()
    model = tree(init=init, ensemble=3).fit(x, y)
    nfs.save_model(model.model_, tmp_path / "m")
    loaded, rows = nfs.load_model(tmp_path / "m"), torch.tensor(x.to_numpy())
    each = torch.cat([loaded.replace(core=core)(rows) for core in loaded.core.members], 1).detach()
    assert each.mean(1).numpy() == pytest.approx(model.predict(x))
    assert torch.pdist(each.mT).min() > 0.1
    with pytest.raises(ValueError, match="ensemble=1"):
        nfs.explain(model, x)
