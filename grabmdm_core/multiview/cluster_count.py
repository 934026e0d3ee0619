"""Clustering of a fitted map, and selection of the number of clusters by modularity."""

from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from grabmdm_core import constants
from grabmdm_core.cache import memoize_stage
from grabmdm_core.clustering.clusterers import (
    ClusterAssigner,
    DiffusionAxes,
    TreeAssigner,
    compute_partitions,
)
from grabmdm_core.clustering.separation import (
    compute_principal_coordinates,
    find_separated_groups,
)
from grabmdm_core.embedding.bandwidths import Local, ViewGeometry, fit_joint_kernel
from grabmdm_core.embedding.block_operator import WalkOptions
from grabmdm_core.errors import InputError, format_count, format_list
from grabmdm_core.multiview.pieces import find_view_pieces
from grabmdm_core.multiview.pipeline import FittedMap
from grabmdm_core.numerics.kernels import KernelProfile
from grabmdm_core.preprocessing.view_weights import compute_view_agreement, score_view_structure

_MIN_MEAN_CLUSTER_SIZE = 4  # limits the suggested number of clusters
_MIN_COMPONENT_STAY_PROBABILITY = 0.999  # above it, clusters count as connected components
_MIN_TESTABLE_CLUSTER_SIZE = 20  # the test for a density valley has little power below this
_MIN_PIECE_AGREEMENT = 0.9  # the adjusted Rand index from which a partition matches the pieces


def _build_joint_affinity(geometry: ViewGeometry) -> np.ndarray:
    """Build the default kernel of the joint view, which scores cuts for any bandwidth rule."""
    neighbours = Local().fit(geometry, WalkOptions(), seed=0)[0].neighbours or 0
    return fit_joint_kernel(geometry, neighbours, KernelProfile())[1]


def fit_cluster_assigners(fit: FittedMap, cluster_counts: list[int]) -> list[ClusterAssigner]:
    """Fit the method's clusterer for each of `cluster_counts`.

    Parameters
    ----------
    fit : FittedMap
    cluster_counts : list of int
        Ascending.

    Returns
    -------
    list of ClusterAssigner

    Raises
    ------
    InputError
        If a count is not below the number of samples.
    """
    if cluster_counts[-1] >= len(fit.order):
        raise InputError(
            f"{len(fit.order)} samples cannot form {cluster_counts[-1]} clusters. Lower n_clusters."
        )
    vectors = fit.joint_vectors
    axes = DiffusionAxes(
        vectors=vectors[fit.order],
        landmark_vectors=vectors[fit.rows],
        eigenvalues=fit.spectrum.eigenvalues,
        axis_weights=fit.axis_weights,
        tree_axis_count=fit.tree_axis_count,
        seed=fit.method.seed,
    )
    return fit.method.clusterer.fit(axes, cluster_counts)


def compute_cluster_labels(fit: FittedMap, n_clusters: int) -> np.ndarray:
    """Cluster the samples of a fit.

    Parameters
    ----------
    fit : FittedMap
    n_clusters : int

    Returns
    -------
    ndarray of int of shape (n_samples,)
    """
    return fit_cluster_assigners(fit, [n_clusters])[0].assign_labels(fit.joint_vectors)


class ClusterCountSuggestion(NamedTuple):
    """The automatic number of clusters.

    Attributes
    ----------
    n_clusters : int
    evidence : DataFrame
        One row per candidate, with the columns "clusters", "stays in its cluster" and "stability".
    reason : str
        A sentence that explains the choice to users.
    """

    n_clusters: int
    evidence: pd.DataFrame
    reason: str


