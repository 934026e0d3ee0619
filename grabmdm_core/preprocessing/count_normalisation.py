"""Normalisation of counts and compositions for tests of single features.

Dividing by the total fails in two ways. A few abundant features that rise make all others seem to
fall. And the mean logarithm of a small count depends on the depth, however it is scaled.
"""

import numpy as np
from scipy.special import digamma, exp1

from grabmdm_core.preprocessing.kinds import DepthLogTransform
from grabmdm_core.stats.association import build_centred_basis

_FULL_WEIGHT_COUNT = 5  # features above this mean count have about equal weight in a size factor
_MAX_FOLD_EXCESS = 5  # a value adds at most this multiple of its expectation to a size factor
_MAX_STABLE_DISTANCE = 4  # of a feature that enters the size factors, relative to the median one
_STABLE_ITERATIONS = 3
_MAX_TABULATED_COUNT = 255


def normalise_counts(values: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Convert counts or fractions to natural logarithms that are comparable between samples.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
        NaN where missing. A negative value counts as 0.
    target : ndarray of shape (n_samples, n_terms)
        What the features will be tested against. Most features must be unrelated to it.

    Returns
    -------
    ndarray of shape (n_samples, n_features)
        NaN also for a sample without any count.
    """
    values = np.maximum(values, 0)
    observed_mask = np.isfinite(values) & (values > 0).any(axis=1, keepdims=True)
    rows = np.flatnonzero(observed_mask.any(axis=1))
    normalised = np.full(values.shape, np.nan)
    if len(rows):
        values = np.where(observed_mask, values, 0)[rows]
        counts = _recover_counts(values)
        if counts is None:
            values /= DepthLogTransform.fit_amounts(values).offset
            size_factors = estimate_size_factors(values, observed_mask[rows], target[rows])
            normalised[rows] = np.log1p(values / size_factors[:, None])
        else:
            size_factors = estimate_size_factors(counts, observed_mask[rows], target[rows])
            # A failed library must not reduce all others to its own depth.
            is_usable = size_factors >= np.quantile(size_factors, 0.25) / 4
            retained_fractions = size_factors[is_usable].min() / size_factors
            normalised[rows] = compute_thinned_logs(counts, retained_fractions)
    normalised[~observed_mask] = np.nan
    return normalised


def _recover_counts(values: np.ndarray) -> np.ndarray | None:
    """Return integer counts, also from rows that were rescaled and hold a count of 1; else None."""
    for divisors in (1, np.min(values, axis=1, where=values > 0, initial=np.inf, keepdims=True)):
        scaled = values / divisors
        counts = np.rint(scaled)
        errors = np.abs(scaled - counts)[(values > 0) & (scaled < _MAX_TABULATED_COUNT)]
        if not len(errors) or np.mean(errors > 0.02) < 0.02:
            return counts
    return None


def estimate_size_factors(
    counts: np.ndarray, observed_mask: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """Estimate each sample's depth from the features that change least with a target.

    A size factor is a weighted sum of counts, so zeros do not bias it. Abundant features get no
    more weight than others, and change is measured from that of the median feature.

    Parameters
    ----------
    counts : ndarray of shape (n_samples, n_features)
        0 where missing. Each row has a positive value.
    observed_mask : bool ndarray of shape (n_samples, n_features)
    target : ndarray of shape (n_samples, n_terms)

    Returns
    -------
    ndarray of shape (n_samples,)
        Positive, with a median of 1.
    """
    observed = observed_mask * 1.0

    def compute_means(values: np.ndarray, size_factors: np.ndarray) -> np.ndarray:
        return values.sum(axis=0) / np.maximum(size_factors @ observed, 1e-300)

    def compute_factors(values: np.ndarray, means: np.ndarray, is_used: np.ndarray) -> np.ndarray:
        # The other features decide only for a sample without a count in the used ones.
        weights = np.where(is_used, 1, 1e-3) / (means + _FULL_WEIGHT_COUNT)
        factors = values @ weights / np.maximum(observed @ (weights * means), 1e-300)
        return factors / np.median(factors)

    is_stable = np.ones(counts.shape[1], bool)
    means = compute_means(counts, np.ones(len(counts)))
    size_factors = compute_factors(counts, means, is_stable)
    limits = np.outer(size_factors, _MAX_FOLD_EXCESS * means) + 2 * _FULL_WEIGHT_COUNT
    counts = np.minimum(counts, limits, out=limits)
    basis, votes = build_centred_basis(target), means / (means + _FULL_WEIGHT_COUNT)
    for _ in range(_STABLE_ITERATIONS if basis.shape[1] else 0):
        means = compute_means(counts, size_factors)
        ratios = counts / size_factors[:, None]
        ratios /= np.maximum(means, 1e-300)
        ratios -= observed
        slopes = basis.T @ ratios
        variances = np.einsum("ij,ij->j", ratios, ratios) - np.sum(slopes**2, axis=0)
        slopes -= np.array([[_compute_weighted_median(row, votes)] for row in slopes])
        distances = np.sum(slopes**2, axis=0) / np.maximum(variances, 1e-12)
        is_stable = distances <= _MAX_STABLE_DISTANCE * _compute_weighted_median(distances, votes)
        size_factors = compute_factors(counts, means, is_stable)
    return size_factors


def _compute_weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(totals, totals[-1] / 2)]])


def compute_thinned_logs(counts: np.ndarray, retained_fractions: np.ndarray) -> np.ndarray:
    """Compute the expected logarithm of each count, if only a fraction of the reads were kept.

    The logarithm is the harmonic number H(y) ≈ log(y + ½) + 0.58, which is 0 at 0. For y drawn from
    Binomial(x, p), its expectation is Σ (1 − (1 − p)ᵏ) / k over k from 1 to x. Thinned to one
    depth, all samples have the same mean, as after rarefaction, but no read is discarded.

    Parameters
    ----------
    counts : ndarray of shape (n_samples, n_features)
        Non-negative integers.
    retained_fractions : ndarray of shape (n_samples,)
        p. A sample with p > 1 is scaled up instead.

    Returns
    -------
    ndarray of shape (n_samples, n_features)
    """
    fractions = np.minimum(retained_fractions, 1 - 1e-12)[:, None]
    steps = np.arange(1, _MAX_TABULATED_COUNT + 1)
    table = np.zeros((len(counts), len(steps) + 1))
    table[:, 1:] = np.cumsum((1 - (1 - fractions) ** steps) / steps, axis=1)
    logs = np.take_along_axis(table, np.minimum(counts, steps[-1]).astype(np.intp), axis=1)
    rows, columns = np.nonzero(counts > steps[-1])
    midpoints, row_fractions = counts[rows, columns] + 0.5, fractions[rows, 0]
    large_logs = np.log(midpoints * row_fractions) + np.euler_gamma
    exponents = -midpoints * np.log1p(-row_fractions)
    large_logs[exponents < 15] += exp1(exponents[exponents < 15])
    logs[rows, columns] = large_logs
    is_shallow = retained_fractions > 1
    scaled_counts = counts[is_shallow] * retained_fractions[is_shallow, None]
    logs[is_shallow] = digamma(scaled_counts + 1) + np.euler_gamma
    return logs
