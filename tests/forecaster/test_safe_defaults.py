"""What a forecaster does unasked with known weather, signs, gaps, basins and intervals."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nfs_torch import (
    Forecaster,
    LinearRegressor,
    NetworkRegressor,
    TSKRegressor,
    benchmark,
    explain,
    load_record,
)
from nfs_torch.data import as_table

FILES = Path(__file__).parent / "files"
FULDA = load_record("fulda").frame


def linear(target="Q", **settings):
    return Forecaster(LinearRegressor(), target, **settings)


@pytest.mark.parametrize("lead", [1, 5, 12])
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (LinearRegressor(), {}),
        (LinearRegressor(), {"lags": {"rain": [0]}}),
        (TSKRegressor(2, max_epochs=1), {"features": "log"}),
        (NetworkRegressor({"cnn": {}, "linear": {}}, window=3, max_epochs=1), {}),
    ],
)
def test_known_weather_counts_up_to_the_target_and_no_further(river, model, settings, lead):
    record, issue = river(), 350
    forecaster = Forecaster(model, "Q", horizon=[lead], known_weather=True, **settings).fit(record)

    def forecast(day):
        wetter = record.copy()
        wetter.iloc[issue + day, 0] += 20
        return forecaster.predict(wetter).set_index("issue_time")["simulated"][record.index[issue]]

    unseen = forecast(lead + 2)
    assert [forecast(day) != unseen for day in range(lead + 2)] == [True] * (lead + 1) + [False]


@pytest.mark.parametrize(("name", "lag"), [("head", 0), ("well 7", 0), ("Q", 1)])
def test_a_target_that_falls_below_zero_is_followed(name, lag):
    falling = pd.DataFrame({name: 90.5 - np.arange(100)}, pd.date_range("2020", periods=100))
    simulated = linear(name).fit(falling).predict(falling)["simulated"].to_numpy()
    expected = 86.5 - np.arange(97)
    expected[87 : 87 + lag] = 0  # a flow keeps its floor until a reading is negative
    np.testing.assert_allclose(simulated, expected, atol=0.01)


def test_stacks_equal_lone_fits_in_floors_thresholds_and_borrowed_calibration(river, stacks):
    basins = {"a": river(), "b": river(380, seed=1, gain=5)}
    basins["a"].iloc[-30:, 1] -= 4
    for regional in False, True:
        model = Forecaster(TSKRegressor(2, max_epochs=2), "Q", regional=regional)
        stacked = benchmark({"tsk": model}, basins, 2).metrics.query("seed == 0")
        names = ["nse", "crps", "coverage", "brier"]
        np.testing.assert_allclose(stacked[names], model.fit(basins).score(basins)[names], 1e-5)
    assert stacks


def test_the_target_in_another_unit_is_left_out_though_rounded():
    path = FILES / "flow_in_two_units.csv"
    forecaster = Forecaster(target="discharge_spec", mode="simulation").fit(path)
    assert "Left out 'discharge_vol'" in forecaster.notes_[0]
    assert forecaster.score(path)["nse"].iloc[-1] < 0.1


def test_a_copy_is_found_when_its_factor_differs_between_basins(river):
    basins = {area: river(seed=area).eval(f"volume = Q * {area}") for area in (1, 30)}
    assert "Left out 'volume'" in linear(mode="simulation", regional=True).fit(basins).notes_[0]


def test_a_close_neighbour_is_no_copy(river):
    record = river()
    record["upstream"] = (record["Q"] * np.random.default_rng(0).lognormal(0, 0.1, 400)).round(1)
    assert linear(mode="simulation").fit(record).notes_ == []


def test_an_input_that_ends_early_is_named():
    forecaster = linear(split=["2011-03-15", "2011-04-11"]).fit(FILES / "rain_ends_early.csv")
    assert "'rain' ends on 2011-04-10, but 'Q' has 20 later readings" in forecaster.notes_[0]


def test_an_attribute_that_one_basin_lacks_is_filled_and_named(river, tmp_path):
    areas = {"a": {}, "b": {"area": 10.0}, "c": {"area": 20.0}, "d": {"area": 90.0}}
    basins = [replace(as_table(river()), name=k, attributes=own) for k, own in areas.items()]
    forecaster = linear(regional=True).fit(basins)
    assert "'area' is missing for 'a'; the median of the other series, 20," in forecaster.notes_[0]
    forecaster.save(tmp_path / "m")
    loaded = Forecaster.load(tmp_path / "m")
    assert loaded.models_.predictors[0].recipe.attributes == ["area"]
    assert loaded.predict(basins[0])["simulated"].equals(loaded.predict(basins[2])["simulated"])


@pytest.mark.parametrize("head", ["point", "exceedance"])
def test_each_basin_of_a_regional_model_has_its_own_flood_threshold(river, head):
    basins = {"small": river(1000), "large": river(1000, seed=1, gain=10)}
    model = TSKRegressor(2, head=head, max_epochs=5)
    forecaster = Forecaster(model, "Q", regional=True).fit(basins)
    for name, basin in basins.items():
        threshold = basin["Q"][:700].quantile(0.95)
        assert f"{name} {threshold:.4g}" in forecaster.notes_[-1]
        forecasts = forecaster.predict({name: basin})
        chance, excess = forecasts["flood_probability"], forecasts["simulated"] / threshold
        assert chance[excess > 1.2].min() > 0.5 > chance[excess < 0.8].max()


@pytest.mark.parametrize("column", ["tmean", "Prec", "Q"])
@pytest.mark.parametrize("age", [1, 3])
def test_a_blank_cell_gives_todays_forecast_with_a_flag(column, age):
    forecaster, record = linear().fit(FULDA), FULDA[:"1988-08-15"].copy()
    expected = forecaster.predict(record).iloc[-1]
    record.loc[record.index[-age], column] = np.nan
    latest = forecaster.predict(record).iloc[-1]
    assert latest[["time", "flag"]].tolist() == [expected["time"], "input estimated"]
    assert expected["lower"] < latest["simulated"] < expected["upper"]


def test_forecasts_from_estimates_are_not_scored_and_stop_after_three_steps(river):
    record = river()
    record.iloc[370:380, 0] = np.nan
    forecaster = linear(lags=1).fit(record)
    flags = forecaster.predict(record).set_index("issue_time")["flag"]
    assert flags[record.index[370] : record.index[379]].tolist() == ["input estimated"] * 3
    forecasts, scores = (part.query("split == 'test'") for part in forecaster.evaluate(record))
    assert len(forecasts) == scores["n"].item() == 50
    assert scores["mae"].item() == pytest.approx(forecasts.eval("abs(observed - simulated)").mean())


def test_a_plain_table_gets_no_columns_of_a_river(river):
    table = river().reset_index(drop=True)
    forecaster = linear().fit(table)
    assert not {"issue_time", "lead", "flood_probability"} & {*forecaster.predict(table)}
    assert not {"issue_time", "flood_probability"} & {*forecaster.evaluate(table)[0]}


@pytest.mark.parametrize("split", [["1983-08-01", "1983-11-15"], ["1985-09-20", "1985-10-01"]])
def test_intervals_hold_after_a_dry_or_short_validation_period(split):
    scores = Forecaster(split=split).fit("fulda").score("fulda")
    assert scores["coverage"].iloc[-1] == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("head", ["point", "gaussian", "quantile", "exceedance"])
def test_a_forecast_lies_inside_its_own_interval(river, head, seed):
    draws, record = np.random.default_rng(seed), river(3000, seed=seed)
    record.iloc[2100:, 1] += draws.choice([-3, 3])  # so that the errors have one sign
    settings = {"interval": draws.choice([0.1, 0.5, 0.9]), "transform": [None, "log"][seed % 2]}
    model = TSKRegressor(2, head=head, max_epochs=1)
    forecasts = Forecaster(model, "Q", mode="simulation", **settings).fit(record).predict(record)
    assert forecasts.eval("lower <= simulated <= upper").all()


def test_an_explanation_follows_the_forecast_below_zero(river):
    frame = river()
    frame.iloc[-30:, 1] -= 10
    forecaster = Forecaster(TSKRegressor(2, max_epochs=2, roots=False), "Q").fit(frame)
    forecasts = forecaster.predict(frame)["simulated"]
    assert forecasts.min() < 0
    np.testing.assert_allclose(explain(forecaster, frame).prediction, forecasts, atol=1e-9)
