import numpy as np
import pandas as pd
import pytest
import torch

from nfs_torch import Forecaster, LinearRegressor, TSKRegressor
from nfs_torch.baselines import Linear
from nfs_torch.estimators.band_similarity import BandSimilarityRegressor
from nfs_torch.features.samples import Windows

X = np.array([1.0, 2, 4, 5, 7, 8, 10, 15])[:, None]
Y = np.array([1.0, 2, 8, 5, 14])


def line(slope):
    member = LinearRegressor()
    member.model_ = Linear.of(torch.tensor([[slope], [0.0]], dtype=torch.float64))
    return member


def example(band=0.5, slopes=(1, 2), **changes):
    settings = {"change": "difference", "normalize": False, "lag": 1} | changes
    pool = [line(slope) for slope in slopes]
    return BandSimilarityRegressor(pool, band=band, validation_fraction=0, **settings).fit(X[:5], Y)


def monthly(rows=336):
    noise = pd.Series(np.random.default_rng(0).normal(0, 0.7, rows)).ewm(alpha=0.4).mean()
    flow = np.exp(1 + 0.8 * np.sin(np.arange(rows) * np.pi / 6) + noise.to_numpy())
    return pd.DataFrame({"Q": flow}, pd.date_range("1990", periods=rows, freq="MS"))


def test_worked_example():
    model = example()
    assert model.predict(X)[5:].tolist() == [8, 20, 30]
    assert model.choices(X)[5:].to_dict("list") == {"member": [1, 0, 0], "matches": [2, 2, 0]}
    assert [row.nonzero()[0].tolist() for row in model.memory_map(X)[5:]] == [[1, 3], [2, 4], []]


def test_a_training_row_does_not_match_itself_and_the_first_matches_nothing():
    matches = example(np.inf).memory_map(X[:5])
    assert not matches.diagonal().any()
    assert matches.sum(1).tolist() == [0, 3, 3, 3, 3]


@pytest.mark.parametrize(
    ("change", "expected"),
    [("relative", 5 / 10.06), ("acceleration", 3), (lambda now, *others: now, 15)],
)
def test_kinds_of_change(change, expected):
    windows = Windows(torch.tensor(X), torch.tensor([7]), 1)
    assert example(change=change).module_.k_values(windows).item() == pytest.approx(expected)


def test_invariants():
    counts = [example(band).choices(X)["matches"] for band in (0, 0.5, 1, 3, np.inf)]
    assert (np.diff(counts, axis=0) >= 0).all()
    assert example(np.inf).predict(X)[5:].tolist() == [16, 20, 30]
    assert (example(0.2, normalize=True).memory_map(X) == example(0.2 * 6).memory_map(X)).all()
    with pytest.warns(UserWarning, match="alike"):
        assert (example(slopes=(3, 3)).predict(X) == 3 * X[:, 0]).all()


def test_gradients_reach_the_chosen_member_only():
    module = example().module_
    module(Windows(torch.tensor(X), torch.tensor([5]), 1)).sum().backward()
    assert [member.weight.grad.item() for member in module.members] == [0, 8]


def test_validation_finds_a_switch_that_is_there_and_declines_one_that_is_not():
    x = np.random.default_rng(0).uniform(1, 2, (500, 1))
    rising = np.diff(x[:, 0], prepend=0) > 0
    y = x[:, 0] * (1 + rising)
    model = BandSimilarityRegressor([line(1), line(2)]).fit(x[:400], y[:400])
    assert model.module_.lag == 1
    assert np.mean(model.predict(x)[400:] == y[400:]) > 0.9
    assert not model.fit(x, 2 * x[:, 0]).module_.switching


def test_bspso_is_blind_to_the_test_period_and_is_saved(tmp_path):
    record = monthly()
    changed = record.copy()
    changed[300:] *= 2
    first, second = (
        Forecaster(BandSimilarityRegressor(seeds=3), "Q", lags=3).fit(r) for r in (record, changed)
    )
    second.save(tmp_path / "model")
    pd.testing.assert_frame_equal(
        first.predict(record), Forecaster.load(tmp_path / "model").predict(record)
    )
    linear = Forecaster(LinearRegressor(), "Q", lags=3).fit(record)
    assert first.score(record)["nse"].iloc[-1] > linear.score(record)["nse"].iloc[-1] - 0.1


def test_any_regressors_make_a_pool():
    pool = [LinearRegressor(), TSKRegressor(2, learner="rls")]
    forecaster = Forecaster(BandSimilarityRegressor(pool, lag=1), "Q").fit(monthly())
    assert forecaster.score(monthly())["nse"].min() > 0.4
