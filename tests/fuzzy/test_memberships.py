"""Every family of sets against its textbook formula, and at its awkward points."""

import math

import numpy as np
import pytest
import torch
from scipy.special import expit

from nfs_torch import fuzzy


def gaussian(x, c, sigma):
    return np.exp(-((x - c) ** 2) / (2 * sigma**2))


def s_curve(x, a, b):
    t = np.clip((x - a) / (b - a), 0, 1)
    return np.where(t < 0.5, 2 * t**2, 1 - 2 * (1 - t) ** 2)


def two_sided(x, centers, widths):
    left = np.where(x < centers[0], gaussian(x, centers[0], widths[0]), 1)
    return left * np.where(x > centers[1], gaussian(x, centers[1], widths[1]), 1)


def sigmoids(x, centers, slopes):
    return [expit(a * (x - c)) for c, a in zip(centers, slopes, strict=True)]


# For each family: the formula of one set, and the arguments of a few sets.
FAMILIES = {
    "gaussian": (gaussian, [(0.3, 0.7), (-1, 2)]),
    "gaussian2": (two_sided, [([-1, 1], [0.5, 2]), ([1, -0.5], [1, 0.7])]),
    "bell": (lambda x, c, a, b: 1 / (1 + abs((x - c) / a) ** (2 * b)), [(0, 1, 1.3), (1, 2, 0.4)]),
    "sigmoid": (lambda x, c, a: expit(a * (x - c)), [(0.5, 2), (-1, -3)]),
    "sigmoid_difference": (
        lambda x, *pair: abs(np.subtract(*sigmoids(x, *pair))),
        [([-1, 1], [3, 3]), ([1, -1], [5, 2])],
    ),
    "sigmoid_product": (
        lambda x, *pair: np.multiply(*sigmoids(x, *pair)),
        [([-1, 1], [3, -2]), ([0, 1], [1, 2])],
    ),
    "triangular": (lambda x, p: np.interp(x, p, [0, 1, 0]), [([-2, 0.5, 1],), ([0, 1, 3],)]),
    "trapezoidal": (lambda x, p: np.interp(x, p, [0, 1, 1, 0]), [([-2, -1, 0.5, 3],)]),
    "s": (lambda x, p: s_curve(x, *p), [([-1, 2],), ([0, 0.5],)]),
    "z": (lambda x, p: 1 - s_curve(x, *p), [([-1, 2],), ([0, 0.5],)]),
    "pi": (lambda x, p: s_curve(x, *p[:2]) * (1 - s_curve(x, *p[2:])), [([-2, -1, 0.5, 3],)]),
}
each_family = pytest.mark.parametrize("name", fuzzy.MEMBERSHIPS)


def example(name):
    columns = zip(*FAMILIES[name][1], strict=True)
    return fuzzy.MEMBERSHIPS[name](*(torch.tensor(c, dtype=torch.float64) for c in columns))


def degrees_with_finite_gradients(sets, *values):
    x = torch.tensor(values, dtype=next(sets.parameters()).dtype, requires_grad=True)
    for result in sets(x), sets.log_degree(x):
        gradients = torch.autograd.grad(result.sum(), [x, *sets.parameters()])
        assert all(gradient.isfinite().all() for gradient in gradients)
    return sets(x).detach().flatten().tolist()


@each_family
def test_matches_the_formula(name):
    formula, arguments = FAMILIES[name]
    x = np.linspace(-4, 4, 161)
    expected = np.stack([formula(x, *each) for each in arguments])
    sets = example(name).requires_grad_(False)
    np.testing.assert_allclose(sets(torch.tensor(x)), expected, atol=1e-12)
    np.testing.assert_allclose(sets.log_degree(torch.tensor(x)).exp(), expected, atol=1e-12)


@each_family
def test_gradients_between_knots(name):
    sets, x = example(name), torch.linspace(-3.13, 3.41, 9, dtype=torch.float64).requires_grad_()
    inputs = x, *sets.parameters()  # gradcheck perturbs the parameters in place
    assert torch.autograd.gradcheck(lambda x, *_: sets(x), inputs)
    assert torch.autograd.gradgradcheck(lambda x, *_: sets(x), inputs, fast_mode=True)


@each_family
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_finite_at_knots_and_far_away(name, dtype):
    values = -1e6, -100, -2, -1, 0, 0.3, 0.5, 1, 2, 3, 100, 1e6
    degrees = degrees_with_finite_gradients(example(name).to(dtype), *values)
    assert 0 <= min(degrees) <= max(degrees) <= 1


