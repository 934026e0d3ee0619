"""The prediction of each view from the others, by the median of the nearest independent samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from grabmdm_core.insight.mismatches import Mismatches, find_mismatches
from grabmdm_core.insight.neighbourhoods import (
    Dependence,
    compute_neighbour_medians,
    find_cross_view_neighbours,
)
from grabmdm_core.insight.pairing import PairingModel, choose_neighbour_count
from grabmdm_core.preprocessing.cross_view_denoising import estimate_signal_variances
from grabmdm_core.preprocessing.preparation import PreparedView
from grabmdm_core.preprocessing.view_weights import compute_view_agreement
from grabmdm_core.stats.study_design import StudyDesign


@dataclass(frozen=True)
class ViewComparison:
    """Each view's principal component scores, and their prediction from the other views.

    Attributes
    ----------
    view_points, predictions : sequence of ndarray of shape (n_samples, n_components)
        NaN where a sample lacks the view; `predictions` also where it has no other.
    neighbours : int ndarray of shape (n_views, n_samples, n_neighbours)
        The result of `find_cross_view_neighbours`.
    denoising_matrices : list of ndarray of shape (n_components, n_signal_components)
    agreeing_indices : int ndarray of shape (n_agreeing_views,)
        The views that depend on another one.
    reference_rows : int ndarray of shape (n_reference_rows,)
    """

    view_points: Sequence[np.ndarray]
    predictions: Sequence[np.ndarray]
    neighbours: np.ndarray
    denoising_matrices: list[np.ndarray]
    agreeing_indices: np.ndarray
    reference_rows: np.ndarray

    @classmethod
    def from_points(
        cls,
        views: Sequence[PreparedView],
        view_points: Sequence[np.ndarray],
        reference_rows: np.ndarray,
        dependence: Dependence,
    ) -> "ViewComparison":
        """Predict every sample in every view.

        Parameters
        ----------
        views : sequence of PreparedView
            Projected on their principal components.
        view_points : sequence of ndarray of shape (n_samples, n_components)
            The scores of all samples on those components, or NaN.
        reference_rows : int ndarray of shape (n_reference_rows,)
            The candidates for neighbours.
        dependence : Dependence

        Returns
        -------
        ViewComparison
        """
        denoising_matrices = [
            np.asarray(view.preprocessor.projection).T
            @ view.shrink_to_signal(variances).preprocessor.projection
            for view, variances in zip(views, estimate_signal_variances(views))
        ]
        is_agreeing = compute_view_agreement(views) >= 1
        neighbours = find_cross_view_neighbours(
            [
                np.nan_to_num(points) @ matrix
                for points, matrix in zip(view_points, denoising_matrices)
            ],
            np.array([~np.isnan(points[:, 0]) for points in view_points]),
            is_agreeing | ~is_agreeing.any(),
            reference_rows,
            dependence,
            choose_neighbour_count(len(reference_rows)),
        )
        return cls(
            view_points=view_points,
            predictions=list(map(compute_neighbour_medians, view_points, neighbours)),
            neighbours=neighbours,
            denoising_matrices=denoising_matrices,
            agreeing_indices=np.flatnonzero(is_agreeing),
            reference_rows=reference_rows,
        )

    def compute_r_squared(self) -> np.ndarray:
        """Return 1 − squared error / typical squared deviation, of shape (n_views, n_samples)."""
        r_squared = []
        for points, predictions in zip(self.view_points, self.predictions):
            squared_deviations = np.sum((points - np.nanmean(points, axis=0)) ** 2, axis=1)
            # The median is robust to failed rows, but can be 0 in a view with one dominant value.
            variance = np.nanmedian(squared_deviations) or np.nanmean(squared_deviations)
            r_squared.append(1 - np.sum((points - predictions) ** 2, axis=1) / variance)
        return np.array(r_squared)

    def find_mismatches(self, sound_mask: np.ndarray, design: StudyDesign) -> Mismatches | None:
        """Find the samples whose views do not belong together.

        Parameters
        ----------
        sound_mask : bool ndarray of shape (n_views, n_samples)
            False for failed entries, which count as missing and so implicate no other view.
        design : StudyDesign

        Returns
        -------
        Mismatches or None
            None if no two views predict each other.
        """
        view_points, predictions, units = [], [], design.unit_codes
        for index in self.agreeing_indices.tolist():
            points = np.where(sound_mask[index, :, None], self.view_points[index], np.nan)
            view_points.append(points @ self.denoising_matrices[index])
            predictions.append(self.predictions[index] @ self.denoising_matrices[index])
        unit_count = len(design) if units is None else len(np.unique(units))
        pairing = PairingModel.fit(
            view_points, predictions, self.reference_rows, design.distinct_mask, unit_count
        )
        if pairing is None:
            return None
        view_indices = self.agreeing_indices[pairing.view_indices].tolist()
        return find_mismatches(replace(pairing, view_indices=view_indices), design.distinct_mask)
