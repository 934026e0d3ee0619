"""The patterns that determine a view's kind: strays, count noise, spectra and coded zeros."""

import re
from collections.abc import Iterable

import numpy as np

from grabmdm_core import constants
from grabmdm_core.numerics.distances import select_spaced_indices

# Up to this fraction of the non-zero values may contradict a kind.
_MAX_STRAY_FRACTION = 0.02

_MAX_NOISE_TEST_ROWS = 300
_MAX_SIGNAL_COMPONENTS = 5
# The noise variance grows as level ** exponent: 0 if additive, 1 if Poisson, 2 if multiplicative.
_MAX_ADDITIVE_EXPONENT = 0.5
_MIN_EXPONENT_Z_SCORE = 3.0

_MIN_SPECTRUM_COLUMNS = 20
# The variance between adjacent columns relative to that along the row. It is 1 for white noise.
_MAX_SPECTRUM_ROUGHNESS = 0.2
# Consecutive integers that start below this number count columns. UV spectra start near 190 nm.
_MIN_INTEGER_WAVELENGTH = 150
_YEAR_RANGE = (1800, 2100)
_SPECTRAL_HEADING = re.compile(
    r"(?:x|wl|nm|wavelength|wavenumber)?[ _]?(\d+(?:[.,]\d+)?)[ _]?(?:nm|um|µm|cm-1|cm\^-1|ppm)?",
    re.IGNORECASE,
)

# From log10 of a weak intensity to log2 of the strongest.
_LOG_INTENSITY_RANGE = (3.0, 50.0)
_MAX_CODED_ZERO_FRACTION = 0.7
# Logged counts have more ties than this fraction at each row's smallest value, a count of 1.
_MAX_TIED_MINIMUM_FRACTION = 0.02


def is_stray(exception_mask: np.ndarray, reference_mask: np.ndarray) -> bool:
    """Return whether the exceptions are too few to decide a kind: at most one, or 2%.

    Parameters
    ----------
    exception_mask : bool ndarray
        True for the values that contradict the kind.
    reference_mask : bool ndarray
        True for the values that could contradict it. Zeros fit any kind, so they are left out.

    Returns
    -------
    bool
    """
    return bool(exception_mask.sum() <= max(1, _MAX_STRAY_FRACTION * reference_mask.sum()))


def mask_extreme_cells(values: np.ndarray) -> np.ndarray:
    """Replace the few values beyond a gap as wide as the range of all other values by NaN.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)

    Returns
    -------
    ndarray of shape (n_samples, n_features)
        A column that lies mostly beyond the gap has its own unit, and is unchanged.
    """
    observed_mask = np.isfinite(values)
    sorted_values = np.sort(values[observed_mask])
    tail_count = max(1, int(_MAX_STRAY_FRACTION * np.count_nonzero(sorted_values)))
    extreme_mask = np.zeros(values.shape, bool)
    for sign, ascending in ((1, sorted_values), (-1, -sorted_values[::-1])):
        tail = ascending[-tail_count - 1 :]
        ranges = tail[:-1] - ascending[tail_count]
        if (gap_mask := (np.diff(tail) > ranges) & (ranges > 0)).any():
            extreme_mask |= sign * values > tail[gap_mask.argmax()]
    extreme_mask &= 2 * extreme_mask.sum(axis=0) < observed_mask.sum(axis=0)
    return np.where(extreme_mask, np.nan, values)


