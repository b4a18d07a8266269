from functools import partial

import pandas as pd
import pytest

from nfs_torch import ANFISRegressor, load_record
from nfs_torch.cli import main
from nfs_torch.evaluation import experiments


@pytest.fixture
def run(tmp_path, monkeypatch):
    brief = partial(ANFISRegressor, max_epochs=2)
    monkeypatch.setitem(experiments.MODELS, "ANFIS", brief)
    bspso = partial(experiments.BandSimilarityRegressor, seeds=2, lag=1)
    monkeypatch.setattr(experiments, "BandSimilarityRegressor", bspso)
    load_record("leaf_river").frame[:1000].to_csv(tmp_path / "record.csv")

    def run(name):
        flags = ["--data", str(tmp_path / "record.csv"), "--target", "Q", "--out", str(tmp_path)]
        assert main(["experiment", name, *flags, "lags=2"]) == 0
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        return pd.read_csv(tmp_path / f"{name}.csv")

    return run


def test_order_matters_to_evolving_models_only(run):
    spread = run("data_order").groupby("model")["nse"].agg(lambda nse: nse.max() - nse.min())
    assert spread.pop("ANFIS") < 1e-6 < spread.min()


def test_denfis_never_loses_a_rule_and_gsetsk_needs_fewer(run):
    rules = run("regime_change").pivot(index="time", columns="model", values="rules")
    assert rules["DENFIS"].is_monotonic_increasing
    assert (rules["GSETSK"] < rules["DENFIS"]).all()


def test_retraining_scores_every_model_in_every_year(run):
    table = run("retraining").pivot(index="year", columns="model", values="nse")
    assert table.shape == (4, 6)
    assert table.notna().all(axis=None)


def test_the_whole_record_gives_the_frozen_scores(run):
    whole = run("record_length").query("share == 1").set_index("model")["nse"]
    frozen = run("safin_denfis").set_index("model")["nse"]
    assert whole.tolist() == pytest.approx(frozen[whole.index].tolist())


def test_the_memory_map_matches_only_the_past(run):
    table = run("memory_map").dropna()
    assert set(table["series"]) == {"record", "surrogate"}
    assert table["match"].max() < table["time"].min()
