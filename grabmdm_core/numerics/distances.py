"""Squared Euclidean distances and their quantiles, row blocking, and subsampling."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist, squareform

_MAX_ARGMIN_PASSES = 16  # `argpartition` costs as much as about 30 passes of `argmin`
_BLOCK_VALUE_COUNT = 500_000  # values per row block, so that a block fits in the CPU cache


def compute_squared_distances(
    row_points: np.ndarray, column_points: np.ndarray | None = None
) -> np.ndarray:
    """Compute |x − y|² for each pair of points with one matrix product.

    Points far from the origin lose precision through cancellation.

    Parameters
    ----------
    row_points : ndarray of shape (n_rows, n_features)
    column_points : ndarray of shape (n_columns, n_features) or None, default=None
        If None, `row_points` is used and the diagonal is exactly 0.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
    """
    other_points = row_points if column_points is None else column_points
    left = np.column_stack(
        [row_points, _compute_squared_norms(row_points), np.ones(len(row_points), row_points.dtype)]
    )
    right = np.column_stack(
        [
            -2 * other_points,
            np.ones(len(other_points), other_points.dtype),
            _compute_squared_norms(other_points),
        ]
    )
    squared_distances = left @ right.T
    np.clip(squared_distances, 0, np.inf, out=squared_distances)  # faster than np.maximum
    if column_points is None:
        np.fill_diagonal(squared_distances, 0)
    return squared_distances


def compute_precise_squared_distances(
    row_points: np.ndarray, column_points: np.ndarray | None = None
) -> np.ndarray:
    """Compute squared distances, without cancellation if there are at most 4 features.

    In so few dimensions, direct differences are as fast as the matrix product and keep small
    distances exact. Wider inputs use `compute_squared_distances`.

    Parameters
    ----------
    row_points : ndarray of shape (n_rows, n_features)
    column_points : ndarray of shape (n_columns, n_features) or None, default=None
        If None, `row_points` is used.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
    """
    if row_points.shape[1] > 4:
        return compute_squared_distances(row_points, column_points)
    return cdist(row_points, row_points if column_points is None else column_points, "sqeuclidean")


def compute_condensed_distances(points: np.ndarray) -> np.ndarray:
    """Compute what `scipy.spatial.distance.pdist` does, several times faster on wide points.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
        Near the origin, as for `compute_squared_distances`.

    Returns
    -------
    ndarray of shape (n_samples * (n_samples − 1) / 2,)
    """
    distances = squareform(compute_squared_distances(points), checks=False)
    return np.sqrt(distances, out=distances)


def _compute_squared_norms(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)


def sort_distinct_pair_distances(squared_distances: np.ndarray) -> np.ndarray:
    """Sort the squared distances of all unordered pairs, excluding pairs of duplicate rows.

    Parameters
    ----------
    squared_distances : ndarray of shape (n_samples, n_samples)

    Returns
    -------
    ndarray of shape (n_pairs,)
        In ascending order.
    """
    pair_distances = np.sort(
        np.concatenate([row[:index] for index, row in enumerate(squared_distances)])
    )
    return pair_distances[
        np.searchsorted(pair_distances, 1e-13 * pair_distances.mean(), side="right") :
    ]


def compute_sorted_quantiles(
    sorted_values: np.ndarray, fractions: Sequence[float] | np.ndarray
) -> np.ndarray:
    """Compute linearly interpolated quantiles of sorted values.

    Parameters
    ----------
    sorted_values : ndarray of shape (n_values,)
        In ascending order.
    fractions : array-like of shape (n_quantiles,)
        Between 0 and 1.

    Returns
    -------
    ndarray of shape (n_quantiles,)
    """
    positions = np.asarray(fractions) * (len(sorted_values) - 1)
    lower_values = sorted_values[np.floor(positions).astype(int)]
    upper_values = sorted_values[np.ceil(positions).astype(int)]
    return lower_values + (upper_values - lower_values) * (positions % 1)


def find_nearest_indices(squared_distances: np.ndarray, neighbour_count: int) -> np.ndarray:
    """Find the column indices of the smallest distances in each row.

    Parameters
    ----------
    squared_distances : ndarray of shape (n_rows, n_columns)
    neighbour_count : int
        Limited to `n_columns`.

    Returns
    -------
    int ndarray of shape (n_rows, neighbour_count)
        Unordered within each row.
    """
    neighbour_count = min(neighbour_count, squared_distances.shape[1])
    if neighbour_count > _MAX_ARGMIN_PASSES:
        indices = np.argpartition(squared_distances, neighbour_count - 1, axis=1)
        return indices[:, :neighbour_count].copy()
    # Infinity marks the selected entries, so infinite distances become the largest finite value.
    remaining = np.fmin(squared_distances, np.finfo(squared_distances.dtype).max)
    indices, rows = np.empty((len(remaining), neighbour_count), int), np.arange(len(remaining))
    for rank in range(neighbour_count):
        indices[:, rank] = remaining.argmin(axis=1)
        remaining[rows, indices[:, rank]] = np.inf
    return indices


def split_row_blocks(row_count: int, column_count: int) -> list[slice]:
    """Split the rows of a matrix into consecutive blocks that fit in the CPU cache.

    Parameters
    ----------
    row_count : int
    column_count : int

    Returns
    -------
    list of slice
    """
    block_size = max(16, _BLOCK_VALUE_COUNT // column_count)
    return [
        slice(start, min(start + block_size, row_count))
        for start in range(0, row_count, block_size)
    ]


def oversample_rare_classes(
    subsample_rows: np.ndarray, class_codes: np.ndarray, min_class_size: int
) -> np.ndarray:
    """Drop the unlabelled rows of a subsample, and add rows of under-represented classes.

    Parameters
    ----------
    subsample_rows : int ndarray of shape (n_subsample,)
    class_codes : int ndarray of shape (n_samples,)
        −1 marks an unlabelled sample.
    min_class_size : int
        A class with fewer rows in the subsample gets up to this many evenly spaced rows.

    Returns
    -------
    int ndarray of shape (n_selected,)
        Sorted unique row indices.
    """
    row_groups = [subsample_rows[class_codes[subsample_rows] >= 0]]
    for code in np.unique(class_codes[class_codes >= 0]):
        if np.sum(class_codes[subsample_rows] == code) < min_class_size:
            class_rows = np.flatnonzero(class_codes == code)
            row_groups.append(class_rows[select_spaced_indices(len(class_rows), min_class_size)])
    return np.unique(np.concatenate(row_groups))


def select_spaced_indices(total_count: int, max_count: int) -> np.ndarray:
    """Select at most `max_count` evenly spaced indices from `range(total_count)`.

    Parameters
    ----------
    total_count : int
    max_count : int

    Returns
    -------
    int ndarray of shape (min(total_count, max_count),)
        In ascending order.
    """
    selected_count = min(total_count, max_count)
    return ((np.arange(selected_count) + 0.5) * total_count / selected_count).astype(int)
