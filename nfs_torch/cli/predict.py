"""``nfs predict``."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from nfs_torch.cli.source import LaterSource
from nfs_torch.cli.yaml_files import read_settings
from nfs_torch.data import Table, write_csv
from nfs_torch.data.axis import show
from nfs_torch.data.files import WORKBOOKS
from nfs_torch.data.table import listed
from nfs_torch.features.notes import set_aside_notes
from nfs_torch.features.recipe import Recipe
from nfs_torch.forecaster import Forecaster
from nfs_torch.forecaster.forecaster import MODEL_FILE, RUN_FILES
from nfs_torch.formats.systems import SUFFIXES, offset_of, parse_system, predict_table
from nfs_torch.rules.rule_base import RuleBase

_MOST_PRINTED = 10  # rows of a plain table


def run(arguments: argparse.Namespace) -> None:
    """Forecast from every issue time in the data, and print the forecasts from the last.

    A series that has none ends the command with an error, once the rest is written and printed.
    """
    path = Path(arguments.run).expanduser()
    model = parse_system(path) if holds_rules(path) else Forecaster.load(path)
    source = source_for(model, arguments)
    out = arguments.out and safe_output(arguments.out, [*source.data, *_record_of(path), str(path)])
    tables = source.tables()
    if isinstance(model, RuleBase):
        forecasts = pd.concat([predict_table(model, table) for table in tables])
    else:
        forecasts = model.predict(tables)
    if out:
        write_csv(forecasts, out)
    shown, faults = [], []
    for table in tables:
        own = forecasts[forecasts["series"] == table.name]
        notes = list(table.notes)
        if isinstance(model, Forecaster):
            notes += set_aside_notes(model.models_.for_series(table).recipe, table)
        for note in notes:
            print(f"Note: {note}")
        try:
            shown.append(_latest(model, table, own).drop(columns="observed", errors="ignore"))
        except ValueError as error:
            faults.append(f"{table.name}: {error}")
    if shown:
        print(pd.concat(shown).to_string(index=False, float_format="{:.6g}".format))
    if out:
        print(f"Wrote {len(forecasts):,} forecasts to {out}")
    if faults:
        raise ValueError(faults[0] + f" (and {len(faults) - 1} more series)" * (len(faults) > 1))


def holds_rules(path: Path) -> bool:
    """Whether a path names rules in a ``.fis`` or text file, and not a run or a model file."""
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def _latest(model: Forecaster | RuleBase, table: Table, own: pd.DataFrame) -> pd.DataFrame:
    """The forecasts worth printing, or an error that says why the latest is missing."""
    index = table.frame.index
    if isinstance(model, RuleBase):
        offsets = [offset for v in model.inputs if (offset := offset_of(v.name)) is not None]
        is_plain = not (offsets or isinstance(index, pd.DatetimeIndex))
        last, cause = len(index) - 1 - max([0, *offsets]), "an input has a gap"
    else:
        recipe = model.models_.for_series(table).recipe
        is_plain, (last, cause) = recipe.plain, _last_issue(recipe, table)
    if is_plain:
        if lost := len(index) - own["time"].nunique():
            print(f"Note: {lost:,} row(s) lack an input and got no prediction.")
        if own.empty:
            raise ValueError("every row lacks an input")
        return own.head(_MOST_PRINTED)
    time = index[max(0, last)]
    if (latest := own[own["issue_time"] >= time]).empty:
        raise ValueError(f"no forecast can be issued at {show(time)}: {cause}")
    return latest


def _last_issue(recipe: Recipe, table: Table) -> tuple[int, str]:
    """The row from which the user expects a forecast, and the reason if there is none.

    With known weather, the rows after the target's last reading are the future.
    """
    index, sources = table.frame.index, recipe.sources(table)
    last = max(0, len(index) - 1 - recipe.ahead)
    if recipe.ahead and recipe.target in sources:
        last = int(np.flatnonzero(~np.isnan(sources[recipe.target])).max(initial=0))
    if (lacking := last + recipe.ahead - (len(index) - 1)) > 0:
        end, needed = show(index[-1]), show(table.future(lacking)[-1])
        return last, f"it needs the weather up to {needed}, and the data end at {end}"
    if last < recipe.longest_lag:
        return last, f"it needs {1 + recipe.longest_lag} rows"
    rows = {name: last - np.array(recipe.lags[name]) for name in recipe.needed}
    gaps = [name for name in rows if np.isnan(sources[name][rows[name]]).any()]
    return last, f"there is a gap in {listed(gaps) or 'an input'}"


def _record_of(run: Path) -> list[str]:
    """The data on which a run folder's model was trained."""
    config = run / "config.yaml"
    return read_settings(config)[1].get("data", []) if config.is_file() else []


def safe_output(name: str, read: Iterable[str]) -> Path:
    """The file that ``--out`` names, unless it is being ``read`` or is part of any run."""
    out = Path(name).expanduser().resolve()
    of_run = out.name in RUN_FILES and out.with_name(MODEL_FILE).exists()
    is_read = out in [Path(path).expanduser().resolve() for path in read]
    if is_read or (out.exists() and (of_run or out.suffix == ".safetensors")):
        raise ValueError(f"--out would overwrite {name}")
    if out.suffix.lower() in (*WORKBOOKS, ".parquet"):
        raise ValueError(f"--out writes CSV, so name it {Path(name).with_suffix('.csv')}")
    return Path(name).expanduser()


def source_for(model: Forecaster | RuleBase, arguments: argparse.Namespace) -> LaterSource:
    """The data to give a saved model, read as its training data were unless flags say otherwise."""
    source = LaterSource()
    if isinstance(model, Forecaster):
        source.saved, source.date_format = model.models_.later_reading(model.reading)
    unknown = source.take(arguments) + [key for key in ("target", "inputs") if getattr(source, key)]
    if unknown:
        raise ValueError(f"{unknown[0]!r} is not a reading option; the saved model is as it is")
    if not source.data:
        raise ValueError("name the data with --data")
    return source
