"""Any text gives a system or one line, and whatever is written reads back."""

import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from nfs_torch import Mamdani, MamdaniClassifier, MamdaniRegressor, TSKRegressor
from nfs_torch.formats import describe, read_fis, read_rules, write_fis, write_rules
from nfs_torch.fuzzy import Gaussian, Triangular
from nfs_torch.rules.building import build
from nfs_torch.rules.rule_base import Rule, RuleBase, Variable
from nfs_torch.rules.terms import EQUATION, Term

FOLDER = Path(__file__).parent / "fis"
VALUES = {  # at 0.25, worked by hand
    "narrow_output": (1 + 4 + 9) / 3,
    "label_not_prefix": 43 / 11,
    "name_in_and_out": 43 / 11,
    "mf_number_repeated": 3.5,
    "sugeno_flat_range": 3.5,
}
FORMATS = [(write_fis, read_fis), (write_rules, read_rules)]


def value(layer):
    return layer(torch.tensor([0.25])).item()


def edited(path, name, *changes):
    text = (FOLDER / f"{name}.fis").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    return read_fis(path)


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize(("write", "read"), FORMATS)
def test_a_file_gives_its_value_before_and_after_it_is_written(name, write, read, tmp_path):
    write(layer := read_fis(FOLDER / f"{name}.fis"), tmp_path / "f")
    assert [value(layer), value(read(tmp_path / "f"))] == pytest.approx([VALUES[name]] * 2)


