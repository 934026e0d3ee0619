"""Cross-view confirmation of features, which avoids circular inference (double dipping).

A pattern derived from the data, such as an axis or a cluster, is a function of the features, so
some features correlate with it even in pure noise. But the noise of one view is independent of the
other views. A feature is *confirmed* if it is also associated with the projection of the pattern
onto the other views' principal components, by a test that is simultaneous over every pattern in
their span (Scheffé's method). One half of a view's features can stand in for the other views,
which shows a pattern that is private to that view.
"""

from dataclasses import replace

import numpy as np
from scipy.special import betainc, betaincinv

from grabmdm_core.insight.feature_source import FeatureSource
from grabmdm_core.numerics.magnitudes import compute_scale_divisors
from grabmdm_core.preprocessing.cross_view_denoising import compute_joint_points
from grabmdm_core.preprocessing.denoising import compute_principal_components
from grabmdm_core.preprocessing.view_weights import (
    compute_view_agreement,
    compute_view_relevance,
    score_view_structure,
)
from grabmdm_core.stats.association import build_centred_basis, compute_normal_scores
from grabmdm_core.stats.linear_model import MIN_P_VALUE, MIN_WITHIN_SHARE, LinearModel

_MAX_REFERENCE_VIEWS = 8  # number of other views that confirm one view's features
_MAX_COMPONENTS, _SAMPLES_PER_COMPONENT, _UNITS_PER_COMPONENT = 20, 15, 4
_MAX_DEGREES = 1e4  # beyond it, the beta function is slow and the result the same


def find_sole_informative_view(source: FeatureSource) -> str | None:
    """Return the name of the only view with signal, or None if there is not exactly one.

    Parameters
    ----------
    source : FeatureSource

    Returns
    -------
    str or None
    """
    view_names, views = list(source.prepared_views), list(source.prepared_views.values())
    if len(views) == 1:
        return view_names[0]
    has_signal = (compute_view_relevance(views) > 0) | (score_view_structure(views) > 0)
    return view_names[has_signal.argmax()] if has_signal.sum() == 1 else None


def count_reference_components(model: LinearModel) -> int:
    """Return how many principal components a pattern may be reconstructed from.

    Parameters
    ----------
    model : LinearModel
        Its target is the pattern.

    Returns
    -------
    int
    """
    count = len(model.target) // _SAMPLES_PER_COMPONENT
    if model.unit_codes is not None and model.compute_within_shares().mean() < MIN_WITHIN_SHARE:
        count = min(count, len(np.unique(model.unit_codes)) // _UNITS_PER_COMPONENT)
    return int(np.clip(count, 2, _MAX_COMPONENTS))


def join_other_views(source: FeatureSource, view_name: str, indices: np.ndarray) -> np.ndarray:
    """Concatenate the denoised points of the views that can confirm a view's features.

    Parameters
    ----------
    source : FeatureSource
    view_name : str
    indices : int ndarray of shape (n_rows,)
        Indices into `source.prepared_rows`.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
        Without columns if no other view varies.
    """
    views = list(source.prepared_views.values())
    agreement = compute_view_agreement(views) if len(views) > 1 else np.zeros(1)
    view_index = list(source.prepared_views).index(view_name)
    ranked_indices = [
        index for index in np.argsort(-agreement, kind="stable") if index != view_index
    ]
    # Views that agree with no other view would only displace components of those that do.
    agreeing_indices = [index for index in ranked_indices if agreement[index] >= 1]
    candidate_points = [
        views[index].standalone_view.points[indices]
        for index in (agreeing_indices or ranked_indices)[:_MAX_REFERENCE_VIEWS]
    ]
    reference_points = [points for points in candidate_points if points.var(axis=0).any()]
    if not reference_points:
        return np.zeros((len(indices), 0))
    return compute_joint_points(reference_points, np.ones(len(reference_points)))


def compute_reference_basis(points: np.ndarray, component_count: int) -> np.ndarray:
    """Compute an orthonormal basis of the normal scores of the leading principal components.

    Parameters
    ----------
    points : ndarray of shape (n_rows, n_columns)
    component_count : int

    Returns
    -------
    ndarray of shape (n_rows, n_components)
    """
    if not points.any():
        return points[:, :0]
    points = points - points.mean(axis=0)
    loadings = compute_principal_components(points, component_count)[1]
    return build_centred_basis(compute_normal_scores(points @ loadings))


def compute_confirmation_p_values(
    values: np.ndarray, model: LinearModel, reference_basis: np.ndarray, is_moderated: bool
) -> np.ndarray:
    """Test each column against a pattern's projection, simultaneously over all projections.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
    model : LinearModel
        Its target is the pattern.
    reference_basis : ndarray of shape (n_rows, n_components)
        From `compute_reference_basis`. It must be independent of the noise in `values`.
    is_moderated : bool
        As in `LinearModel.test_columns`.

    Returns
    -------
    ndarray of shape (n_tests, n_columns)
    """
    p_values = np.ones((1 if model.is_joint else model.target.shape[1], values.shape[1]))
    component_count = reference_basis.shape[1]
    if not component_count:
        return p_values
    projection = reference_basis @ (reference_basis.T @ model.target)
    if model.is_joint:
        projection = build_centred_basis(projection)
    if not projection.any():
        return p_values
    tests = replace(model, target=projection).test_columns(values, is_moderated)
    term_count = projection.shape[1] if model.is_joint else 1
    degrees = np.minimum(tests.degrees_of_freedom, _MAX_DEGREES)
    is_tested = (tests.p_values < 0.5) & (degrees + term_count - component_count > 0.5)
    degrees = degrees[is_tested]
    # The R² that gives each p-value is referred to the F test of all components.
    residual_shares = betaincinv(degrees / 2, term_count / 2, tests.p_values[is_tested])
    p_values[is_tested] = betainc(
        (degrees + term_count - component_count) / 2, component_count / 2, residual_shares
    )
    return np.maximum(p_values, MIN_P_VALUE)


def compute_split_half_p_values(
    values: np.ndarray, model: LinearModel, is_moderated: bool
) -> np.ndarray:
    """Confirm the even columns of one view by its odd columns, and vice versa.

    Parameters
    ----------
    values, model, is_moderated
        As in `compute_confirmation_p_values`.

    Returns
    -------
    ndarray of shape (n_tests, n_columns)
    """
    p_values = np.ones((1 if model.is_joint else model.target.shape[1], values.shape[1]))
    if values.shape[1] < 2:
        return p_values
    observed_mask = np.isfinite(values)
    points = np.nan_to_num(values / compute_scale_divisors(values))
    points -= observed_mask * points.sum(axis=0) / np.maximum(observed_mask.sum(axis=0), 1)
    points /= np.where(points.std(axis=0) > 0, points.std(axis=0), 1)
    for start in (0, 1):
        basis = compute_reference_basis(
            points[:, 1 - start :: 2], count_reference_components(model)
        )
        p_values[:, start::2] = compute_confirmation_p_values(
            values[:, start::2], model, basis, is_moderated
        )
    return p_values
