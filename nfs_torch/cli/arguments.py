"""The arguments of every command. Help, and a mistyped flag, need no torch and so come at once."""

import argparse
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from nfs_torch.cli.source import READ_OPTIONS, items
from nfs_torch.data import BUILT_IN_NAMES, ReadOptions
from nfs_torch.presets import GROUPS, TRUSTED, options, study_listing

_ANY_MODEL = "a run folder, a model file, or rules in a .fis or .txt file"
_LEVELS = "threshold=[150,300] for the chance of passing each level, and reading options"


def _add_import(parser: argparse.ArgumentParser) -> None:
    """Add ``--import``, which every command takes."""
    text = "a module of your own, whose parts and classes settings and model files may then name"
    parser.add_argument(
        "--import", dest="imports", action="append", default=[], metavar="MODULE", help=text
    )


@contextmanager
def importing(modules: list[str]) -> Iterator[None]:
    """Import the user's modules, installed or in this folder, and trust them for one command."""
    folders = sys.path.copy()
    try:
        for name in modules:
            sys.path.append("")
            TRUSTED.add(import_module(name.removesuffix(".py")).__name__)
        yield
    finally:
        TRUSTED.clear()
        sys.path[:] = folders


def add_source_arguments(parser: argparse.ArgumentParser, for_fitting: bool = True) -> None:
    """Add ``--data``, ``--import``, the reading options and, for fitting, the choice of columns."""
    where = f"files to join, a folder of basins, or one of {', '.join(BUILT_IN_NAMES)}"
    _add_import(parser)
    parser.add_argument("--data", nargs="+", action="extend", metavar="FILE", help=where)
    if for_fitting:
        parser.add_argument("--target", metavar="COL", help="the column to forecast")
        parser.add_argument(
            "--inputs", nargs="+", action="extend", metavar="COL", help="default: all others"
        )
    group = parser.add_argument_group("reading", "needed only where a message asks for one")
    for name in READ_OPTIONS:
        said = re.search(rf"^ +{name}: (.*)$", ReadOptions.__doc__ or "", re.MULTILINE)
        switch = "bool" in READ_OPTIONS[name]
        kind: Any = {"action": "store_const", "const": "true"} if switch else {"metavar": "X"}
        if READ_OPTIONS[name].startswith(("list", "dict")):
            kind["action"] = _Joined
        text = said[1].replace("``", "").replace("%", "%%") if said else None
        group.add_argument(f"--{name.replace('_', '-')}", help=text, **kind)


class _Joined(argparse.Action):
    """A flag that may be repeated, for a list that may also be written with commas."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        earlier = getattr(namespace, self.dest)
        both = [*items(earlier), *items(value)] if earlier else None
        setattr(namespace, self.dest, ",".join(both) if both else value)


def add_fitting_arguments(parser: argparse.ArgumentParser, config: bool = True) -> None:
    """Add the arguments of every command that fits models, with or without ``--config``."""
    parser.add_argument("settings", nargs="*", metavar="key=value", help="such as horizon=3")
    add_source_arguments(parser)
    if config:
        parser.add_argument("--config", metavar="FILE", help="settings as YAML, such as a run's")
        text = "a folder with config groups and options of your own"
        parser.add_argument(
            "--config-dir", "-cd", action="append", default=[], metavar="DIR", help=text
        )
        parser.add_argument("--config-name", "-cn", metavar="NAME", help="a config in that folder")
    parser.add_argument("--out", metavar="DIR", help="the run folder; default: under runs/")
    parser.epilog = " ".join(f"{group}={{{', '.join(options(group))}}}" for group in GROUPS)


def _run_of_trials(parser: argparse.ArgumentParser, config: bool = True) -> None:
    """Add the arguments of a command whose fits a launcher can spread."""
    add_fitting_arguments(parser, config)
    parser.set_defaults(can_launch=True)
    if config:
        text = "print the configuration, and fit nothing"
        parser.add_argument("--cfg", "-c", choices=["job"], help=text)
        parser.add_argument("--resolve", action="store_true", help="with --cfg, interpolate first")


def _benchmark(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of ``nfs benchmark``."""
    _run_of_trials(parser)
    text = "published scores to set beside ours: a row for each basin, columns such as nse_lstm"
    parser.add_argument("--reference", metavar="FILE", help=text)


