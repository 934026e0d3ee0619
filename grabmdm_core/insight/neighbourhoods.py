"""Nearest reference samples that are independent of a sample under the study design."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from grabmdm_core.numerics.distances import (
    compute_squared_distances,
    find_nearest_indices,
    select_spaced_indices,
    split_row_blocks,
)
from grabmdm_core.preprocessing.preparation import PreparedView
from grabmdm_core.progress import map_parallel
from grabmdm_core.stats.study_design import StudyDesign

# A bounded reference makes every search linear in the number of samples.
_MAX_SPACED_ROWS, _MAX_REMOTE_ROWS, _MIN_ROWS_PER_VIEW = 600, 200, 50
# The half-width of the dependent interval around a sample, as fractions of a series.
_WINDOW_FRACTION_LIMITS = (0.05, 0.1)


def select_reference_indices(views: Sequence[PreparedView]) -> np.ndarray:
    """Select evenly spaced samples, and those farthest from them, which represent rare types.

    Parameters
    ----------
    views : sequence of PreparedView

    Returns
    -------
    int ndarray of shape (n_reference_rows,)
        Ascending indices into the rows of `views`.
    """
    sample_count = len(views[0].points)
    if sample_count <= _MAX_SPACED_ROWS + _MAX_REMOTE_ROWS:
        return np.arange(sample_count)
    points = np.hstack([view.points / np.sqrt(view.variance) for view in views]).astype(np.float32)
    spaced_indices = select_spaced_indices(sample_count, _MAX_SPACED_ROWS)
    distances = compute_squared_distances(points, points[spaced_indices]).min(axis=1)
    indices = np.union1d(spaced_indices, np.argsort(-distances, kind="stable")[:_MAX_REMOTE_ROWS])
    for view in views:  # a view that few samples have needs its own
        if view.present_mask[indices].sum() < _MIN_ROWS_PER_VIEW:
            view_indices = np.flatnonzero(view.present_mask)
            view_indices = view_indices[
                select_spaced_indices(len(view_indices), _MIN_ROWS_PER_VIEW)
            ]
            indices = np.union1d(indices, view_indices)
    return indices


@dataclass(frozen=True)
class Dependence:
    """Which samples depend on each other: those whose positions differ by at most `window`.

    Attributes
    ----------
    positions : int ndarray of shape (n_samples,)
        The rank in time for a series, and otherwise a code for the subject or the set of copies.
    window : int
    """

    positions: np.ndarray
    window: int = 0

    @classmethod
    def from_design(cls, design: StudyDesign) -> "Dependence":
        """Derive the dependence from a study design.

        Parameters
        ----------
        design : StudyDesign

        Returns
        -------
        Dependence
        """
        if design.is_serial:
            limits = np.multiply(_WINDOW_FRACTION_LIMITS, len(design))
            return cls(design.time_ranks, int(np.clip(design.correlation_length, *limits)))
        subjects = design.subject_codes
        return cls(np.arange(len(design)) if subjects is None else subjects)

    def compute_mask(self, rows: np.ndarray | slice, reference_rows: np.ndarray) -> np.ndarray:
        """Compute which pairs of samples are dependent.

        Parameters
        ----------
        rows : int ndarray of shape (n_rows,) or slice
        reference_rows : int ndarray of shape (n_reference_rows,)

        Returns
        -------
        bool ndarray of shape (n_rows, n_reference_rows)
        """
        positions = self.positions[rows, None].astype(np.int32)
        differences = positions - self.positions[reference_rows].astype(np.int32)
        return np.abs(differences, out=differences) <= self.window


def select_neighbours(
    distances: np.ndarray, reference_rows: np.ndarray, neighbour_count: int
) -> np.ndarray:
    """Select the nearest reference rows, in order of distance.

    Parameters
    ----------
    distances : ndarray of shape (n_rows, n_reference_rows)
        Infinite for the pairs that cannot be neighbours.
    reference_rows : int ndarray of shape (n_reference_rows,)
    neighbour_count : int

    Returns
    -------
    int ndarray of shape (n_rows, min(neighbour_count, n_reference_rows))
        Entries of `reference_rows`, padded with −1.
    """
    indices = find_nearest_indices(distances, neighbour_count)
    nearest_distances = np.take_along_axis(distances, indices, axis=1)
    neighbours = np.where(np.isfinite(nearest_distances), reference_rows[indices], -1)
    order = np.argsort(nearest_distances, axis=1, kind="stable")
    return np.take_along_axis(neighbours, order, axis=1).astype(np.int32)


def compute_view_distances(
    points: np.ndarray,
    present_mask: np.ndarray,
    rows: np.ndarray | slice,
    reference_rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute squared distances in one view, and which pairs of samples both have it.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_components)
    present_mask : bool ndarray of shape (n_samples,)
    rows : int ndarray of shape (n_rows,) or slice
    reference_rows : int ndarray of shape (n_reference_rows,)

    Returns
    -------
    distances : float32 ndarray of shape (n_rows, n_reference_rows)
        0 where either sample lacks the view.
    pair_mask : bool ndarray of shape (n_rows, n_reference_rows)
    """
    pair_mask = present_mask[rows, None] & present_mask[reference_rows]
    distances = compute_squared_distances(
        points[rows].astype(np.float32), points[reference_rows].astype(np.float32)
    )
    distances *= pair_mask
    return distances, pair_mask


