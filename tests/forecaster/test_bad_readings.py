"""Slips are set aside and named; floods never are."""

import numpy as np
import pandas as pd
import pytest

from nfs_torch import Forecaster, LinearRegressor, NetworkRegressor, load_record
from nfs_torch.data import RECORDS

FULDA = load_record("fulda").frame
DRY_DAY = FULDA.index.get_loc(FULDA["Prec"].rolling(3).max()["1988-05":].idxmin())


def linear(target="Q", **settings):
    return Forecaster(LinearRegressor(), target, **settings)


def nse(forecaster, data):
    return forecaster.fit(data).score(data)["nse"].iloc[-1]


def changed(frame, column, start, *values):
    frame, start = frame.copy(), frame.index.get_loc(start) if isinstance(start, str) else start
    frame.loc[frame.index[start : start + len(values)], column] = values
    return frame


def set_aside(forecaster):
    return [note for note in forecaster.notes_ if "Set aside" in note]


@pytest.mark.parametrize(
    ("column", "day", "value"),
    [
        ("Q", "1982-06-10", 2500),
        ("Q", "1982-06-10", 25000),
        ("Q", "1986-06-10", 25000),
        ("Q", "1988-06-10", 2500),
        ("Prec", "1982-06-10", 800),
        ("tmean", "1986-06-10", 1500),
        ("tmin", "1988-06-10", -900),
    ],
)
def test_a_slip_is_named_and_costs_no_skill(column, day, value):
    spoilt, forecaster = changed(FULDA, column, day, value), Forecaster(target="Q")
    assert nse(forecaster, spoilt) == pytest.approx(0.957, abs=0.01)
    (note,) = set_aside(forecaster)
    assert f"{column!r} = {value} on {day}:" in note
    assert spoilt.loc[day, column] == value


@pytest.mark.parametrize("model", ["tsk", "mamdani", "denfis", "trees", "persistence"])
def test_every_family_takes_a_slip_as_a_blank_cell(model):
    each = [changed(FULDA[:500], "Q", 200, value) for value in (25000, np.nan)]
    slip, blank = (Forecaster(model, "Q").fit(data).predict(data) for data in each)
    pd.testing.assert_frame_equal(slip, blank)


def test_several_slips_and_a_week_in_another_unit_are_all_found():
    spoilt = changed(FULDA, "Q", DRY_DAY, *FULDA["Q"].iloc[DRY_DAY:][:7] * 1000)
    rows = [*range(200, 2400, 250)]
    spoilt.loc[spoilt.index[rows], "Q"] *= 1000
    aside = linear().prepare(spoilt).recipe.screened(linear().tables(spoilt)[0], "Q").aside
    assert np.flatnonzero(aside).tolist() == [*rows, *range(DRY_DAY, DRY_DAY + 7)]


@pytest.mark.parametrize("value", [2750.0, 275.0, 0.0])
def test_a_slip_in_a_level_is_found_in_either_direction(value):
    heads = (27.5 + FULDA[["tmean"]].rolling(60, 1).mean() / 20).set_axis(["head"], axis=1)
    assert len(set_aside(linear("head").fit(changed(heads, "head", 900, value)))) == 1


def test_each_series_of_a_regional_model_has_its_own_limits():
    basins = {
        "brook": changed(FULDA, "Q", DRY_DAY, 2500),
        "river": FULDA.assign(Q=100 * FULDA["Q"]),
    }
    (note,) = set_aside(linear(regional=True).fit(basins))
    assert note.startswith("brook: Set aside 'Q' = 2500")


@pytest.mark.parametrize("row", [1256, DRY_DAY])
def test_a_record_flood_with_its_rain_or_its_recession_is_kept(row):
    stormy = changed(changed(FULDA, "Q", row, 2500), "Prec", row - 1, 120)
    for flooded in stormy, changed(FULDA, "Q", row, 2500, 1200, 500, 200, 80):
        forecaster = linear().fit(flooded)
        assert set_aside(forecaster) == []
        assert forecaster.evaluate(flooded)[0]["observed"].max() == 2500


@pytest.mark.parametrize("values", [(2500,), (2500, 1200, 500), (25000, 25000)])
@pytest.mark.parametrize(
    "forecaster",
    [
        linear(memory=[5], features="wavelet"),
        Forecaster(NetworkRegressor({"gru": {"hidden": 2}, "linear": {}}, max_epochs=1), "Q"),
        Forecaster("persistence", "Q"),
    ],
)
def test_no_later_reading_changes_a_forecast_near_one_in_doubt(forecaster, values):
    record = changed(FULDA, "Q", DRY_DAY, *values)[DRY_DAY - 300 : DRY_DAY + 10]
    whole = forecaster.fit(FULDA[:1000]).predict(record).drop(columns="observed")
    assert whole.set_index("issue_time")["flag"][record.index[300]] == "input estimated"
    for end in range(300, 306):
        early = forecaster.predict(record[:end]).drop(columns="observed")
        pd.testing.assert_frame_equal(early, whole[: len(early)], rtol=1e-9)


def test_a_saved_model_screens_new_data_unless_told_not_to(tmp_path):
    linear().fit(FULDA).save(tmp_path / "m")
    today = changed(FULDA, "Q", DRY_DAY, 25000)[: DRY_DAY + 1]
    latest = Forecaster.load(tmp_path / "m").predict(today).iloc[-1]
    assert latest["simulated"] == pytest.approx(FULDA["Q"].iloc[DRY_DAY + 1], rel=0.3)
    assert linear(screen=False).fit(FULDA).predict(today)["simulated"].iloc[-1] > 1e4


def assert_nothing_is_doubted(table, target):
    recipe = linear(target).prepare(table).recipe
    for name in recipe.lags:
        _, aside, late = recipe.screened(linear().tables(table)[0], name)
        assert not (aside | late).any()


@pytest.mark.parametrize("name", [name for name, record in RECORDS.items() if record.step])
def test_no_reading_of_a_built_in_record_is_doubted(name):
    assert_nothing_is_doubted(load_record(name), RECORDS[name].target)


def test_no_reading_of_the_development_basins_is_doubted(reference):
    paths = list(reference.glob("basins/*/*.parquet"))
    assert len(paths) == 144
    for path in paths:
        assert_nothing_is_doubted(linear().tables(pd.read_parquet(path))[0], "flow")
