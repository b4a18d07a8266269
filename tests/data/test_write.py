import csv

import pandas as pd
import pytest

from nfs_torch.data import load_record, read_table, write_csv


def rows(path):
    return list(csv.reader(path.read_text("utf-8").splitlines(True)))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx"])
@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_text_stays_text_and_numbers_stay_numbers(tmp_path, text, dtype):
    frame = pd.DataFrame({text: pd.Series([text, None], dtype=dtype), "Q": [-1.5, None]})
    write_csv(frame, tmp_path / "a.csv")
    assert rows(tmp_path / "a.csv") == [[f"'{text}", "Q"], [f"'{text}", "-1.5"], ["", ""]]


def test_no_formula_follows_a_semicolon(tmp_path):
    write_csv(pd.DataFrame({"a;=1": [-1]}), tmp_path / "a.csv")
    assert rows(tmp_path / "a.csv") == [["a;'=1"], ["-1"]]


@pytest.mark.parametrize("time", ["2020-01-31", "2020-01-31T06:00:00", "2020-01-31T00:00:00+01:00"])
def test_times_are_iso_8601(tmp_path, time):
    write_csv(pd.DataFrame({"Q": [1, 2]}, pd.to_datetime([time, None])), tmp_path / "a.csv")
    assert rows(tmp_path / "a.csv") == [["time", "Q"], [time, "1"], ["", "2"]]


def test_a_record_survives_writing_and_reading(tmp_path):
    frame = load_record("fulda").frame.rename(columns={"Q": "=débit"})
    write_csv(frame, tmp_path / "new" / "a.csv")
    pd.testing.assert_frame_equal(read_table(tmp_path / "new" / "a.csv").frame, frame)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_csv(pd.DataFrame({"name": pd.Series(["\ud800"], dtype=object)}), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
