"""Cluster separation: whether clusters are distinct groups, or parts of a continuum.

A clusterer partitions any data into k parts, and a diffusion map can concentrate a smooth gradient
at its ends. So separation is tested in the data space, not in the embedding. Two clusters are
separated if the density between them has a valley without a bridge of evenly spread samples, or
if no nearest-neighbour edge links them.
"""

from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import ndtr

from grabmdm_core import constants
from grabmdm_core.cache import memoize_stage
from grabmdm_core.numerics.distances import (
    compute_condensed_distances,
    compute_squared_distances,
    find_nearest_indices,
)
from grabmdm_core.preprocessing.denoising import compute_principal_components

_MIN_CLUSTER_SIZE = 5
_NEIGHBOUR_COUNT = 10
# Relative to the lower peak. Equal Gaussians reach it about 3.3 standard deviations apart.
_MAX_VALLEY_RATIO = 0.6
# Strict, because a clusterer splits where the sampled density happens to be lowest.
_MIN_VALLEY_Z_SCORE = 3.0
_BACKGROUND_FRACTION = 0.05  # of the samples, which may lie between two separated clusters
_BRIDGE_FRACTIONS = (0.3, 0.4, 0.5)  # of the samples, which lie between a time course's two ends
_MIN_LOG_LIKELIHOOD_RATIO = 1.5
_VISIBLE_NEIGHBOUR_COUNT = 4
_MAX_BOUNDARY_FRACTION = 0.03  # of the samples; it allows for a few that are drawn in another group


