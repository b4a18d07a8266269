import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nfs_torch import (
    ANFISRegressor,
    Mamdani,
    MamdaniRegressor,
    TSKRegressor,
    load_model,
    save_model,
)
from nfs_torch.formats import read_fis, read_rules, write_fis, write_rules

TIPPER = """\
[System]
Name='tipper'
Type='mamdani'
Version=2.0
NumInputs=2
NumOutputs=1
NumRules=3
AndMethod='min'
OrMethod='max'
ImpMethod='min'
AggMethod='max'
DefuzzMethod='centroid'

[Input1]
Name='service'
Range=[0 10]
NumMFs=3
MF1='poor':'gaussmf',[1.5 0]
MF2='good':'gaussmf',[1.5 5]
MF3='excellent':'gaussmf',[1.5 10]

[Input2]
Name='food'
Range=[0 10]
NumMFs=2
MF1='rancid':'trapmf',[0 0 1 3]
MF2='delicious':'trapmf',[7 9 10 10]

[Output1]
Name='tip'
Range=[0 30]
NumMFs=3
MF1='cheap':'trimf',[0 5 10]
MF2='average':'trimf',[10 15 20]
MF3='generous':'trimf',[20 25 30]

[Rules]
1 1, 1 (1) : 2
2 0, 2 (1) : 1
3 2, 3 (1) : 2
"""
MEALS = torch.tensor([[2.0, 1.0], [4.0, 5.0], [7.0, 8.0]])
TIPS = [7.0169, 14.4585, 20.3414]  # from MATLAB's documentation of evalfis


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fis") / "system.fis"


def read(path, text):
    path.write_bytes(text.encode())
    return read_fis(path)


def outputs(layer, x):
    return layer(torch.as_tensor(x)).detach().numpy()


@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda text: "\ufeff% a comment\n# another\n" + text.replace("\n", " \r\n"),
        lambda text: text.replace("=", " = ").replace("[1.5 0]", "[1.5, 0, 0, 0]"),
        lambda text: text.replace("2 0, 2 (1)", "2.000 0.000 , 2.000 (1.000)"),
        lambda text: "\n".join(
            x for x in text.split("\n") if "Method" not in x and "Vers" not in x
        ),
    ],
)
def test_the_tipper_as_matlab_documents_it(path, change):
    assert outputs(read(path, change(TIPPER)), MEALS).round(4).ravel().tolist() == TIPS


