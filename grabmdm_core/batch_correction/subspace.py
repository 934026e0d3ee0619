"""The leading principal subspace of the concatenated views, where latent classes are fitted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from grabmdm_core.errors import InputError
from grabmdm_core.preprocessing.denoising import compute_principal_components
from grabmdm_core.preprocessing.preparation import Preprocessor, prepare_by_kind
from grabmdm_core.preprocessing.scaling import find_present_rows, find_varying_columns

_MAX_COMPONENTS = 10
_RELATIVE_RIDGE = 0.01  # times the mean variance


@dataclass(frozen=True)
class JointSubspace:
    """A callable that projects transformed views to an array of shape (n_samples, n_components).

    Attributes
    ----------
    preprocessors : sequence of Preprocessor or None
        None for a view that does not vary within batches.
    covariance : ndarray of shape (n_joint_features, n_joint_features)
        The covariance of the concatenated views.
    components : ndarray of shape (n_joint_features, n_components)
    """

    preprocessors: Sequence[Preprocessor | None]
    covariance: np.ndarray
    components: np.ndarray

    @classmethod
    def fit(cls, tables: Sequence[np.ndarray]) -> "JointSubspace":
        """Preprocess each view, and fit a PCA of the concatenated views.

        Parameters
        ----------
        tables : sequence of ndarray of shape (n_samples, n_view_features)
            Transformed views, centred within each batch.

        Returns
        -------
        JointSubspace

        Raises
        ------
        InputError
            If no view varies within batches.
        """
        preprocessors = [
            prepare_by_kind(table, transformed=True).standalone_view.preprocessor
            if find_varying_columns(table).any()
            else None
            for table in tables
        ]
        if not any(preprocessors):
            raise InputError("The samples differ by their batch alone, so nothing would be left.")
        joint_points, observed_mask = _concatenate_views(preprocessors, tables)
        covariance = (
            joint_points.T
            @ joint_points
            / np.maximum(observed_mask.T @ observed_mask.astype(float), 1)
        )
        imputed = _impute_missing_views(joint_points, observed_mask, covariance)
        components = compute_principal_components(imputed, _MAX_COMPONENTS)[1]
        return cls(preprocessors=preprocessors, covariance=covariance, components=components)

    def __call__(self, tables: Sequence[np.ndarray]) -> np.ndarray:
        joint_points, observed_mask = _concatenate_views(self.preprocessors, tables)
        return _impute_missing_views(joint_points, observed_mask, self.covariance) @ self.components


def _concatenate_views(
    preprocessors: Sequence[Preprocessor | None], tables: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated views and a mask of observed values. Missing views are 0."""
    points_and_masks = [
        (preprocessor.compute_points(table), find_present_rows(table))
        for preprocessor, table in zip(preprocessors, tables)
        if preprocessor
    ]
    observed_masks = [
        np.broadcast_to(present_mask[:, None], points.shape)
        for points, present_mask in points_and_masks
    ]
    return np.hstack([points for points, _ in points_and_masks]), np.hstack(observed_masks)


def _impute_missing_views(
    joint_points: np.ndarray, observed_mask: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """Impute missing views in place by ridge regression: zeros would match no class."""
    ridge = _RELATIVE_RIDGE * covariance.diagonal().mean()
    is_incomplete = observed_mask.any(axis=1) & ~observed_mask.all(axis=1)
    for pattern in np.unique(observed_mask[is_incomplete], axis=0):
        row_mask = (observed_mask == pattern).all(axis=1)
        observed_covariance = covariance[np.ix_(pattern, pattern)] + ridge * np.eye(pattern.sum())
        coefficients = np.linalg.solve(observed_covariance, covariance[np.ix_(pattern, ~pattern)])
        joint_points[np.ix_(row_mask, ~pattern)] = (
            joint_points[np.ix_(row_mask, pattern)] @ coefficients
        )
    return joint_points
