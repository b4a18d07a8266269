"""Files as agencies serve them. All their values are invented."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nfs_torch.data import as_table, find_column, read_table, read_tables

FILES = Path(__file__).parent / "files"
DAYS = pd.date_range("2011-01-10", periods=12)
ROWS = "".join(f"{day:%F},{day.day}.5\n" for day in DAYS)
FLOWS = [day.day + 0.5 for day in DAYS]


@pytest.mark.parametrize(
    ("name", "shape", "last", "first_value", "gaps"),
    [
        ("austrian_preamble.csv", (31, 1), "2011-01-31", 2.562, [30]),
        ("key_value_preamble.csv", (30, 1), "2011-01-30", 2.562, [7]),
        ("produced_on_column.csv", (30, 1), "2011-01-30", 2562, []),
        ("fixed_width_date.dly", (30, 3), "2011-01-30", 2.562, []),
        ("agno_mes_dia.csv", (120, 2), "2011-04-30", 2.562, []),
        ("slash_stamp.txt", (120, 1), "2011-04-30 12:00", 2.562, []),
    ],
)
def test_daily_records(name, shape, last, first_value, gaps):
    table = read_table(FILES / name)
    flow = table.frame.iloc[:, -1]
    assert (table.frame.shape, table.step, flow.index[-1]) == (shape, "D", pd.Timestamp(last))
    assert (flow.iloc[0], np.flatnonzero(flow.isna()).tolist()) == (first_value, gaps)


def test_spaces_between_numbers_and_one_tab(read):
    frame = read_table(FILES / "spaces_then_tab.data").frame
    assert (frame.shape, frame.iloc[0].tolist()) == ((20, 4), [12.8, 4, 90, "demo car 0"])
    assert read("place\tQ\n" + "47 10 10\t5\n" * 3).frame["Q"].tolist() == [5] * 3
    assert read("1 234\t5\n" * 3).frame["x1"].tolist() == [1234] * 3


@pytest.mark.parametrize("form", ["%Y%m%d/%H%M", "%Y_%m_%d", "%Y-%m-%d_%H:%M", "d%j.%Y", "%y%m%d"])
@pytest.mark.parametrize("header", ["", "when Q\n"])
def test_a_date_format_finds_its_column(read, form, header):
    text = header + "".join(f"{day:{form}} {day.day}.5\n" for day in DAYS)
    frame = read(text, date_format=form).frame
    assert (frame.index.equals(DAYS), frame.to_numpy().ravel().tolist()) == (True, FLOWS)
    with pytest.raises(ValueError, match="date_format"):
        read(text, date_format="%d %B")


@pytest.mark.parametrize("header", ["", "date Q\n", "Year Month Day Q\n"])
def test_fixed_width_dates_over_a_year(read, header):
    days = pd.date_range("2010-10-01", "2011-09-30")
    text = "".join(f"{day.year}{day.month:2}{day.day:2}{day.day:10.4f}\n" for day in days)
    frame = read(header + text).frame
    assert frame.index.equals(days)
    assert_array_equal(frame, days.day.to_numpy()[:, None])


def test_parts_of_a_date_after_other_columns_need_no_known_names(read):
    rows = "".join(
        f"Rio,-30.5,7,{day:%Y,%m,%d},{day.day}\n" for day in pd.date_range("2011", "2012")
    )
    assert read("a,b,c,rok,miesiac,dzien,Q\n" + rows).frame.index[-1] == pd.Timestamp("2012")


PREAMBLES = {
    "keys": "Station,Demo Brook\nElevation,132\nFrom,2011-01-10\nArea,12.5\n",
    "grouped keys": "station,id,1\nstation,name,Demo Brook\ntype,units,m3/s\ntype,period,Day\n",
    "colons": "Station:,Demo Brook\nUnit:,m3/s\n",
    "other separator": "Station; Demo Brook; 47.5\n" * 40 + "Values\n",
    "own dates": "since,height\n1990-01-01,301.5\n1995-01-01,301.4\nUnit:,m\nValues:\nA:\n",
    "long": "".join(f"key {k},{k}\n" for k in range(300)),
    "percent comments": "% Demo Brook, 2011\n% Made with a script\n",
}


@pytest.mark.parametrize("preamble", PREAMBLES.values(), ids=PREAMBLES)
@pytest.mark.parametrize(("header", "name"), [("", "x2"), ("date,Q\n", "Q"), ("Tag,Q\n", "Q")])
def test_any_preamble_with_or_without_a_header(read, preamble, header, name):
    assert read(preamble + header + ROWS).frame.to_dict("list") == {name: FLOWS}


@pytest.mark.parametrize("line", range(1, 6))
@pytest.mark.parametrize("fault", ["note,\n", "2011-01-xx,1\n", ",1\n", "note,3\n"])
@pytest.mark.parametrize("header", ["", "date,Q\n"])
def test_rows_above_a_faulty_line_are_never_taken_for_a_preamble(read, line, fault, header):
    rows = ROWS.splitlines(True)
    with pytest.raises(ValueError, match=f"line {line + 1 + bool(header)} of"):
        read("".join([header, *rows[:line], fault, *rows[line:]]))


@pytest.mark.parametrize("separator", ",\t ")
@pytest.mark.parametrize("header", ["", "date,Q\n", "date,Q,flag\n"])
@pytest.mark.parametrize("flagged", [0, 5, 250])
def test_flags_on_a_few_lines(read, separator, header, flagged):
    days = pd.date_range("2011", periods=300)
    rows = [f"{day:%F},{k}.5{',E' * (k == flagged)}\n" for k, day in enumerate(days)]
    frame = read("".join([header, *rows]).replace(",", separator)).frame
    assert_array_equal(frame, np.arange(300)[:, None] + 0.5)


@pytest.mark.parametrize("flags", [("", ""), ("A", "E"), ("1", "10"), ("1", "E2")])
def test_flag_columns_that_share_a_name(read, flags):
    rows = "".join(f"{day:%F},1,{flags[k % 2]},{k},{flags[0]}\n" for k, day in enumerate(DAYS))
    frame = read("Date,Level,QA/QC,Q,QA/QC\n" + rows).frame
    assert frame.to_dict("list") == {"Level": [1] * 12, "Q": list(range(12))}


def test_a_decimal_comma_is_not_mistaken_for_a_stray_flag(read):
    with pytest.raises(ValueError, match="line 4 has more cells"):
        read("date,Q,flag\n" + ROWS.replace("\n", ",A\n").replace("12.5", "12,5"))


@pytest.mark.parametrize("made", [["20230201"], ["2023-02-01"], ["2023-02-01", "2024-02-01"]])
def test_a_date_of_export_is_not_the_time(read, made):
    rows = [f"{made[k % len(made)]},{row}" for k, row in enumerate(ROWS.splitlines(True))]
    assert read("made,observed,Q\n" + "".join(rows)).frame.to_dict("list") == {"Q": FLOWS}


def test_flow_and_level_in_one_column_are_two_series(save):
    flow, level = read_tables(FILES / "flow_then_level.csv")
    assert [(t.name, t.frame.shape) for t in (flow, level)] == [
        ("09ZZ001_1", (100, 1)),
        ("09ZZ001_2", (20, 1)),
    ]
    later = save("ID,PARAM,Date,Value\n09ZZ001,2,2011/05/01,1\n09ZZ001,2,2011/05/02,2\n")
    assert read_table(later, gauges=[level.name]).frame["Value"].tolist() == [1, 2]
    with pytest.raises(ValueError, match="the series are '09ZZ001_2'"):
        read_table(later, gauges=[flow.name])


@pytest.mark.parametrize("name", ["Parameter", "Messgröße", "ID"])
def test_text_of_any_name_tells_overlapping_series_apart(save, name):
    rows = "".join(
        f"{kind},{day:%F},{len(kind)}.{day.day}\n" for day in DAYS for kind in ("Q", "Wa")
    )
    tables = read_tables(save(f"{name},date,value\n{rows}"))
    assert {t.name: t.frame["value"].iloc[0] for t in tables} == {"Q": 1.1, "Wa": 2.1}


def test_usgs_rdb_with_a_header_for_each_site(save):
    def site(number, columns, days):
        names = "".join(f"\t{number}7_{code}\t{number}7_{code}_cd" for code in columns)
        text = f"#\n# Data provided for site {number}\nagency_cd\tsite_no\tdatetime{names}\n"
        text += "5s\t15s\t20d" + "\t14n\t10s" * len(columns) + "\n"
        values = "".join(f"\t{number}.{code[3]}\tA" for code in columns)
        return text + "".join(f"USGS\t0100000{number}\t{day:%F}{values}\n" for day in days)

    flow, heat = "00060_00003", "00010_00003"
    text = site(1, [flow], DAYS[:1]) + site(2, [heat, flow], DAYS) + site(3, [], [])
    first, second, third = read_tables(save(text + site(4, [flow], DAYS[3:])), step="D")
    assert [t.name for t in (first, second, third)] == ["01000001", "01000002", "01000004"]
    assert first.frame[flow].tolist() == [1.6]
    assert third.frame[flow].tolist() == [4.6] * 9
    assert second.frame[flow].tolist() == [2.6] * 12
    assert find_column(read_table(save(site(1, [flow], DAYS))), flow) == f"17_{flow}"
    with pytest.raises(ValueError, match=r"line 11 of '00060_00003' holds '<2\.6'"):
        read_tables(save(text.replace("11\t2.1\tA\t2.6", "11\t2.1\tA\t<2.6")))


def test_the_usgs_api_in_any_order(save):
    header = "x,y,time_series_id,monitoring_location_id,parameter_code,statistic_id,time,value,"
    header += "unit_of_measure,approval_status,qualifier,last_modified\n"
    rows = [
        f"-8{site}.1,3{site}.2,ab{site}{code},USGS-0{site},{code},00003,{day:%F},{site * day.day},"
        f"ft^3/s,Approved,,2025-03-{day.day} 10:11:12.5+00:00\n"
        for site in (1, 2)
        for code in ("00060", "00065")
        for day in DAYS
    ]
    tables = read_tables(save(header + "".join(np.random.default_rng(0).permutation(rows))))
    assert {t.name: t.frame.to_dict("list") for t in tables} == {
        f"USGS-0{site}_{code}_00003": {"value": list(site * DAYS.day)}
        for site in (1, 2)
        for code in ("00060", "00065")
    }


def test_a_row_for_each_month_with_a_column_for_each_day(save):
    days = pd.date_range("2011-01-01", "2011-04-30")
    wide = pd.Series(np.arange(120.0), [days.month, days.day]).unstack().add_prefix("FLOW")
    wide = (
        wide.rename_axis("MONTH").reset_index().assign(YEAR=2011, STATION_NUMBER="08MF005", MAX=9)
    )
    table = read_table(save(wide.to_csv(index=False)))
    assert (table.name, table.frame.index.equals(days)) == ("08MF005", True)
    assert table.frame.to_dict("list") == {"FLOW": list(range(120))}
    assert read_table(save(wide.fillna(1).to_csv(index=False))).step == "MS"


@pytest.mark.parametrize(
    "text",
    [
        "lat,lon\n52.5,13.4\n\nwhen,Q\n" + ROWS,
        "from,height\n1984-01-01,340\n\nDatum,Q\n" + ROWS,
        "date,Q\nstation,1234\nlatitude,45\n" + ROWS,
        "Source: the survey, daily\nQ = flow, in m3/s\n\n# DATE,Q\n\n" + ROWS.replace("-", ""),
        "date,Q\n"
        + ROWS
        + "\nDISCLAIMER\nIn no event is the agency liable, at all, for any loss\n",
    ],
)
def test_text_and_small_tables_around_the_data(read, text):
    assert read(text).frame.to_dict("list") == {"Q": FLOWS}


def test_shuffled_rows_are_sorted():
    frame = pd.DataFrame({"Q": np.arange(50.0)}, pd.date_range("2011", periods=50))
    assert as_table(frame.sample(frac=1, random_state=0)).frame["Q"].tolist() == list(range(50))


def test_weekdays_are_business_days(save):
    path = FILES / "weekdays_only.csv"
    table = read_table(path)
    assert (table.step, len(table.frame), table.frame["Q"].count()) == ("B", 200, 200)
    assert table.future(1)[0] == pd.Timestamp("2021-10-11")
    assert as_table(table.frame.drop(pd.Timestamp("2021-04-05"))).step == "B"
    assert as_table(table.frame[:10]).step == "D"
    february = read_table(path, resample="ME").frame["Q"]["2021-02-28"]
    assert february == pytest.approx(table.frame["Q"]["2021-02"].mean())
    assert read_table([path, save("date,P\n2021-01-09,1\n2021-01-10,2\n", "p.csv")]).step == "D"


@pytest.mark.parametrize("label", ["2011-0{}", "2011-0{}-01", "2011-0{}-15"])
@pytest.mark.parametrize(("name", "days"), [("PET", [31, 28, 31]), ("PET (mm/day)", 1), ("T", 1)])
def test_monthly_weather_is_spread_over_the_next_month(save, label, name, days):
    index = pd.date_range("2011-01-01", "2011-05-02")
    flow = save("date,Q\n" + "".join(f"{day:%F},{day.day}\n" for day in index))
    totals = [31, 56, 93]
    months = "".join(f"{label.format(k)},{total}\n" for k, total in enumerate(totals, 1))
    table = read_table([flow, save(f"date,{name}\n{months}", "pet.csv")])
    expected = np.repeat([np.nan, *np.divide(totals, days), np.nan], [31, 28, 31, 30, 2])
    assert table.frame.index.equals(index)
    assert_allclose(table.frame[name], expected)


@pytest.mark.parametrize("step", ["MS", "ME"])
def test_a_monthly_column_in_a_daily_table(step):
    frame = pd.DataFrame({"Q": 1.0}, pd.date_range("2011-01-01", "2011-03-31"))
    monthly = pd.Series([31.0, 56, 93], pd.date_range("2011", periods=3, freq=step))
    table = as_table(frame.assign(PET=monthly, head=monthly))
    assert_allclose(table.frame["PET"], np.repeat([np.nan, 1, 2], [31, 28, 31]))
    assert table.frame["head"].count() == 3


def test_monthly_flow_is_never_spread(save):
    with pytest.raises(ValueError, match=r"different steps.*resample="):
        read_table([save("date,P\n" + ROWS), save("date,Q\n2011-01,1\n2011-02,2\n", "q.csv")])
