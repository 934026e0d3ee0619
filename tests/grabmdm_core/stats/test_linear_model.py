"""The engine against a dense transcription of limma, and against textbook tests."""

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.special import digamma, polygamma

from grabmdm_core.stats.linear_model import LinearModel
from grabmdm_core.stats.splines import build_spline_basis

GROUP, PAIRS, BATCHES = np.arange(12) % 2 * 1.0, np.arange(12) // 2, np.arange(12) // 4


def compute_limma_p_values(values, tested, others, has_trend=False):
    """Transcribe lmFit, fitFDist and eBayes, one column at a time."""
    explained, variances, degrees = np.empty((3, values.shape[1]))
    for index, column in enumerate(values.T):
        rows = np.isfinite(column)
        reduced = np.column_stack([np.ones(len(column)), others])[rows]
        full = np.column_stack([reduced, tested[rows]])
        reduced_squares, squares = (
            np.sum((column[rows] - matrix @ np.linalg.lstsq(matrix, column[rows])[0]) ** 2)
            for matrix in (reduced, full)
        )
        degrees[index] = rows.sum() - np.linalg.matrix_rank(full)
        explained[index], variances[index] = reduced_squares - squares, squares / degrees[index]
    logs = np.log(variances) - digamma(degrees / 2) + np.log(degrees / 2)
    basis, means = np.ones((len(logs), 1)), np.nanmean(values, axis=0)
    if has_trend:
        knots = np.quantile(means, [0, 1 / 3, 2 / 3, 1])
        basis = CubicSpline(knots, np.eye(4), bc_type="natural")(means)
    trend = basis @ np.linalg.lstsq(basis, logs)[0]
    spread = np.sum((logs - trend) ** 2) / (len(logs) - basis.shape[1])
    spread -= polygamma(1, degrees / 2).mean()
    prior_degrees = 2 * brentq(lambda x: polygamma(1, x) - spread, 1e-3, 1e6)
    prior_variances = np.exp(trend + digamma(prior_degrees / 2) - np.log(prior_degrees / 2))
    posteriors = (prior_degrees * prior_variances + degrees * variances) / (prior_degrees + degrees)
    term_count = tested.shape[1]
    return stats.f.sf(explained / term_count / posteriors, term_count, prior_degrees + degrees)


@pytest.mark.parametrize("case", ["batch", "trend", "paired", "spline with missing values"])
def test_p_values_match_limma(rng, case):
    means = rng.uniform(0, 8, 150)
    noise = rng.normal(size=(12, 150)) * np.sqrt(6 / rng.chisquare(6, 150))
    values = means + noise * (np.exp(-means / 4) if case == "trend" else 1)
    values[:, :10] += 2 * GROUP[:, None]
    model = LinearModel(GROUP[:, None], others := np.eye(3)[BATCHES])
    if case == "paired":
        model, others = (
            LinearModel(GROUP[:, None], others[:, :0], unit_codes=PAIRS),
            np.eye(6)[PAIRS],
        )
    elif case.startswith("spline"):
        values[rng.random(values.shape) < 0.05] = np.nan
        model = LinearModel(build_spline_basis(np.arange(12.0), 3), others := GROUP[:, None], True)
    expected = compute_limma_p_values(values, model.target, others, has_trend=case == "trend")
    np.testing.assert_allclose(model.test_columns(values).p_values[0], expected, rtol=1e-4)


def test_units_give_the_t_tests_of_means_and_of_slopes(rng):
    subjects, times = np.divmod(rng.permutation(40), 5)
    values = rng.normal(size=(40, 6)) + rng.normal(size=(8, 6))[subjects] * (1 + times[:, None])
    by_subject = values[np.lexsort([times, subjects])].reshape(8, 5, 6)
    means, slopes = by_subject.mean(axis=1), (np.arange(5) - 2) @ by_subject / 10
    for target, expected in [
        (subjects % 2, stats.ttest_ind(means[1::2], means[::2])),
        (times, stats.ttest_1samp(slopes, 0)),
    ]:
        model = LinearModel(target[:, None] * 1.0, np.zeros((40, 0)), unit_codes=subjects)
        tests = model.test_columns(values, is_moderated=False)
        np.testing.assert_allclose(tests.p_values[0], expected.pvalue)
        np.testing.assert_allclose(tests.slopes[0] / tests.standard_errors[0], expected.statistic)


def test_missing_value_drops_only_its_own_pair(rng):
    values = rng.normal(size=(12, 3))
    values[0, 0] = values[5, 1] = np.nan
    model = LinearModel(GROUP[:, None], np.zeros((12, 0)), unit_codes=PAIRS)
    expected = stats.ttest_rel(values[1::2], values[::2], nan_policy="omit").pvalue
    np.testing.assert_allclose(model.test_columns(values).p_values[0], expected)


def test_stray_value_is_treated_as_missing(rng):
    values, model = rng.normal(size=(12, 30)), LinearModel(GROUP[:, None], np.zeros((12, 0)))
    values[3, 0] = np.nan
    tests = model.test_columns(np.nan_to_num(values, nan=9999))
    assert np.argwhere(tests.stray_mask).tolist() == [[3, 0]]
    np.testing.assert_allclose(tests.slopes, model.test_columns(values).slopes)


def test_correlated_columns_lend_no_degrees_of_freedom(rng):
    values = rng.normal(size=(12, 1)) + 0.01 * rng.normal(size=(12, 100))
    tests = LinearModel(GROUP[:, None], np.zeros((12, 0))).test_columns(values)
    assert tests.degrees_of_freedom.max() < 10.1


def test_small_group_with_sparse_values_has_no_long_tail(rng):
    values, is_member = np.log1p(rng.poisson(0.05, (300, 1500))), np.arange(300) < 5
    naive_p_values = stats.ttest_ind(values[is_member], values[~is_member]).pvalue
    tests = LinearModel(is_member[:, None] * 1.0, np.zeros((300, 0))).test_columns(values)
    assert np.sum(tests.p_values < 1e-3) <= 4 and np.sum(naive_p_values < 1e-3) > 12


@pytest.mark.parametrize("coefficient", [0.8, 1.0])
def test_series_is_calibrated_for_a_slow_target(rng, coefficient):
    target, order = np.sin(np.arange(200) / 30)[:, None], rng.permutation(200)
    values = lfilter([1], [1, -coefficient], rng.normal(size=(200, 300)), axis=0)
    values += rng.normal(size=values.shape)
    values[:, 0] += 40 * target[:, 0]
    values[::7, :20] = np.nan
    model = LinearModel(target[order], np.zeros((200, 0)), time_ranks=order)
    p_values = model.test_columns(values[order]).p_values[0]
    assert p_values[0] < 1e-4 and 0.01 < np.mean(p_values[1:] < 0.05) < 0.09


def test_skewed_series_has_no_long_tail_at_a_single_switch(rng):
    innovations = rng.exponential(size=(2, 90, 3000))
    values = lfilter([1], [1, -0.8], innovations[0], axis=0)[30:] + innovations[1, 30:]
    ranks = np.arange(60)
    model = LinearModel(1.0 * (ranks[:, None] >= 30), ranks[:, None] * 1.0, time_ranks=ranks)
    assert 0.003 < np.mean(model.test_columns(values).p_values < 0.01) < 0.014