def test_a_read_file_is_differentiable_and_can_be_saved_and_written_back(path, tmp_path):
    layer = read(path, TIPPER)
    assert torch.autograd.gradcheck(layer, MEALS.double().add(0.13).requires_grad_())
    layer(MEALS).sum().backward()
    assert all(p.grad.isfinite().all() for p in layer.parameters())
    save_model(layer, tmp_path / "tipper.safetensors")
    write_fis(load_model(tmp_path / "tipper.safetensors"), path)
    assert path.read_text() == TIPPER


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("'gaussmf',[1.5 5]", "'rampmf',[1 5]", "line 19: the shape 'rampmf'"),
        ("[1.5 5]", "[1.5 system('ls')]", "line 19: .* is not a number"),
        ("[1.5 5]", "[0 5]", "line 19: widths must be positive"),
        ("[0 5 10]", "[5 0 10]", "line 33: corners must be in ascending order"),
        ("[0 5 10]", "[0 2,5 10]", "line 33: trimf takes 3"),
        ("AndMethod='min'", "AndMethod='einstein_product'", "line 8: .*'einstein_product'"),
        ("'centroid'", "'wtaver'", "line 12"),
        ("2 0, 2", "2.2 0, 2", "line 39: 2.2 is a hedge"),
        ("2 0, 2", "2 3, 2", "line 39: 'food' has no term 3"),
        ("2 (1)", "2 (1.5)", "line 39: .*weight"),
        ("3 2, 3 (1) : 2\n", "", "NumRules is 3"),
        ("NumMFs=2", "NumMFs=1", "line 27: NumMFs is only 1"),
        ("NumMFs=2", "NumMFs=999999999999", "lacks MF3"),
        ("NumInputs=2", "NumInputs=1", r"line 22: .*\[Input2\]"),
        ("Range=[0 30]", "Range=[30 0]", "line 31"),
        ("Range=[0 30]", "Range=[0 30]\nLockRange=1", "line 32: LockRange=1"),
    ],
)
def test_a_mistake_is_named_with_its_line(path, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(path, TIPPER.replace(old, new))


def sigmoid(x, a, c):
    return 1 / (1 + np.exp(-a * (x - c)))


def s_curve(x, a, b):
    t = np.clip((x - a) / (b - a), 0, 1)
    return np.where(t < 0.5, 2 * t**2, 1 - 2 * (1 - t) ** 2)


# Each shape's formula, and its parameters from four ascending numbers.
SHAPES = {
    "trimf": (lambda x, *p: np.interp(x, p, [0, 1, 0]), lambda a, b, c, d: (a, b, d)),
    "trapmf": (lambda x, *p: np.interp(x, p, [0, 1, 1, 0]), lambda *p: p),
    "linsmf": (lambda x, *p: np.interp(x, p, [0, 1]), lambda a, b, c, d: (a, d)),
    "linzmf": (lambda x, *p: np.interp(x, p, [1, 0]), lambda a, b, c, d: (a, d)),
    "gaussmf": (lambda x, s, c: np.exp(-(((x - c) / s) ** 2) / 2), lambda a, b, c, d: (d - a, b)),
    "gauss2mf": (
        lambda x, s, a, t, b: np.exp(
            -((np.fmin(x - a, 0) / s) ** 2 + (np.fmax(x - b, 0) / t) ** 2) / 2
        ),
        lambda a, b, c, d: (c - a, b, d - a, c),
    ),
    "gbellmf": (
        lambda x, a, b, c: 1 / (1 + abs((x - c) / a) ** (2 * b)),
        lambda a, b, c, d: (d - a, 1.5, b),
    ),
    "sigmf": (sigmoid, lambda a, b, c, d: (a / 4, b)),
    "dsigmf": (
        lambda x, *p: abs(sigmoid(x, *p[:2]) - sigmoid(x, *p[2:])),
        lambda a, b, c, d: (1.0, a, 0.7, d),
    ),
    "psigmf": (
        lambda x, *p: sigmoid(x, *p[:2]) * sigmoid(x, *p[2:]),
        lambda a, b, c, d: (1.0, a, -0.7, d),
    ),
    "smf": (s_curve, lambda a, b, c, d: (a, d)),
    "zmf": (lambda x, a, b: 1 - s_curve(x, a, b), lambda a, b, c, d: (a, d)),
    "pimf": (lambda x, a, b, c, d: s_curve(x, a, b) * (1 - s_curve(x, c, d)), lambda *p: p),
}
OPERATORS = {
    "min": np.minimum,
    "max": np.maximum,
    "prod": np.multiply,
    "sum": np.add,
    "probor": lambda a, b: a + b - a * b,
}


@st.composite
def systems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    defuzzifier = draw(
        st.sampled_from(["centroid", "bisector", "mom", "som", "lom", "wtaver", "wtsum"])
    )
    sugeno, width = defuzzifier.startswith("wt"), draw(st.integers(1, 3))

    def fuzzy_set():
        shape = draw(st.sampled_from(list(SHAPES)))
        return shape, SHAPES[shape][1](*np.sort(rng.uniform(-5, 5, 4)).tolist())

    def equation():
        shape, size = draw(st.sampled_from([("constant", 1), ("linear", width + 1)]))
        return shape, rng.normal(size=size).tolist()

    def variables(count, term):
        return [[term() for _ in range(draw(st.integers(1, 3)))] for _ in range(count)]

    def entries(variables, signed):
        row = [int(rng.integers(-len(v) * signed, len(v) + 1)) for v in variables]
        return row if any(row) else [1, *row[1:]]

    inputs = variables(width, fuzzy_set)
    results = variables(draw(st.integers(1, 2)), equation if sugeno else fuzzy_set)
    rules = [
        (
            entries(inputs, True),
            entries(results, not sugeno),
            rng.choice([1, 0.4]),
            rng.integers(1, 3),
        )
        for _ in range(draw(st.integers(1, 5)))
    ]
    choices = {"And": "min prod", "Or": "max probor", "Imp": "min prod", "Agg": "max sum probor"}
    methods = {key: draw(st.sampled_from(names.split())) for key, names in choices.items()}
    return inputs, results, rules, methods | {"Defuzz": defuzzifier}


def as_text(inputs, results, rules, methods):
    lines = ["[System]", f"Type='{'sugeno' if 'wt' in methods['Defuzz'] else 'mamdani'}'"]
    lines += [f"NumInputs={len(inputs)}", f"NumOutputs={len(results)}"]
    lines += [f"{key}Method='{name}'" for key, name in methods.items()]
    for kind, variables in (("Input", inputs), ("Output", results)):
        for number, terms in enumerate(variables, 1):
            lines += [f"[{kind}{number}]", "Range=[-6 5]", f"NumMFs={len(terms)}"]
            lines += [f"MF{k}='set {k}':'{s}',{list(p)}" for k, (s, p) in enumerate(terms, 1)]
    lines += ["[Rules]"]
    lines += [
        f"{' '.join(map(str, a))}, {' '.join(map(str, b))} ({w}) : {c}" for a, b, w, c in rules
    ]
    return "\n".join(lines)


def evalfis(inputs, results, rules, methods, row):
    """One row, rule by rule, as MATLAB documents it."""

    def degree(terms, k, x):
        shape, parameters = terms[abs(k) - 1]
        value = SHAPES[shape][0](x, *parameters)
        return value if k > 0 else 1 - value

    strengths = []
    for conditions, _, weight, connective in rules:
        total = 2 - connective
        for terms, k, x in zip(inputs, conditions, row, strict=True):
            if k:
                total = OPERATORS[methods[["And", "Or"][connective - 1]]](
                    total, degree(terms, k, x)
                )
        strengths.append(weight * total)
    z, how = np.linspace(-6, 5, 101), methods["Defuzz"]
    for number, terms in enumerate(results):
        used = [(w, rule[1][number]) for w, rule in zip(strengths, rules, strict=True)]
        used = [(w, k) for w, k in used if k]
        if "wt" in how:
            total = sum(
                w * np.dot(terms[k - 1][1], [*row, 1][-len(terms[k - 1][1]) :]) for w, k in used
            )
            yield total / (sum(strengths) if how == "wtaver" else 1) if sum(strengths) else -0.5
            continue
        mu = 0 * z
        for w, k in used:
            mu = OPERATORS[methods["Agg"]](mu, OPERATORS[methods["Imp"]](w, degree(terms, k, z)))
        top = z[mu >= mu.max() * (1 - 1e-12)]
        yield -0.5 if not mu.any() else {
            "centroid": z @ mu / mu.sum(),
            "bisector": z[np.argmax(mu.cumsum() >= mu.sum() / 2 * (1 - 1e-12))],
            "mom": top.mean(),
            "som": top[abs(top).argmin()],
            "lom": top[abs(top).argmax()],
        }[how]  # fmt: skip


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(system=systems())
def test_any_system_computes_as_matlab_does_and_survives_both_round_trips(path, system):
    x = np.random.default_rng(0).uniform(-6, 5, (6, len(system[0])))
    expected = [list(evalfis(*system, row)) for row in x]
    layer = read(path, as_text(*system))
    np.testing.assert_allclose(outputs(layer, x), expected, atol=1e-6)
    write_fis(layer, path)
    np.testing.assert_allclose(outputs(read_fis(path), x), expected, atol=1e-6)
    if all(map(any, zip(*(rule[1] for rule in system[2]), strict=True))):
        write_rules(layer, path)
        np.testing.assert_allclose(outputs(read_rules(path), x), expected, atol=1e-6)


REFERENCES = {  # the largest difference as a share of the output's range, or what is refused
    "SimpleDimmer": 0.003,
    "mamdani_tip_calculator": 0.003,
    "cubic_approximator": 1e-6,
    "heart_disease_risk": 1e-6,
    "linear_tip_calculator": 1e-6,
    "AllTerms": "rampmf",
    "Laundry": "discretemf",
    "ObstacleAvoidance": "rampmf",
    "SimpleDimmerInverse": "cosinemf",
    "approximation": "function",
    "investment_portfolio": "einstein_product",
    "sugeno_tip_calculator": "einstein_product",
}


@pytest.mark.skipif("NFS_REFERENCE_DATA" not in os.environ, reason="needs NFS_REFERENCE_DATA")
@pytest.mark.parametrize(("name", "expected"), REFERENCES.items())
def test_fuzzylites_examples(name, expected):
    source = Path(os.environ["NFS_REFERENCE_DATA"], "fis", f"{name}.fis")
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=f"'{expected}' is not one of MATLAB's"):
            read_fis(source)
        return
    layer, table = read_fis(source), np.loadtxt(source.with_suffix(".fld"), skiprows=1)
    x, theirs = np.hsplit(table, [layer.in_features])
    spans = np.ptp([output["range"] for output in layer.vocabulary["outputs"]], axis=1)
    assert np.nanmax(abs(outputs(layer, x) - theirs) / spans) < expected


