"""Least squares without stray values, such as typing errors."""

import numpy as np
from scipy.special import stdtrit

from grabmdm_core.stats.least_squares import (
    LeastSquaresFit,
    fit_least_squares,
    orthonormalise_columns,
)

_MIN_STRAY_RESIDUAL = 8  # in standard deviations of the other residuals
_MAX_STRAY_P_VALUE = 1e-4  # for a whole column
_MAX_STRAYS_PER_COLUMN = 3


def fit_without_strays(
    values: np.ndarray, nuisance: np.ndarray, target: np.ndarray, is_checked: np.ndarray
) -> LeastSquaresFit:
    """Set each value with an extreme studentised residual to NaN, and fit the others.

    Parameters
    ----------
    values, nuisance, target : ndarray
        As in `fit_least_squares`. `values` is modified in place.
    is_checked : bool ndarray of shape (n_columns,)
        The columns that may have strays.

    Returns
    -------
    LeastSquaresFit
    """
    predictors = nuisance, target
    fit = current_fit = fit_least_squares(values, *predictors)
    leverages = np.sum(orthonormalise_columns(np.hstack(predictors))[0] ** 2, axis=1)
    inflations = 1 / np.maximum(1 - leverages, 1e-6)[:, None]
    columns, has_strays = np.arange(values.shape[1]), False
    is_candidate = is_checked
    for _ in range(_MAX_STRAYS_PER_COLUMN):
        degrees = np.maximum(current_fit.residual_degrees - 1, 1)
        unique_degrees, inverse = np.unique(degrees, return_inverse=True)
        limits = -stdtrit(unique_degrees, _MAX_STRAY_P_VALUE / (2 * len(values)))[inverse]
        limits = np.maximum(limits, _MIN_STRAY_RESIDUAL) ** 2
        min_reductions = current_fit.residual_squares * limits / (limits + degrees)
        # Missing values raise the leverages, so this only selects the values worth a refit.
        reductions = current_fit.residuals**2 * inflations
        is_candidate = is_candidate & (reductions.max(axis=0) > 0.8 * min_reductions)
        is_candidate &= current_fit.residual_degrees > 2
        if not is_candidate.any():
            break
        rows, columns = reductions[:, is_candidate].argmax(axis=0), columns[is_candidate]
        max_squares = (current_fit.residual_squares - min_reductions)[is_candidate]
        reduced_values = values[:, columns]
        reduced_values[rows, np.arange(len(rows))] = np.nan
        current_fit = fit_least_squares(reduced_values, *predictors)
        squares = current_fit.residual_squares
        is_candidate = (squares < max_squares) & (squares > 0)
        values[rows[is_candidate], columns[is_candidate]] = np.nan
        has_strays |= bool(is_candidate.any())
    return fit_least_squares(values, *predictors) if has_strays else fit
