import subprocess
import sys

import HydroErr
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from nfs_torch import metrics

OBSERVED = np.array([1.0, 2, 4, 8, 5, 3])
SIMULATED = np.array([1.5, 2, 3, 6, 6, 3.5])
NAMES = [name for name in metrics.score(OBSERVED, SIMULATED) if name != "n"]
PAIRWISE = [name for name in NAMES if name != "persistence_index"]


@pytest.fixture
def flows():
    rng = np.random.default_rng(0)
    observed = rng.lognormal(size=1000)
    return observed, observed * rng.lognormal(0.1, 0.3, size=1000)


def floods(*at):
    steps = np.arange(600)
    return 1 + sum(10 * np.exp(-((steps - step) ** 2) / 8) for step in at)


@pytest.mark.parametrize(
    ("name", "oracle", "value"),
    [
        ("nse", HydroErr.nse, 0.789189),
        ("pearson_r", HydroErr.pearson_r, 0.899121),
        ("pearson_r2", HydroErr.r_squared, 0.808419),
        ("kge", HydroErr.kge_2009, 0.755480),
        ("kge_prime", HydroErr.kge_2012, 0.786621),
        ("mse", HydroErr.mse, 6.5 / 6),
        ("rmse", HydroErr.rmse, 1.040833),
        ("mae", HydroErr.mae, 5 / 6),
        ("mare", lambda s, o: HydroErr.mape(s, o) / 100, 0.227778),
        ("rmse_over_mean", HydroErr.nrmse_mean, 0.271522),
        ("rmse_over_range", HydroErr.nrmse_range, 0.148690),
        ("rmse_over_sd", lambda s, o: np.sqrt(1 - HydroErr.nse(s, o)), 0.459141),
        ("pbias", lambda s, o: -100 * HydroErr.me(s, o) / o.mean(), 4.347826),
    ],
)
def test_matches_worked_value_and_hydroerr(name, oracle, value, flows):
    metric = getattr(metrics, name)
    assert metric(OBSERVED, SIMULATED) == pytest.approx(value, abs=1e-6)
    assert metric(*flows) == pytest.approx(oracle(*flows[::-1]), rel=1e-10)


def test_persistence_index_sums_over_the_same_steps():
    last = np.r_[np.nan, OBSERVED[:-1]]
    scores = metrics.score(OBSERVED, SIMULATED, last)
    assert scores["persistence_index"] == pytest.approx(0.816176, abs=1e-6)
    assert scores["n"] == 6
    assert metrics.persistence_index(OBSERVED, last, last) == pytest.approx(0)


def test_flow_duration_biases(flows):
    observed = flows[0]
    assert metrics.fhv(observed, 1.1 * observed[::-1]) == pytest.approx(10)
    assert metrics.flv(observed, 1.1 * observed) == pytest.approx(0, abs=1e-9)
    assert metrics.flv(observed, np.sqrt(observed)) == pytest.approx(50)
    ramp = np.arange(1.0, 101)
    assert metrics.fhv(ramp, ramp + (ramp == 100)) == pytest.approx(100 / 199)
    assert np.isfinite(metrics.flv(ramp - 1, ramp - 5))


def test_peaks_count_steps_across_gaps():
    observed, simulated = floods(100, 250, 400), floods(102, 249, 400)
    observed[120:230] = np.nan  # dropped, these steps would put two peaks too close together
    assert metrics.peak_timing(observed, simulated) == pytest.approx(1)
    errors = 10 * (1 - np.exp(-np.array([4, 1, 0]) / 8)) / 11
    assert metrics.peak_error(observed, simulated) == pytest.approx(100 * errors.mean())
    simulated[402] = np.nan
    assert metrics.peak_timing(observed, simulated) == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("factor", "in_2015", "in_2007"),
    [
        (1.04, "very good", "very good"),
        (0.93, "good", "very good"),
        (1.12, "satisfactory", "good"),
        (0.8, "unsatisfactory", "satisfactory"),
        (1.3, "unsatisfactory", "unsatisfactory"),
    ],
)
def test_moriasi_takes_the_worst_criterion(factor, in_2015, in_2007):
    assert metrics.moriasi(OBSERVED, factor * OBSERVED) == in_2015
    assert metrics.moriasi(OBSERVED, factor * OBSERVED, edition=2007) == in_2007


def test_gaussian_crps_is_the_integral_of_squared_distribution_error():
    assert metrics.crps_gaussian([0], [0], [1]) == pytest.approx(0.233695, abs=1e-6)
    forecast = stats.norm(1, 2)
    below = integrate.quad(lambda v: forecast.cdf(v) ** 2, -30, 4)[0]
    above = integrate.quad(lambda v: forecast.sf(v) ** 2, 4, 30)[0]
    assert metrics.crps_gaussian([4, np.nan], [1, 1], 2) == pytest.approx(below + above)
    assert metrics.crps_gaussian(OBSERVED, SIMULATED, 0) == pytest.approx(5 / 6)


