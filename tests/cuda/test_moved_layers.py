"""A layer that lives on CUDA is described, explained, stored and built as one on the CPU."""

import copy

import pandas as pd
import pytest
import torch
from torch.testing import assert_close

import nfs_torch as nfs
from nfs_torch.features.samples import evaluate
from nfs_torch.learning.structure.mamdani import METHODS, mamdani_from_data

pytestmark = pytest.mark.cuda

LAYERS = {
    "tsk": lambda: nfs.TSK(2, n_rules=3),
    "anfis": lambda: nfs.ANFIS(2, 2, [2, 3], ["bell", "triangular"]),
    "mamdani": lambda: nfs.Mamdani(2, 1, 3, quadrature="sum"),
    "smrgt": lambda: nfs.smrgt({"rain": (-3, 3, 1), "heat": (-3, 3, -1)}, n_sets=3, smooth=True),
}


@pytest.fixture(params=LAYERS)
def layers(request):
    layer = LAYERS[request.param]().double()
    return layer, copy.deepcopy(layer).cuda()


@pytest.fixture
def x():
    return torch.randn(40, 2).double()


def test_describe(layers):
    cpu, cuda = map(nfs.describe, layers)
    assert cuda.rules == cpu.rules
    for ours, theirs in zip(cuda.inputs + cuda.outputs, cpu.inputs + cpu.outputs, strict=True):
        assert_close(*([term.parameters for term in v.terms] for v in (ours, theirs)))


def test_explain(layers, x):
    cpu, cuda = nfs.explain(layers[0], x), nfs.explain(layers[1], x.cuda())
    assert str(cuda) == str(cpu)
    for name in "rules", "shares", "prediction", "contributions", "flags", "importance":
        pd.testing.assert_frame_equal(*(pd.DataFrame(getattr(why, name)) for why in (cuda, cpu)))


@pytest.mark.parametrize(
    ("write", "read"),
    [
        (nfs.save_model, nfs.load_model),
        (nfs.write_fis, nfs.read_fis),
        (nfs.write_rules, nfs.read_rules),
    ],
)
def test_files(layers, x, write, read, tmp_path):
    for name, layer in zip(("cpu", "cuda"), layers, strict=True):
        write(layer, tmp_path / name)
    expected = read(tmp_path / "cpu")(x)
    assert_close(read(tmp_path / "cuda")(x), expected)
    assert_close(read(tmp_path / "cuda").cuda()(x.cuda()).cpu(), expected)
    assert all(parameter.is_cuda for parameter in layers[1].parameters())


@pytest.mark.parametrize("layers", ["tsk"], indirect=True)
def test_onnx(layers, x, tmp_path):
    pytest.importorskip("onnxscript")
    from onnx.reference import ReferenceEvaluator

    nfs.write_onnx(layers[1], tmp_path / "m.onnx")
    (y,) = ReferenceEvaluator(str(tmp_path / "m.onnx")).run(None, {"inputs": x.numpy()})
    assert_close(torch.tensor(y), layers[0](x))
    assert all(parameter.is_cuda for parameter in layers[1].parameters())


def test_stack_and_unstack(layers, x):
    stacked, expected = nfs.stack([layers[1]] * 2), layers[0](x).cuda()
    assert_close(stacked(x.cuda()), torch.stack([expected] * 2))
    assert_close(nfs.unstack(stacked)[1](x.cuda()), expected)


BUILDERS = {
    "clusters": lambda x, y: nfs.TSK(2, order=0, antecedent=nfs.cluster_rules(x, 3)),
    "grid": lambda x, y: nfs.ANFIS(2, antecedent=nfs.grid_rules(x, 3)),
    "cells": lambda x, y: nfs.TSK(2, antecedent=nfs.grid_rules(x, 4, max_rules=6)),
    **{m: lambda x, y, m=m: mamdani_from_data(x, y, 3, rules=m) for m in METHODS},
}


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
def test_rules_from_rows_on_the_device(build, x):
    y = x[:, :1].sin() + x[:, 1:]
    cpu, cuda = build(x, y), build(x.cuda(), y.cuda())
    assert_close(cuda.firing_strengths(x.cuda()).cpu(), cpu.firing_strengths(x))
    assert cuda(x.cuda()).isfinite().all()


@pytest.mark.parametrize("head", ["point", "quantile"])
def test_a_fitted_model_moved_whole(x, head, tmp_path):
    x = x.exp()
    model = nfs.TSKRegressor(3, head=head, max_epochs=1).fit(x.numpy(), x[:, 0].sin().numpy())
    expected, explained = evaluate(model.model_, x), nfs.explain(model.model_, x).prediction
    moved = model.model_.cuda()
    assert_close(evaluate(moved, x.cuda()).cpu(), expected)
    pd.testing.assert_series_equal(nfs.explain(moved, x).prediction, explained)
    nfs.save_model(moved, tmp_path / "model")
    assert_close(evaluate(nfs.load_model(tmp_path / "model"), x), expected)
