"""The CUDA tests and the GPU benchmark: ``python -m scripts.gpu``.

Needs neither Hydra nor PyWavelets. Each part runs in a process of its own, for its share of the
eight minutes and whatever earlier parts left over. It reports as it goes, so a part that runs out
of time still shows the tests that ran, or the figure at a smaller size, marked as unfinished.
The exit status is 1 if a part failed or ran out of time; a missed target only shows in the table.
``basins`` takes the 144 catchments of ``NFS_REFERENCE_DATA``, or else stretches of the Fulda's
record; ``water`` repeats them to make 662. ``--cpu`` rehearses the script at small sizes.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import nfs_torch as nfs
from scripts.benchmarks.sweeps import basin_tables, basin_trials, default_trials
from scripts.benchmarks.workloads import smooth_regression

ROOT = Path(__file__).parent.parent
SECONDS = {"tests": 160, "layer": 25, "hybrid": 50, "sweep": 40, "basins": 60, "water": 80}
SECONDS["compile"] = 45
_MARK = "so far: "  # starts each line by which a part reports


def wall_seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """The median time of a call, including the work that it leaves queued on the GPU."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    times = []
    for _ in range(repeats):
        wait()
        start = time.perf_counter()
        call()
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def broadcast(layer: nfs.TSK, x: Tensor) -> Tensor:
    """A Gaussian TSK layer's output by way of a ``rows x rules x inputs`` tensor."""
    sets, equations = layer.antecedent.sets, layer.consequent.coefficients[:, 0]
    shares = (-0.5 * ((x.unsqueeze(1) - sets.centers) / sets.widths).square().sum(-1)).softmax(-1)
    return (shares * (x @ equations[:, :-1].T + equations[:, -1])).sum(-1, keepdim=True)


def layer(device: str) -> Iterator[str]:
    """Forward and backward per row, against the broadcast form at the largest batch that fits."""
    rows, inputs, rules = (65_536, 64, 1024) if device == "cuda" else (512, 8, 16)
    torch.manual_seed(0)
    model, x = nfs.TSK(inputs, 1, rules).to(device), torch.randn(rows, inputs, device=device)
    torch.testing.assert_close(model(x[:64]), broadcast(model, x[:64]), atol=1e-3, rtol=1e-3)

    def per_row(forward: Callable[[Tensor], Tensor], batch: int) -> float:
        return wall_seconds(lambda: forward(x[:batch]).square().mean().backward(), 9) / batch

    ours, batch = per_row(model, rows), rows
    while True:
        try:
            theirs = per_row(partial(broadcast, model), batch)
            break
        except torch.OutOfMemoryError:
            batch //= 2
    size = f"TSK layer, {rows:,} x {inputs} x {rules:,}, a row"
    yield _row(size, ours, f"broadcast, {batch:,} rows", theirs, 30)


def hybrid(device: str) -> Iterator[str]:
    """Ten epochs of hybrid training, against all the cores of this machine."""
    sizes = (100_000, 1_000_000) if device == "cuda" else (1000, 2000)
    data = smooth_regression(sizes[-1], 8)
    x, y = torch.tensor(data.x).float(), torch.tensor(data.y).float().unsqueeze(-1)

    def fit(where: str, rows: int) -> None:
        torch.manual_seed(0)
        train, held_out = (x[:rows], y[:rows]), (x[:1000], y[:1000])
        nfs.Hybrid().fit(nfs.TSK(8, 1, 32), train, held_out, max_epochs=10, device=where)

    for where in (device, "cpu"):
        fit(where, 1000)
    for rows in sizes:
        ours, theirs = (wall_seconds(partial(fit, where, rows)) for where in (device, "cpu"))
        rival = f"CPU, {torch.get_num_threads()} threads"
        yield _row(f"Hybrid, {rows:,} x 8 x 32", ours, rival, theirs, 20)


def sweep(device: str) -> Iterator[str]:
    """Default trials on the Fulda through the runner, from the table to the ranking."""
    table = nfs.load_record("fulda")
    _time_sweep(default_trials(8, device), table)  # loads the libraries and the kernels
    for count in (512, 4096) if device == "cuda" else (2, 4):
        seconds = _time_sweep(default_trials(count, device), table)
        yield _timed(f"{count:,} default trials on the Fulda", seconds, 10)


def basins(device: str) -> Iterator[str]:
    """Every setting on every catchment, likewise."""
    count, settings = (144, 32) if device == "cuda" else (2, 2)
    tables, source = basin_tables(count)
    _time_sweep(basin_trials(2, device), tables[:2])
    seconds = _time_sweep(basin_trials(settings, device), tables)
    yield _timed(f"{count} {source} x {settings} settings", seconds, 30)


