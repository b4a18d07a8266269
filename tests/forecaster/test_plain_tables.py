import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from nfs_torch import Forecaster, LinearRegressor, TSKRegressor
from nfs_torch.cli import main
from nfs_torch.evaluation.backtest import backtest

OFFSETS = {"clay": 0.0, "7": 5.0, "sand": 9.0}


@pytest.fixture
def plots():
    soil, slope = np.repeat(list(OFFSETS), 40), np.random.default_rng(0).random(120)
    return pd.DataFrame({"soil": soil, "slope": slope}).assign(
        loss=lambda frame: 2 * slope + frame["soil"].map(OFFSETS)
    )


def linear(**settings):
    return Forecaster(LinearRegressor(), "loss", **settings)


def test_a_sorted_table_is_shuffled_and_its_text_is_categories(plots):
    forecasts, scores = linear().fit(plots).evaluate(plots)
    assert scores["n"].tolist() == [84, 18, 18]
    assert set(plots["soil"][forecasts["split"] == "test"]) == set(OFFSETS)
    np.testing.assert_allclose(forecasts["simulated"], plots["loss"], atol=1e-3)


def test_new_rows_need_no_target_and_an_unknown_label_is_flagged(plots):
    forecaster = linear().fit(plots)
    new = forecaster.predict(pd.DataFrame({"slope": 0.5, "soil": ["sand", "peat", None, "clay"]}))
    assert new["time"].tolist() == [0, 1, 2, 3]
    assert new["simulated"].iloc[[0, 3]].tolist() == pytest.approx([10, 1], abs=1e-3)
    assert new["flag"].tolist() == ["", "outside training range", "input missing", ""]
    numbered = forecaster.predict(pd.DataFrame({"slope": [0.5, 0.25], "soil": 7}))
    assert numbered["simulated"].tolist() == pytest.approx([6, 5.5], abs=1e-3)


@pytest.mark.parametrize("model", [TSKRegressor(3, max_epochs=3), Ridge()], ids=repr)
def test_rows_with_gaps_are_learnt_from_and_predicted(plots, model):
    plots.loc[::3, "slope"], plots.loc[0, "soil"] = np.nan, None
    forecasts, scores = Forecaster(model, "loss").fit(plots).evaluate(plots)
    assert forecasts["time"].tolist() == list(range(1, 120))  # the first row has no input at all
    assert ((forecasts["flag"] == "input missing") == (forecasts["time"] % 3 == 0)).all()
    assert (scores["nse"] > 0.95).all()


def test_a_column_of_weights_decides_which_rows_count(plots, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth, is_trusted = plots["loss"].copy(), np.arange(120) % 2
    plots = plots.assign(
        loss=truth + 4 * (1 - is_trusted), **{"trust (%)": 0.1 + 99.9 * is_trusted}
    )
    plots.to_csv("plots.csv", index=False)
    command = ["train", "--data", "plots.csv", "--target", "loss", "--out", "run", "model=linear"]
    assert main([*command, "sample_weight=trust (%)"]) == 0
    predicted = Forecaster.load("run").predict(plots[["soil", "slope"]])["simulated"]
    np.testing.assert_allclose(predicted, truth, atol=0.05)
    plots.loc[::2, "trust (%)"] = -1
    with pytest.raises(ValueError, match="0 or more in every row"):
        linear(sample_weight="trust (%)").fit(plots)


def test_a_column_of_names_is_left_out(plots):
    plots["plot"] = [f"plot {k}" for k in range(len(plots))]
    assert "Left out 'plot', which has 84 labels" in linear().fit(plots).notes_[0]


@pytest.mark.parametrize("scheme", ["shuffled", "kfold"])
def test_test_rows_change_nothing_fitted(plots, fitted_state, scheme):
    forecaster = linear(scheme=scheme, fold=1, features=["boxcox", "pca"]).fit(plots)
    before = fitted_state(forecaster)
    tested = forecaster.evaluate(plots)[0].query("split == 'test'")["time"]
    plots.loc[tested] = ["peat", 90.0, 90.0]
    assert fitted_state(forecaster.fit(plots)) == before


def test_a_backtest_tests_each_row_once(plots):
    result = backtest(linear(), plots)
    assert sorted(result.predictions["time"]) == list(range(120))
    assert result.summary["nse_min"].item() > 0.999


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"horizon": 3}, "ordered=true"),
        ({"memory": np.array([3, 9])}, "ordered=true"),
        ({"features": "wavelet"}, "ordered=true"),
        ({"features": "calendar"}, "time column"),
        ({"scheme": "rolling"}, "order of time"),
        ({"target": "soil", "task": "regression"}, "must hold numbers"),
    ],
)
def test_what_a_plain_table_cannot_do_is_refused(plots, settings, message):
    with pytest.raises(ValueError, match=message):
        Forecaster(LinearRegressor(), **{"target": "loss"} | settings).fit(plots)


def test_undated_rows_can_be_declared_a_series(river):
    record = river().reset_index(drop=True)
    forecasts = Forecaster(LinearRegressor(), "Q", ordered=True).fit(record).predict(record)
    dated = Forecaster(LinearRegressor(), "Q").fit(river()).predict(river())
    assert forecasts["simulated"].equals(dated["simulated"])


def test_the_commands_train_on_a_plain_table_and_predict_new_rows(plots, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plots.to_csv("plots.csv", index=False)
    plots.drop(columns="loss").iloc[::10].to_csv("new.csv", index=False)
    assert main(["train", "--data", "plots.csv", "--target", "loss", "--out", "run"]) == 0
    assert main(["predict", "run", "--data", "new.csv", "--out", "out.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")["predicted"], plots["loss"][::10], atol=0.05)


def test_labels_and_column_names_stay_text_in_a_runs_report(plots, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plots.replace("clay", "<b>clay").rename(columns={"loss": "<i>loss"}).to_csv(
        "a.csv", index=False
    )
    assert main(["train", "--data", "a.csv", "--target", "<i>loss", "--out", "run"]) == 0
    page = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert ("<b>clay" in page, "<i>loss" in page, "&lt;i&gt;loss" in page) == (False, False, True)
