"""Refitting of a map on a subset of its samples or views, or with scaled bandwidths."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from grabmdm_core.errors import InputError
from grabmdm_core.multiview.pipeline import FittedMap, PreparedViews, combine_views, solve_map
from grabmdm_core.preprocessing.missing_views import MissingViewImputer
from grabmdm_core.preprocessing.preparation import PreparedView


def refit_map(
    fit: FittedMap,
    sample_indices: np.ndarray,
    n_clusters: int,
    view_indices: Sequence[int] | None = None,
    bandwidth_factor: float = 1.0,
) -> FittedMap:
    """Solve the map again from its prepared views.

    Parameters
    ----------
    fit : FittedMap
    sample_indices : ndarray of shape (n_selected,)
        Indices into `fit.rows`.
    n_clusters : int
    view_indices : sequence of int, optional
        By default, all views. Constant views are dropped. A single view is duplicated, so that the
        random walk alternates between its two copies.
    bandwidth_factor : float, default=1.0

    Returns
    -------
    FittedMap

    Raises
    ------
    InputError
        If every selected view is constant on the selected samples.
    """
    sample_fraction = len(sample_indices) / len(fit.rows)
    kernel = fit.kernel.scale_bandwidth(bandwidth_factor, sample_fraction)
    method = replace(fit.method, kernel=kernel)

    def select_samples(view: PreparedView) -> PreparedView:
        return replace(
            view, points=view.points[sample_indices], present_mask=view.present_mask[sample_indices]
        )

    standalone_views = list(map(select_samples, fit.standalone_views))
    imputer = MissingViewImputer(
        list(map(select_samples, fit.prepared_views)), fit.geometry.weights
    )
    if view_indices is None:
        view_indices = range(len(standalone_views))
    view_indices = [index for index in view_indices if _has_variation(imputer.views[index])]
    if not view_indices:
        raise InputError(f"No view varies among the {len(sample_indices):,} selected samples.")
    if len(view_indices) < len(standalone_views):
        standalone_views = [standalone_views[index] for index in view_indices]
        weights = [fit.geometry.weights[index] for index in view_indices]
        imputer = combine_views(standalone_views, weights if any(weights) else [1.0] * len(weights))
        copy_count = 2 if len(view_indices) == 1 else 1
        imputer = MissingViewImputer([*imputer.views] * copy_count, [*imputer.weights] * copy_count)
        method = method.select_views([*view_indices] * copy_count)
    rows, uses_landmarks = np.arange(len(sample_indices)), False
    prepared_views = PreparedViews(method, rows, rows, uses_landmarks, standalone_views, imputer)
    view_points = [view.points for view in standalone_views]
    return solve_map(fit.view_names, prepared_views, view_points, n_clusters)


def _has_variation(view: PreparedView) -> bool:
    points = view.points[view.present_mask]
    return len(points) > 2 and np.ptp(points, axis=0).max() > 1e-9 * np.abs(view.points).max()
