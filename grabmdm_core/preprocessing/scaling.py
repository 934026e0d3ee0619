"""Row and column statistics: presence, missing values, ranges, mixed units and winsor limits."""

import numpy as np

from grabmdm_core import constants
from grabmdm_core.cache import memoize_stage
from grabmdm_core.numerics.magnitudes import compute_column_std
from grabmdm_core.numerics.sparse_rows import SparseRows, ViewMatrix
from grabmdm_core.preprocessing.denoising import estimate_noise_spectrum


def find_present_rows(values: ViewMatrix) -> np.ndarray:
    """Find the samples that have this view, which are the rows that are not all NaN.

    Parameters
    ----------
    values : ViewMatrix of shape (n_samples, n_features)

    Returns
    -------
    bool ndarray of shape (n_samples,)
    """
    if isinstance(values, SparseRows):
        return values.present_mask
    present_mask = ~np.isnan(values[:, 0])  # only the other rows need to be read
    present_mask[~present_mask] = ~np.isnan(values[~present_mask]).all(axis=1)
    return present_mask


def count_missing_values(values: ViewMatrix) -> np.ndarray:
    """Count the missing values of each sample.

    Parameters
    ----------
    values : ViewMatrix of shape (n_samples, n_features)

    Returns
    -------
    int ndarray of shape (n_samples,)
        0 for a sample that lacks the whole view.
    """
    if isinstance(values, SparseRows):
        return np.zeros(len(values), int)
    return np.isnan(values).sum(axis=1) * find_present_rows(values)


def compute_column_ranges(values: ViewMatrix) -> tuple[np.ndarray, np.ndarray]:
    """Compute each column's minimum and maximum, ignoring missing values.

    Parameters
    ----------
    values : ViewMatrix of shape (n_samples, n_features)

    Returns
    -------
    minima, maxima : ndarray of shape (n_features,)
    """
    if not isinstance(values, SparseRows):
        return np.fmin.reduce(values), np.fmax.reduce(values)
    present_matrix = (
        values.matrix if values.present_mask.all() else values.matrix[values.present_mask]
    )
    minima = present_matrix.min(axis=0).toarray().ravel().astype(float)
    maxima = present_matrix.max(axis=0).toarray().ravel().astype(float)
    return minima, maxima


def find_varying_columns(values: np.ndarray) -> np.ndarray:
    """Find the columns that vary by more than rounding error, ignoring missing values.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)

    Returns
    -------
    bool ndarray of shape (n_features,)
    """
    return exceeds_rounding_error(*compute_column_ranges(values))


def exceeds_rounding_error(minima: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    """Test whether each range is wider than the rounding error of its endpoints.

    Parameters
    ----------
    minima : ndarray of shape (n_features,)
    maxima : ndarray of shape (n_features,)

    Returns
    -------
    bool ndarray of shape (n_features,)
    """
    return maxima - minima > 8 * np.finfo(float).eps * np.maximum(np.abs(minima), np.abs(maxima))


def has_mixed_units(centred: np.ndarray) -> bool:
    """Return whether the columns' standard deviations differ as different units would cause.

    A few high-variance columns among many uncorrelated columns of equal variance are signal above a
    noise floor, not mixed units. Standardising them would amplify the noise to the level of the
    signal.

    Parameters
    ----------
    centred : ndarray of shape (n_samples, n_features)
        Without missing values.

    Returns
    -------
    bool
    """
    column_stds = compute_column_std(centred)
    low_std, median_std, high_std = np.quantile(column_stds, [0.1, 0.5, 0.9])
    if high_std <= 5 * low_std and column_stds.max() <= 10 * median_std:
        return False
    noise_floor_mask = (column_stds < 1.5 * median_std) & (column_stds > median_std / 1.5)
    if noise_floor_mask.sum() < max(5, len(column_stds) / 2):
        return True
    noise_spectrum = estimate_noise_spectrum(
        centred[:, noise_floor_mask] / column_stds[noise_floor_mask]
    )
    return noise_spectrum.contrast > constants.NOISE_EDGE_MARGIN


@memoize_stage
def compute_winsor_limits(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the limits at which each column is winsorised.

    The most extreme 0.5% of the values (at least one) are trimmed from each end, and the remaining
    range is extended by its own width on both sides.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
        NaN is ignored.

    Returns
    -------
    lower_limits, upper_limits : ndarray of shape (n_features,)
        Infinite for a column with fewer than 20 observed values or a trimmed range of 0.
    """
    observed_counts = np.isfinite(values).sum(axis=0)
    trimmed_counts = np.minimum(np.maximum(1, observed_counts // 200), len(values) - 1)
    sorted_values, column_indices = np.sort(values, axis=0), np.arange(values.shape[1])
    trimmed_minima = sorted_values[trimmed_counts, column_indices]
    trimmed_maxima = sorted_values[observed_counts - 1 - trimmed_counts, column_indices]
    has_limits = (trimmed_maxima > trimmed_minima) & (observed_counts >= 20)
    lower_limits = np.where(has_limits, 2 * trimmed_minima - trimmed_maxima, -np.inf)
    upper_limits = np.where(has_limits, 2 * trimmed_maxima - trimmed_minima, np.inf)
    return lower_limits, upper_limits
