import pytest
import torch
from sklearn.datasets import load_diabetes

from nfs_torch import Forecaster, Gradient, MamdaniRegressor, Persistence
from nfs_torch.formats import describe

X, y = load_diabetes(return_X_y=True, scaled=False)


def test_the_default_clearly_beats_the_mean_on_unscaled_data():
    assert MamdaniRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.4


def test_the_default_forecaster_beats_persistence_with_few_sensible_rules():
    ours, reference = (Forecaster(m).fit("fulda") for m in (MamdaniRegressor(), Persistence()))
    scores = [each.score("fulda").set_index("split")["nse"] for each in (ours, reference)]
    assert (scores[0] > scores[1] + 0.02).all()
    base = describe(ours)
    assert len(base.rules) <= 25
    outputs = base.equations(0)[:, -1].view([len(v.terms) for v in base.inputs if v.terms])
    for dim in range(outputs.ndim):  # more rain or more flow today never means less tomorrow
        assert (outputs.diff(dim=dim) >= 0).all()


@pytest.mark.parametrize(
    ("part", "moving"),
    [
        ("inputs", "antecedent.inner.sets"),
        ("outputs", "output_sets"),
        ("conclusions", "preferences"),
        ("weights", "antecedent.inner.weights"),
    ],
)
def test_what_is_not_tuned_stays_bit_identical(part, moving):
    options = {"rules": "wang_mendel", "tune": [part], "max_inputs": 2, "validation_fraction": 0}
    start, end = (
        MamdaniRegressor(max_epochs=n, learner=Gradient(batch_size=64), **options).fit(X, y)
        for n in (0, 2)
    )
    before, after = start.module_.state_dict(), end.module_.state_dict()
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert changed
    assert all(name.startswith(moving) for name in changed)


def test_falcons_tuning_changes_no_rules_labels():
    options = {"rules": "falcon", "placement": "competitive", "membership": "gaussian"}
    start, end = (
        describe(MamdaniRegressor(max_inputs=2, max_epochs=n, **options).fit(X, y)) for n in (0, 30)
    )
    assert start.rules == end.rules
    assert start.outputs != end.outputs
    for a, b in zip(start.inputs + start.outputs, end.inputs + end.outputs, strict=True):
        assert [term.label for term in a.terms] == [term.label for term in b.terms]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [({"rules": "wang"}, "a file or one of"), ({"tune": ["sets"]}, "unknown part to tune")],
)
def test_bad_settings_are_named(wrong, message):
    with pytest.raises(ValueError, match=message):
        MamdaniRegressor(**wrong).fit(X, y)
