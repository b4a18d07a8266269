"""``nfs predict``."""

import argparse
from pathlib import Path

from nfs_torch.cli.source import Source, add_source_arguments
from nfs_torch.data import write_csv
from nfs_torch.forecaster import Forecaster


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the run, the data and the output."""
    parser.add_argument("run", metavar="RUN", help="a run folder or a model file")
    parser.add_argument("settings", nargs="*", metavar="key=value", help="reading options")
    add_source_arguments(parser, for_fitting=False)
    parser.add_argument("--out", metavar="FILE", help="a CSV file for all the forecasts")


def run(arguments: argparse.Namespace) -> None:
    """Forecast from every issue time in the data, and print the latest forecasts."""
    forecaster = Forecaster.load(Path(arguments.run).expanduser())
    source = source_for(forecaster, arguments)
    out = arguments.out and Path(arguments.out).expanduser()
    if out and out.resolve() in [
        Path(p).expanduser().resolve() for p in (*source.data, arguments.run)
    ]:
        raise ValueError(f"--out would overwrite {out}")
    tables = source.tables()
    forecasts = forecaster.predict(tables)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_csv(forecasts, out)
    latest = forecasts[
        forecasts["issue_time"] == forecasts.groupby("series")["issue_time"].transform("max")
    ]
    for table in tables:
        notes = list(table.notes)
        recipe = forecaster.fleet_.serving(table).recipe
        last = table.frame.index[max(0, len(table.frame) - 1 - recipe.ahead)]
        if last not in set(latest.loc[latest["series"] == table.name, "issue_time"]):
            notes.append(
                f"No forecast could be issued at {last} for {table.name}: an input has a gap."
            )
        for note in notes:
            print(f"Note: {note}")
    print(latest.drop(columns="observed").to_string(index=False, float_format="{:.4g}".format))
    if out:
        print(f"Wrote {len(forecasts):,} forecasts to {out}")


def source_for(forecaster: Forecaster, arguments: argparse.Namespace) -> Source:
    """The data to give a saved model, read as its training data were unless flags say otherwise."""
    source = Source(read=dict(forecaster.reading))
    if unknown := source.take(arguments):
        raise ValueError(f"{unknown[0]!r} is not a reading option; the saved model is as it is")
    if not source.data:
        raise ValueError("name the data with --data")
    return source
