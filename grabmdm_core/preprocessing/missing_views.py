"""Imputation of missing views from the nearest neighbours in the views that a sample has."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from grabmdm_core.errors import InputError, format_list
from grabmdm_core.numerics.distances import compute_squared_distances, split_row_blocks
from grabmdm_core.numerics.sparse_rows import ViewMatrix
from grabmdm_core.preprocessing.preparation import PreparedView, Preprocessor
from grabmdm_core.preprocessing.scaling import find_present_rows

_MEAN_SQUARED_DISTANCE = 2.0  # between two samples of a view with unit variance
_TIE_TOLERANCE = 1e-6  # squared distances closer than this are tied up to rounding


@dataclass(frozen=True)
class MissingViewImputer:
    """A nearest-neighbour imputer that gives training and new samples a point in every view.

    Attributes
    ----------
    views : sequence of PreparedView
        The training views, which supply the neighbours.
    weights : sequence of float
        Each view's weight in the neighbour search.
    """

    views: Sequence[PreparedView]
    weights: Sequence[float]

    @property
    def preprocessors(self) -> list[Preprocessor]:
        """Each view's fitted preprocessor."""
        return [view.preprocessor for view in self.views]

    def impute_fitted_points(self) -> list[np.ndarray]:
        """Return each view's training points, with the missing views imputed."""
        return self._impute_missing_views(
            [view.points for view in self.views], [view.present_mask for view in self.views]
        )

    def impute_points(self, tables: Sequence[ViewMatrix]) -> list[np.ndarray]:
        """Preprocess samples and impute the views that they lack.

        Parameters
        ----------
        tables : sequence of ViewMatrix of shape (n_samples, n_view_features)
            One per view. A row of NaN marks a sample that lacks the view.

        Returns
        -------
        list of ndarray of shape (n_samples, n_view_components)
        """
        view_points = [
            preprocessor.compute_points(table)
            for preprocessor, table in zip(self.preprocessors, tables)
        ]
        return self._impute_missing_views(view_points, list(map(find_present_rows, tables)))

    def impute_from_one_view(self, view_index: int, table: np.ndarray) -> list[np.ndarray]:
        """Preprocess one view's samples and impute all other views from it.

        Parameters
        ----------
        view_index : int
        table : ndarray of shape (n_samples, n_features)

        Returns
        -------
        list of ndarray of shape (n_samples, n_view_components)
        """
        view_points = [np.zeros((len(table), view.points.shape[1])) for view in self.views]
        present_masks = [np.zeros(len(table), bool)] * len(view_points)
        view_points[view_index] = self.preprocessors[view_index].compute_points(table)
        present_masks[view_index] = find_present_rows(table)
        return self._impute_missing_views(view_points, present_masks)

    def _impute_missing_views(
        self, view_points: list[np.ndarray], present_masks: list[np.ndarray]
    ) -> list[np.ndarray]:
        incomplete_rows = np.flatnonzero(~np.all(present_masks, axis=0))
        if not len(incomplete_rows):
            return view_points
        imputed_points = [points.copy() for points in view_points]
        distance_scales = [weight / view.variance for view, weight in zip(self.views, self.weights)]
        for block in split_row_blocks(len(incomplete_rows), len(self.views[0].points)):
            rows = incomplete_rows[block]
            joint_distances = np.zeros((len(rows), len(self.views[0].points)))
            for view, points, present_mask, distance_scale in zip(
                self.views, view_points, present_masks, distance_scales
            ):
                if present_mask[rows].any():
                    squared_distances = distance_scale * compute_squared_distances(
                        points[rows[present_mask[rows]]], view.points
                    )
                    squared_distances[:, ~view.present_mask] = (
                        _MEAN_SQUARED_DISTANCE * distance_scale * view.variance
                    )
                    joint_distances[present_mask[rows]] += squared_distances
            # Views with the same presence masks have the same neighbour weights.
            weight_cache: dict[bytes, np.ndarray] = {}
            for view, points, present_mask in zip(self.views, imputed_points, present_masks):
                cache_key = present_mask[rows].tobytes() + view.present_mask.tobytes()
                if cache_key not in weight_cache:
                    weight_cache[cache_key] = _compute_neighbour_weights(
                        joint_distances[~present_mask[rows]][:, view.present_mask]
                    )
                points[rows[~present_mask[rows]]] = (
                    weight_cache[cache_key] @ view.points[view.present_mask]
                )
        return imputed_points


def _compute_neighbour_weights(squared_distances: np.ndarray) -> np.ndarray:
    """Return weights that fall linearly to 0 at the 2√n-th neighbour, so ties weigh equally."""
    last_index = min(int(2 * np.sqrt(squared_distances.shape[1])), squared_distances.shape[1] - 1)
    cutoff = np.partition(squared_distances, last_index, axis=1)[:, [last_index]] + _TIE_TOLERANCE
    weights = np.maximum(cutoff - squared_distances, 0)
    return weights / weights.sum(axis=1, keepdims=True)


def check_view_overlap(names: Sequence[str], views: Sequence[PreparedView]) -> None:
    """Check that shared samples connect all views.

    Disconnected views would give unrelated embeddings, superimposed on each other.

    Parameters
    ----------
    names : sequence of str
        The view names.
    views : sequence of PreparedView

    Raises
    ------
    InputError
        If the views form more than one connected component.
    """
    presence = np.array([view.present_mask for view in views], float)
    component_count, component_labels = connected_components(
        presence @ presence.T > 0, directed=False
    )
    if component_count > 1:
        first_names = np.array(names)[component_labels == 0]
        other_names = np.array(names)[component_labels != 0]
        raise InputError(
            f"No sample has both {format_list(first_names)} and {format_list(other_names)}, so "
            "they cannot be combined. Check that the views use the same sample ids."
        )
