"""Hierarchical (`Nested`) and k-means (`KMeans`) clustering on the diffusion axes.

Both return assigners, which label fitted and new samples alike.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans as LloydKMeans
from sklearn.exceptions import ConvergenceWarning

from grabmdm_core import constants
from grabmdm_core.cache import memoize_stage
from grabmdm_core.clustering.hierarchy import ClusterTree, build_hierarchy
from grabmdm_core.embedding.dimension import MIN_EIGENVECTORS, compute_multiscale_weights
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.numerics.kmeans import assign_nearest_centre
from grabmdm_core.progress import limit_blas_threads, map_parallel
from grabmdm_core.settings import MAX_CLUSTERS

_MAX_KMEANS_SAMPLES = 4000


@dataclass(frozen=True)
class DiffusionAxes:
    """The input of a clusterer.

    Attributes
    ----------
    vectors : ndarray of shape (n_samples, n_axes)
        `FittedMap.joint_vectors`, with the samples in canonical order.
    landmark_vectors : ndarray of shape (n_landmarks, n_axes)
        The same at the samples that the eigenproblem was solved on.
    eigenvalues : ndarray of shape (n_eigenvalues,)
        Descending, without the trivial 1.
    axis_weights : ndarray of shape (n_axes,)
        Each axis's factor in the embedding.
    tree_axis_count : int
        The number of leading axes that `Nested` uses.
    seed : int
    """

    vectors: np.ndarray
    landmark_vectors: np.ndarray
    eigenvalues: np.ndarray
    axis_weights: np.ndarray
    tree_axis_count: int
    seed: int


@dataclass(frozen=True)
class TreeAssigner:
    """Assigns samples to the clusters at one level of a tree.

    Attributes
    ----------
    axis_weights : ndarray of shape (n_used_axes,)
        The factors of the leading axes.
    tree : ClusterTree
    n_clusters : int
    """

    axis_weights: np.ndarray
    tree: ClusterTree
    n_clusters: int

    def assign_labels(self, vectors: np.ndarray) -> np.ndarray:
        """Return the cluster label of each sample.

        Parameters
        ----------
        vectors : ndarray of shape (n_samples, n_axes)
            Like `FittedMap.joint_vectors`.

        Returns
        -------
        ndarray of int of shape (n_samples,)
        """
        return compute_partitions([self], vectors)[0]


def _normalise_vectors(vectors: np.ndarray, axis_weights: np.ndarray) -> np.ndarray:
    """Weight the axes and scale rows to unit norm, so that a few outliers form no cluster."""
    weighted = vectors[:, : len(axis_weights)] * axis_weights
    return weighted / np.maximum(np.linalg.norm(weighted, axis=1, keepdims=True), 1e-300)


@dataclass(frozen=True)
class CentroidAssigner:
    """Assigns samples to the nearest cluster centre.

    Attributes
    ----------
    axis_weights : ndarray of shape (n_used_axes,)
        The factors of the leading axes in the embedding.
    centres : ndarray of shape (n_clusters, n_used_axes)
    """

    axis_weights: np.ndarray
    centres: np.ndarray

    def assign_labels(self, vectors: np.ndarray) -> np.ndarray:
        """Return the cluster label of each sample.

        Parameters
        ----------
        vectors : ndarray of shape (n_samples, n_axes)
            Like `FittedMap.joint_vectors`.

        Returns
        -------
        ndarray of int of shape (n_samples,)
        """
        return assign_nearest_centre(
            vectors[:, : len(self.axis_weights)] * self.axis_weights, self.centres
        )


ClusterAssigner = TreeAssigner | CentroidAssigner


def compute_partitions(
    assigners: Sequence[ClusterAssigner], vectors: np.ndarray
) -> list[np.ndarray]:
    """Label the samples with each assigner. The levels of a tree share one assignment to leaves.

    Parameters
    ----------
    assigners : sequence of ClusterAssigner
        From one call of a clusterer's `fit`.
    vectors : ndarray of shape (n_samples, n_axes)
        Like `FittedMap.joint_vectors`.

    Returns
    -------
    list of ndarray of int of shape (n_samples,)
    """
    levels = [assigner for assigner in assigners if isinstance(assigner, TreeAssigner)]
    if not levels:
        return [assigner.assign_labels(vectors) for assigner in assigners]
    tree = levels[0].tree
    leaves = tree.assign_leaves(_normalise_vectors(vectors, levels[0].axis_weights))
    return [tree.compute_leaf_labels(level.n_clusters)[leaves] for level in levels]


@dataclass(frozen=True)
class Nested:
    """Ward's tree on the axes, scaled by their multiscale weights."""

    max_suggested_clusters = MAX_CLUSTERS

    def count_required_axes(self, n_samples: int, n_clusters: int) -> int:
        """Return the number of eigenvectors that `fit` needs.

        Parameters
        ----------
        n_samples : int
            The number of landmarks.
        n_clusters : int
            Ignored: clusterings on different axes would not be nested.

        Returns
        -------
        int
        """
        return max(MIN_EIGENVECTORS, int(constants.AXES_PER_SQRT_N * np.sqrt(n_samples)))

    def fit(self, axes: DiffusionAxes, cluster_counts: Sequence[int]) -> list[ClusterAssigner]:
        """Build one hierarchy, and cut it at each of `cluster_counts`.

        Parameters
        ----------
        axes : DiffusionAxes
        cluster_counts : sequence of int

        Returns
        -------
        list of TreeAssigner
            One for each of `cluster_counts`.
        """
        eigenvalues = axes.eigenvalues[: axes.tree_axis_count]
        relaxation_times = 1 / (1 + constants.MIN_RESOLUTION - eigenvalues)
        axis_weights = compute_multiscale_weights(eigenvalues) * np.hypot(
            1, relaxation_times / constants.COMPONENT_RELAXATION_TIME
        )
        tree = build_hierarchy(_normalise_vectors(axes.landmark_vectors, axis_weights))
        return [TreeAssigner(axis_weights, tree, count) for count in cluster_counts]

    def describe_method(self) -> str:
        """Return the phrase on clustering for the exported methods text."""
        return (
            "by Ward's linkage on the leading 1.2√n eigenvectors (at least 12) in the joint view, "
            "weighted by η / (1.1 − η), with extra weight for eigenvalues η within 1/300 of 1, "
            "and with each sample scaled to unit length; the boundaries of all levels of the tree "
            "were then refined together by Lloyd iterations"
        )


