"""Cross-view denoising: signal estimation and local noise whitening with the other views."""

from collections.abc import Sequence

import numpy as np

from grabmdm_core import constants
from grabmdm_core.cache import memoize_stage
from grabmdm_core.numerics.distances import compute_squared_distances, find_nearest_indices
from grabmdm_core.preprocessing.denoising import compute_principal_components
from grabmdm_core.preprocessing.missing_views import MissingViewImputer
from grabmdm_core.preprocessing.preparation import PreparedView
from grabmdm_core.preprocessing.view_weights import compute_view_agreement

_MAX_PREDICTOR_VIEWS = 8  # predictor views per target view; more add little at a fast-growing cost


def compute_joint_points(
    view_points: Sequence[np.ndarray], weights: Sequence[float] | np.ndarray
) -> np.ndarray:
    """Concatenate the views, each scaled so that its total variance equals its weight.

    Parameters
    ----------
    view_points : sequence of ndarray of shape (n_samples, n_view_features)
    weights : array-like of shape (n_views,)
        Views with weight 0 are omitted.

    Returns
    -------
    ndarray of shape (n_samples, n_joint_features)
        Centred.
    """
    joint_points = np.hstack(
        [
            points * np.sqrt(weight / points.var(axis=0).sum())
            for points, weight in zip(view_points, weights)
            if weight
        ]
    )
    return joint_points - joint_points.mean(axis=0)


@memoize_stage
def estimate_signal_variances(
    views: Sequence[PreparedView], predictor_mask: Sequence[bool] | None = None
) -> list[np.ndarray]:
    """Estimate the signal variance of each view's leading principal components.

    A component below its view's noise edge counts as signal to the extent that the other views
    predict it. This retains weak components, and those of a view whose input was already whitened.

    Parameters
    ----------
    views : sequence of PreparedView
    predictor_mask : sequence of bool or None, default=None
        The views that may predict the others. None means all.

    Returns
    -------
    list of ndarray of shape (n_components,)
        One array per view, empty if the view has no noise spectrum.
    """
    view_signals, agreement_order = [], np.argsort(-compute_view_agreement(views), kind="stable")
    for view_index, view in enumerate(views):
        signal_variances = (
            np.zeros(0) if view.noise_spectrum is None else view.noise_spectrum.signal_variances
        )
        predictor_points = [
            views[other_index].points
            for other_index in agreement_order
            if other_index != view_index and (predictor_mask is None or predictor_mask[other_index])
        ][:_MAX_PREDICTOR_VIEWS]
        if view.preparation.denoise and predictor_points:
            joint_points = compute_joint_points(predictor_points, np.ones(len(predictor_points)))[
                view.present_mask
            ]
            signal_variances = np.maximum(
                signal_variances,
                _compute_predicted_variances(view.points[view.present_mask], joint_points),
            )
        view_signals.append(signal_variances.copy())
    return view_signals


def _compute_predicted_variances(scores: np.ndarray, joint_points: np.ndarray) -> np.ndarray:
    """Return the variance of each column of `scores` that `joint_points` explains beyond chance."""
    sample_count, joint_points = len(scores), joint_points - joint_points.mean(axis=0)
    if not joint_points.any():
        return np.zeros(scores.shape[1])
    max_components = min(constants.MAX_COMPONENTS, 1 + sample_count // 20)
    basis = np.linalg.qr(
        joint_points @ compute_principal_components(joint_points, max_components)[1]
    )[0]
    predictor_count = basis.shape[1]
    # Under the null, the fit explains χ²(predictor_count) / n of a variance. Four standard
    # deviations above that mean are subtracted.
    null_variances = (
        scores.var(axis=0) * (predictor_count + 4 * np.sqrt(2 * predictor_count)) / sample_count
    )
    return np.sum((basis.T @ scores) ** 2, axis=0) / sample_count - null_variances


@memoize_stage
def whiten_local_noise(
    views: Sequence[PreparedView], weights: Sequence[float]
) -> list[PreparedView]:
    """Whiten each denoised view by the covariance of differences between joint neighbours.

    This is discriminant analysis with neighbourhoods as classes: variation within a neighbourhood
    is treated as nuisance, however large it is.

    Parameters
    ----------
    views : sequence of PreparedView
    weights : sequence of float
        Each view's weight in the neighbour search.

    Returns
    -------
    list of PreparedView
    """
    if not any(view.preparation.denoise for view in views):
        return list(views)
    view_points = MissingViewImputer(views, weights).impute_fitted_points()
    joint_points = compute_joint_points(view_points, weights)
    neighbour_indices = find_nearest_indices(
        compute_squared_distances(joint_points.astype(np.float32)),
        1 + int(np.sqrt(len(joint_points))),
    )
    whitened_views = []
    for view, points in zip(views, view_points):
        if view.preparation.denoise:
            differences = points[neighbour_indices[view.present_mask]]
            differences -= points[view.present_mask, None]
            differences = differences.reshape(-1, points.shape[1])
            local_variances, components = np.linalg.eigh(
                differences.T @ differences / len(differences)
            )
            local_variances += (
                constants.LOCAL_RIDGE * local_variances.mean() + constants.MIN_LOCAL_VARIANCE
            )
            view = view.apply_projection(components / np.sqrt(local_variances) @ components.T)
        whitened_views.append(view)
    return whitened_views