@pytest.mark.parametrize(
    "change",
    [
        ("[2]", "[8*pi/4/pi]"),
        ("[-1 0 1]", "[-1 0 3 - 2^1]"),
        ("[-1 0 1]", "[-1 0 1 5]"),
        ("\n", " % the author's note\n"),
        ("'low'", "'10% full'"),
        ("\n", "\r"),
        ("Range=[0 1]", "Range=[3 3];"),
    ],
)
def test_what_matlab_accepts_is_read(change, tmp_path):
    assert value(edited(tmp_path / "f", "sugeno_flat_range", change)) == pytest.approx(3.5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Débit", "Höhe ü. NN", "T (°C)", "m³/s", "€", "ç"])
@pytest.mark.parametrize(("read", "form"), [(read_fis, "fis"), (read_rules, "txt")])
def test_text_is_read_however_windows_saved_it(encoding, name, read, form, tmp_path):
    text = (FOLDER / "label_not_prefix.fis").read_text()
    if form == "txt":
        text = "input pump from 0 to 1: a, b\noutput y from 0 to 1\nIF pump is a THEN y = 1\n"
    (tmp_path / "f").write_text(text.replace("pump", name), encoding)
    assert describe(read(tmp_path / "f")).inputs[0].name == name


@pytest.mark.parametrize(
    ("term", "method", "expected"),
    [
        ("'trimf',[1.13 4.57 8.21]", "centroid", 4.6367),
        ("'gaussmf',[0.3 404]", "centroid", 404),
        ("'trapmf',[2 3 5 6]", "mom", 4),
        ("'trimf',[2 4 6]", "bisector", 4),
        ("'trimf',[4 4 4]", "centroid", 4),
    ],
)
def test_an_output_set_between_matlabs_points_is_found(term, method, expected, tmp_path):
    changes = ("'trimf',[1 4 9]", term), ("centroid", method)
    assert value(edited(tmp_path / "f", "narrow_output", *changes)) == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize("defuzzifier", ["centroid", "center_average", "area_weighted"])
def test_a_narrow_set_is_found_in_rule_text_and_in_a_layer(defuzzifier, tmp_path):
    (tmp_path / "f").write_text(
        f"defuzzifier = {defuzzifier}\ninput x from 0 to 1: any\noutput y from 0 to 1000\n"
        "small = triangular 1 4 9\nIF x is any THEN y is small"
    )
    sets = Triangular([[[1.0, 4, 9]]])
    layer = Mamdani(1, 1, 1, defuzzifier=defuzzifier, output_range=(0, 1000), output_sets=sets)
    assert [value(read_rules(tmp_path / "f")), value(layer)] == pytest.approx([14 / 3] * 2, 1e-4)


def test_a_set_that_no_sampling_finds_is_refused():
    with pytest.raises(ValueError, match="falls between the 100,001 points"):
        Mamdani(1, output_range=(0, 1e9), output_sets=Gaussian([[4.0]], 0.1))


WORDS = "a A b not NOT_x is and OR then with if from 0 to 1: input points nothing anything".split()  # noqa: SIM905
WORDS += [
    "#",
    "=",
    "+",
    "-",
    "*",
    '"',
    "\\",
    "%",
    "'",
    ",",
    "2",
    "1e",
    "é",
    "İ",
    "(t-1)",
    "\n",
    ".",
]


def random_system(chance):
    def name():
        return chance.choice([" ", ""]).join(chance.choices(WORDS, k=chance.randint(0, 3)))

    def sets():
        centers = [chance.uniform(-2, 2) for _ in range(chance.randint(1, 3))]
        return tuple(Term(name(), "gaussian", (center, 1.0)) for center in centers)

    def equations():
        rows = [tuple(chance.uniform(-2, 2) for _ in range(width + 1)) for _ in range(2)]
        return tuple(Term(name(), EQUATION, row) for row in rows)

    def row(variables, sign):
        return tuple(chance.randint(sign * len(v.terms), len(v.terms)) for v in variables)

    width, is_sugeno = chance.randint(1, 3), chance.random() < 0.5
    inputs = tuple(Variable(name(), (-3, 3), sets()) for _ in range(width))
    terms = equations if is_sugeno else sets
    outputs = tuple(Variable(name(), (-4, 5), terms()) for _ in range(chance.randint(1, 2)))
    rules = [Rule((1,) * width, (1,) * len(outputs))]
    for _ in range(4):
        how = chance.choice([1, 0.3]), chance.random() < 0.3
        rules.append(Rule(row(inputs, -1), row(outputs, 0 if is_sugeno else -1), *how))
    base = RuleBase(inputs, outputs, tuple(rules), name(), implication="min", fallback="middle")
    return replace(base, defuzzifier="wtaver" if is_sugeno else "centroid")


@pytest.mark.parametrize(("write", "read"), FORMATS)
def test_any_names_and_rules_read_back(write, read, tmp_path):
    for seed in range(100):
        layer = build(random_system(random.Random(seed)))
        write(layer, tmp_path / "f")
        x = torch.linspace(-2, 2, 4 * layer.in_features).view(4, -1)
        torch.testing.assert_close(read(tmp_path / "f")(x), layer(x), msg=f"seed {seed}")


def test_rule_text_keeps_awkward_names(tmp_path):
    changes = ("not_ready", "not ready"), ("pump", "pump #2 is on")
    write_rules(edited(tmp_path / "f", "label_not_prefix", *changes), tmp_path / "f")
    (pump,) = describe(read_rules(tmp_path / "f")).inputs
    assert [pump.name, *(t.label for t in pump.terms)] == ["pump #2 is on", "not ready", "ready"]


@pytest.mark.parametrize("fallback", ["nearest", "mean", "nan"])
@pytest.mark.parametrize("kind", [TSKRegressor, MamdaniRegressor])
def test_a_model_of_two_targets_reads_back_or_is_not_written(kind, fallback, tmp_path):
    x = np.random.default_rng(0).uniform(0, 9, (60, 2))
    model = kind(2, max_epochs=0, fallback=fallback, warp=False).fit(x, x * [1, 50])
    if (kind, fallback) == (MamdaniRegressor, "mean"):  # a layer has one fallback for all outputs
        with pytest.raises(ValueError, match="would not read back"):
            write_rules(model, tmp_path / "f")
        assert not list(tmp_path.iterdir())
    else:
        write_rules(model, tmp_path / "f")
        again = read_rules(tmp_path / "f")(torch.tensor(x)).detach()
        np.testing.assert_allclose(again, model.predict(x), atol=1e-8)


def test_a_classifier_is_refused_with_advice_that_it_can_take(tmp_path):
    x = np.random.default_rng(0).uniform(0, 9, (30, 2))
    with pytest.raises(ValueError, match="classifier's probabilities; export to ONNX"):
        write_fis(MamdaniClassifier(max_epochs=0).fit(x, x[:, 0] > 4), tmp_path / "f")


SPLINTERS = [*WORDS, *"[]():;\0\r^/²", "nan", "inf", "-inf", "1e308", "1e-320", "9" * 30, "pi", ""]


def mutated(text, chance):
    pieces = re.findall(r"[\w.]+|\W", text)
    for _ in range(chance.randint(1, 3)):
        numeric = [k for k, piece in enumerate(pieces) if piece[:1].isdigit()]
        place = chance.choice(chance.choice([numeric, range(len(pieces))]))
        new = chance.choice(chance.choice([SPLINTERS, SPLINTERS[-8:], pieces]))
        pieces[place : place + chance.choice([0, 1, 1, 1, 9])] = [new]
    return "".join(pieces)


@pytest.mark.parametrize(("write", "read"), FORMATS)
def test_a_damaged_file_gives_a_system_or_one_line(write, read, tmp_path):
    chance, path, texts, refusals = random.Random(0), tmp_path / "f", [], []
    for name in VALUES:
        write(read_fis(FOLDER / f"{name}.fis"), path)
        texts.append(path.read_text())
    for _ in range(600):
        path.write_bytes(mutated(chance.choice(texts), chance).encode())
        try:
            layer = read(path)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert layer(torch.zeros(2, layer.in_features)).shape == (2, layer.out_features)
    assert 100 < len(refusals) < 590
    assert all(line.startswith(str(path)) and "\n" not in line for line in refusals)


def test_a_system_too_large_for_memory_is_refused(tmp_path):
    inputs = "".join(f"input x{k} from 0 to 1\n" for k in range(3000))
    (tmp_path / "f").write_text(inputs + "IF x0 is a THEN y = 1\n" * 3000)
    with pytest.raises(ValueError, match=r"rules times variables .* above the limit"):
        read_rules(tmp_path / "f")