def suggest_cluster_count(fit: FittedMap) -> ClusterCountSuggestion:
    """Select the partition with the highest modularity over the widest range of resolutions.

    At resolution γ, a partition scores the probability that a step of the walk stays in its
    cluster, minus γ times that probability for independent samples (Reichardt and Bornholdt's
    modularity). If most of the selected clusters are not separated, as along a ring, the connected
    components are preferred if they are more stable over a range with far lower resolutions.
    Modularity merges small groups however distant they are, so pieces are counted separately.

    Parameters
    ----------
    fit : FittedMap

    Returns
    -------
    ClusterCountSuggestion
    """
    max_count = min(
        fit.method.clusterer.max_suggested_clusters, len(fit.rows) // _MIN_MEAN_CLUSTER_SIZE
    )
    landmark_vectors = fit.joint_vectors[fit.rows]
    affinity = _build_joint_affinity(fit.geometry)
    assigners = fit_cluster_assigners(fit, list(range(1, max_count + 1)))
    partitions = compute_partitions(assigners, landmark_vectors)
    stay_probabilities, null_probabilities = _compute_stay_probabilities(affinity, partitions).T

    def compute_stability(min_resolution: float) -> np.ndarray:
        """Return the fraction of resolutions at which each partition has the best modularity."""
        resolutions = np.geomspace(min_resolution, constants.RESOLUTION_RANGE[1], 200)
        modularities = stay_probabilities - resolutions[:, None] * null_probabilities
        return np.bincount(np.argmax(modularities, axis=1), minlength=max_count) / len(resolutions)

    # A single cluster is best at every low resolution if classes touch, so it has separate tests.
    stability = compute_stability(constants.RESOLUTION_RANGE[0])
    cluster_count, reason = 2 + int(np.argmax(stability[1:])), "the most stable split"
    groups = group_connected_clusters(fit, partitions[cluster_count - 1], cluster_count)
    group_count = groups.max() + 1
    is_separated = group_count > 1
    coarse_stability = compute_stability(constants.MIN_RESOLUTION)
    coarse_index = 1 + int(np.argmax(coarse_stability[1:]))
    if (
        2 * group_count <= cluster_count
        and is_separated
        and coarse_stability[coarse_index] > stability[1:].max()
        and stay_probabilities[coarse_index] > _MIN_COMPONENT_STAY_PROBABILITY
    ):
        cluster_count, stability = coarse_index + 1, coarse_stability
    pieces = find_view_pieces(fit.standalone_views, fit.geometry.weights)
    if cluster_count < (piece_count := int(pieces.max()) + 1):
        piece_labels = fit_cluster_assigners(fit, [piece_count])[0].assign_labels(landmark_vectors)
        if adjusted_rand_score(pieces, piece_labels) > _MIN_PIECE_AGREEMENT:
            cluster_count, reason = piece_count, "the samples fall into that many distant pieces"
            is_separated = True
    reference_modularities = stay_probabilities - constants.NULL_RESOLUTION * null_probabilities
    views = list(compress(fit.standalone_views, ~fit.withheld_mask))
    has_structure = score_view_structure(views).any() and (is_separated or len(views) == 1)
    if compute_view_agreement(views).max() < 1 and not has_structure:
        cluster_count = 1
        reason = "the views agree no more than by chance, and none has groups of its own"
    elif not is_separated and np.argmax(reference_modularities) == 0:
        cluster_count = 1
        reason = "no split leaves a gap, and the walk crosses every one easily"
    evidence = pd.DataFrame(
        {
            "clusters": np.arange(1, max_count + 1),
            "stays in its cluster": stay_probabilities,
            "stability": stability,
        }
    )
    return ClusterCountSuggestion(
        n_clusters=cluster_count,
        evidence=evidence,
        reason=f"{format_count(cluster_count, 'cluster')}: {reason}.",
    )


@memoize_stage
def _compute_stay_probabilities(affinity: np.ndarray, partitions: list[np.ndarray]) -> np.ndarray:
    """Return P(same cluster) after one step, and for independent samples: (n_partitions, 2)."""
    # Samples that share a cluster in every partition are merged first, which shrinks the graph.
    cell_labels, cell_indices = np.unique(np.transpose(partitions), axis=0, return_inverse=True)
    indicators = np.eye(len(cell_labels), dtype=affinity.dtype)[cell_indices]
    flows = (indicators.T @ (affinity @ indicators)).astype(float)
    flows /= flows.sum()
    return np.array(
        [
            (
                flows[labels[:, None] == labels].sum(),
                np.sum(np.bincount(labels, flows.sum(axis=1)) ** 2),
            )
            for labels in cell_labels.T
        ]
    )


