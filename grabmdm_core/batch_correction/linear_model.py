"""Additive linear models of batch columns: design matrices and least squares with NaN."""

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from scipy.linalg import cho_factor, cho_solve

from grabmdm_core.batch_correction.columns import EffectKind
from grabmdm_core.preprocessing.scaling import compute_winsor_limits, find_present_rows

_MAX_SPLINE_DEGREES_OF_FREEDOM = 5
_VALUES_PER_DEGREE_OF_FREEDOM = 10
_RIDGE = 1e-3  # makes nested columns solvable
_IMPUTATION_ITERATION_COUNT = 10


def count_spline_degrees_of_freedom(distinct_count: int) -> int:
    """Return one per 10 distinct values, from 1 (a line) to 5 (a cubic with two interior knots).

    Parameters
    ----------
    distinct_count : int

    Returns
    -------
    int
    """
    return min(
        max(distinct_count // _VALUES_PER_DEGREE_OF_FREEDOM, 1), _MAX_SPLINE_DEGREES_OF_FREEDOM
    )


def build_spline_basis(training_values: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Evaluate a centred B-spline basis with knots at the quantiles of `training_values`.

    Parameters
    ----------
    training_values : ndarray of shape (n_training_samples,)
    values : ndarray of shape (n_samples,)
        Within the range of `training_values`.

    Returns
    -------
    ndarray of shape (n_samples, degrees_of_freedom + 1)
    """
    distinct_values = np.unique(training_values)
    degrees_of_freedom = count_spline_degrees_of_freedom(len(distinct_values))
    degree = min(degrees_of_freedom, 3)
    breakpoints = np.quantile(distinct_values, np.linspace(0, 1, degrees_of_freedom - degree + 2))
    knots = np.pad(breakpoints, degree, mode="edge")
    spline = BSpline(knots, np.eye(degrees_of_freedom + 1), degree)
    return spline(values) - spline(training_values).mean(axis=0)


def build_design_matrix(values: pd.Series, kind: EffectKind) -> np.ndarray:
    """Build the centred regressors of one column: a spline basis, or level indicators.

    Parameters
    ----------
    values : Series of shape (n_samples,)
    kind : {"drift", "batches", "subjects"}

    Returns
    -------
    ndarray of shape (n_samples, n_regressors)
        0 where the value is missing.
    """
    observed_mask, observed_values = values.notna().to_numpy(), values.dropna()
    if kind == "drift":
        numbers = observed_values.to_numpy(float)
        regressors = build_spline_basis(numbers, numbers)
    else:
        regressors = pd.get_dummies(observed_values, dtype=float).to_numpy()
    design = np.zeros((len(values), regressors.shape[1]))
    design[observed_mask] = regressors - regressors.mean(axis=0)
    return design


def solve_least_squares(design: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Regress each winsorised feature on `design` and an intercept.

    Parameters
    ----------
    design : ndarray of shape (n_samples, n_regressors)
    table : ndarray of shape (n_samples, n_features)
        Rows of NaN are ignored. Other NaN are imputed by the model, iteratively.

    Returns
    -------
    ndarray of shape (n_regressors, n_features)
    """
    present_mask = find_present_rows(table)
    if not present_mask.any():
        return np.zeros((design.shape[1], table.shape[1]))
    design, table = design[present_mask], table[present_mask]
    design = design - design.mean(axis=0)
    table = np.clip(table, *compute_winsor_limits(table))
    missing_mask = np.isnan(table)
    means = np.nansum(table, axis=0) / np.maximum(np.sum(~missing_mask, axis=0), 1)
    centred = np.nan_to_num(table - means)
    factor = cho_factor(design.T @ design + _RIDGE * np.eye(design.shape[1]))
    coefficients = cho_solve(factor, design.T @ centred)
    if missing_mask.any():
        for _ in range(_IMPUTATION_ITERATION_COUNT):
            centred = np.where(missing_mask, centred.mean(axis=0) + design @ coefficients, centred)
            coefficients = cho_solve(factor, design.T @ centred)
    return coefficients


def subtract_other_effects(
    table: np.ndarray, retained_design: np.ndarray, other_design: np.ndarray
) -> np.ndarray:
    """Fit both designs jointly, and subtract the part of `other_design`.

    Parameters
    ----------
    table : ndarray of shape (n_samples, n_features)
    retained_design, other_design : ndarray of shape (n_samples, n_regressors)

    Returns
    -------
    ndarray of shape (n_samples, n_features)
    """
    coefficients = solve_least_squares(np.hstack([retained_design, other_design]), table)
    return table - other_design @ coefficients[retained_design.shape[1] :]
