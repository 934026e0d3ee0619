"""Linear association: R² and its F test."""

import numpy as np
from scipy.linalg import orth
from scipy.special import betaincc, ndtri
from scipy.stats import rankdata

SIGNIFICANCE_LEVEL = 0.05  # the conventional p-value threshold
# Stricter for headlines: a user asks many questions, and each can give a false positive.
HEADLINE_SIGNIFICANCE_LEVEL = 0.025


def compute_normal_scores(columns: np.ndarray) -> np.ndarray:
    """Replace each column's ranks by Gaussian quantiles, so tests assume no distribution.

    Parameters
    ----------
    columns : ndarray of shape (n_samples, n_columns)

    Returns
    -------
    ndarray of shape (n_samples, n_columns)
    """
    return ndtri((rankdata(columns, axis=0) - 0.5) / len(columns))


def build_centred_basis(columns: np.ndarray) -> np.ndarray:
    """Build an orthonormal basis of the span of the centred columns.

    Parameters
    ----------
    columns : ndarray of shape (n_samples, n_columns)

    Returns
    -------
    ndarray of shape (n_samples, rank)
        The rank is 0 if all columns are constant.
    """
    centred = columns - columns.mean(axis=0)
    if np.abs(centred).max(initial=0) <= 1e-12 * np.abs(columns).max(initial=0):
        return np.zeros((len(columns), 0))
    return orth(centred, rcond=1e-8)


def compute_r_squared(centred: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Compute the fraction of each column's variance that `basis` explains.

    Parameters
    ----------
    centred : ndarray of shape (n_samples, n_columns)
        Centred response columns.
    basis : ndarray of shape (n_samples, rank)
        Orthonormal predictors, from `build_centred_basis`.

    Returns
    -------
    ndarray of shape (n_columns,)
    """
    total_squares = np.einsum("ij,ij->j", centred, centred)
    return np.minimum(
        np.sum((basis.T @ centred) ** 2, axis=0) / np.maximum(total_squares, 1e-300), 1
    )


def compute_f_test_p_values(
    r_squared: np.ndarray, predictor_count: int, sample_size: np.ndarray | float
) -> np.ndarray:
    """Compute the p-value of the F test of each R².

    Parameters
    ----------
    r_squared : ndarray of shape (n_columns,)
    predictor_count : int
    sample_size : float or ndarray of shape (n_columns,)
        The effective number of independent samples.

    Returns
    -------
    ndarray of shape (n_columns,)
        1 where there are no predictors or no residual degrees of freedom.
    """
    residual_degrees = np.broadcast_to(sample_size - 1 - predictor_count, r_squared.shape)
    if not predictor_count:
        return np.ones(r_squared.shape)
    return np.where(
        residual_degrees > 0,
        betaincc(predictor_count / 2, np.maximum(residual_degrees, 1e-9) / 2, r_squared),
        1,
    )
