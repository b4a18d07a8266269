import json

import numpy as np
import pytest
import torch

import nfs_torch
from nfs_torch import ANFIS, TSK, Forecaster, Mamdani, MamdaniClassifier, TSKRegressor
from nfs_torch.formats import write_onnx
from nfs_torch.fuzzy import FIS, MEMBERSHIPS, Gaussian, RuleTable
from nfs_torch.report.explanation import explain

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxscript")
pytestmark = pytest.mark.slow


def run(model, x, path):
    from onnx.reference import ReferenceEvaluator

    write_onnx(model, path / "model.onnx")
    proto = onnx.load(path / "model.onnx")
    onnx.checker.check_model(proto)
    assert b"nfs_torch/" not in proto.SerializeToString()
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(proto).run(None, {"inputs": np.asarray(x)})[0], proto


def matlab_system():
    sets = Gaussian([-1.0, 1.0, -1.0, 1.0], 1.0)
    table = RuleTable(sets, [2, 2], [[1, -2], [2, 1]], is_or=[True, False], weights=[0.5, 1])
    return FIS(table, [Gaussian([-1.0, 1.0], 0.5)], [[1], [-2]], (-3, 3))


LAYERS = {
    "every shape": lambda: TSK(len(MEMBERSHIPS), 2, 3, list(MEMBERSHIPS)),
    "anfis": lambda: ANFIS(2, membership="bell"),
    "mamdani": lambda: Mamdani(2, n_sets=3),
    "matlab": matlab_system,
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_matches_torch_on_another_batch_size(name, tmp_path):
    torch.manual_seed(0)
    layer = LAYERS[name]()
    x = 2 * torch.randn(300, layer.in_features)
    np.testing.assert_allclose(run(layer, x, tmp_path)[0], layer(x).detach(), atol=1e-5)


@pytest.mark.parametrize("name", ["DENFISRegressor", "GSETSKRegressor", "SaFINRegressor"])
def test_an_evolving_model_matches(name, tmp_path):
    x = np.random.default_rng(0).uniform(0, 100, (60, 2))
    model = getattr(nfs_torch, name)().fit(x, x.prod(1))
    np.testing.assert_allclose(run(model, x, tmp_path)[0].ravel(), model.predict(x), atol=1e-5)


def test_a_classifier_gives_probabilities(tmp_path):
    x = np.random.default_rng(0).uniform(0, 100, (60, 2))
    model = MamdaniClassifier(max_epochs=1).fit(x, x[:, 0] > 40)
    np.testing.assert_allclose(
        run(model, x[:1], tmp_path)[0], model.predict_proba(x[:1]), atol=1e-5
    )


def test_a_forecaster_keeps_its_warp_transform_and_names(tmp_path):
    forecaster = Forecaster(TSKRegressor(max_epochs=0), transform="log").fit("fulda")
    why = explain(forecaster, "fulda")
    theirs, proto = run(forecaster, why.x, tmp_path)
    np.testing.assert_allclose(theirs.ravel(), forecaster.predict("fulda")["simulated"], atol=1e-5)
    names = {entry.key: json.loads(entry.value) for entry in proto.metadata_props}
    assert names == {"inputs": why.input_names, "outputs": ["Q(t+1)"]}
