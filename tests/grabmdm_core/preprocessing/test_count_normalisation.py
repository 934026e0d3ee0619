import numpy as np
import pytest
from scipy import stats
from scipy.special import digamma

from grabmdm_core.preprocessing.count_normalisation import compute_thinned_logs, normalise_counts


def test_thinned_logs_are_binomial_expectations():
    counts, fractions = np.array([0, 1, 7, 255, 256, 3000]), np.array([1, 0.4, 0.01])
    kept_counts = np.arange(3001)[:, None, None]
    probabilities = stats.binom.pmf(kept_counts, counts, fractions[:, None])
    expected = np.sum(probabilities * (digamma(kept_counts + 1) + np.euler_gamma), axis=0)
    actual = compute_thinned_logs(np.tile(counts * 1.0, (3, 1)), fractions)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("is_composition", [False, True])
def test_neither_depth_nor_abundant_features_shift_the_others(rng, is_composition):
    is_treated = np.arange(400) % 2 == 1
    means = np.outer(1 + 4 * is_treated, rng.lognormal(0, 1.5, 200))
    means[:, :20] = np.where(is_treated, 5000, 100)[:, None]
    values = rng.poisson(means * rng.gamma(10, 0.1, means.shape)) * 1.0
    if is_composition:
        values /= values.sum(axis=1, keepdims=True)
    values[0], values[1, 50] = 0, np.nan
    logs = normalise_counts(values, is_treated[:, None] * 1.0)
    assert np.isnan(logs[0]).all() and np.isnan(logs[1:]).sum() == 1
    statistics = stats.ttest_ind(logs[3::2], logs[2::2]).statistic
    assert abs(statistics[20:].mean()) < 0.3 and statistics[20:].std() < 1.2
    assert np.mean(logs[3::2, :20] - logs[2::2, :20]) == pytest.approx(np.log(10), abs=0.05)