def average_distances(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Divide summed distances by the number of common views.

    Parameters
    ----------
    sums, counts : ndarray of shape (n_rows, n_reference_rows)

    Returns
    -------
    ndarray of shape (n_rows, n_reference_rows)
        Infinite where `counts` is 0.
    """
    return np.divide(sums, counts, np.full_like(sums, np.inf), where=counts > 0)


def find_cross_view_neighbours(
    view_points: Sequence[np.ndarray],
    present_masks: np.ndarray,
    predictor_mask: np.ndarray,
    reference_rows: np.ndarray,
    dependence: Dependence,
    neighbour_count: int,
) -> np.ndarray:
    """For each view, find the independent samples that are nearest in the other views.

    Parameters
    ----------
    view_points : sequence of ndarray of shape (n_samples, n_components)
    present_masks : bool ndarray of shape (n_views, n_samples)
    predictor_mask : bool ndarray of shape (n_views,)
        The views in which distances are measured; at least one.
    reference_rows : int ndarray of shape (n_reference_rows,)
        The candidates.
    dependence : Dependence
    neighbour_count : int

    Returns
    -------
    int ndarray of shape (n_views, n_samples, n_neighbours)
        As in `select_neighbours`. A sample and its neighbours have the view, and another in common.
    """

    def search_block(block: slice) -> np.ndarray:
        view_distances = {
            index: compute_view_distances(
                view_points[index], present_masks[index], block, reference_rows
            )
            for index in np.flatnonzero(predictor_mask).tolist()
        }
        is_independent = ~dependence.compute_mask(block, reference_rows)
        sums, counts = (
            np.zeros(is_independent.shape, np.float32),
            np.zeros_like(is_independent, "i1"),
        )
        for distances, pair_mask in view_distances.values():
            sums += distances
            counts += pair_mask
        neighbours = []
        for view_index, present_mask in enumerate(present_masks):
            other_sums, other_counts = sums, counts
            if view_index in view_distances:
                distances, pair_mask = view_distances[view_index]
                other_sums, other_counts = sums - distances, counts - pair_mask
            is_candidate = is_independent & present_mask[block, None] & present_mask[reference_rows]
            means = average_distances(other_sums, other_counts * is_candidate)
            neighbours.append(select_neighbours(means, reference_rows, neighbour_count))
        return np.array(neighbours)

    blocks = split_row_blocks(present_masks.shape[1], len(reference_rows) * len(view_points))
    return np.concatenate(map_parallel(search_block, blocks, "Comparing the views"), axis=1)


def compute_neighbour_medians(values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Compute the median of `values` over each set of neighbours, ignoring NaN.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_columns)
    neighbours : int ndarray of shape (n_rows, n_neighbours)
        Row indices, padded with −1.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
        NaN where no neighbour has a value.
    """
    padded_columns = np.vstack([values, np.full(values.shape[1], np.nan)]).T.astype(np.float32)
    medians = np.empty((len(neighbours), values.shape[1]))
    for block in split_row_blocks(len(neighbours), max(neighbours.shape[1] * values.shape[1], 1)):
        ordered = np.sort(padded_columns.take(neighbours[block], axis=1), axis=2)
        counts = np.sum(~np.isnan(ordered), axis=2, keepdims=True)
        middle_indices = np.concatenate([(counts - 1) // 2, counts // 2], axis=2)
        medians[block] = np.take_along_axis(ordered, middle_indices, axis=2).mean(axis=2).T
    return medians
