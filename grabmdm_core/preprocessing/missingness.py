"""Missingness patterns: sets of columns that are missing together, and which are informative.

Values below a detection limit are missing because of what the sample is, so their pattern is a
measurement. Features that one run did not measure form a pattern too, which is not. The observed
values distinguish the two.
"""

import numpy as np

from grabmdm_core import constants
from grabmdm_core.preprocessing.denoising import NoiseSpectrum, compute_principal_components

# A pattern that is independent of the values exceeds this with probability 0.1% per test.
_MIN_CENSORING_Z_SCORE = 3.0
# The skewness of a Gaussian without its lowest 2%. In a wide view, less would be significant.
_MIN_EXCESS_SKEWNESS = 0.2
# The fraction of a pattern's variance that the observed signal must explain. Runs that merely
# differ in their class proportions stay below it.
_MIN_EXPLAINED_FRACTION = 0.5


def find_informative_patterns(
    zero_filled: np.ndarray, missing_mask: np.ndarray, noise_spectrum: NoiseSpectrum
) -> np.ndarray:
    """Find the missingness patterns to retain as features.

    A pattern is retained if the view's signal components predict it, or if its columns are
    left-censored. Observed values without any signal are no evidence either way, so then all
    patterns are retained.

    Parameters
    ----------
    zero_filled : ndarray of shape (n_samples, n_features)
        The centred view, with 0 for missing values.
    missing_mask : bool ndarray of shape (n_samples, n_features)
    noise_spectrum : NoiseSpectrum
        The spectrum of `zero_filled`.

    Returns
    -------
    ndarray of shape (n_features, n_patterns)
        Orthonormal column weights.
    """
    patterns = _find_patterns(missing_mask)
    if not patterns.shape[1] or noise_spectrum.contrast <= constants.NOISE_EDGE_MARGIN:
        return patterns
    scores = missing_mask @ patterns
    scores -= scores.mean(axis=0)
    signal_count = min(
        np.count_nonzero(noise_spectrum.signal_variances), constants.IMPUTATION_COMPONENTS
    )
    predicted = _find_predicted_combinations(
        scores, zero_filled @ noise_spectrum.components[:, :signal_count]
    )
    if predicted.shape[1] == patterns.shape[1]:
        return patterns
    unpredicted = np.linalg.qr(predicted, mode="complete")[0][:, predicted.shape[1] :]
    unpredicted = unpredicted @ np.linalg.svd(scores @ unpredicted, full_matrices=False)[2].T
    censored_mask = _find_left_censored_patterns(
        zero_filled, missing_mask, patterns @ unpredicted, scores @ unpredicted
    )
    return patterns @ np.hstack([predicted, unpredicted[:, censored_mask]])


def _find_patterns(missing_mask: np.ndarray) -> np.ndarray:
    """Return the components of `missing_mask` that row and column rates do not explain."""

    def decompose_mask(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred = mask - mask.mean(axis=0)
        centred -= centred.mean(axis=1, keepdims=True)
        return compute_principal_components(centred, constants.IMPUTATION_COMPONENTS)

    rng = np.random.default_rng(0)
    null_variance = max(
        decompose_mask(rng.permuted(missing_mask, axis=axis))[0][0] for axis in (0, 1)
    )
    variances, components = decompose_mask(missing_mask)
    # A few missing values can coincide by chance, so the threshold also allows for the variance
    # that `MIN_NEIGHBOURS` samples could add.
    min_variance = constants.NOISE_EDGE_MARGIN * null_variance + constants.MIN_NEIGHBOURS / len(
        missing_mask
    )
    return components[:, variances[: components.shape[1]] > min_variance]


def _find_left_censored_patterns(
    zero_filled: np.ndarray, missing_mask: np.ndarray, patterns: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Return a mask of the patterns whose columns show either effect of a detection limit.

    First, the observed values are lower in the samples that lack more of them. The standard error
    of that covariance treats samples as independent, but not columns. Second, the lower tail is
    truncated, so these columns are more right-skewed than the others. Only this effect remains if
    a group lies entirely below the limit.
    """
    observed_mask = ~missing_mask
    observed_counts = np.maximum(observed_mask.sum(axis=0), 1)
    residuals = observed_mask * (zero_filled - zero_filled.sum(axis=0) / observed_counts)
    column_stds = np.sqrt(np.sum(residuals**2, axis=0) / observed_counts)
    residuals /= np.where(column_stds > 0, column_stds, 1)
    mean_scores = observed_mask.T @ scores / observed_counts[:, None]
    contributions = scores * (residuals @ patterns) - residuals @ (patterns * mean_scores)
    standard_errors = np.linalg.norm(contributions, axis=0)
    has_lower_values = contributions.sum(axis=0) < -_MIN_CENSORING_Z_SCORE * standard_errors
    skewness = np.sum(residuals**2 * residuals, axis=0) / observed_counts
    contrasts = patterns**2 - np.mean(patterns**2, axis=0)
    # The standard errors under permutation of the columns.
    standard_errors = skewness.std() * np.linalg.norm(contrasts, axis=0)
    has_truncated_tail = skewness @ contrasts > np.maximum(
        _MIN_CENSORING_Z_SCORE * standard_errors, _MIN_EXCESS_SKEWNESS
    )
    return has_lower_values | has_truncated_tail


def _find_predicted_combinations(scores: np.ndarray, signal_scores: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the combinations of `scores` that `signal_scores` predicts.

    They are the canonical variates whose squared correlation exceeds both
    `_MIN_EXPLAINED_FRACTION` and the largest expected by chance.
    """
    (sample_count, pattern_count), signal_count = scores.shape, signal_scores.shape[1]
    if not pattern_count or not signal_count:
        return np.zeros((pattern_count, 0))
    pattern_basis, triangle = np.linalg.qr(scores)
    signal_basis = np.linalg.qr(signal_scores - signal_scores.mean(axis=0))[0]
    variates, correlations, _ = np.linalg.svd(pattern_basis.T @ signal_basis, full_matrices=False)
    # The upper edge of Wachter's law, for the canonical correlations of independent matrices.
    angles = np.arcsin(np.sqrt(np.array([pattern_count, signal_count]) / (sample_count - 1)))
    null_fraction = np.sin(min(angles.sum(), np.pi / 2)) ** 2
    predicted_mask = correlations**2 > null_fraction + _MIN_EXPLAINED_FRACTION * (1 - null_fraction)
    return np.linalg.qr(np.linalg.solve(triangle, variates[:, predicted_mask]))[0]
