"""Every snippet, command and config of the manual, in page order and in one folder for each page.

A block is a file if the sentence before it ends in the file's name and a colon.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
from matplotlib.backend_bases import FigureCanvasBase

from nfs_torch import cli, load_record, presets
from nfs_torch.cli import settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED_ELSEWHERE = {"studies.md"}
BLOCK = re.compile(r"(?:`([\w./]+)`:\n\n)?^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NOT_CODE = ("text", "{eval-rst}", "{toctree}", "{include}")
# A command in a sentence. `nfs train` alone, or with RUN or a bare flag, only names one.
INLINE = re.compile(r"`((?:nfs \w+|make|pip|python|pytest) [^`]+)`")
NAMES_ONLY = re.compile(r"nfs .*(RUN|NAME|--\w+$)")
# Bash splits the words and hands them back. A pattern that matches no file fails, as in zsh.
SHELL = """
set -e; shopt -s failglob; PATH=/nonexistent
command_not_found_handle() { printf '%s\\0' "$@"; echo; }
.() { command_not_found_handle . "$@"; }
"""


def examples(page):
    """The file name, language and text of each block; then of each command in a sentence."""
    text = page.read_text()
    blocks = [block for block in BLOCK.findall(text) if not block[1].startswith(NOT_CODE)]
    inline = dict.fromkeys(" ".join(c.split()) for c in INLINE.findall(BLOCK.sub("", text)))
    return blocks + [("", "sh", command) for command in inline if not NAMES_ONLY.match(command)]


def commands(script):
    bash = ["bash", "-c", SHELL + script]
    lines = subprocess.run(bash, capture_output=True, text=True, check=True).stdout.splitlines()
    return [line.split("\0")[:-1] for line in lines]


def run(words):
    match words:
        case ["nfs", *arguments] if "hydra/launcher=slurm" in arguments:
            # It runs up to the submission, and could not find sbatch even on a cluster.
            with (
                patch.dict(os.environ, PATH=""),
                patch("submitit.AutoExecutor", side_effect=ConnectionAbortedError),
                pytest.raises(ConnectionAbortedError),
            ):
                cli.main(arguments)
        case ["nfs", *arguments]:
            # Rasterising the plots would take half of the time, and tests/cli does it.
            with patch.object(FigureCanvasBase, "print_figure"):
                assert cli.main(arguments) == 0
        case ["python", script]:
            local = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
            local["CUDA_VISIBLE_DEVICES"] = ""
            subprocess.run(
                [sys.executable, script], env=os.environ | local, check=True, timeout=240
            )
        # The rest install, time or test things, so they are only checked to exist.
        case ["make", *arguments]:
            plan = subprocess.check_output(["make", "-nB", *arguments], cwd=ROOT, text=True)
            for part in re.findall(r"for part in (.*);", plan):
                assert all(
                    importlib.util.find_spec(f"scripts.benchmarks.{p}") for p in part.split()
                )
        case [".", activate]:
            plan = subprocess.check_output(["make", "-nB", "setup"], cwd=ROOT, text=True)
            assert f"-m venv {activate.removesuffix('/bin/activate')}\n" in plan
        case ["pip", "install", package]:
            project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
            assert package in [".", *(f".[{extra}]" for extra in project["optional-dependencies"])]
        case ["python", "-m", module, *_] if module.startswith("scripts."):
            assert importlib.util.find_spec(module)
        case ["pytest", "-m", marker]:
            assert f'"{marker}: ' in (ROOT / "pyproject.toml").read_text()
        case _:
            pytest.fail(f"nothing runs or checks {words}")


@pytest.fixture
def folder(tmp_path, monkeypatch, own_parts):
    """The files that the manual takes its reader to have, and a conf/ that it may add to."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NFS_TRACEBACK", "1")
    shutil.copytree(ROOT / "conf", tmp_path / "conf")
    for module in (presets, settings):
        monkeypatch.setattr(module, "CONF", tmp_path / "conf")
    record = load_record("fulda").frame[["Prec", "Q"]]
    record[:400].to_csv("gauge.csv")
    record[400:404].to_csv("latest.csv")
    record[400:401].to_csv("today.csv")
    pd.concat({"up": record[:400], "down": 2 * record[:400]}, names=["station"]).to_csv(
        "gauges.csv"
    )
    return tmp_path


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page.name not in TESTED_ELSEWHERE],
    ids=lambda page: page.name,
)
def test_examples_run_in_order(page, folder):
    namespace, unused = {"__name__": "__main__"}, set()
    for name, language, text in examples(page):
        if name:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
            unused.add(Path(name).stem)
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        else:
            assert language == "sh", f"nothing runs this block:\n{text}"
            for words in commands(text):
                run(words)
            unused -= set(re.findall(r"\w+", text))
    assert not unused


def test_the_shell_splits_words_and_refuses_a_bare_pattern(folder):
    script = "a 'b c' \\\n d  # e\n. f && g"
    assert commands(script) == [["a", "b c", "d"], [".", "f"], ["g"]]
    with pytest.raises(subprocess.CalledProcessError):
        commands("nfs train horizon=[1,7]")
