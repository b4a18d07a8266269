import os
from pathlib import Path

import numpy as np
import pytest

from nfs_torch import load_record
from scripts.studies import benchmarks, rivers
from scripts.studies.__main__ import STUDIES, main
from scripts.studies.scoring import preset


def test_flow_coefficient_is_runoff_over_rain():
    months = rivers.fulda_months()
    flow = load_record("fulda").frame["Q"]
    cubic_metres = (months["ratio"] * months["rain"]).sum() / 1000 * 2976e6
    assert cubic_metres == pytest.approx(flow.sum() * 86_400)


@pytest.mark.parametrize("name", ["flow_coefficient", "water_quality", "monthly_flow"])
def test_every_published_row_has_ours_beside_it(name):
    table = STUDIES[name]()
    assert np.isfinite(table["ours"]).all(axis=None)
    assert table["published"].notna().any(axis=None)


def test_rainfall_runoff_has_the_known_baselines(monkeypatch):
    def brief(name, *arguments, **settings):
        forecaster = preset(name, *arguments, **settings)
        if "max_epochs" in forecaster.model.get_params():
            forecaster.model.set_params(max_epochs=1)
        return forecaster

    monkeypatch.setattr(rivers, "preset", brief)
    nse = rivers.rainfall_runoff()["ours", "nse"]
    assert nse[["linear", "persistence"]].tolist() == pytest.approx([0.917, 0.806], abs=0.003)
    assert np.isfinite(nse).all()


def test_mackey_glass_is_as_close_as_matlab():
    assert benchmarks.mackey_glass().loc["anfis", ("ours", "rmse_over_sd")] < 0.0111


def test_command_prints_rules_and_flaws(capsys):
    main(["pop_fnn"])
    printed = capsys.readouterr().out
    assert printed.count(" THEN ") == 8
    assert all(text in printed for text in ["Q(t) is low", "Q(t) is high", "Q(t) =", "Flaws:"])


@pytest.mark.parametrize(
    ("name", "file", "score", "most"),
    [
        ("housing", "tabular/housing.data", "mae", 4.17),
        ("servo", "tabular/servo.data", "mae", 0.58),
        ("gas_furnace", "series/gas-furnace.csv", "rmse", 0.64),
    ],
)
def test_anfis_reaches_the_published_error(name, file, score, most):
    if not (folder := os.environ.get("NFS_REFERENCE_DATA")):
        pytest.skip("needs NFS_REFERENCE_DATA")
    assert STUDIES[name](Path(folder) / file)["ours", score].iloc[0] < most


def test_gas_furnace_aligns_its_lags(tmp_path):
    u, y = np.random.default_rng(0).normal(size=200), np.zeros(200)
    for t in range(4, 200):
        y[t] = u[t - 4] + 0.5 * y[t - 1]
    np.savetxt(tmp_path / "j.csv", np.c_[u, y], delimiter=",", header="u,y")
    assert benchmarks.gas_furnace(tmp_path / "j.csv").loc["linear", ("ours", "rmse")] < 0.01


def test_wrong_file_is_named(tmp_path, capsys):
    (tmp_path / "other.csv").write_text("1,2\n3,4\n")
    with pytest.raises(SystemExit):
        main(["servo", "--data", str(tmp_path / "other.csv")])
    assert "takes 5 columns" in capsys.readouterr().err
