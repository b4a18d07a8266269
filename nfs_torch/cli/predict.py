"""``nfs predict``."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import yaml

from nfs_torch.cli.source import LaterSource
from nfs_torch.data import Table, write_csv
from nfs_torch.data.files import WORKBOOKS
from nfs_torch.features.recipe import Recipe
from nfs_torch.forecaster import Forecaster
from nfs_torch.forecaster.forecaster import MODEL_FILE, RUN_FILES


def run(arguments: argparse.Namespace) -> None:
    """Forecast from every issue time in the data, and print the latest forecasts."""
    path = Path(arguments.run).expanduser()
    forecaster = Forecaster.load(path)
    source = source_for(forecaster, arguments)
    out = arguments.out and safe_output(arguments.out, [*source.data, *_record_of(path), str(path)])
    tables = source.tables()
    forecasts = forecaster.predict(tables)
    if out:
        write_csv(forecasts, out)
    shown = []
    for table in tables:
        own = forecasts[forecasts["series"] == table.name]
        rows, gaps = _summary(forecaster.models_.for_series(table).recipe, table, own)
        shown.append(rows.drop(columns="observed"))
        for note in (*table.notes, *gaps):
            print(f"Note: {note}")
    print(pd.concat(shown).to_string(index=False, float_format="{:.6g}".format))
    if out:
        print(f"Wrote {len(forecasts):,} forecasts to {out}")


def _summary(recipe: Recipe, table: Table, own: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The forecasts worth printing, and a note if some that the user expects are missing."""
    if recipe.plain:
        lost = len(table.frame) - len(own)
        return own.head(10), [f"{lost:,} row(s) lack an input and got no prediction."] * (lost > 0)
    last = table.frame.index[max(0, len(table.frame) - 1 - recipe.ahead)]
    latest = own["issue_time"].max()
    gap = f"No forecast could be issued at {last} for {table.name}: an input has a gap."
    return own[own["issue_time"] == latest], [gap] * bool(latest != last)


def _record_of(run: Path) -> list[str]:
    """The data on which a run folder's model was trained."""
    config = run / "config.yaml"
    return yaml.safe_load(config.read_bytes())["data"] if config.is_file() else []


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


def source_for(forecaster: Forecaster, arguments: argparse.Namespace) -> LaterSource:
    """The data to give a saved model, read as its training data were unless flags say otherwise."""
    saved, date_format = forecaster.models_.later_reading(forecaster.reading)
    source = LaterSource(saved=saved, date_format=date_format)
    unknown = source.take(arguments) + [key for key in ("target", "inputs") if getattr(source, key)]
    if unknown:
        raise ValueError(f"{unknown[0]!r} is not a reading option; the saved model is as it is")
    if not source.data:
        raise ValueError("name the data with --data")
    return source
