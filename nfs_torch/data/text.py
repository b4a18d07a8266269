"""Delimited text as cells with named columns."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

import pandas as pd

from nfs_torch.data.layout import COMMENT, find_layout, find_separator
from nfs_torch.data.numbers import BLANKS
from nfs_torch.data.options import MAX_CELLS, ReadOptions, check_size
from nfs_torch.data.series import GAUGE, SERIES_NAME
from nfs_torch.data.table import Cells, find_column, listed, normalize_name, split_unit
from nfs_torch.data.times import TIME_NAME, is_counter
from nfs_torch.data.trim import check_short_lines, trim

HEAD_LINES = 100
SPARE = 8  # Columns for separators that trail a line below the head.


def text_cells(data: bytes, options: ReadOptions, separator: str | None) -> Cells:
    """Find the table in delimited UTF-8 text and parse it."""
    if b"\0" in data:
        raise ValueError("the file holds NUL characters; if it is text, set encoding=utf-16")
    head = read_head(data, HEAD_LINES + (options.header or 0))
    lines = [line.rstrip("\r\n") for line in head]
    separator = separator or find_separator(lines, options.decimal)
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator, separator)
    if len(separator.encode()) != 1:
        raise ValueError(f"separator={separator!r} is not one ASCII character, 'tab' or 'space'")
    rows = split_rows(lines, separator)
    width = max(map(len, rows), default=0)
    check_size(data.count(b"\n") if len(data) * width > MAX_CELLS else 1, width)
    layout = find_layout(rows, None if options.header is None else options.header - 1)

    width = max(len(row) for row in [layout.names, *rows[layout.start :]])
    given = layout.names + [""] * (width + SPARE - len(layout.names))
    names = name_columns(given)
    first = next(iter(rows[layout.start :]), [])
    decimal = options.decimal or ("," if has_decimal_comma(data, separator) else ".")
    start = len("".join(head[: layout.start]).encode())
    if data.find(b"#", start) >= 0:
        data = data[:start] + re.sub(rf"([\r\n]){COMMENT}[^\r\n]*".encode(), rb"\1", data[start:])
    dialect = {
        "sep": r"\s+" if separator == " " else separator,
        "decimal": decimal,
        "dtype": dict.fromkeys(labels(names[:width], first, options), "str"),
    }
    padded = any(f'{separator} "' in line for line in lines)
    frame = None if padded else parse_tidy(data, start, names=names[:width], **dialect)
    if frame is None:
        frame = parse_untidy(data, start, layout.start, names=names, **dialect)
    check_size(*frame.shape)
    frame.index = pd.RangeIndex(layout.start + 1, layout.start + 1 + len(frame), name="line")

    units = {name: unit for name, unit in zip(names, layout.units, strict=False) if unit}
    units = {name: unit for name, unit in units.items() if not re.fullmatch(r"\d+[sdn]|-", unit)}
    cells = Cells(frame, stated_units(names) | units, [], decimal, layout.header is not None)
    top = [lines[i] for i, row in enumerate(rows[: layout.start]) if any(row)]
    skipped = sum(not re.match(COMMENT, line) for line in top) - cells.named - bool(layout.units)
    if skipped > 0:
        cells.notes.append(f"Skipped {skipped} line(s) of text above the data.")
    trim(cells, given, len(layout.names) or width)
    check_short_lines(cells, data, separator)
    unnamed = cells.named and not given[0] and names[0] in cells.frame
    if unnamed and is_counter(cells.frame[names[0]]):
        del cells.frame[names[0]]  # The row numbers that pandas and R write.
    return cells


def read_head(data: bytes, count: int) -> list[str]:
    """The first lines, with their line ends, down to ``count`` that are not empty or comments."""
    head: list[str] = []
    for line in io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""):
        head.append(line)
        count -= bool(line.strip()) and not re.match(COMMENT, line)
        if count < 0:
            break
    return head


def labels(names: list[str], first: list[str], options: ReadOptions) -> list[str]:
    """The columns to keep as text: as numbers, gauge 01022500 and month 2020.10 lose a digit."""
    found = [
        name
        for name, cell in zip(names, first, strict=False)
        if SERIES_NAME.fullmatch(normalize_name(name))
        or GAUGE.fullmatch(cell)
        or (
            re.fullmatch(r"0\d+|\d+\.\d+", cell)
            and (TIME_NAME.fullmatch(name) or normalize_name(name) == normalize_name(options.time))
        )
    ]
    if options.series and normalize_name(options.series) != "none":
        found.append(find_column(names, options.series))
    return found


def parse(data: bytes, start: int, **dialect: Any) -> pd.DataFrame:
    """Parse the lines from byte ``start`` on, keeping empty ones so that rows can be located."""
    stream = io.BytesIO(data)
    stream.seek(start)
    blanks = list(BLANKS)
    return pd.read_csv(
        stream, na_values=blanks, keep_default_na=False, skip_blank_lines=False, **dialect
    )


def parse_tidy(data: bytes, start: int, **dialect: Any) -> pd.DataFrame | None:
    """Parse with pandas' quickest settings, or give up if the text is not tidy enough for them."""
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.DtypeWarning):
            frame = parse(data, start, **dialect)
    except (pd.errors.ParserError, pd.errors.DtypeWarning):
        return None
    words: pd.DataFrame = frame.select_dtypes("str")
    return None if any(words[name].str.startswith(" ").any() for name in words) else frame


def parse_untidy(data: bytes, start: int, skipped: int, **dialect: Any) -> pd.DataFrame:
    """Parse padded cells and text far down a column; name a faulty line as an editor counts it."""
    try:
        return parse(data, start, skipinitialspace=True, low_memory=False, **dialect)
    except pd.errors.ParserError as error:
        found = re.search(r"in line (\d+)|at row (\d+)", str(error))
        line = skipped + (int(found[1] or int(found[2]) + 1) if found else 1)
        cause = "opens a quote that never closes" if "EOF" in str(error) else "has too many cells"
        raise ValueError(f"line {line} {cause}; mend it, or set separator=...") from None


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


def has_decimal_comma(data: bytes, separator: str) -> bool:
    """Whether a cell near either end can only be a number with a decimal comma."""
    body = (data[:20_000] + b"\n" + data[-20_000:]).decode(errors="replace")
    body = re.sub(f"(?m)^{COMMENT}.*", "", body)
    edge = '"' if separator == "," else rf'[\s"{re.escape(separator)}]'
    found = re.search(rf"{edge}-?(0,\d+|[\d.]+,(\d\d?|\d{{4,}})){edge}", f" {body} ")
    return bool(found)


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
