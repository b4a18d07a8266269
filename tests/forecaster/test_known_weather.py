"""Known weather at several lead times."""

import numpy as np
import pandas as pd
import pytest

import nfs_torch as nfs
from nfs_torch import (
    Forecaster,
    LinearRegressor,
    NetworkRegressor,
    TSKRegressor,
    WaterBalanceRegressor,
)
from nfs_torch.cli import main

LSTM = {"lstm": {"hidden": 4}, "linear": {}}
CASES = {
    "linear": (LinearRegressor(), {}),
    "tsk": (TSKRegressor(2, max_epochs=2), {"memory": [3], "transform": "log"}),
    "mixed steps": (
        TSKRegressor(2, max_epochs=2, head="exceedance"),
        {"features": ["effective", "pca", "calendar", "jitter"], "select": "ccf"},
    ),
    "water balance": (WaterBalanceRegressor(ensemble=1, max_epochs=1), {}),
    "lstm": (NetworkRegressor(LSTM, window=6, max_epochs=1, head="quantile"), {}),
}
LEADS, CHANGED = [1, 2, 4], 370


def leads_that_see(forecaster, record, change):
    """The lead times at which changed weather reaches a forecast for an earlier time."""
    later = record.copy()
    later.iloc[CHANGED:, 0] = change(later.iloc[CHANGED:, 0])
    first, second = (
        forecaster.predict(data).set_index(["time", "lead"])[["simulated", "upper"]]
        for data in (record, later)
    )
    differs = (first != second).any(axis=1).sort_index()
    assert differs[record.index[CHANGED] :].groupby("lead").any().all()
    early = differs[: record.index[CHANGED - 1]]
    return sorted(early[early].index.unique("lead"))


@pytest.mark.parametrize("case", CASES)
def test_no_lead_time_sees_weather_after_its_target(river, case, tmp_path):
    model, settings = CASES[case]
    record = river()
    record.iloc[CHANGED - 1, 0] = 5000  # in doubt, until the changed weather confirms it
    forecaster = Forecaster(model, "Q", horizon=LEADS, known_weather=True, **settings).fit(record)
    assert leads_that_see(forecaster, record, lambda rain: rain * 0 + 300) == []
    forecaster.save(tmp_path / "model")
    loaded = Forecaster.load(tmp_path / "model")
    assert loaded.known_weather
    pd.testing.assert_frame_equal(loaded.predict(record), forecaster.predict(record))


def test_the_same_check_catches_a_model_that_mixes_the_lead_times(river):
    class Careless(LinearRegressor):
        keeps_leads_apart = True

    record = river()
    forecaster = Forecaster(Careless(), "Q", horizon=LEADS, known_weather=True).fit(record)
    assert leads_that_see(forecaster, record, lambda rain: rain + 9) == [1, 2]


def test_each_lead_time_learns_the_reservoir_behind_the_record(river):
    record = river(noise=0)
    forecaster = Forecaster("linear", "Q", horizon=4, known_weather=True).fit(record)
    scores = forecaster.score(record).query("split == 'test'")
    assert scores["lead"].tolist() == [1, 2, 3, 4]
    np.testing.assert_allclose(scores["nse"], 1, atol=1e-6)
    whole, alone = forecaster.predict(record).query("lead == 2"), forecaster.for_lead(2)
    pd.testing.assert_frame_equal(whole.reset_index(drop=True), alone.predict(record)[: len(whole)])


def test_one_set_of_samples_for_all_lead_times_is_refused(river):
    with pytest.raises(ValueError, match=r"would see known weather .* horizon=\[3\]"):
        nfs.ForecastDataModule(Forecaster(target="Q", horizon=3, known_weather=True), river())


def test_each_lead_time_is_explained_and_exported(river, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    river().rename_axis("date").to_csv("gauge.csv")
    train = "train --data gauge.csv --target Q horizon=2 known_weather=true model=anfis --out run"
    assert main([*train.split(), "max_epochs=1", "model.max_inputs=2"]) == 0
    why = nfs.explain(Forecaster.load("run"), "gauge.csv", "Q(t+1)")
    assert "rain(t+1)" in why.input_names
    assert "rain(t+2)" not in why.input_names
    assert main(["export", "run", "--out", "all.txt"]) == 1
    assert "choose one with --lead" in capsys.readouterr().err
    assert main(["export", "run", "--out", "second.txt", "--lead", "2"]) == 0
    assert "Outputs: Q(t+2)" in capsys.readouterr().out
