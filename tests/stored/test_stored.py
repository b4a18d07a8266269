"""Files that version 0.1.0 wrote, from the Fulda's first 150 days. Never regenerate them."""

from pathlib import Path

import pandas as pd
import pytest

import nfs_torch as nfs

FOLDER = Path(__file__).parent / "format1"
EXPECTED = pd.read_csv(FOLDER / "last_forecast.csv", index_col="model")


@pytest.fixture
def record():
    return nfs.load_record("fulda").frame[["Prec", "Q"]].iloc[:150]


@pytest.mark.parametrize("name", EXPECTED.index)
def test_model_file_gives_the_forecast_that_it_gave(name, record):
    forecast = nfs.Forecaster.load(FOLDER / f"{name}.safetensors").predict(record).iloc[-1]
    assert forecast[EXPECTED.columns].tolist() == pytest.approx(EXPECTED.loc[name].tolist())


def test_stream_saved_after_140_days_goes_on_learning(record):
    stream = nfs.Stream.load(FOLDER / "denfis.stream").update(record)
    assert stream.latest()["simulated"].tolist() == pytest.approx([15.698195714638658])