@dataclass(frozen=True)
class KMeans:
    """The paper's clustering: k-means on the first k − 1 axes. Its clusters are not nested.

    Attributes
    ----------
    least_axes : int
        The minimum number of axes.
    """

    least_axes: int = 1

    max_suggested_clusters = MIN_EIGENVECTORS

    def count_required_axes(self, n_samples: int, n_clusters: int) -> int:
        """Return the number of eigenvectors that `fit` needs.

        Parameters
        ----------
        n_samples : int
            Ignored.
        n_clusters : int

        Returns
        -------
        int
            `n_clusters` rounded up to a multiple of `MIN_EIGENVECTORS`, so that most cluster
            counts share a cached spectrum.
        """
        return MIN_EIGENVECTORS * -(-n_clusters // MIN_EIGENVECTORS)

    def fit(self, axes: DiffusionAxes, cluster_counts: Sequence[int]) -> list[ClusterAssigner]:
        """Run k-means for each of `cluster_counts`.

        Parameters
        ----------
        axes : DiffusionAxes
        cluster_counts : sequence of int

        Returns
        -------
        list of CentroidAssigner
            One for each of `cluster_counts`.
        """

        def fit_assigner(cluster_count: int) -> ClusterAssigner:
            weights = axes.axis_weights[: max(cluster_count - 1, self.least_axes)]
            points = axes.vectors[:, : len(weights)] * weights
            return CentroidAssigner(weights, fit_kmeans_centres(points, cluster_count, axes.seed))

        return map_parallel(fit_assigner, cluster_counts, "Finding clusters")

    def describe_method(self) -> str:
        """Return the phrase on clustering for the exported methods text."""
        return "by k-means on the embedding"


@memoize_stage
@limit_blas_threads()
def fit_kmeans_centres(points: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """Run k-means with ten initialisations, on at most `_MAX_KMEANS_SAMPLES` rows.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
    n_clusters : int
    seed : int

    Returns
    -------
    ndarray of shape (n_nonempty_clusters, n_features)
        The centres, sorted by the mean row index of their members.
    """
    scale = max(np.abs(points).max(), 1e-300)
    training_points = points[select_spaced_indices(len(points), _MAX_KMEANS_SAMPLES)] / scale
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LloydKMeans(n_clusters, n_init=10, random_state=seed).fit(training_points)
    centres = scale * model.cluster_centers_
    used_indices, labels = np.unique(assign_nearest_centre(points, centres), return_inverse=True)
    mean_row_indices = np.bincount(labels, np.arange(len(labels))) / np.bincount(labels)
    return centres[used_indices[np.argsort(mean_row_indices)]]
