"""The manual's table of skill over many basins: ``python -m scripts.benchmarks.basins``.

The development basins are read from ``NFS_REFERENCE_DATA``, laid out as docs/benchmarks.md says.
With ``--french``, the same table is made for the built-in French basins. Each row's scores are kept
in a file of the ``--out`` folder, and are not computed again while it is there.
"""

import argparse
import os
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

import nfs_torch as nfs
from nfs_torch.data import Table, write_csv
from nfs_torch.evaluation.published import read_published
from nfs_torch.metrics import holm, wilcoxon
from nfs_torch.report.paper import as_markdown
from nfs_torch.report.tables import number

COUNTRIES = {"gb": "Britain", "us": "America", "camels_fr": "France"}
TITLES = {
    "1day": "A day ahead",
    "7days": "Seven days ahead, with known weather",
    "simulation": "Simulation",
    "ungauged": "Ungauged",
}
SPLITS = {
    "gb": ("1996-01-01", "1998-01-01"),
    "us": ("1986-01-01", "1988-01-01"),
    "camels_fr": ("2009-01-01", "2011-01-01"),
}
TASKS: dict[str, tuple[dict[str, Any], str]] = {
    "1day": ({}, "persistence linear tsk clustered_tsk water_balance lstm"),
    "7days": ({"horizon": [7], "known_weather": True}, "linear tsk water_balance"),
    "simulation": ({"mode": "simulation"}, "linear gr4j water_balance lstm regional_lstm"),
    "ungauged": ({"scheme": "ungauged", "folds": 4}, "linear water_balance regional_lstm"),
}


@cache
def basins(name: str) -> list[Table]:
    """One set of basins."""
    if name == "camels_fr":
        return nfs.read_tables(name)
    return nfs.read_tables(Path(os.environ["NFS_REFERENCE_DATA"]) / "basins" / name)


def scores(name: str, task: str, model: str, out: Path) -> pd.DataFrame:
    """A preset's scores on each basin and period, with its default settings and seed."""
    path = out / f"{name}-{task}-{model}.csv"
    if not path.exists():
        forecaster = nfs.Forecaster(model, "flow", split=SPLITS[name], **TASKS[task][0])
        results = nfs.benchmark({model: forecaster}, basins(name), seeds=1)
        write_csv(results.metrics[["series", "split", "nse", "kge", "coverage"]], path)
    return pd.read_csv(path, dtype={"series": str})


def table(sets: list[str], task: str, out: Path) -> pd.DataFrame:
    """A row of test scores for each model. The task's last model is the one to beat."""
    models = TASKS[task][1].split()
    each = {(name, model): scores(name, task, model, out) for name in sets for model in models}
    tested = pd.concat(each, names=["set", "model", "row"]).query("split == 'test'").reset_index()
    nse, coverage = (
        tested.pivot(index=["set", "series"], columns="model", values=score)[models]
        for score in ("nse", "coverage")
    )
    rival, others = nse[models[-1]], nse[models[:-1]]
    p = pd.Series(holm([wilcoxon(others[model], rival).p for model in others]), others.columns)
    columns = {
        **{f"Median, {COUNTRIES[name]}": (nse.loc[name].median(), ".3f") for name in sets},
        "Lower quartile": (nse.quantile(0.25), ".3f"),
        "Worst": (nse.min(), ".2f"),
        "Coverage": (coverage.median(), ".0%"),
        "Beats the last on": (others.gt(rival, axis=0).mean(), ".0%"),
        "p (Holm)": (p, ".1g"),
    }
    text = {
        name: values.reindex(models).map(number, pattern=pattern)
        for name, (values, pattern) in columns.items()
    }
    return pd.DataFrame(text).rename_axis("Model").reset_index()


def main() -> None:
    """Print the tables as Markdown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"some of {', '.join(TASKS)}; by default all")
    parser.add_argument("--french", action="store_true", help="the basins that chose no default")
    parser.add_argument("--out", type=Path, default=Path("build/basins"))
    arguments = parser.parse_args()
    sets = ["camels_fr"] if arguments.french else ["gb", "us"]
    for task in arguments.tasks or TASKS:
        print(as_markdown(TITLES[task], table(sets, task, arguments.out)), flush=True)
    if not arguments.french:
        path = Path(os.environ["NFS_REFERENCE_DATA"]) / "basins/gb_published_lstm.csv"
        published = read_published(path, [table.name for table in basins("gb")])
        print(f"The published LSTM's median in Britain: {published.median().iloc[0]:.3f}")


if __name__ == "__main__":
    main()
