"""Stacked and distributed fits give what one model in one process gives."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn import clone

from nfs_torch import (
    ANFISRegressor,
    Gradient,
    Hybrid,
    LinearRegressor,
    MamdaniRegressor,
    TSKClassifier,
    TSKRegressor,
)
from nfs_torch.estimators.together import fit_together


def data(seed, rows=160, inputs=3):
    rng = np.random.default_rng(seed)
    x = rng.random((rows, inputs))
    return x, 3 + 2 * x[:, 0] + np.sin(7 * x[:, 0]) * x[:, 1] + rng.normal(0, 0.2, rows)


CASES = {
    "hybrid": lambda k: TSKRegressor(4, learner=Hybrid(0.05 * k)),
    "ridges": lambda k: TSKRegressor(4, learner=Hybrid(0.1, 10.0**-k), validation_fraction=0),
    "weighted": lambda k: TSKRegressor(4, max_inputs=1, learner=Hybrid(weighted=True)),
    "focused": lambda k: TSKRegressor(4, max_inputs=1),
    "constants": lambda k: TSKRegressor(4, order=0),
    "dual": lambda k: ANFISRegressor(4, membership="bell", learner=Hybrid(0.02 * k)),
    "quantiles": lambda k: TSKRegressor(3, head="quantile"),
    "classes": lambda k: TSKClassifier(3),
    "clipped": lambda k: TSKRegressor(4, learner=Gradient("adamw", 0.03 * k, 32, 0.1, 0.3)),
    "mamdani": lambda k: MamdaniRegressor(
        learner=Gradient(lr=0.003 * k, batch_size=64), validation_fraction=0
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_stack_equals_its_members_alone(case, stacks):
    fits = []
    for k in (1, 2, 3):
        x, y = data(0 if case == "mamdani" else k)  # its count of output points follows the data
        model = CASES[case](k).set_params(random_state=k, max_epochs=18, patience=3, device="cpu")
        fits.append((model, x, y > 4 if case == "classes" else y))
    assert fit_together(fits) == [None] * 3
    assert set(stacks) == {3}
    for model, x, y in fits:
        alone = clone(model).fit(x, y)
        predict = "predict_proba" if case == "classes" else "predict"
        np.testing.assert_allclose(
            getattr(model, predict)(x), getattr(alone, predict)(x), atol=1e-7
        )
        assert model.history_.epochs == alone.history_.epochs
        assert model.history_.best_epoch == alone.history_.best_epoch


def test_a_diverging_or_faulty_trial_spoils_no_other(stacks):
    x, y = data(0)
    settings = {"max_epochs": 20, "validation_fraction": 0}
    models = [TSKRegressor(learner=Gradient("sgd", lr), **settings) for lr in (0.1, 1e30, 0.2, -1)]
    models += [TSKRegressor(0), LinearRegressor(), TSKRegressor(3, **settings)]
    errors = fit_together([(model, x, y) for model in models])
    causes = [error and str(error).split()[0] for error in errors]
    assert causes == [None, "training", None, "lr", "n_rules", None, None]
    assert stacks
    for model in (models[k] for k in (0, 2, 5, 6)):
        np.testing.assert_allclose(model.predict(x), clone(model).fit(x, y).predict(x), atol=1e-9)


SCRIPT = """
import os, sys, torch
from nfs_torch import ANFIS, TSK, Gradient, Hybrid, Population

results = {}
for processes in (1, 2):
    for learner in (Hybrid(weighted=True), Gradient(batch_size=100), Population("de", 5)):
        for kind in (TSK, ANFIS):
            torch.manual_seed(0)
            x = torch.randn(1401, 4).double()
            y = (x[:, :1].sin() * x[:, 1:2]).masked_fill(x[:, 2:3] > 1.5, torch.nan)
            layer = kind(4).double()
            samples = (x[:1201], y[:1201]), (x[1201:], y[1201:])
            learner.fit(layer, *samples, max_epochs=5, device="cpu", processes=processes)
            results.setdefault(processes, []).append(layer(x).detach())
torch.save(results, f"{sys.argv[1]}/{torch.distributed.get_rank()}.pt")
torch.distributed.barrier()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_ranks_equal_one(tmp_path):
    (tmp_path / "fit.py").write_text(SCRIPT)
    local = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "fit.py", str(tmp_path)]
    subprocess.run(command, cwd=tmp_path, env=os.environ | local, check=True, timeout=240)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first[2], first[1], atol=1e-7, rtol=0)
    torch.testing.assert_close(first[2], second[2], atol=0, rtol=0)
    assert not torch.equal(first[2][0], first[1][0])  # the sums were taken in another order
