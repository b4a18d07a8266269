import numpy as np
import pandas as pd
import pytest
import torch

from nfs_torch import ANFISRegressor, Forecaster, MamdaniRegressor, TSKRegressor
from nfs_torch.formats import describe, read_rules, write_fis, write_rules
from nfs_torch.learning.rule_smrgt import smrgt

RULES = """\
# An expert's view
tnorm = product
aggregation = sum
defuzzifier = center_average

input rain AND snow (mm) from 0 to 40: low, high
input flow(t) from 0 to 100
    low = triangular -inf 0 100
    very high = triangular 0 100 inf
output flow(t+1) from -50 to 250
    low = triangular -10 0 10
    medium = triangular 90 100 110
    high = triangular 190 200 210

IF rain AND snow (mm) is low AND flow(t) is low THEN flow(t+1) is low
IF rain AND snow (mm) is high AND flow(t) is low THEN flow(t+1) is medium
IF flow(t) is very high AND rain AND snow (mm) is NOT high THEN flow(t+1) is medium
IF rain AND snow (mm) is high AND flow(t) is very high THEN flow(t+1) is high
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "rules.txt").write_text(RULES)
    return tmp_path / "rules.txt"


def river():
    rng = np.random.default_rng(0)
    columns = {"flow(t)": 100, "wind": 5, "rain AND snow (mm)": 40}
    X = pd.DataFrame({name: rng.uniform(0, top, 200) for name, top in columns.items()})
    return X, 0.7 * X["flow(t)"] + 0.08 * X["rain AND snow (mm)"] ** 2


@pytest.mark.parametrize(
    "change",
    [
        str,
        str.upper,
        lambda text: "\ufeff" + text.replace("\n", " # a note\r\n").replace(" ", "\t "),
    ],
)
def test_an_experts_rules_run_with_no_data(path, change):
    path.write_bytes(change(RULES).encode())
    y = read_rules(path)(torch.tensor([[10.0, 50.0], [90.0, 0.0]]))
    assert y.flatten().tolist() == pytest.approx([75, 100], abs=0.3)  # 2.5 rain + flow, to 40 mm


def test_equations_or_and_weights(path):
    path.write_text(
        "input a from 0 to 1: low, high\ninput b from 0 to 1: low, high\noutput y from 0 to 9\n"
        "IF a is low OR b is low THEN y = 2 * a - b + 1e1 WITH 0.5\nIF a is high THEN y = -3\n"
    )
    y = read_rules(path)(torch.tensor([0.5, 0.25])).item()
    assert y == pytest.approx((0.375 * 10.75 - 0.5 * 3) / 0.875)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("is very high AND", "is hihg AND", r"line 17: expected a set of 'flow\(t\)' \(low, very"),
        ("IF flow(t)", "IF flow(t-1)", "line 17: expected an input"),
        ("low THEN flow(t+1) is low", "low", "line 15: expected AND, OR or THEN"),
        ("is low\n", "is low WITH 2\n", "line 15: .*weight"),
        ("is low\n", "is lowish\n", "line 15: expected a set"),
        ("NOT high", "low OR flow(t) is low", "line 17: .*twice"),
        ("90 100 110", "90 100,5 110", "line 12: '100,5' is not a number; decimals take a point"),
        ("90 100 110", "100 90 110", "line 12: corners must be in ascending order"),
        ("90 100 110", "90 100", "line 12: a triangular set takes 3"),
        ("medium = triangular", "medium = round", "line 12: unknown shape 'round'"),
        ("medium =", "low =", "line 12: .*label of its own"),
        ("0 to 100", "100 to 0", "line 7: a range"),
        ("tnorm = product", "tnorm = times", "line 2: unknown tnorm"),
        ("tnorm =", "norm =", "line 2: unknown setting"),
        ("# An", "An", "line 1: expected 'input NAME"),
    ],
)
def test_a_mistake_is_reported_with_its_line(path, old, new, message):
    path.write_text(RULES.replace(old, new))
    with pytest.raises(ValueError, match=message):
        read_rules(path)


@pytest.mark.parametrize(
    "model",
    [
        TSKRegressor(3, tnorm="htsk", max_inputs=2, warp=False),
        ANFISRegressor(membership=["bell", "sigmoid_product", "pi"], order=0),
        MamdaniRegressor(defuzzifier="centroid", fallback="mean", max_rules=9),
    ],
)
@pytest.mark.filterwarnings("ignore:no rule fires")
def test_a_trained_model_survives_as_text(path, model):
    X, y = river()
    write_rules(model.set_params(max_epochs=2).fit(X, y), path)
    again = read_rules(path)(torch.tensor(X.to_numpy())).detach().flatten()
    np.testing.assert_allclose(again, model.predict(X), atol=1e-6)


def test_smrgt_survives_as_text(path):
    write_rules(layer := smrgt({"rain": (200, 2000, 1), "heat": (0, 50, -1)}), path)
    assert "IF rain is very high AND heat is very low THEN y is level 25 of 25" in path.read_text()
    x = torch.tensor([900.0, 20.0])
    assert read_rules(path)(x).item() == pytest.approx(layer(x).item())


def test_given_rules_are_matched_by_name_and_fine_tuned_under_their_labels(path):
    X, y = river()
    untouched = MamdaniRegressor(rules=path, tune=[]).fit(X, y)
    expected = read_rules(path)(torch.tensor(X.to_numpy()[:, [2, 0]])).detach().flatten()
    np.testing.assert_allclose(untouched.predict(X), expected, atol=1e-8)
    tuned = MamdaniRegressor(rules=path).fit(X, y)
    assert tuned.score(X, y) > 0.9 > 0.7 > untouched.score(X, y)
    before, after = describe(untouched), describe(tuned)
    assert before.rules == after.rules
    assert [term.label for term in after.inputs[0].terms] == ["low", "very high"]
    with pytest.raises(ValueError, match=r"the rules name 'flow\(t\)', but the inputs are Q, wind"):
        MamdaniRegressor(rules=path).fit(X.rename(columns={"flow(t)": "Q"}), y)


def test_competitive_learning_moves_given_sets_and_keeps_the_rules(path):
    X, y = river()
    base = describe(MamdaniRegressor(rules=path, placement="competitive", tune=[]).fit(X, y))
    assert base.inputs[0].centers() == pytest.approx([25, 75], abs=5)
    assert [rule.conclusions for rule in base.rules] == [(1,), (2,), (2,), (3,)]


@pytest.mark.parametrize(("write", "name"), [(write_rules, "a.txt"), (write_fis, "a.fis")])
def test_an_exported_forecaster_can_start_another(tmp_path, write, name):
    first = Forecaster(MamdaniRegressor(max_epochs=0)).fit("fulda")
    write(first, tmp_path / name)
    second = Forecaster(MamdaniRegressor(rules=tmp_path / name, tune=[]), lags=5).fit("fulda")
    ours, theirs = (each.predict("fulda")["simulated"][-50:] for each in (first, second))
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)
    with pytest.raises(ValueError, match="the rules name 'Q"):
        Forecaster(MamdaniRegressor(rules=tmp_path / name), transform="log").fit("fulda")
