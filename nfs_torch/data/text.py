"""Delimited text as cells with named columns."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from nfs_torch.data.layout import COMMENT, find_layout, find_separator, is_value
from nfs_torch.data.numbers import BLANKS
from nfs_torch.data.options import ReadOptions, check_size
from nfs_torch.data.series import GAUGE, SERIES_NAME
from nfs_torch.data.table import Cells, find_column, fold, listed, split_unit
from nfs_torch.data.times import DATE, TIME_NAME, is_counter

HEAD_LINES = 100
SUMMARY = re.compile(r"(grand )?(totals?|sum|summe|mean|average|min|max)\W*", re.IGNORECASE)


def text_cells(text: str, options: ReadOptions, separator: str | None) -> Cells:
    """Find the table in delimited text and parse it."""
    if "\0" in text:
        raise ValueError("the file holds NUL characters; if it is text, set encoding=utf-16")
    check_size(text.count("\n"), 1)
    head = re.match(
        rf"(?:(?:{COMMENT}.*\n|\n)*.*\n?){{{HEAD_LINES + (options.header or 0)}}}", text
    )
    lines = head[0].split("\n") if head else []
    separator = separator or find_separator(lines)
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator, separator)
    if len(separator) != 1:
        raise ValueError(f"separator={separator!r} is not one character, 'tab' or 'space'")
    check_size(1, max(line.count(separator) for line in lines) if separator != " " else 1)
    rows = split_rows(lines, separator)
    layout = find_layout(rows, None if options.header is None else options.header - 1)

    width = max(len(row) for row in [layout.names, *rows[layout.start :]])
    given = layout.names + [""] * (width + 1 - len(layout.names))
    names = name_columns(given)
    body = text[sum(len(line) + 1 for line in lines[: layout.start]) :]
    body = re.sub(f"\n{COMMENT}.*", "\n", body) if "#" in body else body
    decimal = options.decimal or ("," if has_decimal_comma(body, separator) else ".")
    # Read as numbers, gauge 01022500 would lose a digit and October 2020.10 would be January.
    chosen = {fold(options.time), fold(options.series)}
    as_text = [
        name
        for name in names
        if SERIES_NAME.fullmatch(fold(name)) or TIME_NAME.fullmatch(name) or fold(name) in chosen
    ]
    first = rows[layout.start] if layout.start < len(rows) else []
    as_text += [name for name, cell in zip(names, first, strict=False) if GAUGE.fullmatch(cell)]
    if options.series and fold(options.series) != "none":
        as_text.append(find_column(names[:-1], options.series))
    try:
        frame = pd.read_csv(
            io.BytesIO(body.encode()),
            sep=r"\s+" if separator == " " else separator,
            decimal=decimal,
            names=names,
            dtype=dict.fromkeys(as_text, "str"),
            na_values=list(BLANKS),
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        found = re.search(r"in line (\d+)|at row (\d+)", str(error))
        line = layout.start + (int(found[1] or int(found[2]) + 1) if found else 1)
        cause = "opens a quote that never closes" if "EOF" in str(error) else "has too many cells"
        raise ValueError(f"line {line} {cause}; mend it, or set separator=...") from None
    frame.index = pd.RangeIndex(layout.start + 1, layout.start + 1 + len(frame), name="line")

    units = {name: unit for name, unit in zip(names, layout.units, strict=False) if unit}
    units = {name: unit for name, unit in units.items() if not re.fullmatch(r"\d+[sdn]|-", unit)}
    cells = Cells(frame, stated_units(names) | units, [], decimal, layout.header is not None)
    top = lines[: layout.start if layout.header is None else layout.header]
    if skipped := sum(bool(line.strip()) and not re.match(COMMENT, line) for line in top):
        cells.notes.append(f"Skipped {skipped} line(s) above the table.")
    trim(cells, given, len(layout.names) or width)
    if separator == " " or body.count(separator) < (cells.frame.shape[1] - 1) * len(cells.frame):
        check_short_lines(cells, text, separator)
    if (
        cells.named
        and not given[0]
        and names[0] in cells.frame
        and is_counter(cells.frame[names[0]])
    ):
        del cells.frame[names[0]]  # The row numbers that pandas and R write.
    return cells


def split_rows(lines: list[str], separator: str) -> list[list[str]]:
    """One row of cells for each line; a row with a quoted line break stands at its first line."""
    if separator == " ":
        lines = [" ".join(re.sub("^# +", "#", line).split()) for line in lines]
    lines = [line.replace('"', "") if line.startswith("#") else line for line in lines]
    rows: list[list[str]] = []
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
            rows += [[]] * (reader.line_num - len(rows))
    except csv.Error:
        raise ValueError(f"line {reader.line_num} is not a row of a table") from None
    return rows


def has_decimal_comma(body: str, separator: str) -> bool:
    """Whether some cell can only be a number with a decimal comma."""
    edge = '"' if separator == "," else rf'[\s"{re.escape(separator)}]'
    if ('"' if separator == "," else ",") not in body:
        return False
    found = re.search(rf"{edge}-?(0,\d+|[\d.]+,(\d\d?|\d{{4,}})){edge}", f" {body[: 10**6]} ")
    return bool(found)


def trim(cells: Cells, given: list[str], width: int) -> None:
    """Drop empty rows, repeats of the header and a footer, and refuse rows that do not fit."""
    frame = cells.frame
    empty = frame.isna()
    unused = [c for c, name in zip(frame, given, strict=True) if not name and empty[c].all()]
    frame, blank = frame.drop(columns=unused), empty.all(axis=1)
    if frame.shape[1] > 1:  # In a lone column, an empty line is a gap.
        frame = frame[~blank] if blank.any() else frame
    else:
        frame = frame.loc[: frame.last_valid_index()]
    words = frame.select_dtypes(["str", "object"])
    if cells.named and words.shape[1] > 1:
        frame = frame[~words.eq(words.columns).iloc[:, -2:].all(axis=1)]
    end = len(frame)
    while end > max(1, len(frame) - HEAD_LINES) and is_footer(frame, end - 1):
        end -= 1
    if end < len(frame):
        cells.notes.append(f"Skipped the totals or footer from line {frame.index[end]} on.")
    frame = frame.iloc[:end]

    for name in frame.columns.intersection(list(cells.frame.columns[width:])):
        if frame[name].notna().any():
            raise ValueError(
                f"line {frame[name].dropna().index[0]} has more cells than the {width} columns; "
                "mend it, or set separator=... or header=..."
            )
    cells.frame = frame


def check_short_lines(cells: Cells, text: str, separator: str) -> None:
    """Report a line that ends early. Between spaces it is refused: any cell could be the gap."""
    lines, width = text.split("\n"), cells.frame.shape[1]
    for line in cells.frame.index[cells.frame.iloc[:, -1].isna()]:
        if 0 < len(lines[line - 1].split(None if separator == " " else separator)) < width:
            if separator == " ":
                raise ValueError(
                    f"line {line} has fewer cells than the {width} columns, and spaces do not "
                    "show which is missing; write NA in its place"
                )
            cells.notes.append(f"Lines that end early, such as line {line}, end in gaps.")
            return


def is_footer(frame: pd.DataFrame, position: int) -> bool:
    """Whether a row holds totals, or a remark in place of values."""
    row = frame.iloc[position].dropna().astype(str).str.strip()
    if row.empty or any(DATE.match(cell) for cell in row):
        return False
    if SUMMARY.fullmatch(row.iloc[0]):  # Unless "max" is one of a column's categories.
        return bool(frame[row.index[0]].eq(row.iloc[0]).sum() <= 1)
    return not any(map(is_value, row)) and len(row) < frame.iloc[0].count()


def name_columns(given: Iterable[object]) -> list[str]:
    """Tidy the names, call an unnamed column ``x1``, ``x2``, ... and refuse a repeated name."""
    names = [re.sub(r"^'(?=[-+=@])", "", " ".join(str(name).split())) for name in given]
    if twice := [name for name, n in Counter(names).items() if name and n > 1]:
        raise ValueError(f"more than one column is named {listed(twice)}; rename one")
    return [
        name or (f"x{i}" if f"x{i}" not in names else f"unnamed {i}")
        for i, name in enumerate(names, 1)
    ]


def stated_units(names: list[str]) -> dict[str, str]:
    """The units that the names state in brackets."""
    return {name: unit for name in names if (unit := split_unit(name)[1])}