def water(device: str) -> Iterator[str]:
    """One regional water balance, with parameters for each catchment, on ten years of each."""
    sizes, days = ((64, 662), 3653) if device == "cuda" else ((3,), 500)
    found, source = basin_tables(144 if device == "cuda" else 3)
    tables = [
        replace(t, frame=t.frame[:days], name=f"{k}", attributes={"area_km2": 2976 + k / 10})
        for k, t in zip(range(sizes[-1]), cycle(found))
    ]
    model = nfs.WaterBalanceRegressor(device=device)
    trials = [nfs.Trial(nfs.Forecaster(model, "flow", mode="simulation", regional=True))]
    _time_sweep(trials, tables[:2])
    for count in sizes:
        yield _timed(f"Water balance, {count} {source}", _time_sweep(trials, tables[:count]), 20)


def _time_sweep(trials: list[nfs.Trial], data: Any) -> float:
    def run(folder: str) -> None:
        found = nfs.sweep(trials, data, folder)
        if found.ranking["failed"].any():
            raise next(iter(found.errors.values()))

    with tempfile.TemporaryDirectory() as folder:
        return wall_seconds(partial(run, folder))


BENCHMARKS = {"layer": layer, "hybrid": hybrid, "sweep": sweep, "basins": basins, "water": water}
TESTS = {"tests": "cuda and not slow", "compile": "cuda and slow"}


class _Tally:
    """A pytest plugin that reports after every test, and prints a failure at once."""

    def __init__(self) -> None:
        self.outcomes: dict[str, str] = {}

    def pytest_collection_finish(self, session: Any) -> None:
        self.total = len(session.items)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            print(f"\n{report.nodeid}\n{report.longreprtext}")
        if report.when == "call" or not report.passed:
            self.outcomes[report.nodeid] = report.outcome
            counts = ", ".join(f"{n} {how}" for how, n in Counter(self.outcomes.values()).items())
            print(f"\n{_MARK}{counts} of {self.total}", flush=True)


def run_tests(marks: str) -> int:
    """Run the tests with these marks, and return pytest's exit status."""
    import pytest

    # Collecting the other files would import Hydra and PyWavelets.
    files = sorted((ROOT / "tests").rglob("test_*.py"))
    chosen = [str(path) for path in files if "pytest.mark.cuda" in path.read_text("utf-8")]
    # Another version of torch or of a driver may warn, and that is no disagreement.
    options = ["-qq", "--tb=short", "-W", "default", "-m", marks]
    return pytest.main([*options, *chosen], [_Tally()])


def _row(work: str, ours: float, rival: str, theirs: float, target: int) -> str:
    ratio = f"{theirs / ours:.1f}x (target {target}x)"
    return f"{work:<38}{ours:>9.3g} s   {rival:<24}{theirs:>9.3g} s   {ratio}"


def _timed(work: str, seconds: float, target: int) -> str:
    return f"{work:<38}{seconds:>9.3g} s   (target {target} s)"


def report(part: str, command: list[str], limit: float) -> bool:
    """Run a part and print its last report; if it did not end well, also all else that it said."""
    # Not a pipe, which the compiler's workers would hold open past the limit.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            status = subprocess.run(command, cwd=ROOT, stdout=log, stderr=log, timeout=limit)
            fault = "FAILED" if status.returncode else ""
        except subprocess.TimeoutExpired:
            fault = f"UNFINISHED after {limit:.0f} s"
        log.seek(0)
        lines = log.read().splitlines()
    if fault:
        said = (line for line in lines if line.strip(".sF") and not line.startswith(_MARK))
        print(*said, sep="\n", file=sys.stderr)
    reached = [line.removeprefix(_MARK) for line in lines if line.startswith(_MARK)]
    print(f"{part:<8}" + "; ".join(filter(None, [*reached[-1:], fault])), flush=True)
    return not fault


def main() -> None:
    """Print a line for each part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="rehearse at small sizes on the CPU")
    parser.add_argument("--only", choices=SECONDS, help="one part, with no time limit")
    arguments = parser.parse_args()
    if not (arguments.cpu or torch.cuda.is_available()):
        parser.error("there is no CUDA device; --cpu rehearses the script without one")
    if arguments.only in TESTS:
        sys.exit(run_tests(TESTS[arguments.only]))
    if arguments.only:
        for row in BENCHMARKS[arguments.only]("cpu" if arguments.cpu else "cuda"):
            print(_MARK + row, flush=True)
        return
    deadline, passed = time.monotonic(), []
    card = "CPU rehearsal, not a measurement" if arguments.cpu else torch.cuda.get_device_name()
    print(f"{card}; torch {torch.__version__}", flush=True)
    for part, share in SECONDS.items():
        deadline += share
        command = [sys.executable, "-um", "scripts.gpu", "--only", part, *["--cpu"] * arguments.cpu]
        passed.append(report(part, command, deadline - time.monotonic()))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
