"""Data for diagnostic plots: distance histograms, principal planes and single-view layouts."""

import numpy as np

from grabmdm_core.cache import memoize_stage
from grabmdm_core.embedding.layout import compute_tsne_layout
from grabmdm_core.multiview.pipeline import FittedMap
from grabmdm_core.numerics.distances import (
    compute_squared_distances,
    select_spaced_indices,
    sort_distinct_pair_distances,
)
from grabmdm_core.numerics.sparse_rows import ViewMatrix
from grabmdm_core.preprocessing.denoising import compute_principal_components
from grabmdm_core.preprocessing.preparation import (
    Preparation,
    infer_preparation,
    prepare_for_inspection,
)
from grabmdm_core.preprocessing.scaling import find_present_rows, find_varying_columns

_MAX_SINGLE_VIEW_SAMPLES = 1000


@memoize_stage
def compute_distance_histogram(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute a histogram of the squared distances among at most 1,000 of the points.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)

    Returns
    -------
    fractions : ndarray of shape (50,)
        The fraction of the pairs in each bin.
    centres : ndarray of shape (50,)
        The centres of the bins.
    """
    pair_distances = sort_distinct_pair_distances(
        compute_squared_distances(points[select_spaced_indices(len(points), 1000)])
    )
    max_distance = 1.1 * np.quantile(pair_distances, 0.995)
    counts, edges = np.histogram(pair_distances, 50, range=(0, max_distance))
    return counts / len(pair_distances), (edges[1:] + edges[:-1]) / 2


def compute_joint_axes(view_embeddings: np.ndarray) -> np.ndarray:
    """Compute the joint embedding's principal coordinates, with the signs of the averaged axes.

    Parameters
    ----------
    view_embeddings : ndarray of shape (n_views, n_samples, n_components)

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    joint_embedding = np.hstack(list(view_embeddings))
    centred = joint_embedding - joint_embedding.mean(axis=0)
    axis_count = view_embeddings.shape[2]
    axes = centred @ compute_principal_components(centred, axis_count)[1]
    axes = np.pad(axes, ((0, 0), (0, axis_count - axes.shape[1])))
    return axes * np.where(np.sum(axes * view_embeddings.mean(axis=0), axis=0) < 0, -1, 1)


@memoize_stage
def compute_principal_plane(
    values: ViewMatrix, preparation: Preparation | None = None
) -> np.ndarray:
    """Compute a view's first two principal coordinates, after the transform of its kind.

    Parameters
    ----------
    values : ViewMatrix of shape (n_samples, n_features)
    preparation : Preparation or None, default=None
        From `ValidatedViews.get_pending_preparation`. None infers it from `values`.

    Returns
    -------
    ndarray of shape (n_samples, 2)
        NaN for samples that lack the view.
    """
    present_mask = find_present_rows(values)
    rows = np.flatnonzero(present_mask)[select_spaced_indices(present_mask.sum(), 2000)]
    subsample = values[rows]
    if len(subsample) < 3 or not find_varying_columns(subsample).any():
        return np.where(present_mask[:, None], np.zeros(2), np.nan)
    preparation = preparation or infer_preparation(subsample)
    preprocessor = prepare_for_inspection(subsample, preparation).preprocessor
    components = np.asarray(preprocessor.projection)[:, :2]
    signs = np.sign(components.sum(axis=0) + 1e-300)
    plane = preprocessor.compute_points(values, clip=False)[:, :2] * signs
    plane = np.pad(plane, ((0, 0), (0, 2 - plane.shape[1])))
    return np.where(present_mask[:, None], plane, np.nan)


def compute_single_view_layout(fit: FittedMap, view_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Compute a t-SNE layout from one view alone, for a subsample of the landmarks that have it.

    Parameters
    ----------
    fit : FittedMap
    view_index : int

    Returns
    -------
    rows : ndarray of int of shape (n_rows,)
        The row indices in the data.
    layout : ndarray of shape (n_rows, 2)
    """
    view = fit.standalone_views[view_index].standalone_view
    landmark_indices = np.flatnonzero(view.present_mask)[
        select_spaced_indices(view.present_mask.sum(), _MAX_SINGLE_VIEW_SAMPLES)
    ]
    points = view.points[landmark_indices]
    return fit.rows[landmark_indices], compute_tsne_layout(points / np.sqrt(view.variance), points)
