"""Tables on which the defaults once gave a wrong result without a word."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nfs_torch as nfs

RIPPLE = pd.read_csv(Path(__file__).with_name("ripple.csv"))
RNG = np.random.default_rng(0)
STILL = {
    "constant": lambda rows: np.full(rows, 5.0),
    "zero": np.zeros,
    "sensor noise": lambda rows: 5 + 1e-4 * np.random.default_rng(1).normal(size=rows),
    "noise about zero": lambda rows: 1e-9 * np.random.default_rng(1).normal(size=rows),
    "one blip": lambda rows: 1.0 * (np.arange(rows) == 200),
}


@pytest.mark.parametrize("seed", range(5))
def test_a_small_table_without_noise_is_fitted_closely(seed):
    x, y = RIPPLE[["a", "b"]], RIPPLE["z"]
    assert nfs.TSKRegressor(random_state=seed).fit(x, y).score(x, y) >= 0.9


def test_a_small_table_of_noise_is_not_fitted_closely():
    x, y = RIPPLE[["a", "b"]], RNG.normal(size=len(RIPPLE))
    assert nfs.TSKRegressor().fit(x, y).score(x, y) < 0.3


@pytest.mark.parametrize("kind", STILL)
@pytest.mark.parametrize(
    "model",
    [
        nfs.TSKRegressor(max_epochs=2),
        nfs.TSKRegressor(max_epochs=2, learner="gradient"),
        nfs.ANFISRegressor(max_epochs=2),
        nfs.MamdaniRegressor(max_epochs=2),
        nfs.LinearRegressor(),
        nfs.DENFISRegressor(),
    ],
    ids=repr,
)
def test_an_input_that_was_still_in_training_has_no_effect(model, kind):
    x = np.column_stack([np.random.default_rng(2).normal(size=(600, 2)), STILL[kind](600)])
    model.fit(x, np.sin(x[:, 0]) + x[:, 1] + 0.1 * np.random.default_rng(3).normal(size=600))
    rows = x[:50].copy()
    rows[:, 2] = x[:, 2].mean()
    moved = rows + np.outer(np.linspace(1, 300, 50), [0, 0, 1])
    np.testing.assert_allclose(model.predict(moved), model.predict(rows), atol=0.02)
    np.testing.assert_array_equal(model.predict(moved), model.predict(moved + np.array([0, 0, 9])))


@pytest.mark.parametrize("preset", ["tsk", "lstm"])
@pytest.mark.parametrize("kind", ["sensor noise", "one blip"])
def test_a_gauge_that_was_still_in_training_has_no_effect_on_forecasts(preset, kind):
    record = nfs.load_record("fulda")
    frame = record.frame.iloc[:900].assign(release=STILL[kind](900))
    forecaster = nfs.Forecaster(preset)
    forecaster.model = forecaster.estimator.set_params(max_epochs=1)
    forecaster.fit(replace(record, frame=frame))
    forecasts = [
        forecaster.predict(replace(record, frame=frame.assign(release=level + np.arange(900) % 7)))
        for level in (20, 60)
    ]
    np.testing.assert_allclose(*(each["simulated"] for each in forecasts))


def test_an_input_that_follows_the_target_is_still_extrapolated():
    x = np.linspace(1000, 1000.01, 200)[:, None]
    model = nfs.LinearRegressor().fit(x, 2 * x[:, 0])
    assert model.predict([[1010.0]]) == pytest.approx(2020, abs=0.01)


def test_an_online_model_takes_up_an_input_that_begins_to_move():
    x = RNG.uniform(-1, 1, (1500, 2))
    x[:400, 1] = 0
    model = nfs.DENFISRegressor().partial_fit(x, x.sum(1))
    assert model.score(x[-200:], x[-200:].sum(1)) > 0.9


def test_a_column_of_dates_is_named():
    x = pd.DataFrame({"rain": np.arange(20.0), "season": pd.date_range("2020-01-01", periods=20)})
    with pytest.raises(ValueError, match="input column 'season' holds '2020"):
        nfs.TSKRegressor().fit(x, x["rain"])
