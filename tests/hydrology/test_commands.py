import pandas as pd
import pytest
import yaml

from nfs_torch import load_record
from nfs_torch.cli import main


def test_a_simulation_with_unusual_columns_is_trained_explained_and_repeated(tmp_path, capsys):
    names = {"Prec": "Fall <b> (mm)", "tmean": "Luft", "Q": "Fulda (m3/s)"}
    data, run = str(tmp_path / "gauge.csv"), tmp_path / "run"
    load_record("fulda").frame[list(names)][:1100].rename(columns=names).to_csv(data)
    settings = [
        "mode=simulation",
        "rain=Fall <b> (mm)",
        "temperature=Luft",
        "pet=none",
        "area=2976",
    ]
    assert not main(["train", "--data", data, "--target", "Fulda", "--out", str(run), *settings])
    assert "temperature from 'Luft'" in "".join(capsys.readouterr())
    config = yaml.safe_load((run / "config.yaml").read_text("utf-8"))
    assert (config["model"]["name"], config["rain"]) == ("water_balance", "Fall <b> (mm)")
    models = {*pd.read_csv(run / "metrics.csv")["model"]}
    assert models == {"water_balance", "gr4j", "linear", "seasonal"}
    page = (run / "report.html").read_text("utf-8")
    assert "Water balance of water_balance" in page
    assert "Fall <b>" not in page

    assert not main(["explain", str(run), "--at", "1979-02-01"])
    printed = capsys.readouterr().out
    assert "IF groundwater is low" in printed
    assert "At 1979-02-01 the catchment holds" in printed
    balance = pd.read_csv(run / "explanation/balance.csv", index_col="time")
    assert balance.loc["1979-02-01", "snow"] > 10 > balance.loc["1979-08-01", "snow"]
    assert main(["explain", str(run), "--simplify"])
    assert "model=tsk" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "model"),
    [
        ("horizon=7 known_weather=true", "water_balance"),
        ("horizon=7", "tsk"),
        ("mode=simulation model.n_rules=4", "tsk"),
        ("mode=simulation head=quantile", "tsk"),
        ("mode=simulation model=tsk", "tsk"),
    ],
)
def test_the_default_model_shows_in_the_config(settings, model, capsys):
    assert not main(["train", "--data", "fulda", *settings.split(), "--cfg", "job"])
    assert yaml.safe_load(capsys.readouterr().out)["model"]["name"] == model
