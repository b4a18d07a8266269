import os
import re
import subprocess
import sys

from scripts.gpu import ROOT


def gpu_script(*arguments, **environment):
    command = [sys.executable, "-m", "scripts.gpu", *arguments]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""} | environment
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_rehearsal_needs_neither_hydra_nor_pywavelets(tmp_path):
    absent = "import sys; sys.modules.update(hydra=None, omegaconf=None, pywt=None)"
    (tmp_path / "sitecustomize.py").write_text(absent)
    # Hydra's pytest plugin would not be installed either.
    done = gpu_script("--cpu", PYTHONPATH=str(tmp_path), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"^tests +\d+ skipped", done.stdout, re.MULTILINE)
    assert re.findall(r"\dx \(target (\d+)x\)", done.stdout) == ["10", "20", "100"]


def test_refuses_to_measure_without_a_gpu():
    done = gpu_script()
    assert done.returncode == 2
    assert "no CUDA device" in done.stderr