@memoize_stage
def compute_principal_coordinates(points: np.ndarray) -> np.ndarray:
    """Project points on at most `constants.MAX_COMPONENTS` principal components.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
        Centred.

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    return points @ compute_principal_components(points, constants.MAX_COMPONENTS)[1]


@memoize_stage
def _find_neighbour_indices(points: np.ndarray) -> np.ndarray:
    neighbour_count = 1 + min(_NEIGHBOUR_COUNT, len(points) // 4)  # includes the point itself
    return find_nearest_indices(
        compute_squared_distances(points.astype(np.float32)), neighbour_count
    )


def _are_separated(first: np.ndarray, second: np.ndarray) -> bool:
    """Test for a density valley between two clusters, both overall and near their closest pair.

    A curved continuum has a valley when it is projected on one line, but not near one point.
    """
    positions = _project_on_discriminant(first, second)
    peak, valley = _count_peak_and_valley(positions)
    if valley > _MAX_VALLEY_RATIO * peak:
        return False
    if peak - valley <= _MIN_VALLEY_Z_SCORE * np.sqrt(peak + valley):
        return False
    if _are_bridged(positions, len(first) / len(positions)):
        return False
    squared_distances = compute_squared_distances(first, second)
    first_index, second_index = np.unravel_index(
        squared_distances.argmin(), squared_distances.shape
    )
    midpoint = (first[[first_index]] + second[[second_index]]) / 2

    def select_nearest_half(points: np.ndarray) -> np.ndarray:
        midpoint_distances = compute_squared_distances(midpoint, points)
        return points[find_nearest_indices(midpoint_distances, 1 + len(points) // 2)[0]]

    peak, valley = _count_peak_and_valley(
        _project_on_discriminant(select_nearest_half(first), select_nearest_half(second))
    )
    return valley < _MAX_VALLEY_RATIO * peak


def _project_on_discriminant(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Project two clusters on their linear discriminant, with their medians at 0 and 1."""
    pooled = np.vstack([first, second])
    if not np.ptp(pooled, axis=0).any():
        return np.empty(0)
    # A discriminant fitted in many dimensions would separate any small set of samples.
    component_count = max(2, len(pooled) // 15)
    components = compute_principal_components(pooled - pooled.mean(axis=0), component_count)[1]
    first, second = first @ components, second @ components
    residuals = np.vstack([first - first.mean(axis=0), second - second.mean(axis=0)])
    scatter = residuals.T @ residuals
    scatter += (0.1 * np.trace(scatter) / len(scatter) + 1e-12) * np.eye(len(scatter))
    discriminant = np.linalg.solve(scatter, second.mean(axis=0) - first.mean(axis=0))
    first_median, second_median = np.median(first @ discriminant), np.median(second @ discriminant)
    if second_median <= first_median:
        return np.empty(0)
    scores = np.vstack([first, second]) @ discriminant
    return (scores - first_median) / (second_median - first_median)


def _are_bridged(positions: np.ndarray, first_fraction: float) -> bool:
    """Test whether a uniform mixture component connects the density peaks at 0 and 1.

    A time course that is dense at both ends has a valley too. So two Gaussians with a small
    uniform background must be clearly more likely than two with a large uniform bridge.
    """
    positions, counts = np.unique(positions.round(2), return_counts=True)  # fewer densities
    stds = np.geomspace(0.02, 0.5, 16)[:, None, None, None]
    offsets = np.linspace(-0.25, 0.08, 7)
    first_means, second_means = offsets[:, None, None], 1 - offsets[:, None]
    first_z, second_z = (positions - first_means) / stds, (positions - second_means) / stds
    first_peak = first_fraction * np.exp(-(first_z**2) / 2)
    second_peak = (1 - first_fraction) * np.exp(-(second_z**2) / 2)
    peak_density = (first_peak + second_peak) / (stds * np.sqrt(2 * np.pi))
    bridge_density = (ndtr(first_z) - ndtr(second_z)) / (second_means - first_means)

    def compute_log_likelihood(bridge_fraction: float) -> float:
        density = (1 - bridge_fraction) * peak_density + bridge_fraction * bridge_density
        return (np.log(density + 1e-3) @ counts).max()  # the floor bounds an outlier's influence

    separated_likelihood = compute_log_likelihood(_BACKGROUND_FRACTION)
    bridged_likelihood = max(map(compute_log_likelihood, _BRIDGE_FRACTIONS))
    return separated_likelihood < bridged_likelihood + _MIN_LOG_LIKELIHOOD_RATIO


def _count_peak_and_valley(positions: np.ndarray) -> tuple[int, int]:
    """Return the minimum sample counts of equal windows at the medians, and between them."""
    first_count, *middle_counts, second_count = (
        np.count_nonzero(np.abs(positions - centre) < 1 / 6)
        for centre in (0, 1 / 3, 1 / 2, 2 / 3, 1)
    )
    return int(min(first_count, second_count)), int(min(middle_counts))


def find_pieces(points: np.ndarray) -> np.ndarray:
    """Find pieces: sets of samples that lie far apart, relative to the links within every one.

    They are the coarsest level of the single-linkage tree whose height jumps by
    `constants.PIECE_GAP_RATIO`. This needs no density estimate, so it finds replicate groups that
    are too small for `find_separated_groups` to test.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
        Centred.

    Returns
    -------
    ndarray of int of shape (n_samples,)
        The piece of each sample. All are 0 if there is no such level.
    """
    merges = linkage(compute_condensed_distances(points), "single")
    heights = merges[:, 2]
    is_jump = heights[1:] > constants.PIECE_GAP_RATIO * heights[:-1]
    is_jump &= heights[:-1] > 1e-6 * heights[-1]  # exact copies are not replicates
    for merge_index in np.flatnonzero(is_jump)[::-1]:
        pieces = fcluster(merges, heights[merge_index], "distance") - 1
        if np.bincount(pieces).min() >= constants.MIN_PIECE_SIZE:
            return pieces
    return np.zeros(len(points), int)


def find_separated_groups(
    points: np.ndarray, labels: np.ndarray, n_clusters: int, pieces: np.ndarray
) -> np.ndarray:
    """Group the clusters, so that clusters that are not separated are in the same group.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
    labels : ndarray of int of shape (n_samples,)
        From 0 to n_clusters − 1.
    n_clusters : int
    pieces : ndarray of int of shape (n_samples,)
        From `find_pieces`. Clusters that share no piece are separated without a test.

    Returns
    -------
    ndarray of int of shape (n_clusters,)
        The group index of each cluster.
    """
    neighbour_indices = _find_neighbour_indices(points)
    edge_counts = np.zeros((n_clusters, n_clusters))
    np.add.at(edge_counts, (labels[:, None], labels[neighbour_indices]), 1)
    cluster_points = [points[labels == label] for label in range(n_clusters)]
    cluster_pieces = [set(pieces[labels == label]) for label in range(n_clusters)]
    adjacency = np.zeros((n_clusters, n_clusters), bool)
    for first_label, second_label in combinations(range(n_clusters), 2):
        if cluster_pieces[first_label].isdisjoint(cluster_pieces[second_label]):
            continue
        if edge_counts[first_label, second_label] + edge_counts[second_label, first_label] > 0:
            first, second = cluster_points[first_label], cluster_points[second_label]
            is_too_small = min(len(first), len(second)) < _MIN_CLUSTER_SIZE
            adjacency[first_label, second_label] = is_too_small or not _are_separated(first, second)
    return connected_components(adjacency, directed=False)[1]


def has_visible_gaps(layout: np.ndarray, sample_groups: np.ndarray) -> bool:
    """Test whether a plot shows empty space between groups, which a density valley need not leave.

    Parameters
    ----------
    layout : ndarray of shape (n_samples, 2)
        Each axis is standardised, since a plot stretches it to fill the panel.
    sample_groups : ndarray of int of shape (n_samples,)

    Returns
    -------
    bool
        Whether hardly any sample has another group among its nearest neighbours.
    """
    points = layout / np.maximum(layout.std(axis=0), 1e-300)
    neighbour_count = min(_VISIBLE_NEIGHBOUR_COUNT, len(points) - 1)
    neighbour_indices = KDTree(points).query(points, 1 + neighbour_count)[1]  # includes the point
    is_other_group = sample_groups[neighbour_indices] != sample_groups[:, None]
    # A small group has fewer neighbours of its own.
    is_other_group &= (
        np.arange(1 + neighbour_count) < np.bincount(sample_groups)[sample_groups, None]
    )
    return bool(is_other_group.any(axis=1).mean() <= _MAX_BOUNDARY_FRACTION)