def test_crps_from_quantiles():
    assert metrics.crps_quantiles([3], [[1, 2, 4]], [1 / 6, 1 / 2, 5 / 6]) == pytest.approx(2 / 3)
    assert metrics.crps_quantiles(OBSERVED, SIMULATED[:, None], [0.5]) == pytest.approx(5 / 6)
    levels = np.linspace(0.001, 0.999, 999)
    quantiles = stats.norm.ppf(levels, SIMULATED[:, None], 2)
    exact = metrics.crps_gaussian(OBSERVED, SIMULATED, 2)
    assert metrics.crps_quantiles(OBSERVED, quantiles, levels) == pytest.approx(exact, rel=1e-3)


def test_coverage_and_brier():
    assert metrics.coverage(OBSERVED, SIMULATED - 0.5, SIMULATED + 0.5) == 0.5
    assert metrics.brier([1, 0, np.nan, 1], [0.9, 0.2, 0.5, 0.4]) == pytest.approx(0.41 / 3)


def test_score_lists_the_single_scores(flows):
    scores = metrics.score(*flows)
    assert list(scores)[:5] == ["n", "nse", "kge", "rmse", "mae"]
    assert all(scores[name] == getattr(metrics, name)(*flows) for name in PAIRWISE)
    assert np.isnan(scores["persistence_index"])


@pytest.mark.parametrize("name", PAIRWISE)
def test_gaps_are_left_out(name, flows):
    observed, simulated = np.r_[np.nan, 1e6, flows[0]], np.r_[1e6, np.nan, flows[1]]
    metric = getattr(metrics, name)
    assert metric(observed, simulated) == metric(*flows)
    assert observed[1] == simulated[0] == 1e6


@pytest.mark.parametrize("name", PAIRWISE)
@pytest.mark.parametrize("simulated", [[np.nan] * 3, [1, np.inf, 3]])
def test_no_usable_step_is_undefined(name, simulated):
    with pytest.warns(metrics.UndefinedScoreWarning, match=f"^{name} is undefined") as caught:
        assert np.isnan(getattr(metrics, name)([1, 2, 3], simulated))
    assert len(caught) == 1
    assert np.isnan(metrics.score([1, 2, 3], simulated)[name])


def test_constants_are_recognised_despite_rounding():
    with pytest.warns(metrics.UndefinedScoreWarning, match="observed series is constant"):
        assert np.isnan(metrics.nse([0.1] * 3, [1, 2, 3]))
    with pytest.warns(metrics.UndefinedScoreWarning, match="simulated series is constant"):
        assert np.isnan(metrics.kge([1, 2, 3], [0.1] * 3))
    scores = metrics.score([1, 2, 3], [2, 2, 2])
    assert (scores["nse"], scores["moriasi"]) == (pytest.approx(0), "unsatisfactory")
    assert metrics.nse(1e-20 * OBSERVED, 1e-20 * SIMULATED) == pytest.approx(0.789189, abs=1e-6)


@pytest.mark.parametrize("observed", [[], [1.0], [0.0, 0.0], [-1.0, 1.0]])
def test_score_is_quiet_on_degenerate_records(observed):
    scores = metrics.score(observed, observed, observed)
    assert scores["n"] == len(observed)
    assert np.isnan(scores["kge"])


def test_columns_masks_and_pandas_gaps_are_plain_series():
    assert metrics.mse([[1], [2], [3]], [1, 2, 3]) == 0
    assert metrics.mae(np.ma.masked_equal([1, -999, 3], -999), [2, 2, 2]) == 1
    assert metrics.mae(pd.Series([1, None, 3], dtype="Float64"), [2, 2, 2]) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.score([1, 2], [1, 2, 3]), "one length"),
        (lambda: metrics.nse(np.ones((3, 2)), np.ones((3, 2))), "single series"),
        (lambda: metrics.moriasi([1, 2], [1, 2], 2000), "edition"),
        (lambda: metrics.crps_gaussian([1], [1], [-1]), "negative"),
        (lambda: metrics.crps_quantiles([1], [[1, 2]], [5, 95]), "between 0 and 1"),
        (lambda: metrics.crps_quantiles([1], [1, 2], [0.1, 0.9]), "shape"),
        (lambda: metrics.coverage([1], [2], [0]), "exceed"),
        (lambda: metrics.brier([3.5], [0.5]), "outcomes"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_import_is_light():
    code = "import sys, nfs_torch.metrics; assert not {'scipy', 'pandas', 'torch'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_local_peak_on_the_observed_step_is_on_time_beside_a_higher_one():
    observed = floods(100, 250)
    simulated = observed.copy()
    simulated[103] = 2 * observed[100]
    assert metrics.peak_timing(observed, simulated) == 0
    simulated[101] = 1.5 * observed[100]  # step 100 is now on a slope
    assert metrics.peak_timing(observed, simulated) == pytest.approx(3 / 2)
