"""Detection of small, separated groups, which need more than a proportional number of landmarks."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from grabmdm_core.numerics.distances import select_spaced_indices, split_row_blocks
from grabmdm_core.numerics.kmeans import assign_nearest_centre, run_lloyd_iterations

_MAX_FITTED_SAMPLES = 6000
_CLUSTER_COUNT = 40
_MIN_CLUSTER_SIZE = 10  # a smaller cluster's spread cannot be estimated
# The distance between two clusters' medians, in pooled robust standard deviations along the line
# through their centres. The halves of a Gaussian have 2.2, and those of a uniform distribution 2.7.
_MIN_SEPARATION = 3.7
_NEIGHBOUR_DISTANCE_RATIO = 1.5  # relative to the distance of the nearest cluster
_GAUSSIAN_INTERQUARTILE_RANGE = 1.349


def find_rare_groups(points: np.ndarray, max_fraction: float) -> list[np.ndarray]:
    """Find the groups that are separated from all other samples and smaller than `max_fraction`.

    k-means over-partitions a subsample, and clusters that are not separated are merged. Unlike the
    distance from a centre, this separation does not fall as noise dimensions are added.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
        In canonical order.
    max_fraction : float
        A fraction of `n_samples`.

    Returns
    -------
    list of int ndarray
        Each group's row indices, in ascending order.
    """
    subsample = points[select_spaced_indices(len(points), _MAX_FITTED_SAMPLES)]
    seeds = subsample[select_spaced_indices(len(subsample), _CLUSTER_COUNT)]
    labels, centres = run_lloyd_iterations(subsample, assign_nearest_centre(subsample, seeds))
    sizes = np.bincount(labels)
    is_populated = sizes >= _MIN_CLUSTER_SIZE
    is_linked = ~_test_separation(subsample, labels, centres) & np.outer(is_populated, is_populated)
    cluster_groups = connected_components(is_linked, directed=False)[1]
    group_sizes = np.bincount(cluster_groups, sizes)
    is_rare = (group_sizes >= _MIN_CLUSTER_SIZE) & (group_sizes < max_fraction * len(subsample))
    rare_groups = [
        group
        for group in np.flatnonzero(is_rare)
        if _is_isolated(subsample, labels, centres, cluster_groups == group)
    ]
    if not rare_groups:
        return []
    blocks = split_row_blocks(*points.shape)
    labels = np.concatenate([assign_nearest_centre(points[block], centres) for block in blocks])
    return [np.flatnonzero(cluster_groups[labels] == group) for group in rare_groups]


def _is_isolated(
    points: np.ndarray, labels: np.ndarray, centres: np.ndarray, group_mask: np.ndarray
) -> bool:
    """Test whether the clusters in `group_mask` are separated from their neighbours' union.

    In many dimensions, the k-means clusters of one Gaussian are separated in pairs, but none is
    separated from the union of the others.
    """
    is_neighbour = ~group_mask & (np.bincount(labels) >= _MIN_CLUSTER_SIZE)
    if not is_neighbour.any():
        return False
    distances = cdist(centres[group_mask], centres).min(axis=0)
    is_neighbour &= distances <= _NEIGHBOUR_DISTANCE_RATIO * distances[is_neighbour].min()
    row_mask = (group_mask | is_neighbour)[labels]
    points, sides = points[row_mask], group_mask[labels[row_mask]]
    means = np.array([points[~sides].mean(axis=0), points[sides].mean(axis=0)])
    return bool(_test_separation(points, sides, means)[0, 1])


def _test_separation(points: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return a mask of the pairs of clusters whose separation exceeds `_MIN_SEPARATION`.

    Quartiles are used because a rare group's cluster also holds the tail of a large neighbour.
    """
    quartiles = np.empty((3, len(centres), len(centres)))
    for label, centre in enumerate(centres):
        projections = (centres - centre) @ points[labels == label].T
        quartiles[:, label] = np.quantile(projections, [0.25, 0.5, 0.75], axis=1)
    lower, medians, upper = quartiles
    variances = ((upper - lower) / _GAUSSIAN_INTERQUARTILE_RANGE) ** 2
    # Entries (i, j) and (j, i) are projections onto opposite vectors, so their sum is a distance.
    return (medians + medians.T) ** 2 > _MIN_SEPARATION**2 * (variances + variances.T) / 2
