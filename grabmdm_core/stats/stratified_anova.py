"""F tests of a few columns against a predictor, in the error strata of a study design.

As in a split-plot analysis, subjects give two strata: their means, and the contrasts within them.
Contrasts are coefficients of the discrete cosine transform, which are nearly uncorrelated in a
stationary series. Where samples are ordered in time, they are divided by their fitted spectrum.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.special import fdtri, ncfdtrinc

from grabmdm_core.stats.association import compute_f_test_p_values, compute_r_squared
from grabmdm_core.stats.study_design import StudyDesign

_POWER = 0.8
# The grid on which the spectrum of an AR(1) process plus white noise is fitted.
_AUTOCORRELATIONS = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995)
_AUTOREGRESSIVE_FRACTIONS = (0.0, 0.1, 0.25, 0.5, 0.7, 0.85, 0.95, 0.99, 1.0)


class AnovaResult(NamedTuple):
    """The result of `compute_stratified_anova`.

    Attributes
    ----------
    p_values : ndarray of shape (n_columns,)
    detectable_r_squared : ndarray of shape (n_columns,)
        The fraction of variance at which the test has 80% power. NaN if the conditions determine
        the predictor.
    """

    p_values: np.ndarray
    detectable_r_squared: np.ndarray


class _Stratum(NamedTuple):
    """Transformed rows. `frequencies` is None if they are exchangeable."""

    values: np.ndarray
    frequencies: np.ndarray | None = None


def compute_stratified_anova(
    columns: np.ndarray,
    basis: np.ndarray,
    conditions: np.ndarray,
    design: StudyDesign,
    significance_level: float,
) -> AnovaResult:
    """Test each column against `basis`, conditional on `conditions`.

    The strata in which `basis` varies are combined by Bonferroni's rule.

    Parameters
    ----------
    columns : ndarray of shape (n_samples, n_columns)
    basis, conditions : ndarray of shape (n_samples, n_predictors) and (n_samples, n_conditions)
        Centred and orthonormal.
    design : StudyDesign
        Without copies.
    significance_level : float
        The level to which `detectable_r_squared` refers.

    Returns
    -------
    AnovaResult
    """
    sample_count, column_count = columns.shape
    intercept = np.full((sample_count, 1), sample_count**-0.5)
    columns = columns / np.maximum(columns.std(axis=0), 1e-300)
    results = []
    for values, frequencies in _split_strata(
        np.hstack([columns, basis, conditions, intercept]), design
    ):
        responses, predictors = values[:, :column_count], values[:, column_count:]
        blocks = [(responses, predictors)]
        if frequencies is not None:
            residuals = _remove_span(
                responses, _compute_span_basis(predictors[:, basis.shape[1] :])
            )
            weights = _fit_spectra(residuals, frequencies) ** -0.5
            blocks = [
                (responses[:, [index]] * weights[:, [index]], predictors * weights[:, [index]])
                for index in range(column_count)
            ]
        result = np.hstack(
            [_run_f_test(*block, basis.shape[1], significance_level) for block in blocks]
        )
        if not np.isnan(result).all():
            results.append(result)
    if not results:
        return AnovaResult(np.ones(column_count), np.full(column_count, np.nan))
    p_values, effect_squares = np.fmin.reduce(results)
    return AnovaResult(
        np.fmin(p_values * len(results), 1), effect_squares / (effect_squares + sample_count)
    )


def _split_strata(values: np.ndarray, design: StudyDesign) -> list[_Stratum]:
    subjects = design.subject_codes
    if design.is_serial:
        coefficients = dct(values[np.argsort(design.time_ranks)], norm="ortho", axis=0)
        return [_Stratum(coefficients[1:], np.pi * np.arange(1, len(values)) / len(values))]
    if subjects is None:
        return [_Stratum(values)]
    order = np.lexsort([design.time_ranks, subjects])
    row_sizes = np.bincount(subjects)[subjects[order]]
    means, contrasts, frequencies = [], [], []
    for size in np.unique(row_sizes):
        blocks = values[order[row_sizes == size]].reshape(-1, size, values.shape[1])
        means.append(blocks.mean(axis=1))
        contrasts.append(dct(blocks, norm="ortho", axis=1)[:, 1:].reshape(-1, values.shape[1]))
        frequencies.append(np.tile(np.pi * np.arange(1, size) / size, len(blocks)))
    # The label may be the time, and then the design has none: row order stands in for it.
    return [_Stratum(np.vstack(means)), _Stratum(np.vstack(contrasts), np.concatenate(frequencies))]


def _fit_spectra(coefficients: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return each coefficient's relative variance, by Whittle's likelihood for each column."""
    correlations, fractions = (
        grid.reshape(-1, 1) for grid in np.meshgrid(_AUTOCORRELATIONS, _AUTOREGRESSIVE_FRACTIONS)
    )
    spectra = (1 - fractions) + fractions * (1 - correlations**2) / (
        1 - 2 * correlations * np.cos(frequencies) + correlations**2
    )
    deviances = np.log(np.maximum((1 / spectra) @ coefficients**2, 1e-300))
    deviances += np.log(spectra).mean(axis=1, keepdims=True)
    return spectra[deviances.argmin(axis=0)].T


def _compute_span_basis(columns: np.ndarray) -> np.ndarray:
    """Return a basis of the span. The tolerance is absolute, as the inputs had unit norms."""
    left_vectors, singular_values, _ = np.linalg.svd(columns, full_matrices=False)
    return left_vectors[:, singular_values > 1e-7]


def _remove_span(columns: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return columns - basis @ (basis.T @ columns)


def _run_f_test(
    responses: np.ndarray, predictors: np.ndarray, tested_count: int, significance_level: float
) -> np.ndarray:
    """Test the first `tested_count` predictors, conditional on the others.

    Return two rows: the p-values, and the detectable sums of squares of an effect.
    """
    conditions = _compute_span_basis(predictors[:, tested_count:])
    tested = _remove_span(predictors[:, :tested_count], conditions)
    basis, residuals = _compute_span_basis(tested), _remove_span(responses, conditions)
    rank, residual_degrees = basis.shape[1], len(responses) - conditions.shape[1]
    if not 0 < rank < residual_degrees:
        return np.full((2, responses.shape[1]), np.nan)
    variances = np.sum(residuals**2, axis=0) / residual_degrees
    r_squared = np.where(variances > 1e-18, compute_r_squared(residuals, basis), 0)
    critical_value = fdtri(rank, residual_degrees - rank, 1 - significance_level)
    noncentrality = ncfdtrinc(rank, residual_degrees - rank, 1 - _POWER, critical_value)
    return np.array(
        [
            compute_f_test_p_values(r_squared, rank, residual_degrees + 1),
            noncentrality * variances * rank / np.sum(tested**2),
        ]
    )
