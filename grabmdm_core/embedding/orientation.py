"""Deterministic signs and rotations of the eigenvectors, derived from the data's features."""

from collections.abc import Sequence

import numpy as np

from grabmdm_core.numerics.magnitudes import compute_row_norms


def _compute_reference_correlations(features: Sequence[np.ndarray], axes: np.ndarray) -> np.ndarray:
    """Return the covariances of `axes` with each standardised feature and each view's row norms."""
    row_norms = [compute_row_norms(view)[:, None] for view in features]
    covariances = []
    for columns in (*features, *row_norms):
        means = columns.mean(axis=0)
        centred = columns - means
        column_stds = compute_row_norms(centred.T) / np.sqrt(len(columns))
        column_stds[column_stds <= 1e-9 * np.abs(means)] = np.inf  # constant columns
        covariances.append(centred.T @ axes / column_stds[:, None])
    return np.vstack(covariances) / len(axes)


def compute_orientation(
    eigenvalues: np.ndarray, axes: np.ndarray, features: Sequence[np.ndarray]
) -> np.ndarray:
    """Compute the orthogonal matrix that makes each axis increase with its correlated features.

    An axis takes the sign of its sum of cubed correlations, which is smooth in the data and
    invariant to the order of rows and columns. Axes with equal eigenvalues are defined only up to
    a rotation, so they are first aligned with the features.

    Parameters
    ----------
    eigenvalues : ndarray of shape (n_eigenvalues,)
        Descending, with n_eigenvalues ≥ n_axes.
    axes : ndarray of shape (n_samples, n_axes)
        The eigenvectors, averaged over the views.
    features : sequence of ndarray of shape (n_samples, n_view_features)
        The centred features of each view.

    Returns
    -------
    ndarray of shape (n_axes, n_axes)
        The oriented axes are `axes` times this matrix.
    """
    axis_count = axes.shape[1]
    correlations = _compute_reference_correlations(features, axes)
    rotation = np.eye(axis_count)
    is_distinct = -np.diff(eigenvalues[:axis_count]) > 1e-9 * np.abs(eigenvalues[1:axis_count])
    for tied_indices in np.split(np.arange(axis_count), np.flatnonzero(is_distinct) + 1):
        if len(tied_indices) > 1:
            tied_correlations = correlations[:, tied_indices]
            basis = np.linalg.eigh(tied_correlations.T @ tied_correlations)[1]
            rotation[np.ix_(tied_indices, tied_indices)] = basis[:, ::-1]
    return rotation * np.where(np.sum((correlations @ rotation) ** 3, axis=0) < 0, -1, 1)