def has_additive_noise(values: np.ndarray) -> bool:
    """Return whether the noise is independent of the level, as for sensors and unlike counts.

    A cell's level is its row's depth times its column's mean. The Pearson residuals, without their
    leading principal components, have a variance proportional to level ** (exponent − 1).

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
        Non-negative. NaN is ignored.

    Returns
    -------
    bool
        True if the exponent is nearer to 0 than to Poisson's 1, and significantly below 1. False if
        many values are 0, since their noise cannot be measured.
    """
    values = values[select_spaced_indices(len(values), _MAX_NOISE_TEST_ROWS)]
    if np.mean(values == 0) > constants.MIN_SPARSE_ZERO_FRACTION:
        return False
    observed_mask = np.isfinite(values)
    column_means = np.nansum(values, axis=0) / np.maximum(observed_mask.sum(axis=0), 1)
    depths = np.nansum(values, axis=1) / np.maximum(observed_mask @ column_means, 1e-300)
    levels = np.outer(depths, column_means)
    # Below a level of a few counts, squared residuals are too skewed for a regression.
    valid_mask = observed_mask & (levels >= 3)
    if valid_mask.sum() < 50 or np.ptp(levels[valid_mask]) == 0:
        return False
    residuals = np.where(valid_mask, values - levels, 0) / np.sqrt(np.maximum(levels, 3))
    left_vectors, _, right_vectors = np.linalg.svd(residuals, full_matrices=False)
    component_count = min(_MAX_SIGNAL_COMPONENTS, min(values.shape) // 5)
    left_vectors, right_vectors = left_vectors[:, :component_count], right_vectors[:component_count]
    residuals -= left_vectors @ (left_vectors.T @ residuals)
    # The depth and the components absorb noise in proportion to each row's and column's leverage.
    row_freedom = 1 - (left_vectors**2).sum(axis=1) - depths / depths.sum()
    column_freedom = 1 - (right_vectors**2).sum(axis=0) - column_means / column_means.sum()
    valid_mask &= np.outer(row_freedom > 0.2, column_freedom > 0.2)
    variances = residuals[valid_mask] ** 2 / np.outer(row_freedom, column_freedom)[valid_mask]
    if len(variances) < 50 or not variances.any():
        return False
    log_levels = np.log(levels[valid_mask])
    log_levels -= log_levels.mean()
    log_variances = np.log(variances + 1e-3 * np.median(variances) + 1e-300)
    sum_of_squares = max(log_levels @ log_levels, 1e-300)
    exponent = 1 + log_levels @ log_variances / sum_of_squares
    standard_error = log_variances.std() / np.sqrt(sum_of_squares)
    return bool(exponent < min(_MAX_ADDITIVE_EXPONENT, 1 - _MIN_EXPONENT_Z_SCORE * standard_error))


def has_spectral_headings(columns: Iterable[object] | None) -> bool:
    """Return whether the column names are positive numbers in order, such as wavelengths.

    Parameters
    ----------
    columns : iterable or None
        A number may have a unit, as in "1100 nm". Column counters and years do not count.

    Returns
    -------
    bool

    Examples
    --------
    >>> has_spectral_headings(range(1100, 1200, 2)), has_spectral_headings(range(50))
    (True, False)
    """
    positions = []
    for name in () if columns is None else columns:
        if not (match := _SPECTRAL_HEADING.fullmatch(str(name).strip())):
            return False
        positions.append(float(match[1].replace(",", ".")))
    if len(positions) < _MIN_SPECTRUM_COLUMNS:
        return False
    steps, low, high = np.diff(positions), min(positions), max(positions)
    if not (np.all(steps > 0) or np.all(steps < 0)):
        return False
    step = np.median(np.abs(steps))
    is_counter = step == 1 and low < _MIN_INTEGER_WAVELENGTH
    is_years = step == 1 and _YEAR_RANGE[0] <= low and high <= _YEAR_RANGE[1]
    # Elapsed time starts at 0 or after one step.
    return bool(low > 1.5 * step and not is_counter and not is_years)


def has_smooth_rows(values: np.ndarray) -> bool:
    """Return whether adjacent columns differ little, relative to the variation along a row.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
        NaN is ignored.

    Returns
    -------
    bool
        Whether that holds for most rows.
    """
    squared_steps = np.ma.masked_invalid(np.diff(values, axis=1) ** 2).mean(axis=1)
    row_variances = np.ma.masked_invalid(values).var(axis=1)
    smooth_mask = np.ma.filled(squared_steps < 2 * _MAX_SPECTRUM_ROUGHNESS * row_variances, False)
    return bool(smooth_mask.mean() > 0.5)


def is_log_intensity(values: np.ndarray) -> bool:
    """Return whether the non-zero values lie so far above 0 that a 0 can only mean "missing".

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
        NaN is ignored. There need not be any zero, since new samples may have some.

    Returns
    -------
    bool
        False for whole numbers, for values that reach down towards 0, and for logged counts.
    """
    values = values[select_spaced_indices(len(values), _MAX_NOISE_TEST_ROWS)]
    measured_mask = np.isfinite(values) & (values != 0)
    if (
        values.shape[1] < constants.MIN_COUNT_COLUMNS
        or not measured_mask.any()
        or np.mean(values == 0) > _MAX_CODED_ZERO_FRACTION
    ):
        return False
    measured = values[measured_mask]
    low, high = np.quantile(measured, [0.01, 0.99])
    if low < max(_LOG_INTENSITY_RANGE[0], (high - low) / 2) or high > _LOG_INTENSITY_RANGE[1]:
        return False
    row_minima = np.min(values, axis=1, where=measured_mask, initial=np.inf, keepdims=True)
    tie_count = np.sum(values == row_minima) - np.isfinite(row_minima).sum()
    return bool(
        np.mean(measured % 1 != 0) > 0.5 and tie_count < _MAX_TIED_MINIMUM_FRACTION * len(measured)
    )
