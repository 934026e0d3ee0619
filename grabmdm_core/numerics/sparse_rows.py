"""Large sparse views, read as dense row blocks, and highly variable feature selection."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from grabmdm_core import constants
from grabmdm_core.errors import InputError
from grabmdm_core.numerics.magnitudes import MAX_MAGNITUDE, check_min_range

_BLOCK_ROW_COUNT = 2000


@dataclass(frozen=True)
class SparseRows:
    """A sparse view whose indexing returns dense rows, all NaN for samples that lack the view.

    Attributes
    ----------
    matrix : csr_array of shape (n_samples, n_features)
    present_mask : bool ndarray of shape (n_samples,)
        True for the samples that have this view.
    """

    matrix: sparse.csr_array
    present_mask: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """The tuple (n_samples, n_features)."""
        return self.matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        dense = self.matrix[rows].astype(float).toarray()
        dense[~self.present_mask[rows]] = np.nan
        return dense


ViewMatrix = np.ndarray | SparseRows


def select_columns(values: np.ndarray, column_mask: np.ndarray) -> np.ndarray:
    """Return a row-major copy of `values[:, column_mask]`, several times faster than indexing.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
    column_mask : bool ndarray of shape (n_features,)

    Returns
    -------
    ndarray of shape (n_samples, n_selected)
    """
    return values.copy() if column_mask.all() else values.compress(column_mask, axis=1)


def is_large_sparse(values: Any) -> bool:
    """Return whether `values` is sparse and its dense size exceeds `MAX_DENSE_VALUES`.

    Parameters
    ----------
    values : object

    Returns
    -------
    bool
    """
    return (
        sparse.issparse(values) and np.prod(values.shape, dtype=float) > constants.MAX_DENSE_VALUES
    )


def select_variable_features(name: str, matrix: sparse.csr_array) -> np.ndarray:
    """Select up to `VARIABLE_FEATURE_COUNT` features with the highest variance for their mean.

    A non-negative matrix is first normalised by its row sums and log-transformed. Any other is
    ranked by variance alone.

    Parameters
    ----------
    name : str
        The view's name in error messages.
    matrix : csr_array of shape (n_samples, n_features)

    Returns
    -------
    int ndarray of shape (n_selected,)
        Column indices in ascending order.

    Raises
    ------
    InputError
        If a value is not finite, or the magnitudes are outside the supported range.
    """
    if not np.isfinite(matrix.data).all():
        raise InputError(
            f"{name} is sparse and has missing or infinite values. Store them as zeros."
        )
    minimum, maximum = float(matrix.data.min(initial=0)), float(matrix.data.max(initial=0))
    if (magnitude := max(maximum, -minimum)) > MAX_MAGNITUDE:
        raise InputError(
            f"{name} has absolute values above {MAX_MAGNITUDE:g}, up to {magnitude:g}. Rescale it."
        )
    check_min_range(name, minimum, maximum)
    sample_count, feature_count = matrix.shape
    if feature_count <= constants.VARIABLE_FEATURE_COUNT:
        return np.arange(feature_count)
    row_sums, is_non_negative = matrix.sum(axis=1), minimum >= 0
    depth_factors = np.median(row_sums) / np.maximum(row_sums, 1e-300)
    column_sums, column_square_sums = np.zeros((2, feature_count))
    for start in range(0, sample_count, _BLOCK_ROW_COUNT):
        block = matrix[start : start + _BLOCK_ROW_COUNT]
        values = block.data.astype(float)
        if is_non_negative:
            value_factors = np.repeat(
                depth_factors[start : start + _BLOCK_ROW_COUNT], np.diff(block.indptr)
            )
            values = np.log1p(values * value_factors)
        column_sums += np.bincount(block.indices, values, feature_count)
        column_square_sums += np.bincount(block.indices, values**2, feature_count)
    variances = column_square_sums / sample_count - (column_sums / sample_count) ** 2
    # Variance alone favours abundant genes, and variance over mean rarely detected ones.
    scores = variances**2 / np.maximum(column_sums, 1e-300) if is_non_negative else variances
    return np.sort(np.argsort(-scores, kind="stable")[: constants.VARIABLE_FEATURE_COUNT])