def river():
    rng = np.random.default_rng(0)
    columns = {"rain (mm)": rng.gamma(1, 5, 300), "flow(t-1)": rng.uniform(100, 900, 300)}
    X = pd.DataFrame(columns | {"flow(t+1)": rng.normal(size=300)})
    return X, 20 * np.sqrt(X["rain (mm)"]) + 0.8 * X["flow(t-1)"]


MODELS = {
    "tsk": TSKRegressor(3, warp=False, max_inputs=2),
    "anfis": ANFISRegressor(membership=["triangular", "pi", "gaussian2"]),
    "constants": ANFISRegressor(3, order=0, membership="trapezoidal", tnorm="min"),
    "mamdani": MamdaniRegressor(max_inputs=2),
    "weighted": MamdaniRegressor(max_inputs=2, tune=["weights"]),
    "area": MamdaniRegressor(
        3, max_inputs=2, placement="even", defuzzifier="area_weighted", tune=["inputs"]
    ),
    "centroid": MamdaniRegressor(
        3, max_inputs=2, placement="even", defuzzifier="centroid", aggregation="max", tune=[]
    ),
    "sparse": MamdaniRegressor(4, max_rules=5, fallback="mean"),
}


@pytest.fixture(scope="module", params=MODELS)
def exported(request, tmp_path_factory):
    X, y = river()
    model = MODELS[request.param].set_params(max_epochs=3, validation_fraction=0).fit(X, y)
    target = tmp_path_factory.mktemp("exported") / "model.fis"
    write_fis(model, target)
    x = X.to_numpy()[:40]
    with pytest.warns(match="no rule") if request.param == "sparse" else torch.no_grad():
        expected = model.predict(X[:40])
    fired = model.module_.fired(model.model_[0](torch.tensor(x))).numpy()
    return target, x.copy(), expected, fired, "'mamdani'" in target.read_text()


