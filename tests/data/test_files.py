"""A file as people save it gives the clean file's table, or a message that names the cause."""

import re
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from nfs_torch.data import ReadOptions, as_table, find_column, options, read_table

HEADER = "date,rain,flow\n"
ROWS = "2020-01-12,0,1234.5\n2020-01-13,1.5,-3.25\n2020-01-14,12,10\n"
CLEAN = HEADER + ROWS
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = pd.DataFrame(
    {"rain": [0, 1.5, 12], "flow": [1234.5, -3.25, 10]},
    pd.date_range("2020-01-12", periods=3, name="time"),
)
SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "decimal commas": GERMAN,
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', GERMAN).replace(";", ","),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "minus sign": CLEAN.replace("-3", "\u22123"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas below the header": HEADER + ROWS.replace("\n", ",,\n"),
    "empty first column": re.sub(r"(?m)^(?=.)", ",", CLEAN),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Gauge 12, daily values\n\n" + CLEAN,
    "details": "Station,Fulda\nElevation,132\nExported,2024-05-01\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "comments": "# a, b, c\n" * 500 + CLEAN.replace("\n", '\n# 5" of snow, deep, cold, wet\n'),
    "commented header": "# " + CLEAN,
    "group names": ",Weather,River\n" + CLEAN,
    "units": HEADER + "yyyy-mm-dd,mm,m3/s\n" + ROWS,
    "units in cells": HEADER + re.sub(r"(,[\d.]+),", r"\1 mm,", ROWS),
    "totals": CLEAN + "Total,13.5,1241.25\n\nExported by the survey\n",
    "header again": CLEAN.replace("2020-01-14", HEADER + "2020-01-14"),
    "newest first": HEADER + "".join(reversed(ROWS.splitlines(True))),
    "row repeated": CLEAN + "2020-01-14,12,10\n",
    "unnamed dates": CLEAN.removeprefix("date"),
    "row numbers": "," + HEADER + "".join(f"{i},{r}" for i, r in enumerate(ROWS.splitlines(True))),
    "date parts": "Year,Month,Day,rain,flow\n" + ROWS.replace("-01-", ",1,"),
    "day of year": "year,doy,rain,flow\n" + ROWS.replace("-01-", ","),
    "remarks": "date,rain,flow,remark\n" + ROWS.replace(",10\n", ",10,max\n"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_dialects_give_the_clean_table(read, text):
    table = read(text)
    pd.testing.assert_frame_equal(table.frame, EXPECTED)
    assert table.step == "D"


REFUSED = {
    "Q\n1,5\n2,25\n": "one column.*decimal=",
    "Tag;Q\n13. März 2020;1\n14. März 2020;2\n": "line 2 of 'Tag'.*date_format=",
    "": "no rows",
    HEADER: "no rows",
    "date,Q,Q\n" + ROWS: "more than one column is named 'Q'",
    CLEAN.replace("1.5,", "1,5,"): "line 3 has more cells",
    HEADER + ROWS * 50 + "2020-01-15,1,2,3,4\n": "line 152 has more cells",
    HEADER + ROWS * 50 + "1," * 20: "line 152 has too many cells",
    CLEAN.replace("1.5", '"1.5'): "line 3 opens a quote",
    CLEAN.replace("1.5,", "").replace(",", " "): "line 3 has fewer cells",
    CLEAN.replace("1.5", "<0.1"): r"line 3 of 'rain' holds '<0.1'.*missing=",
    CLEAN.replace("-3.25", "-99"): r"line 3 of 'flow'.*missing=\[-99\]",
    CLEAN.replace("1.5", "9999"): r"line 3 of 'rain'.*missing=\[9999\]",
    "date;Q\n2020-01-01;987\n2020-01-02;1,234\n": "line 3 of 'Q' holds '1,234'.*decimal=",
    "date;Q\n2020-01-01;1.234\n2020-01-02;1,5\n": "line 2 of 'Q' holds '1.234'.*decimal=",
    "date;Q\n2020-01-01;1.5\n2020-01-02;1,5\n": "line 3 of 'Q'.*decimal=",
    CLEAN.replace("2020-01-12", "2020-0x-12"): "line 2 of 'date'",
    CLEAN.replace("2020-01-13", ""): "line 3 of 'date' holds nothing",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=range(len(REFUSED)))
def test_faults_are_named_in_one_line(read, text, message):
    with pytest.raises(ValueError, match=f"^gauge.csv: .*{message}.*$"):
        read(text)


@pytest.mark.parametrize(("decimal", "value"), [(",", 1.234), (".", 1234)])
def test_decimal_settles_an_ambiguous_mark(read, decimal, value):
    table = read("date;Q\n2020-01-01;987\n2020-01-02;1,234\n", decimal=decimal)
    assert table.frame["Q"].tolist() == [987, value]


def test_decimal_commas_in_a_lone_column(read):
    assert read("Q\n1,5\n2,25\n", decimal=",").frame["Q"].tolist() == [1.5, 2.25]


@pytest.mark.parametrize("gap", ["-999", "-9999.0", "-999.9", "inf", "9.97e36", "Ice", "#DIV/0!"])
def test_codes_and_flags_are_counted_gaps(read, gap):
    table = read(f"date,Q\n2020-01-01,10\n2020-01-02,{gap}\n2020-01-03,12\n")
    assert_array_equal(table.frame["Q"], [10, np.nan, 12])
    assert re.match("1 .* in 'Q' are gaps", table.notes[0])


def test_missing_adds_codes_or_keeps_every_number(read):
    text = "Q\n10\n-99\n<0.1\n-999\n"
    assert_array_equal(read(text, missing=[-99, "<*"]).frame["Q"], [10, np.nan, np.nan, np.nan])
    assert read("Q\n10\n-999\n", missing=[]).frame["Q"].tolist() == [10, -999]


def test_a_measurement_that_resembles_a_code_is_kept(read):
    assert read("hPa\n1013\n999.9\n1020\n1001\n").frame["hPa"].min() == 999.9


def test_a_line_that_ends_early_is_reported(read):
    table = read(CLEAN.replace(",-3.25", ""))
    assert_array_equal(table.frame["flow"], [1234.5, np.nan, 10])
    assert "line 3" in table.notes[0]


def test_flags_and_trailing_separators_far_down_a_file(read):
    flow = read("a;Q\n" + "1;2,5\n" * 300_000 + "1;Ice\n1;Ice\n")
    assert (flow.frame["Q"].sum(), flow.notes[0][:6]) == (750_000, "2 text")
    assert read("a,Q\n" + "1,2\n" * 200 + "1,3,,\n").frame["Q"].sum() == 403


def test_units_come_from_a_row_or_from_the_names(read):
    assert read(HEADER + "#,mm,m³/s\n" + ROWS).units == {"rain": "mm", "flow": "m³/s"}
    assert read("date,Pluie [mm], Débit  (l/s) \n" + ROWS).units == {
        "Pluie [mm]": "mm",
        "Débit (l/s)": "l/s",
    }


def test_gauge_numbers_can_name_columns(read):
    assert list(read("date,01022500,01031500\n" + ROWS).frame) == ["01022500", "01031500"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["flow", "débit", "Abfluß (m³/s)", "T °C", "µS/cm", "año"])
def test_text_from_windows_needs_no_option(save, encoding, name):
    table = read_table(save(GERMAN.replace("flow", name), encoding=encoding))
    pd.testing.assert_frame_equal(table.frame, EXPECTED.rename(columns={"flow": name}))


@pytest.mark.parametrize(
    "encoding", ["latin-1", "latin1", "UTF-8", "utf8", "utf-8-sig", "mac_roman"]
)
def test_an_encoding_may_be_spelt_as_in_python(save, encoding):
    path = save(CLEAN.replace("flow", "débit"), encoding=encoding)
    assert list(read_table(path, encoding=encoding).frame) == ["rain", "débit"]


@pytest.mark.parametrize(("encoding", "name"), [("cp1250", "šťáva"), ("utf-16-le", "flow")])
def test_other_encodings_are_asked_for(save, encoding, name):
    path = save(CLEAN.replace("flow", name), encoding=encoding)
    with pytest.raises(ValueError, match="encoding="):
        read_table(path)
    assert list(read_table(path, encoding=encoding).frame) == ["rain", name]


@pytest.mark.parametrize("footer", ["", "Total,,60\n", "```\n"])
def test_a_plain_table_has_categories(read, footer):
    table = read("A,1,10\nB,2,20\nA,4,30\n" + footer)
    assert (table.step, list(table.frame)) == (None, ["x1", "x2", "x3"])
    assert table.frame["x1"].cat.codes.tolist() == [0, 1, 0]
    assert table.future(2).tolist() == [3, 4]


def test_header_says_which_line_holds_the_names(read):
    assert read("0,1\n5,6\n7,8\n", header=1).frame.to_dict("list") == {"0": [5, 7], "1": [6, 8]}
    assert len(read("0,1\n5,6\n7,8\n", header=0).frame) == 3


def test_an_empty_line_in_a_lone_column_is_a_gap(read):
    assert_array_equal(read("Q\n1\n\n3\n\n").frame["Q"], [1, np.nan, 3])


def test_usgs_rdb_across_the_end_of_daylight_saving(read):
    times = ["00:00\tEDT", "01:00\tEDT", "01:00\tEST", "02:00\tEST"]
    rows = [f"USGS\t02177000\t2020-11-01 {t}\t{q}\tP\n" for q, t in enumerate(times)]
    head = "# USGS\nagency_cd\tsite_no\tdatetime\ttz_cd\t1_00060\t1_00060_cd\n"
    table = read(head + "5s\t15s\t20d\t6s\t14n\t10s\n" + "".join(rows))
    assert (table.name, table.step, table.units) == ("02177000", "h", {})
    assert table.frame.to_dict("list") == {"1_00060": [0, 1, 2, 3]}
    assert table.frame.index[0] == pd.Timestamp("2020-11-01 04:00Z")


def test_workbooks(tmp_path):
    pytest.importorskip("openpyxl")
    path = tmp_path / "book.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"About": ["Daily values"]}).to_excel(book, sheet_name="Notes", index=False)
        EXPECTED.to_excel(book, sheet_name="Upper", startrow=2, startcol=1)
    pd.testing.assert_frame_equal(read_table(path).frame, EXPECTED)
    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as book:
        (2 * EXPECTED).to_excel(book, sheet_name="Lower")
    with pytest.raises(ValueError, match="'Upper', 'Lower' with sheet="):
        read_table(path)
    for sheet in ("lower", "3"):
        pd.testing.assert_frame_equal(read_table(path, sheet=sheet).frame, 2 * EXPECTED)


def test_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    EXPECTED.to_parquet(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.parquet").frame, EXPECTED)


@pytest.mark.parametrize(
    "frame",
    [
        EXPECTED,
        EXPECTED.rename_axis(None),
        EXPECTED.reset_index(),
        EXPECTED.iloc[::-1].convert_dtypes(),
        EXPECTED.astype(object),
        EXPECTED.to_period(),
        EXPECTED.assign(date=EXPECTED.index),
        EXPECTED.set_axis(EXPECTED.index.date),
        EXPECTED.reset_index().astype(str).set_axis([7, 7, 2]),
    ],
)
def test_data_frames_give_the_same_table_and_are_left_alone(frame):
    before = frame.copy()
    pd.testing.assert_frame_equal(as_table(frame).frame, EXPECTED)
    pd.testing.assert_frame_equal(frame, before)


def test_options_are_checked(read):
    assert read(CLEAN, **asdict(ReadOptions())).step == "D"
    for bad, message in [
        ({"dateformat": "%F"}, "'dateformat' is not among"),
        ({"duplicates": "max"}, "duplicates='max' is not one of"),
        ({"header": 9}, "header=9 is not a line above"),
        ({"step": "often"}, "step='often'"),
        ({"time": "when"}, "no column 'when'"),
        ({"gauges": ["1"]}, "series="),
        ({"resample": "W", "aggregate": {"snow": "sum"}}, "no column 'snow'"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(CLEAN, **bad)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(options, limit, 1)
    with pytest.raises(ValueError, match="past the limit"):
        read(CLEAN)


FLOWS = pd.DataFrame(np.random.default_rng(0).gamma(2, 5, (60, 2)).round(1), columns=["P", "Q"])


@pytest.mark.parametrize(
    "codes",
    [[-8888], [-777], [-9998], [-99999.9], [-6999], [32767], [1e20], [-99, -99.9], [-1] * 3],
)
def test_other_codes_are_never_taken_for_numbers(codes):
    frame = FLOWS.assign(Q=[*codes, *FLOWS["Q"].clip(upper=30)[len(codes) :] / 10])
    with pytest.raises(ValueError, match="looks like a code"):
        as_table(frame)
    assert as_table(frame, missing=codes).frame["Q"].isna().sum() == len(codes)


def test_naming_one_code_lets_no_other_through():
    frame = pd.concat([FLOWS, pd.DataFrame({"P": [9999], "Q": [-99]})])
    with pytest.raises(ValueError, match=r"missing=\[-99,9999\] if it is one"):
        as_table(frame, missing=[-99])
    assert as_table(frame, missing=[-99, -999]).frame["P"].max() == 9999


@pytest.mark.parametrize("values", [[-1, 0, 1] * 20, [*range(-1, 29)] * 3, [9999, 2000, 8000]])
def test_ordinary_extremes_are_no_codes(values):
    assert as_table(pd.DataFrame({"T": values})).frame["T"].tolist() == values


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(60),
        pd.RangeIndex(60, name="step"),
        pd.date_range("2020", periods=60),
        pd.Index(["a", "b"] * 30, name="plot"),
    ],
)
@pytest.mark.parametrize(
    "footer",
    [
        f",{FLOWS['P'].sum():.1f},{FLOWS['Q'].sum():.1f}",
        f"\nAll plots,{FLOWS['P'].sum():.0f},{FLOWS['Q'].mean():.1f}",
        f",{FLOWS['P'].sum():.1f},",
        "Total 2020,1,2\nMaximum,1,2\nStd. dev.,1,2",
        "Mean,1,2\nSD,1,2",
    ],
)
def test_totals_are_no_data_whatever_their_label(read, index, footer):
    text = FLOWS.set_axis(index).to_csv()
    table = read(text + footer + "\n")
    pd.testing.assert_frame_equal(table.frame, read(text).frame)
    assert "Skipped the totals" in table.notes[0]


@pytest.mark.parametrize("index", [pd.RangeIndex(60), pd.date_range("2020", periods=60)])
def test_totals_are_no_data_in_a_data_frame(index):
    clean = FLOWS.set_axis(index)
    table = as_table(pd.concat([clean, clean.agg(["sum", "mean"])]))
    pd.testing.assert_frame_equal(table.frame, as_table(clean).frame)
    assert "Skipped the totals" in table.notes[0]


@pytest.mark.parametrize(
    "text", ["Q\n1\n2\n3\n", "a,Q\n1,0\n0,0\n1,0\n", "s,Q\nND,1\nNE,5\nSD,2\n"]
)
def test_a_last_row_that_only_resembles_totals_is_kept(read, text):
    assert len(read(text).frame) == 3


def test_a_column_that_was_left_out_says_why(read):
    with pytest.raises(ValueError, match=r"no column 'Q'.*hold no numbers: 'Q'"):
        find_column(read("date,P,Q\n2020-01-01,1,Ice\n2020-01-02,2,Ice\n"), "Q")


@pytest.mark.parametrize("form", ["({})", "{}-", "<{}", "{} E"])
@pytest.mark.parametrize("first", ["2020-01-0{}", "{}0"])
def test_a_column_of_mostly_marked_numbers_is_not_taken_for_text(form, first, tmp_path):
    cells = ["0.5", *(form.format(k + 0.25) for k in range(5))]
    lines = [f"{first.format(k)},{k * k},{cell}" for k, cell in enumerate(cells, 1)]
    (tmp_path / "a.csv").write_text("\n".join(["day,Q,heat", *lines]))
    with pytest.raises(ValueError, match=r"line 3 of 'heat' holds .* not a number"):
        read_table(tmp_path / "a.csv")
