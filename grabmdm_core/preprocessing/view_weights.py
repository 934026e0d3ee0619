"""View weights, from each view's signal and its distance correlation with the other views."""

from collections.abc import Sequence

import numpy as np

from grabmdm_core import constants
from grabmdm_core.cache import memoize_stage
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.preprocessing.preparation import PreparedView
from grabmdm_core.stats.distance_correlation import (
    compute_distance_correlations,
    compute_u_centred_distances,
)

# Agreement scores over which each criterion rises linearly from 0 to 1.
_AGREEMENT_RAMP = (0.6, 1.0)
_STRONG_AGREEMENT_RAMP = (1.5, 3.0)


@memoize_stage
def compute_view_agreement(views: Sequence[PreparedView]) -> np.ndarray:
    """Score each view's strongest dependence on another view.

    For independent views, n × distance correlation + 1 is bounded by a χ² variable (Shen, Panda and
    Vogelstein, "The Chi-Square Test of Distance Correlation"). Multiple testing adds 2 log(pair
    count) to the threshold.

    Parameters
    ----------
    views : sequence of PreparedView

    Returns
    -------
    ndarray of shape (n_views,)
        The test statistic divided by its threshold: above 1 is significant.
    """
    rows = select_spaced_indices(len(views[0].points), constants.MAX_AGREEMENT_SAMPLES)
    presence = np.array([view.present_mask[rows] for view in views])
    correlations = compute_distance_correlations(
        [
            compute_u_centred_distances(view.standalone_view.points[rows], view.present_mask[rows])
            for view in views
        ]
    )
    overlap_counts = presence.astype(float) @ presence.T
    statistics = (
        correlations
        * np.outer(overlap_counts.diagonal(), overlap_counts.diagonal())
        / np.maximum(overlap_counts, 1)
        + 1
    )
    np.fill_diagonal(statistics, 0)
    pair_count = max(len(views) * (len(views) - 1) / 2, 1)
    return statistics.max(axis=1) / (constants.AGREEMENT_THRESHOLD + 2 * np.log(pair_count))


def _apply_linear_ramp(values: np.ndarray | float, start: float, end: float) -> np.ndarray:
    return np.clip((values - start) / (end - start), 0, 1)


def score_view_structure(views: Sequence[PreparedView]) -> np.ndarray:
    """Score how far each view's leading principal component exceeds its noise edge.

    Parameters
    ----------
    views : sequence of PreparedView

    Returns
    -------
    ndarray of shape (n_views,)
        From 0 (no component above the noise) to 1 (a component well above it).
    """
    # Four or fewer variances are too few to estimate a noise floor.
    contrasts = [
        view.noise_spectrum.contrast
        if view.noise_spectrum and len(view.noise_spectrum.variances) > 4
        else np.inf
        for view in views
    ]
    return _apply_linear_ramp(
        np.array(contrasts), constants.NOISE_EDGE_MARGIN, constants.NOISE_EDGE_MARGIN**2
    )


def compute_view_relevance(views: Sequence[PreparedView]) -> np.ndarray:
    """Score each view from 0 (noise) to 1 (relevant to the embedding).

    A view is noise if it agrees with no other view and an alternative exists: either two other
    views agree strongly, or this view has no component above its noise and another view has one.

    Parameters
    ----------
    views : sequence of PreparedView

    Returns
    -------
    ndarray of shape (n_views,)
    """
    agreement_scores = compute_view_agreement(views)
    structure_scores = score_view_structure(views)
    alternative_scores = np.maximum(
        _apply_linear_ramp(agreement_scores.max(), *_STRONG_AGREEMENT_RAMP),
        structure_scores.max() - structure_scores,
    )
    return 1 - (1 - _apply_linear_ramp(agreement_scores, *_AGREEMENT_RAMP)) * alternative_scores


def resolve_view_weights(
    views: Sequence[PreparedView], weights: Sequence[float | None] | None
) -> tuple[float, ...]:
    """Fill in the automatic weights: equal, except as far as a view is noise.

    Parameters
    ----------
    views : sequence of PreparedView
    weights : sequence of float or None, or None
        An entry of None gets the view's relevance, from 0 to 1. If `weights` is None, the
        relevances are scaled to sum to 1.

    Returns
    -------
    tuple of float of length n_views
    """
    if weights is None:
        relevance_scores = compute_view_relevance(views)
        return tuple((relevance_scores / relevance_scores.sum()).tolist())
    given_weights = np.array(weights, float)  # None becomes NaN
    if (is_automatic := np.isnan(given_weights)).any():
        given_weights[is_automatic] = compute_view_relevance(views)[is_automatic]
    # If only noise views are left to the automatic rule, the map must be made of them.
    return tuple((given_weights if given_weights.any() else 1.0 * is_automatic).tolist())