def test_an_exported_model_works_in_the_users_units(exported):
    target, x, expected, *_ = exported
    np.testing.assert_allclose(outputs(read_fis(target), x).ravel(), expected, rtol=1e-9)
    assert "Name='flow_t_minus_1'" in target.read_text()


@pytest.mark.skipif(not shutil.which("fuzzylite"), reason="needs fuzzylite")
def test_fuzzylite_agrees_with_an_exported_model(exported):
    target, x, expected, fired, is_sampled = exported
    np.savetxt(data := target.with_suffix(".txt"), x[fired])
    out = target.with_suffix(".fld")
    command = ["fuzzylite", "-i", target, "-of", "fld", "-o", out, "-d", data, "-decimals", "9"]
    subprocess.run(command, check=True, capture_output=True, timeout=60)
    theirs = np.loadtxt(out, skiprows=1)[:, -1]
    tolerance = 0.003 if is_sampled else 1e-6  # it samples output sets at other points
    np.testing.assert_allclose(theirs, expected[fired], atol=tolerance * np.ptp(expected))


@pytest.mark.skipif(not shutil.which("octave-cli"), reason="needs Octave")
def test_octave_agrees_with_an_exported_model(exported):
    target, x, expected, fired, _ = exported
    np.savetxt(target.with_name("x.txt"), x[fired][:8])
    script = "pkg load fuzzy-logic-toolkit; "
    script += "printf('%.12g\\n', evalfis(load('x.txt'), readfis('model.fis')))"
    options = {"cwd": target.parent, "capture_output": True, "text": True, "timeout": 60}
    done = subprocess.run(["octave-cli", "-q", "--eval", script], **options)
    if "is not installed" in done.stderr:
        pytest.skip("needs Octave's fuzzy-logic-toolkit")
    assert done.stdout, done.stderr
    np.testing.assert_allclose(np.array(done.stdout.split(), float), expected[fired][:8], rtol=1e-8)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TSKRegressor(2), "warped scale.*model.warp=false"),
        (ANFISRegressor(head="gaussian"), "GaussianHead.*head=point"),
        (ANFISRegressor(tnorm="softmin"), "tnorm 'softmin'"),
        (MamdaniRegressor(4, max_rules=5), "fallback 'nearest'.*model.fallback=mean"),
        (MamdaniRegressor(aggregation="bounded_sum"), "aggregation 'bounded_sum'"),
        (Mamdani(2), "trapezoid quadrature"),
        (Mamdani(2, points=51), "51 points"),
    ],
)
def test_what_the_format_cannot_express_is_refused_by_name(tmp_path, model, message):
    if hasattr(model, "fit"):
        model.set_params(max_epochs=0).fit(*river())
    with pytest.raises(ValueError, match=message):
        write_fis(model, tmp_path / "model.fis")
    assert not list(tmp_path.iterdir())
