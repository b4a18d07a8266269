"""Streams, the ensemble and ``nfs update``."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from nfs_torch import (
    DENFISRegressor,
    Forecaster,
    GSETSKRegressor,
    SaFINRegressor,
    TSKRegressor,
    load_record,
)
from nfs_torch.cli import main
from nfs_torch.realtime import Stream, combine

RECORD = load_record("leaf_river").frame[:700]
KINDS = {
    "denfis": Forecaster(DENFISRegressor(), "Q", horizon=[1, 3], features=["wavelet"]),
    "safin": Forecaster(SaFINRegressor(), "Q", horizon=[2], known_weather=True),
    "gsetsk": Forecaster(GSETSKRegressor(), "Q", mode="simulation", transform="log"),
    "tsk": Forecaster(TSKRegressor(3, learner="rls"), "Q", horizon=2),
}
each_kind = pytest.mark.parametrize("forecaster", KINDS, indirect=True)


@pytest.fixture(scope="module")
def forecaster(request):
    return KINDS[getattr(request, "param", "tsk")].fit(RECORD[:500])


@each_kind
def test_pieces_with_reloads_equal_one_pass(forecaster, tmp_path):
    record = RECORD.copy()
    record.iloc[[540, 600]] = np.nan
    stream = Stream.of(forecaster)
    for start, end in [(0, 500), (500, 501), (490, 540), (541, 650), (0, 650), (650, 700)]:
        stream.update(record[start:end]).save(tmp_path / "state")
        stream = Stream.load(tmp_path / "state")
    whole = Stream.of(forecaster).update(record)
    assert_frame_equal(stream.forecasts(), whole.forecasts(), rtol=1e-9)
    assert set(whole.score()["split"]) >= {"validation", "test"}


@each_kind
def test_later_flows_change_no_forecast(forecaster):
    changed = RECORD.copy()
    changed.loc[RECORD.index[600] :, "Q"] *= 3
    first, second = (Stream.of(forecaster).update(r).forecasts() for r in (RECORD, changed))
    blind = (first["issue_time"] < RECORD.index[600]) | (first["time"] <= RECORD.index[600])
    assert (first["simulated"] == second["simulated"])[blind].all()
    assert (first["simulated"] != second["simulated"])[~blind].mean() > 0.5


@each_kind
def test_a_stream_starts_as_the_trained_model_and_then_learns(forecaster):
    stream = Stream.of(forecaster).update(RECORD)
    both = stream.forecasts().merge(forecaster.predict(RECORD), on=["issue_time", "lead"])
    assert both["simulated_x"][0] == pytest.approx(both["simulated_y"][0])
    assert both["simulated_x"].iloc[-1] != pytest.approx(both["simulated_y"].iloc[-1])


def test_a_stream_is_the_textbook_loop():
    record = RECORD[["Q"]]
    flow, lead = record["Q"].to_numpy(), 3
    fitted = Forecaster(GSETSKRegressor(), "Q", lags=1, horizon=[lead]).fit(record)
    issued = Stream.of(fitted).update(record).forecasts()
    last = record.index.get_loc(issued["issue_time"][0])
    model = GSETSKRegressor().fit(flow[: last - lead + 1, None], flow[lead : last + 1])
    expected = [model.predict([[flow[last]]])[0]]
    for t in range(last + 1, last + 30):
        expected += [model.partial_fit([[flow[t - lead]]], [flow[t]]).predict([[flow[t]]])[0]]
    assert issued["simulated"][:30].tolist() == pytest.approx(np.maximum(expected, 0))


def test_late_rows_are_learnt_once_and_rewrite_no_forecast(forecaster):
    stream = Stream.of(forecaster).update(RECORD[:600]).update(RECORD[602:650])
    assert "Found gaps in 2 rows" in stream.notes[0]
    before = stream.forecasts()[:-2].drop(columns="observed")
    assert "late values" in stream.update(RECORD[600:602]).notes[0]
    assert_frame_equal(stream.forecasts()[:-2].drop(columns="observed"), before)
    assert stream.learnt.sum() == Stream.of(forecaster).update(RECORD[:650]).learnt.sum()
    theta = stream.memory.state["theta"].copy()
    assert "already seen" in stream.update(RECORD[590:650]).notes[0]
    assert (stream.memory.state["theta"] == theta).all()


def test_the_last_row_can_be_completed_and_corrected(forecaster):
    stream = Stream.of(forecaster).update(RECORD[:600])
    first = stream.update(RECORD[600:601].assign(P=np.nan)).latest()
    assert set(first["issue_time"]) == {RECORD.index[600]}
    assert set(first["flag"]) == {"input estimated"}
    mistyped = stream.update(RECORD[600:601].assign(P=50.0)).latest()
    assert "Revised 1 row" in stream.update(RECORD[600:601]).notes[0]
    expected = Stream.of(forecaster).update(RECORD[:601]).latest()
    assert_frame_equal(stream.latest(), expected)
    assert not mistyped.equals(expected)
    assert_frame_equal(stream.forecasts().tail(2).reset_index(drop=True), first)


@each_kind
@pytest.mark.parametrize(("column", "wrong"), [("Q", 1e6), ("Q", 90.0), ("Q", -3.0), ("P", 40.0)])
def test_a_correction_undoes_what_was_learnt_and_rewrites_no_forecast(
    forecaster, tmp_path, column, wrong
):
    spoilt = RECORD[:610].copy()
    spoilt.loc[RECORD.index[600], column] = wrong
    Stream.of(forecaster).update(RECORD[:600]).update(spoilt[600:]).save(tmp_path / "state")
    stream, clean = Stream.load(tmp_path / "state"), Stream.of(forecaster).update(RECORD)
    before = stream.forecasts().drop(columns="observed")
    after = stream.update(RECORD[600:601]).update(RECORD[610:]).forecasts()
    assert_frame_equal(after[: len(before)].drop(columns="observed"), before)
    assert_frame_equal(after[len(before) :], clean.forecasts()[len(before) :], rtol=1e-9)


@each_kind
def test_an_impossible_reading_teaches_no_more_than_a_blank(forecaster):
    streams = []
    for value in 1e6, np.nan:
        record = RECORD.copy()
        record.loc[RECORD.index[600], "Q"] = value
        streams.append(Stream.of(forecaster).update(record[:600]).update(record[600:]))
    assert "Set aside 'Q' = 1000000 on 1954-03-20" in streams[0].notes[0]
    assert_frame_equal(*(stream.forecasts().tail(90).reset_index(drop=True) for stream in streams))


@each_kind
def test_a_flood_without_rain_is_learnt_once_its_recession_confirms_it(forecaster):
    record = RECORD.copy()
    record.loc[RECORD.index[596:606], "P"] = 0.0
    record.loc[RECORD.index[600:605], "Q"] = [4000, 2000, 900, 300, 100]
    stream = Stream.of(forecaster).update(record[:601])
    assert "Set aside 'Q' = 4000" in stream.notes[-1]
    whole = Stream.of(forecaster).update(record)
    assert whole.notes == []
    assert_frame_equal(stream.update(record[601:]).forecasts(), whole.forecasts(), rtol=1e-9)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (RECORD[600:603].shift(1, "h"), "not on the model's step"),
        (RECORD[600:603].add_prefix("new "), "no value of P"),
    ],
)
def test_refused_rows_change_nothing(forecaster, rows, message):
    stream = Stream.of(forecaster).update(RECORD[:600])
    before = stream.forecasts()
    with pytest.raises(ValueError, match=message):
        stream.update(rows)
    assert_frame_equal(stream.forecasts(), before)


def test_a_time_zone_survives_a_reload(tmp_path):
    hours = RECORD.set_axis(pd.date_range("2020-03-05", periods=700, freq="h", tz="Europe/Paris"))
    fitted = Forecaster(GSETSKRegressor(), "Q").fit(hours[:500])
    Stream.of(fitted).update(hours[:500]).save(tmp_path / "state")
    resumed = Stream.load(tmp_path / "state").update(hours[500:].tz_convert("UTC"))
    assert_frame_equal(resumed.forecasts(), Stream.of(fitted).update(hours).forecasts())
    with pytest.raises(ValueError, match="time zone"):
        resumed.update(hours[-1:].tz_localize(None))


def test_a_day_keeps_its_local_date(forecaster):
    stream = Stream.of(forecaster).update(RECORD[:600])
    stream.update(RECORD[600:601].tz_localize("+02:00"))
    assert stream.latest()["issue_time"][0] == RECORD.index[600]


def test_models_that_cannot_stream_are_refused():
    folded = Forecaster(GSETSKRegressor(), "Q", scheme="kfold").fit(RECORD)
    with pytest.raises(ValueError, match="chronological"):
        Stream.of(folded).update(RECORD)


@pytest.mark.parametrize("lead", [0, 2])
def test_the_ensemble_weighs_by_errors_known_at_the_issue_time(lead):
    days = pd.date_range("2020", periods=5)
    frame = pd.DataFrame({"issue_time": days, "time": days.shift(lead), "lead": lead})
    members = {"a": frame.assign(observed=0.0, simulated=1.0)}
    members["b"] = members["a"].assign(simulated=-2.0)
    combined, blind = combine(members), max(lead, 1)
    assert combined["weight a"].tolist() == pytest.approx([0.5] * blind + [0.8] * (5 - blind))
    assert combined["simulated"].iloc[-1] == pytest.approx(0.4)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    RECORD[:600].to_csv(folder / "old.csv")
    flags = ["--data", str(folder / "old.csv"), "--target", "Q", "--out", str(folder / "run")]
    assert main(["train", *flags, "model=denfis"]) == 0
    return folder / "run"


@pytest.fixture
def run(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "a", "b":
        Path(name).mkdir()
        for file in "model.safetensors", "config.yaml":
            Path(name, file).write_bytes((trained / file).read_bytes())
    for day in range(600, 603):
        RECORD[day : day + 1].to_csv(f"{day}.csv")
    return lambda *days, runs=("a",): [main(["update", *runs, "--data", f"{d}.csv"]) for d in days]


def state_of(name):
    return Stream.load(*Path(name, "realtime").glob("state-*.safetensors"))


def test_update_takes_each_mornings_row_once(run, capsys):
    assert run(600, 601, 601) == [0, 0, 0]
    assert [line for line in capsys.readouterr().out.split("\n") if "learnt 0" in line] != []
    written = pd.read_csv("a/realtime/forecasts.csv")["simulated"]
    expected = Stream.of(Forecaster.load("a")).update(RECORD[:602]).forecasts()["simulated"]
    assert written.tolist() == pytest.approx(expected.tolist())
    now = Forecaster.load("a/realtime").predict(RECORD[:602])["simulated"]
    assert now.iloc[-1] == pytest.approx(written.iloc[-1])
    assert run(602, runs=("a", "b")) == [0]
    assert "weight b" in capsys.readouterr().out


def test_update_prints_a_corrected_forecast_and_stores_the_first(run, capsys):
    RECORD[600:601].assign(Q=1e6).to_csv("slip.csv")
    assert run("slip") == [0]
    assert "input estimated" in capsys.readouterr().out
    assert run(600) == run(600, runs=("b",)) == [0]
    lines = capsys.readouterr().out.splitlines()
    assert lines.count(lines[-1]) == 2
    assert pd.read_csv("a/realtime/forecasts.csv")["flag"].iloc[-1] == "input estimated"


def test_updates_at_once_lose_no_row(run):
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(run, [600, 601, 602])) == [[0]] * 3
    assert state_of("a").record.frame[600:].notna().all(axis=None)
    assert len(state_of("a").record.frame) == 603


@pytest.mark.parametrize("moment", [0, 1, 2])
def test_an_update_that_dies_leaves_a_whole_state(run, monkeypatch, moment):
    run(600)
    run(600, 601, runs=("b",))
    replace, calls = Path.replace, iter(range(9))

    def dying(path, target):
        if next(calls) == moment:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", dying)
        assert run(601) == [130]
    assert len(state_of("a").learnt) == (602 if moment else 601)
    run(601)
    assert len({Path(name, "realtime/forecasts.csv").read_text() for name in "ab"}) == 1


def test_predicting_from_a_saved_model_loads_no_numba(trained):
    code = (
        "import sys; from nfs_torch import Forecaster;"
        "Forecaster.load(sys.argv[1]).predict('leaf_river'); sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, trained], check=False).returncode == 0
