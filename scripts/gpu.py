"""The CUDA tests and the GPU benchmark: ``python -m scripts.gpu``.

Needs neither Hydra nor PyWavelets. Each part runs in a process of its own with a time limit, and
the limits add up to under eight minutes. ``--cpu`` rehearses the script at small sizes. The exit
status is 1 if a part failed or ran out of time; a missed target only shows in the table.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import nfs_torch as nfs
from scripts.benchmarks.workloads import smooth_regression

ROOT = Path(__file__).parent.parent
_SECONDS = {"tests": 200, "layer": 40, "hybrid": 110, "sweep": 120}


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


def layer(device: str) -> str:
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
    return _row(size, ours, f"broadcast, {batch:,} rows", theirs, 10)


def hybrid(device: str) -> str:
    """Ten epochs of hybrid training, against all the cores of this machine."""
    data = smooth_regression(1_000_000 if device == "cuda" else 2000, 8)
    x, y = torch.tensor(data.x).float(), torch.tensor(data.y).float().unsqueeze(-1)

    def fit(where: str, rows: int) -> None:
        torch.manual_seed(0)
        train, held_out = (x[:rows], y[:rows]), (x[:1000], y[:1000])
        nfs.Hybrid().fit(nfs.TSK(8, 1, 32), train, held_out, max_epochs=10, device=where)

    for where in (device, "cpu"):
        fit(where, 1000)
    ours, theirs = (wall_seconds(partial(fit, where, len(x))) for where in (device, "cpu"))
    rival = f"CPU, {torch.get_num_threads()} threads"
    return _row(f"Hybrid, {len(x):,} x 8 x 32", ours, rival, theirs, 20)


def sweep(device: str) -> str:
    """Stacked trials, against the time of a few in turn scaled to the same number."""
    from scripts.benchmarks.stacks import trials

    count, few = (4096, 8) if device == "cuda" else (4, 2)
    torch.set_num_threads(1)
    nfs.fit_together(trials(nfs.Gradient, 2, device))
    alone, together = (trials(nfs.Gradient, n, device) for n in (few, count))
    errors = []
    ours = wall_seconds(lambda: errors.extend(filter(None, nfs.fit_together(together))))
    if errors:
        raise errors[0]
    theirs = wall_seconds(lambda: [model.fit(x, y) for model, x, y in alone]) * count / few
    return _row(f"{count:,} stacked trials", ours, f"in turn, from {few}", theirs, 100)


BENCHMARKS = {"layer": layer, "hybrid": hybrid, "sweep": sweep}


def cuda_test_files() -> list[str]:
    """The files with CUDA tests. Collecting the others would import Hydra and PyWavelets."""
    files = sorted((ROOT / "tests").rglob("test_*.py"))
    return [str(path) for path in files if "@pytest.mark.cuda" in path.read_text("utf-8")]


def _row(work: str, ours: float, rival: str, theirs: float, target: int) -> str:
    ratio = f"{theirs / ours:.1f}x (target {target}x)"
    return f"{work:<38}{ours:>9.3g} s   {rival:<24}{theirs:>9.3g} s   {ratio}"


def _report(part: str, arguments: list[str]) -> bool:
    """Run a part and print its last line, or all that it said if it failed."""
    command, limit = [sys.executable, "-m", *arguments], _SECONDS[part]
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        print(f"{part:<8}stopped after {limit} s", flush=True)
        return False
    if done.returncode:
        print(done.stdout, done.stderr, file=sys.stderr)
    print(f"{part:<8}{'failed' if done.returncode else done.stdout.splitlines()[-1]}", flush=True)
    return not done.returncode


def main() -> None:
    """Print a line for the tests and one for each benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="rehearse at small sizes on the CPU")
    parser.add_argument("--only", choices=BENCHMARKS, help="one benchmark, with no time limit")
    arguments = parser.parse_args()
    if not (arguments.cpu or torch.cuda.is_available()):
        parser.error("there is no CUDA device; --cpu rehearses the script without one")
    if arguments.only:
        print(BENCHMARKS[arguments.only]("cpu" if arguments.cpu else "cuda"))
        return
    card = "CPU rehearsal, not a measurement" if arguments.cpu else torch.cuda.get_device_name()
    print(f"{card}; torch {torch.__version__}", flush=True)
    parts = {"tests": ["pytest", "-q", "--tb=short", "-m", "cuda", *cuda_test_files()]}
    for name in BENCHMARKS:
        parts[name] = ["scripts.gpu", "--only", name, *["--cpu"] * arguments.cpu]
    passed = [_report(name, command) for name, command in parts.items()]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
