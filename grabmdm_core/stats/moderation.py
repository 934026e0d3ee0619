"""Empirical Bayes moderation of variances, as in limma.

The true variances follow a scaled inverse χ² prior with d₀ degrees of freedom and scale s₀². An
estimate s² with d degrees of freedom becomes (d₀ s₀² + d s²) / (d₀ + d), with d₀ + d of them.
Smyth, "Linear Models and Empirical Bayes Methods for Assessing Differential Expression in
Microarray Experiments".
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, fdtrc, polygamma
from scipy.stats import false_discovery_control

from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.stats.association import SIGNIFICANCE_LEVEL

_MIN_COLUMNS = 10  # fewer variances do not determine a prior
_MIN_COLUMNS_PER_TREND_TERM = 8
_MAX_PRIOR_DEGREES = 1e6
_MAX_CORRELATED_COLUMNS = 200


def moderate_variances(
    variances: np.ndarray,
    degrees_of_freedom: np.ndarray,
    trend_terms: Sequence[np.ndarray] = (),
    effective_column_count: float = np.inf,
) -> tuple[np.ndarray, np.ndarray]:
    """Shrink each variance towards a prior that is estimated from all of them.

    A variance that is too large for the prior, at a false discovery rate of 5%, is not shrunk.

    Parameters
    ----------
    variances, degrees_of_freedom : ndarray of shape (n_columns,)
        Non-negative and positive, respectively.
    trend_terms : sequence of ndarray of shape (n_columns, n_term_columns), default=()
        Predictors of log s₀². Each is used if it lowers the Bayesian information criterion.
    effective_column_count : float, default=inf
        From `estimate_effective_column_count`. The prior has at most the degrees of freedom of
        the other independent columns.

    Returns
    -------
    variances, degrees_of_freedom : ndarray of shape (n_columns,)
    """
    is_positive = variances > 0
    if is_positive.sum() < _MIN_COLUMNS:
        return variances, degrees_of_freedom
    halves = degrees_of_freedom[is_positive] / 2
    log_variances = np.log(variances[is_positive]) - digamma(halves) + np.log(halves)
    log_trend, spread = _fit_trend(log_variances, is_positive, trend_terms)
    unique_halves, counts = np.unique(halves.round(3), return_counts=True)
    excess_spread = spread - np.average(polygamma(1, unique_halves), weights=counts)
    prior_degrees = _MAX_PRIOR_DEGREES
    if excess_spread > polygamma(1, prior_degrees / 2):
        prior_degrees = 2 * brentq(lambda x: polygamma(1, x) - excess_spread, 1e-6, prior_degrees)
    prior_variances = np.exp(log_trend + digamma(prior_degrees / 2) - np.log(prior_degrees / 2))
    tail_probabilities = fdtrc(degrees_of_freedom, prior_degrees, variances / prior_variances)
    is_outlier = false_discovery_control(tail_probabilities) <= SIGNIFICANCE_LEVEL
    max_prior_degrees = 2 * halves.mean() * (effective_column_count - 1)
    weights = np.where(is_outlier, 0, min(prior_degrees, max_prior_degrees))
    total_degrees = degrees_of_freedom + weights
    moderated = (weights * prior_variances + degrees_of_freedom * variances) / total_degrees
    return moderated, total_degrees


def _fit_trend(
    log_variances: np.ndarray, is_fitted: np.ndarray, terms: Sequence[np.ndarray]
) -> tuple[np.ndarray, float]:
    """Return the trend for all columns, and the residual variance of the fitted ones."""
    count = len(log_variances)

    def fit_predictors(predictors: np.ndarray) -> tuple[float, np.ndarray, float]:
        coefficients, _, rank, _ = np.linalg.lstsq(predictors[is_fitted], log_variances)
        trend = predictors @ coefficients
        squares = np.sum((log_variances - trend[is_fitted]) ** 2) + 1e-300
        return count * np.log(squares) + rank * np.log(count), trend, squares / (count - rank)

    predictors = np.ones((len(is_fitted), 1))
    best_fit = fit_predictors(predictors)
    for term in terms:
        candidate = np.hstack([predictors, term])
        has_enough_columns = count >= _MIN_COLUMNS_PER_TREND_TERM * candidate.shape[1]
        if has_enough_columns and (fit := fit_predictors(candidate))[0] < best_fit[0]:
            predictors, best_fit = candidate, fit
    _, trend, spread = best_fit
    return np.clip(trend, trend[is_fitted].min(), trend[is_fitted].max()), spread


def estimate_effective_column_count(residuals: np.ndarray, degrees_of_freedom: float) -> float:
    """Estimate how many independent variance estimates correlated columns are worth.

    It is the reciprocal of their mean squared correlation, beyond the 1 / d of chance.

    Parameters
    ----------
    residuals : ndarray of shape (n_rows, n_columns)
    degrees_of_freedom : float
        Of one column of `residuals`, d.

    Returns
    -------
    float
        From 1 to n_columns.
    """
    column_count = residuals.shape[1]
    residuals = residuals[:, select_spaced_indices(column_count, _MAX_CORRELATED_COLUMNS)]
    norms = np.linalg.norm(residuals, axis=0)
    residuals = residuals[:, norms > 0] / norms[norms > 0]
    count = residuals.shape[1]
    if count < 2 or degrees_of_freedom < 1.5:
        return 1.0
    mean_square = (np.sum((residuals.T @ residuals) ** 2) - count) / (count * (count - 1))
    excess = (mean_square - 1 / degrees_of_freedom) / (1 - 1 / degrees_of_freedom)
    return float(1 / np.clip(excess, 1 / column_count, 1))
