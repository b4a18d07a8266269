import os
import re
import subprocess
import sys

import pytest
import torch

from scripts.gpu import ROOT, SECONDS, report


def gpu_script(*arguments, **environment):
    command = [sys.executable, "-m", "scripts.gpu", *arguments]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""} | environment
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def bare(folder):
    """The environment of a machine with neither Hydra, its pytest plugin, nor PyWavelets."""
    absent = "import sys; sys.modules.update(hydra=None, omegaconf=None, pywt=None)"
    (folder / "sitecustomize.py").write_text(absent)
    return {"PYTHONPATH": str(folder), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def test_rehearsal_needs_neither_hydra_nor_pywavelets(tmp_path):
    done = gpu_script("--cpu", **bare(tmp_path))
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"^tests +\d+ skipped", done.stdout, re.MULTILINE)
    assert re.findall(r"\dx \(target (\d+)x\)", done.stdout) == ["30", "20"]
    assert re.findall(r"\(target (\d+) s\)", done.stdout) == ["10", "30", "20"]


def test_the_limits_leave_time_to_start_within_eight_minutes():
    assert sum(SECONDS.values()) <= 8 * 60 - 20


def test_a_part_that_overruns_or_fails_keeps_what_it_reached(capsys):
    start = "print('so far: 1 row'); print('a clue'); print('so far: 2 rows'); import time; "
    assert not report("slow", [sys.executable, "-uc", start + "time.sleep(600)"], 3)
    assert not report("broken", [sys.executable, "-uc", start + "1 / 0"], 60)
    table, details = capsys.readouterr()
    assert table == "slow    2 rows; UNFINISHED after 3 s\nbroken  2 rows; FAILED\n"
    assert details.count("a clue") == 2
    assert "ZeroDivisionError" in details


@pytest.mark.skipif(torch.backends.cuda.is_built(), reason="the stand-in is for a CPU build")
def test_the_cuda_tests_pass_on_a_stand_in_without_hydra_or_pywavelets(tmp_path):
    # The layers' own tests are left to the meta device.
    options = "-p tests.cuda.stand_in -k 'not (TestCuda or onnx or populations_learn)'"
    done = gpu_script("--cpu", "--only", "tests", **bare(tmp_path), PYTEST_ADDOPTS=options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.findall(r"so far: (\d+) passed", done.stdout)[-1]) > 150


def test_refuses_to_measure_without_a_gpu():
    done = gpu_script()
    assert done.returncode == 2
    assert "no CUDA device" in done.stderr
