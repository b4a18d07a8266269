"""docs/config.md lists all that the commands take, and nothing else."""

import argparse
import re
from pathlib import Path

import pytest
import yaml

from nfs_torch.cli import COMMANDS
from nfs_torch.cli.arguments import ARGUMENTS
from nfs_torch.cli.settings import Request
from nfs_torch.cli.source import READ_OPTIONS, Source
from nfs_torch.data import RECORDS
from nfs_torch.presets import CONF, GROUPS, options

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "config.md").read_text()


def names(cell):
    return re.findall(r"`([^`]+)`", cell)


def table(start, page=PAGE):
    """The cells of the first table from this text on."""
    rows = re.search(r"^\|-.*\n((?:\|.*\n)+)", page[page.index(start) :], re.MULTILINE)[1]
    return [row.split("|")[1:-1] for row in rows.splitlines()]


@pytest.mark.parametrize("command", COMMANDS)
def test_flags(command):
    parser = argparse.ArgumentParser(add_help=False)
    ARGUMENTS[command](parser)
    fitting = re.search(r"\*fitting\* commands are (.*)", PAGE)[1]
    listed = {
        flag
        for flags, commands, _ in table("## Flags")
        if command in names(commands.replace("fitting", fitting))
        for flag in names(flags)
    }
    if "--data" in listed:
        listed |= {f"--{name.replace('_', '-')}" for name in READ_OPTIONS}
    assert listed == set(re.findall(r"--[\w-]+", parser.format_usage()))


def test_reading_options():
    assert {name for row in table("## Reading") for name in names(row[0])} == set(READ_OPTIONS)


def test_built_in_records():
    rows = table("## Built-in records", (DOCS / "data.md").read_text())
    assert {names(row[0])[0] for row in rows} == set(RECORDS)


@pytest.mark.parametrize("path", sorted(CONF.glob("*.yaml")), ids=lambda path: path.stem)
def test_settings_and_their_defaults(path):
    defaults = yaml.safe_load(path.read_text())
    for choice in defaults.pop("defaults", []):
        defaults |= {} if choice == "_self_" else choice
    rows = table("## Settings" if path.stem == "train" else f"## {path.stem.title()} settings")
    assert {names(key)[0]: yaml.safe_load(names(value)[0]) for key, value, _ in rows} == defaults


@pytest.mark.parametrize("group", GROUPS)
def test_each_option_and_its_keys(group):
    rows = table(f"| `{group}=` |")
    listed = {option: set(names(keys)) for first, _, keys in rows for option in names(first)}
    assert listed == {
        option: set(Request(Source(), {group: option}, {}).compose()[group])
        - {"name", "_target_", "head"}
        for option in options(group)
    }