def compute_joint_principal_coordinates(fit: FittedMap) -> np.ndarray:
    """Compute the leading principal coordinates of the weighted, concatenated views.

    Parameters
    ----------
    fit : FittedMap

    Returns
    -------
    ndarray of shape (n_landmarks, n_components)
        In the order of `fit.rows`.
    """
    return compute_principal_coordinates(fit.geometry.joint_points)


def group_connected_clusters(
    fit: FittedMap, landmark_labels: np.ndarray, n_clusters: int
) -> np.ndarray:
    """Group the clusters of a fit, so that clusters that are not separated share a group.

    Parameters
    ----------
    fit : FittedMap
    landmark_labels : ndarray of int of shape (n_landmarks,)
        The cluster label of each of `fit.rows`.
    n_clusters : int

    Returns
    -------
    ndarray of int of shape (n_clusters,)
        The group index of each cluster.
    """
    points = compute_joint_principal_coordinates(fit)
    return find_separated_groups(
        points,
        landmark_labels,
        n_clusters,
        find_view_pieces(fit.standalone_views, fit.geometry.weights),
    )


def build_tree_table(assigner: ClusterAssigner, labels: np.ndarray) -> pd.DataFrame | None:
    """Tabulate the splits of a hierarchical clustering.

    Parameters
    ----------
    assigner : ClusterAssigner
    labels : ndarray of int of shape (n_samples,)

    Returns
    -------
    DataFrame of shape (n_splits, 4) or None
        For each split: the new cluster, its parent, and their sizes directly after the split.
        None unless `assigner` is a `TreeAssigner`.
    """
    if not isinstance(assigner, TreeAssigner):
        return None
    parents = assigner.tree.parents[: assigner.n_clusters]
    sizes, rows = np.bincount(labels, minlength=len(parents)), []
    for child in reversed(range(1, len(parents))):
        rows.append((child, parents[child], sizes[child], sizes[parents[child]]))
        sizes[parents[child]] += sizes[child]
    return pd.DataFrame(rows[::-1], columns=["cluster", "split from", "samples", "samples left"])


def describe_separation(
    groups: np.ndarray, cluster_sizes: np.ndarray, has_gaps: bool = True
) -> str:
    """Describe which clusters are separated, numbering them from 0.

    Parameters
    ----------
    groups : ndarray of int of shape (n_clusters,)
        The group index of each cluster.
    cluster_sizes : ndarray of int of shape (n_clusters,)
        A gap beside a small cluster is often missed, so such a cluster is not said to touch.
    has_gaps : bool, default=True
        Whether the layout shows empty space between the groups, and not only a lower density.

    Returns
    -------
    str
        Empty for a single cluster.

    Examples
    --------
    >>> describe_separation(np.array([0, 1, 0]), np.array([50, 50, 50]))
    'They form 2 groups with gaps between them; clusters 0 and 2 touch.'
    """
    if len(groups) == 1:
        return ""
    group_sizes = np.bincount(groups)
    is_untested = (cluster_sizes < _MIN_TESTABLE_CLUSTER_SIZE) & (group_sizes[groups] > 1)
    if not groups.any() and is_untested.mean() > 0.5:
        return (
            "No gaps were found, but clusters this small may be groups or cuts through a continuum."
        )
    if not groups.any():
        return "No gaps part them: they are cuts through a continuum."
    boundaries = "gaps between them"
    if not has_gaps:
        boundaries = "a lower density between them, though some meet on the map"
    if group_sizes.max() == 1:
        return f"All have {boundaries}."
    group_members = [
        np.flatnonzero((groups == group) & ~is_untested) for group in np.unique(groups)
    ]
    touching_lists = [format_list(numbers, 12) for numbers in group_members if len(numbers) > 1]
    lower_bound = "at least " if is_untested.any() else ""
    clauses = [f"They form {lower_bound}{len(group_sizes)} groups with {boundaries}"]
    if touching_lists:
        suffix = "".join(f", as do {numbers}" for numbers in touching_lists[1:])
        clauses.append(f"clusters {touching_lists[0]} touch{suffix}")
    if is_untested.any():
        small_clusters = format_list(np.flatnonzero(is_untested), 12)
        verb = "are" if is_untested.sum() > 1 else "is"
        clauses.append(f"{small_clusters} {verb} too small to show a gap")
    return "; ".join(clauses) + "."
