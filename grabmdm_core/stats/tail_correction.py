"""Correction of t tests for skewed or heavy-tailed errors.

A slope is a weighted sum of errors, so its skewness is theirs times the weights' sum of cubes, and
likewise for the kurtosis. A balanced comparison is unaffected. A small group, or the few switches
of a slow target in a series, give few samples most of the weight, and the slope a long tail.
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct, idct, irfft, rfft
from scipy.special import gammainc, gammaincc, ndtri
from scipy.stats import trim_mean

_MAX_CORRECTED_P_VALUE = 0.2
_MIN_SKEWNESS = 1e-3
_TRIMMED_FRACTION = 0.05  # of the columns at each end, so that a few sparse ones do not count


@dataclass(frozen=True)
class SlopeDistribution:
    """The shape of each slope's distribution under the null hypothesis.

    Attributes
    ----------
    skewness, kurtosis : ndarray of shape (n_terms, n_columns)
        The kurtosis is the excess over that of a t distribution.
    """

    skewness: np.ndarray
    kurtosis: np.ndarray

    @classmethod
    def from_independent_errors(
        cls,
        residuals: np.ndarray,
        cubes: np.ndarray,
        fourth_powers: np.ndarray,
        observed_counts: np.ndarray,
    ) -> "SlopeDistribution":
        """Combine the moments of the errors with those of their weights.

        Parameters
        ----------
        residuals : ndarray of shape (n_rows, n_columns)
            With 0 for missing values.
        cubes, fourth_powers : ndarray of shape (n_terms, n_columns)
            Sums over the weights, after scaling them to a norm of 1.
        observed_counts : ndarray of shape (n_columns,)

        Returns
        -------
        SlopeDistribution
        """
        counts = np.maximum(observed_counts, 1)
        skewness, kurtosis = _estimate_moments(residuals, counts)
        # Dividing by the estimated deviation removes the kurtosis that evenly spread weights give.
        return cls(skewness * cubes, kurtosis * (fourth_powers - 3 / counts).clip(0))

    @classmethod
    def from_series(
        cls, residuals: np.ndarray, terms: np.ndarray, whitening_gains: np.ndarray
    ) -> "SlopeDistribution":
        """Take the moments of the slopes that every circular shift of a term gives.

        Parameters
        ----------
        residuals : ndarray of shape (n_rows, n_columns)
        terms : ndarray of shape (n_rows, n_terms)
            Both in order of time, and orthogonal to the covariates.
        whitening_gains : ndarray of shape (n_rows, n_columns)
            For each cosine frequency, the factor that makes a column's errors uncorrelated.

        Returns
        -------
        SlopeDistribution
        """

        def compute_whitened_spectrum(values: np.ndarray) -> np.ndarray:
            whitened = idct(whitening_gains * dct(values, axis=0), axis=0)
            return rfft(whitened - whitened.mean(axis=0), axis=0)

        row_count, error_spectrum = len(residuals), compute_whitened_spectrum(residuals)
        moments = []
        for term in terms.T[:, :, None]:
            spectrum = error_spectrum * compute_whitened_spectrum(term).conj()
            moments.append(_estimate_moments(irfft(spectrum, row_count, axis=0), row_count))
        return cls(*np.stack(moments, axis=1))

    def correct_p_values(self, p_values: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Raise two-sided p-values to those of gamma distributions with the slopes' tails.

        Parameters
        ----------
        p_values, slopes : ndarray of shape (n_terms, n_columns)

        Returns
        -------
        ndarray of shape (n_terms, n_columns)
        """
        is_corrected = (np.abs(self.skewness) > _MIN_SKEWNESS) | (self.kurtosis > 0)
        is_corrected &= p_values < _MAX_CORRECTED_P_VALUE
        skewness = (self.skewness * np.sign(slopes))[is_corrected]
        kurtosis = self.kurtosis[is_corrected]
        z_scores = -ndtri(np.maximum(p_values[is_corrected], 1e-300) / 2)
        near_tail = _compute_tail_probabilities(z_scores, skewness, kurtosis)
        far_tail = _compute_tail_probabilities(z_scores, -skewness, kurtosis)
        corrected = p_values.copy()
        corrected[is_corrected] = near_tail + np.minimum(near_tail, far_tail)
        return np.maximum(corrected, p_values)


def _estimate_moments(
    errors: np.ndarray, counts: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's skewness and non-negative excess kurtosis, shrunk across columns."""
    squares = errors * errors
    variances = np.maximum(squares.sum(axis=0) / counts, 1e-100)
    skewness = np.einsum("ij,ij->j", squares, errors) / counts / variances**1.5
    kurtosis = np.einsum("ij,ij->j", squares, squares) / counts / variances**2
    kurtosis -= 3 * (counts - 1) / (counts + 1)  # the expectation for Gaussian errors
    skewness_errors = np.sqrt(6 / counts)
    return (
        _shrink_to_mean(skewness, skewness_errors),
        np.maximum(_shrink_to_mean(kurtosis, 2 * skewness_errors), 0),
    )


def _shrink_to_mean(estimates: np.ndarray, standard_errors: np.ndarray) -> np.ndarray:
    """Move each estimate by up to two standard errors towards the mean, or 0 if that is chance."""
    mean = trim_mean(estimates, _TRIMMED_FRACTION)
    if abs(mean) < 2 * np.mean(standard_errors) / np.sqrt(len(estimates)):
        mean = 0
    return np.clip(mean, estimates - 2 * standard_errors, estimates + 2 * standard_errors)


def _compute_tail_probabilities(
    z_scores: np.ndarray, skewness: np.ndarray, kurtosis: np.ndarray
) -> np.ndarray:
    """Return the probability above each of `z_scores`, for a variable of unit variance."""
    # A gamma distribution has kurtosis = 1.5 skewness², all of which is in one tail.
    tail_squares = (kurtosis / 1.5 + skewness * np.abs(skewness)) / 2
    tail_skewness = np.maximum(skewness, np.sign(tail_squares) * np.sqrt(np.abs(tail_squares)))
    shapes = 4 / np.maximum(np.abs(tail_skewness), _MIN_SKEWNESS) ** 2
    offsets = z_scores * np.sqrt(shapes)
    return np.where(
        tail_skewness >= 0,
        gammaincc(shapes, shapes + offsets),
        gammainc(shapes, (shapes - offsets).clip(0)),
    )
