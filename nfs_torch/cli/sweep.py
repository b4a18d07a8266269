"""``nfs sweep``."""

import argparse
from functools import partial

import pandas as pd
import yaml

from nfs_torch.checks import require_counts
from nfs_torch.cli.launchers import launch
from nfs_torch.cli.presets import CONF
from nfs_torch.cli.run_folder import RunFolder
from nfs_torch.cli.settings import Request, as_yaml, build
from nfs_torch.cli.sweep_space import Space, configure
from nfs_torch.cli.terminal import say, show_notes
from nfs_torch.cli.train import reference_models
from nfs_torch.data import Table, write_csv
from nfs_torch.evaluation import Results
from nfs_torch.evaluation.sweep import REPEATS, Sweep, Trial, sweep
from nfs_torch.forecaster import Forecaster
from nfs_torch.forecaster.forecaster import MODEL_FILE
from nfs_torch.learning.learner import resolve_device
from nfs_torch.report.page import write_report

_PRINTED = 10


def run(arguments: argparse.Namespace) -> None:
    """Fit every trial, rank the settings, and keep the model that validates best."""
    space = Space()
    request = Request.parse(arguments, space.take)
    defaults = yaml.safe_load((CONF / "sweep.yaml").read_text())
    own = {key: request.values.pop(key, default) for key, default in defaults.items()}
    require_counts(keep=own["keep"])
    planned = configure(request, space.points(own["samples"], own["sampling_seed"]))
    trials = [Trial(build(config, request.source), labels) for labels, config in planned]
    for device in {config["device"] for _, config in planned} if not space.launcher else ():
        resolve_device(device)
    tables = request.source.tables()
    with RunFolder.named(arguments.out, request.source.data, "sweep") as folder:
        spread = partial(launch, space.launcher, own["jobs"], folder.work / "launcher")
        found = sweep(
            trials, tables, folder.work, launch=spread if space.launcher else None, progress=say
        )
        usable = found.ranking[found.ranking["failed"] < found.ranking["repeats"]]
        leaders = usable["trial"].head(own["keep"])
        labels, config = planned[leaders.iloc[0]]
        shown = {_name(planned[k][0]): (found.load(k), trials[k].cells) for k in leaders}
        for name, reference in reference_models(request, config, tables).items():
            if name not in shown:
                shown[name] = reference.fit(tables), {"model": name, "seed": config["seed"]}
        results, kept = _results(shown, tables), _name(labels)
        results.notes += _notes(found, kept)
        unswept = results.metrics[results.metrics["name"].isin(list(shown)[len(leaders) :])]
        with folder.staging() as staged:
            (staged / "config.yaml").write_text(as_yaml(config, request.source), encoding="utf-8")
            results.forecasters[kept].save(staged / MODEL_FILE)
            write_csv(_ordered(results.predictions), staged / "predictions.csv")
            write_csv(_ordered(pd.concat([found.metrics, unswept])), staged / "metrics.csv")
            write_csv(found.ranking, staged / "ranking.csv")
            for frame in (results.predictions, results.metrics):  # the page shows one fit of each
                frame["model"], frame["seed"] = frame["name"], 0
            write_report(staged / "report.html", results, kept, tables)
    show_notes(results.notes)
    board = (
        found.ranking.head(_PRINTED).drop(columns=["trial", "failure"]).dropna(axis=1, how="all")
    )
    print(f"\n{board.to_string(float_format='{:.4g}'.format, na_rep='-')}\n")
    print(f"Saved {kept}, the best in validation. Report: {folder.path / 'report.html'}")


def _name(labels: dict) -> str:
    swept = [f"{k}={v}" for k, v in labels.items() if k not in ("model", *REPEATS)]
    return " ".join([labels["model"], *swept])


def _results(shown: dict[str, tuple[Forecaster, dict]], tables: list[Table]) -> Results:
    parts = []
    for name, (forecaster, labels) in shown.items():
        parts.append([frame.assign(name=name, **labels) for frame in forecaster.evaluate(tables)])
    predictions, metrics = (pd.concat(p, ignore_index=True) for p in zip(*parts, strict=True))
    forecasters = {name: forecaster for name, (forecaster, _) in shown.items()}
    return Results(
        predictions, metrics, forecasters, notes=[*next(iter(forecasters.values())).notes_]
    )


def _notes(found: Sweep, kept: str) -> list[str]:
    trials, failures = found.trials, found.trials["failure"].dropna()
    notes = [
        f"Of {len(found.ranking):,} settings in {len(trials):,} trials, {kept} has the best mean "
        f"validation NSE, {found.ranking['validation_nse'].iloc[0]:.4f}. ranking.csv lists all."
    ]
    if len(failures):
        notes.append(f"{len(failures):,} trials failed; the first: {failures.iloc[0]}")
    held_out = found.metrics[found.metrics["split"] == "validation"]
    if held_out.groupby("setting")["n"].sum()[found.ranking["failed"] == 0].nunique() > 1:
        notes.append("The settings were validated on different forecasts; compare them with care.")
    if "fold" in trials and trials["fold"].nunique() > 1:
        notes.append(
            "The ranking pools all folds. Where one fold validates on another's test period, the "
            "winner's test scores are optimistic; the last fold of scheme=rolling is free of that."
        )
    return notes


def _ordered(frame: pd.DataFrame) -> pd.DataFrame:
    first = ["series", "model", "seed"]
    rest = [column for column in frame if column not in (*first, "name")]
    numbers = {column: "Int64" for column in ("trial", "setting", "fold") if column in frame}
    return frame[[*first, *rest]].astype(numbers).reset_index(drop=True)
