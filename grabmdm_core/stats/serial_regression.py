"""Regression in a series, whose errors are autocorrelated to an unknown degree.

The discrete cosine transform nearly diagonalises the covariance of a stationary series, and that
of a random walk. So generalised least squares is weighted least squares on the transformed
values. It is solved for a grid of error spectra, and the p-values are averaged with each spectrum's
posterior probability. A slow target therefore pays for the uncertainty about slow noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.fft import dct
from scipy.special import fdtrc, softmax

from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.stats.least_squares import group_missing_patterns, orthonormalise_columns

# A coarser grid leaves a misfit at the lowest frequencies, which a slow target depends on.
_LENGTH_COUNT = 12  # correlation lengths, from one sample to the whole series
_CORRELATED_SHARES = np.array([0.08, 0.2, 0.35, 0.5, 0.65, 0.78, 0.88, 0.95, 0.99, 0.9999])
_SMOOTHNESS_ORDERS = np.array([1, 2])  # 1 is an AR(1) process
_WALK_FREQUENCIES = np.array([2, 4, 8, 16, 32])  # below them, an added random walk dominates
_BAND_RATIO = 1.06  # the spectra are constant between frequencies that differ by less
_UNIFORM_PRIOR_COLUMNS = 5  # the weight of the uniform prior, as a number of columns
_MAX_PRIOR_COLUMNS, _PRIOR_ITERATIONS = 200, 20
_NEGLIGIBLE_FRACTION = 1e-4  # of a p-value, that one spectrum can add at most
_MAX_BLOCK_VALUES = 2_000_000


@dataclass(frozen=True)
class SerialFit:
    """The tests of each column, as posterior means over the error spectra.

    Attributes
    ----------
    slopes, slope_variances : ndarray of shape (n_terms, n_columns)
    p_values : ndarray of shape (n_tests, n_columns)
    whitening_gains : ndarray of shape (n_rows, n_columns)
        1 / √spectrum at each cosine frequency, as a geometric mean.
    """

    slopes: np.ndarray
    slope_variances: np.ndarray
    p_values: np.ndarray
    whitening_gains: np.ndarray


@dataclass(frozen=True)
class _SpectrumFits:
    """The fits of some columns under each spectrum, which is the first axis of every array."""

    columns: np.ndarray
    log_likelihoods: np.ndarray
    slopes: np.ndarray
    slope_variances: np.ndarray
    statistics: np.ndarray
    test_degrees: int
    residual_degrees: int


@lru_cache(maxsize=64)
def _compute_precisions(row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the first frequency of each band, and 1 / spectrum of shape (n_spectra, n_bands).

    A spectrum is white noise plus a Matérn process, and for some also a random walk.
    """
    starts = np.exp(np.arange(0, np.log(row_count), np.log(_BAND_RATIO))).astype(int)
    starts = np.append(0, np.unique(starts[starts < row_count]))
    widths = np.diff(starts, append=row_count)
    indices = np.maximum(starts + (widths - 1) / 2, 1)  # the intercept absorbs the frequency 0
    frequencies = 2 * np.sin(np.pi * indices / (2 * row_count))
    lengths = np.geomspace(1, row_count, _LENGTH_COUNT)[:, None]
    materns = (1 + (lengths * frequencies) ** 2) ** -_SMOOTHNESS_ORDERS[:, None, None]
    materns /= (materns @ widths)[..., None] / row_count
    shares = _CORRELATED_SHARES[:, None, None, None]
    mixtures = shares * materns + 1 - shares
    fast_mixtures = mixtures[1::2, 0, : _LENGTH_COUNT // 2]
    with_walks = fast_mixtures * (1 + (_WALK_FREQUENCIES[:, None, None, None] / indices) ** 2)
    spectra = [array.reshape(-1, len(starts)) for array in (mixtures, with_walks)]
    return starts, 1 / np.vstack([np.ones(len(starts)), *spectra])


def _fit_spectra(
    values: np.ndarray, nuisance: np.ndarray, target: np.ndarray, is_joint: bool
) -> Iterator[_SpectrumFits]:
    """Yield the fits of blocks of columns, except those that cannot be tested."""
    observed_mask = np.isfinite(values)
    for pattern_columns in group_missing_patterns(observed_mask):
        rows = np.flatnonzero(observed_mask[:, pattern_columns[0]])
        nuisance_basis = orthonormalise_columns(nuisance[rows])[0]
        terms = target[rows] - nuisance_basis @ (nuisance_basis.T @ target[rows])
        target_basis = orthonormalise_columns(terms)[0]
        target_basis = target_basis[:, target_basis.any(axis=0)]
        basis = np.hstack([nuisance_basis[:, nuisance_basis.any(axis=0)], target_basis])
        rank, degrees = target_basis.shape[1], len(rows) - basis.shape[1]
        if rank < 1 or degrees < 1:
            continue
        basis = dct(basis, norm="ortho", axis=0)
        starts, precisions = _compute_precisions(len(rows))
        factors = np.linalg.cholesky(_sum_weighted_products(basis, basis, starts, precisions))
        inverse_factors = np.linalg.inv(factors)
        log_determinants = np.log(precisions) @ np.diff(starts, append=len(rows)) / 2
        log_determinants -= np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        directions = (terms.T @ target_basis) @ factors[:, -rank:, -rank:]
        term_squares = np.maximum(np.sum(directions**2, axis=2, keepdims=True), 1e-20)
        block_size = max(_MAX_BLOCK_VALUES // (len(precisions) * basis.shape[1]), 1)
        for columns in np.split(
            pattern_columns, range(block_size, len(pattern_columns), block_size)
        ):
            series = dct(values[np.ix_(rows, columns)], norm="ortho", axis=0)
            projections = inverse_factors @ _sum_weighted_products(
                basis, series, starts, precisions
            )
            total_squares = precisions @ np.add.reduceat(series**2, starts) + 1e-280
            squares = total_squares - np.einsum("ijk,ijk->ik", projections, projections)
            squares = np.maximum(squares, 1e-12 * total_squares)
            projections, variances = projections[:, -rank:], squares[:, None] / degrees
            slopes = directions @ projections / term_squares
            explained = slopes**2 * term_squares
            if is_joint:
                explained = np.mean(projections**2, axis=1, keepdims=True)
            yield _SpectrumFits(
                columns=columns,
                log_likelihoods=log_determinants[:, None] - degrees / 2 * np.log(squares),
                slopes=slopes,
                slope_variances=variances / term_squares,
                statistics=explained / variances,
                test_degrees=rank if is_joint else 1,
                residual_degrees=degrees,
            )


def _sum_weighted_products(
    left: np.ndarray, right: np.ndarray, band_starts: np.ndarray, precisions: np.ndarray
) -> np.ndarray:
    """Return leftᵀ diag(precision) right for each spectrum."""
    band_sums = [np.add.reduceat(column[:, None] * right, band_starts) for column in left.T]
    return np.tensordot(precisions, np.stack(band_sums, axis=1), 1)


def _fit_log_prior(fits: Iterator[_SpectrumFits]) -> np.ndarray | float:
    """Estimate how common each spectrum is among the columns, by expectation maximisation."""
    if not (log_likelihoods := [fit.log_likelihoods for fit in fits]):
        return 0.0
    likelihoods = softmax(np.hstack(log_likelihoods), axis=0)
    prior = np.ones(len(likelihoods))
    for _ in range(_PRIOR_ITERATIONS):
        prior *= likelihoods @ (1 / (prior @ likelihoods))
        prior += _UNIFORM_PRIOR_COLUMNS / len(prior)
    return np.log(prior)[:, None]


def _average_p_values(fits: _SpectrumFits, posteriors: np.ndarray) -> np.ndarray:
    """Average the p-values over the spectra, skipping those that are too improbable to matter."""
    degrees = fits.test_degrees, fits.residual_degrees
    likeliest = np.take_along_axis(fits.statistics, posteriors.argmax(axis=0)[None], axis=0)
    min_p_values = posteriors.max(axis=0) * fdtrc(*degrees, likeliest)
    is_evaluated = posteriors >= _NEGLIGIBLE_FRACTION * min_p_values
    p_values = np.zeros(fits.statistics.shape)
    p_values[is_evaluated] = fdtrc(*degrees, fits.statistics[is_evaluated])
    return np.sum(posteriors * p_values, axis=0)


def fit_serial_regression(
    values: np.ndarray, nuisance: np.ndarray, target: np.ndarray, is_joint: bool
) -> SerialFit:
    """Test each column of a series against a target. A column's missing rows are skipped.

    Parameters
    ----------
    values, nuisance, target : ndarray
        As in `fit_least_squares`, with rows in order of time.
    is_joint : bool
        Whether all terms of `target` form one test, rather than one each.

    Returns
    -------
    SerialFit
    """
    prior_values = values[:, select_spaced_indices(values.shape[1], _MAX_PRIOR_COLUMNS)]
    log_prior = _fit_log_prior(_fit_spectra(prior_values, nuisance, target, is_joint))
    slopes, slope_variances = np.zeros((2, target.shape[1], values.shape[1]))
    p_values = np.ones((1 if is_joint else target.shape[1], values.shape[1]))
    band_starts, precisions = _compute_precisions(len(values))
    log_gains = np.zeros((len(band_starts), values.shape[1]))
    for fits in _fit_spectra(values, nuisance, target, is_joint):
        posteriors = softmax(fits.log_likelihoods + log_prior, axis=0)[:, None]
        slopes[:, fits.columns] = np.sum(posteriors * fits.slopes, axis=0)
        slope_variances[:, fits.columns] = np.sum(posteriors * fits.slope_variances, axis=0)
        p_values[:, fits.columns] = _average_p_values(fits, posteriors)
        log_gains[:, fits.columns] = np.log(precisions).T @ posteriors[:, 0] / 2
    gains = np.repeat(np.exp(log_gains), np.diff(band_starts, append=len(values)), axis=0)
    return SerialFit(slopes, slope_variances, p_values, gains)