@each_family
def test_around_and_extent_agree(name):
    centers, half_widths = torch.tensor([-3.0, 10.0]), torch.tensor([0.5, 2.0])
    sets = fuzzy.sets_around(centers, half_widths, name)
    assert (sets(centers[:, None]) > 0.9).all()
    edge = centers + half_widths * (1 if name == "z" else -1)
    torch.testing.assert_close(sets(edge[:, None]), torch.full((2, 1), 0.5), atol=0.01, rtol=0)
    torch.testing.assert_close(sets.extent(), (centers, half_widths))


@each_family
def test_any_parameter_values_give_valid_sets(name):
    sets = fuzzy.sets_around(torch.zeros(200), torch.ones(200), name)
    for parameter in sets.parameters():
        torch.nn.init.normal_(parameter, std=3)
    degrees = sets(torch.linspace(-9, 9, 50))
    assert ((degrees >= 0) & (degrees <= 1)).all()
    torch.testing.assert_close(
        type(sets)(**sets.spec())(torch.linspace(-9, 9, 50)), degrees, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("name", ["gaussian", "gaussian2", "bell"])
@pytest.mark.parametrize("log_width", [-25.0, -500.0])
def test_collapsed_widths_keep_finite_gradients(name, log_width):
    sets = fuzzy.sets_around(torch.zeros(1), torch.ones(1), name)
    torch.nn.init.constant_(sets.log_widths, log_width)
    assert (sets.widths > 0).all()
    assert degrees_with_finite_gradients(sets, 0.0, 1.0) == pytest.approx([1, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("slope", "x", "degree"),
    [(2, 0, 1), (0.75, 0, 1), (0.4, 0, 1), (10, 100, 0), (1.3, -1.5, 0.25842)],
)
def test_bell_at_its_center_and_in_its_tails(slope, x, degree):
    bell = fuzzy.Bell([0.0], 1.0, slope)
    assert degrees_with_finite_gradients(bell, x) == pytest.approx([degree], abs=1e-5)


def test_coincident_corners_make_a_vertical_edge():
    triangle, trapezoid = fuzzy.Triangular([[0, 0, 5]]), fuzzy.Trapezoidal([[0, 0, 1, 3]])
    assert degrees_with_finite_gradients(triangle, -0.01, 0, 2) == pytest.approx([0, 1, 0.6])
    assert degrees_with_finite_gradients(trapezoid, -0.01, 0, 2) == pytest.approx([0, 1, 0.5])
    assert degrees_with_finite_gradients(triangle.half(), 0, 5) == pytest.approx([1, 0])


def fit(sets, x, target):
    optimizer = torch.optim.Adam(sets.parameters(), 0.01)
    for _ in range(150):
        optimizer.zero_grad()
        (sets(x) - target).square().mean().backward()
        optimizer.step()
        yield sets


def test_corners_never_cross():
    x = torch.linspace(0, 1, 201)
    target = fuzzy.Triangular([[0.499, 0.5, 0.8]])(x).detach()
    for sets in fit(fuzzy.Triangular([[0.2, 0.5, 0.8]]), x, target):
        assert (sets.corners.diff() >= 0).all()
    assert sets.corners[0].tolist() == pytest.approx([0.499, 0.5, 0.8], abs=0.03)


def test_a_width_fitted_to_a_spike_stays_positive():
    x = torch.linspace(-1, 1, 101)
    for sets in fit(fuzzy.Gaussian([0.0], 0.3), x, (x.abs() < 1e-3).float()):
        assert sets.widths > 0
    assert sets.widths < 0.15


def test_a_partition_leaves_no_value_uncovered():
    low, high = torch.tensor([0.0, 10.0]), torch.tensor([1.0, 30.0])
    sets = fuzzy.partition(low, high, [2, 3], ["trapezoidal", "triangular"])
    degrees = sets(torch.tensor([-1e4, 0.5, 15, 1e4])).detach()
    expected = [[1, 0.5, 0, 0], [0, 0.5, 1, 1], [1, 1, 0.5, 0], [0, 0, 0.5, 0], [0, 0, 0, 1]]
    np.testing.assert_allclose(degrees, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fuzzy.Gaussian([0.0], 0.0), "widths must be positive"),
        (lambda: fuzzy.Gaussian([math.nan], 1.0), "centers must be finite"),
        (lambda: fuzzy.Gaussian([0.0, 1.0], [1.0, 1.0, 1.0]), "widths must broadcast"),
        (lambda: fuzzy.Bell([0.0], 1.0, -1.0), "slopes must be positive"),
        (lambda: fuzzy.Triangular([[2, 1, 3]]), "ascending"),
        (lambda: fuzzy.Triangular([[0, 1, 2, 3]]), "3 corners"),
        (lambda: fuzzy.SigmoidProduct([0.0, 1.0, 2.0], 1.0), "axis of two"),
    ],
)
def test_bad_sets_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
