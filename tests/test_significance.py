"""Tests of significance, against statsmodels and SciPy and by their error rates."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter
from statsmodels.api import OLS
from statsmodels.stats.multitest import multipletests

from nfs_torch.metrics import diebold_mariano, holm, wilcoxon


def slow_noise(*shape, seed=0):
    return lfilter([1], [1, -0.9], np.random.default_rng(seed).normal(size=shape))


@pytest.mark.parametrize("lags", [1, 7, 20])
def test_diebold_mariano_is_a_mean_with_newey_and_west_errors(lags):
    first, second = slow_noise(2, 400) ** 2
    robust = {"maxlags": lags, "use_correction": True}
    expected = OLS(first - second, np.ones(400)).fit(cov_type="HAC", cov_kwds=robust).tvalues[0]
    assert diebold_mariano(first, second, lags).statistic == pytest.approx(expected)


def test_without_lags_it_is_the_paired_t_test():
    first, second = np.random.default_rng(0).random((2, 30))
    assert diebold_mariano(first, second, 0) == pytest.approx(stats.ttest_rel(first, second)[:2])


def test_equal_forecasts_with_lasting_errors_are_rarely_told_apart():
    pairs = slow_noise(400, 2, 1000) ** 2
    robust, naive = ([diebold_mariano(*pair, k).p < 0.05 for pair in pairs] for k in (None, 0))
    assert 0.02 < np.mean(robust) < 0.09
    assert np.mean(naive) > 0.3


def test_degenerate_losses():
    same = np.arange(50.0)
    assert diebold_mariano(same, same) == wilcoxon(same, same) == (0, 1)
    assert diebold_mariano(same, same + 1) == (-np.inf, 0)
    assert np.isnan(diebold_mariano([1, np.nan], [2, 3])).all()
    with pytest.raises(ValueError, match="one length"):
        wilcoxon([1, 2], [1])


def test_wilcoxon_of_six_wins_skips_a_basin_without_a_score():
    assert wilcoxon([1, 2, 3, 4, 5, 6, np.nan], np.zeros(7)).p == pytest.approx(2 / 2**6)


def test_holm():
    p = np.random.default_rng(0).random(12) ** 3
    assert holm([*p, np.nan])[:-1] == pytest.approx(multipletests(p, method="holm")[1])