def _train(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of ``nfs train`` and ``nfs sweep``."""
    _run_of_trials(parser)
    text = "sweep over the settings that have several values, as nfs sweep does"
    parser.add_argument("--multirun", "-m", action="store_true", help=text)


def _predict(parser: argparse.ArgumentParser) -> None:
    """Add the run, the data and the output."""
    parser.add_argument("run", metavar="RUN", help=_ANY_MODEL)
    parser.add_argument("settings", nargs="*", metavar="key=value", help=_LEVELS)
    add_source_arguments(parser, for_fitting=False)
    _add_weather(parser)
    parser.add_argument("--out", metavar="FILE", help="a CSV file for all the forecasts")
    text = "a CSV file for the record with its gaps filled and marked"
    parser.add_argument("--filled", metavar="FILE", help=text)


def _add_weather(parser: argparse.ArgumentParser) -> None:
    """Add the weather forecasts."""
    texts = {
        "--weather": "the weather to come: one forecast, its members, or many by issue time",
        "--archive": "past weather forecasts by issue time, on which to calibrate the intervals",
    }
    for flag, text in texts.items():
        parser.add_argument(flag, nargs="+", action="extend", metavar="FILE", help=text)


def _scenario(parser: argparse.ArgumentParser) -> None:
    """Add the run, the changes, the data and the output."""
    parser.add_argument("run", metavar="RUN", help="a run folder or a model file of a simulation")
    text = "such as 'precip=*0.9', precip=-10%% or temp=+2; and reading options"
    parser.add_argument("settings", nargs="*", metavar="column=change", help=text)
    add_source_arguments(parser, for_fitting=False)
    parser.add_argument("--out", metavar="FILE", help="a CSV file for both simulated series")


def _inspect(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of ``nfs train``, and the number of inputs to choose."""
    add_fitting_arguments(parser)
    text = "the most inputs that mutual information and the Gamma test choose; default: 4"
    parser.add_argument("--keep", type=int, default=4, metavar="N", help=text)


def _explain(parser: argparse.ArgumentParser) -> None:
    """Add the run, the data and what to explain."""
    parser.add_argument("run", metavar="RUN", help="a run folder or a model file")
    parser.add_argument("settings", nargs="*", metavar="key=value", help="reading options")
    parser.add_argument("--at", metavar="TIME", help="a forecast's issue time; default: the last")
    parser.add_argument("--lead", type=int, metavar="N", help="its lead time; default: the first")
    parser.add_argument("--only", metavar="SERIES", help="which of several series")
    parser.add_argument(
        "--simplify", action="store_true", help="also save a model with fewer rules"
    )
    parser.add_argument("--out", metavar="DIR", help="default: the folder explanation in the run")
    add_source_arguments(parser, for_fitting=False)


def _export(parser: argparse.ArgumentParser) -> None:
    """Add the run and the output."""
    parser.add_argument("run", metavar="RUN", help=_ANY_MODEL)
    _add_import(parser)
    parser.add_argument("--out", metavar="FILE", help="default: model.FORMAT in the run folder")
    parser.add_argument(
        "--format", choices=("fis", "onnx", "txt"), help="default: the ending of --out"
    )
    parser.add_argument(
        "--only", "--gauges", metavar="SERIES", help="whose model, if each series has one"
    )
    text = "whose model, if each lead time has one"
    parser.add_argument("--lead", type=int, metavar="N", help=text)


def _update(parser: argparse.ArgumentParser) -> None:
    """Add the runs, the data and the output."""
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run folder; several are combined")
    add_source_arguments(parser, for_fitting=False)
    _add_weather(parser)
    parser.epilog = f"Settings: {_LEVELS}."
    parser.add_argument("--out", metavar="FILE", help="a CSV file for the latest forecasts")


def _experiment(parser: argparse.ArgumentParser) -> None:
    """Add the experiment's name, and the arguments of ``nfs train``."""
    from nfs_torch.evaluation.experiments import EXPERIMENTS

    parser.add_argument("name", choices=list(EXPERIMENTS))
    add_fitting_arguments(parser)


def _study(parser: argparse.ArgumentParser) -> None:
    """Add the study's name, and the arguments of ``nfs train``."""
    parser.add_argument("name", nargs="?", metavar="NAME", help="a study below, or a YAML file")
    _run_of_trials(parser, config=False)
    parser.epilog, parser.formatter_class = study_listing(), argparse.RawDescriptionHelpFormatter


ARGUMENTS: dict[str, Callable[[argparse.ArgumentParser], None]] = {
    **dict.fromkeys(["train", "sweep"], _train),
    "benchmark": _benchmark,
    "predict": _predict,
    "inspect": _inspect,
    "explain": _explain,
    "export": _export,
    "update": _update,
    "scenario": _scenario,
    "experiment": _experiment,
    "study": _study,
}
