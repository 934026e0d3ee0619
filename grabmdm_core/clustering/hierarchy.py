"""Ward's tree, with its boundaries refined by Lloyd iterations that preserve the nesting.

Ward's merges are greedy, so the boundary between two clusters that touch is nearly arbitrary. The
refinement minimises Σ_k SSE_k / k³ over all levels of the tree at once, where SSE_k is the
within-cluster sum of squares with k clusters. A point moves between leaves, so all levels remain
nested, and the rule that assigns it also assigns new points.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import linkage

from grabmdm_core import constants
from grabmdm_core.cache import memoize_stage
from grabmdm_core.numerics.distances import compute_condensed_distances, split_row_blocks

_MAX_LEAF_COUNT = 120  # above the limit on n_clusters, because the refinement can empty a leaf
_MAX_ITERATIONS = 30
_MIN_MERGE_HEIGHT = 1e-5  # lower merges join points that are identical up to rounding

LeafSplit = tuple[np.ndarray, np.ndarray]  # the two children of a node, as masks over the leaves


@dataclass(frozen=True)
class ClusterTree:
    """A hierarchy of clusters. With k clusters, the labels are 0 to k − 1.

    Attributes
    ----------
    parents : ndarray of int of shape (n_leaves,)
        Cluster c is split from cluster parents[c] < c. parents[0] is 0.
    coefficients : ndarray of shape (n_leaves, n_features)
    intercepts : ndarray of shape (n_leaves,)
        A point x belongs to the leaf with the largest coefficients · x + intercept.
    """

    parents: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray

    def assign_leaves(self, points: np.ndarray) -> np.ndarray:
        """Return the leaf of each point.

        Parameters
        ----------
        points : ndarray of shape (n_samples, n_features)

        Returns
        -------
        ndarray of int of shape (n_samples,)
        """
        return np.concatenate(
            [
                np.argmax(points[block] @ self.coefficients.T + self.intercepts, axis=1)
                for block in split_row_blocks(len(points), len(self.parents))
            ]
        )

    def compute_leaf_labels(self, n_clusters: int) -> np.ndarray:
        """Cut the tree.

        Parameters
        ----------
        n_clusters : int
            A value above n_leaves gives n_leaves clusters.

        Returns
        -------
        ndarray of int of shape (n_leaves,)
            The cluster of each leaf.
        """
        labels = np.arange(len(self.parents))
        for leaf in range(n_clusters, len(labels)):
            labels[leaf] = labels[self.parents[leaf]]
        return labels


@memoize_stage
def build_hierarchy(points: np.ndarray) -> ClusterTree:
    """Build Ward's tree, and refine its boundaries.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
        Of about unit norm.

    Returns
    -------
    ClusterTree
        No leaf is empty, and identical points share one.
    """
    leaves, splits = _cut_linkage(linkage(compute_condensed_distances(points), "ward"))
    leaf_count = len(splits) + 1
    node_masks, node_weights = _weight_nodes(splits)
    for _ in range(_MAX_ITERATIONS):
        indicators = np.eye(leaf_count)[leaves]
        leaf_sizes = indicators.sum(axis=0)
        centres = node_masks @ (indicators.T @ points)
        centres /= np.maximum(node_masks @ leaf_sizes, 1)[:, None]
        coefficients = (node_masks.T * node_weights) @ centres
        intercepts = -(node_masks.T * node_weights) @ np.sum(centres**2, axis=1) / 2
        intercepts[leaf_sizes == 0] = -np.inf
        previous_leaves, leaves = leaves, np.argmax(points @ coefficients.T + intercepts, axis=1)
        if np.array_equal(leaves, previous_leaves):
            break
    parents, leaf_order = _number_clusters(splits, leaves)
    return ClusterTree(parents, coefficients[leaf_order], intercepts[leaf_order])


def _cut_linkage(merges: np.ndarray) -> tuple[np.ndarray, list[LeafSplit]]:
    """Return each sample's leaf, and the splits between the leaves from the root downwards."""
    sample_count, children = len(merges) + 1, merges[:, :2].astype(int)
    split_count = min(_MAX_LEAF_COUNT - 1, int(np.sum(merges[:, 2] > _MIN_MERGE_HEIGHT)))
    first_split = len(merges) - split_count
    # Node sample_count + i is the result of merge i. Below the leaves, a node inherits its leaf.
    leaf_nodes = np.setdiff1d(
        children[first_split:], sample_count + np.arange(first_split, len(merges))
    )
    node_leaves = np.zeros(2 * sample_count - 1, int)
    node_leaves[leaf_nodes] = np.arange(len(leaf_nodes))
    for merge_index in reversed(range(first_split)):
        node_leaves[children[merge_index]] = node_leaves[sample_count + merge_index]
    masks = dict(zip(leaf_nodes, np.eye(len(leaf_nodes), dtype=bool)))
    splits = []
    for merge_index in range(first_split, len(merges)):
        first_mask, second_mask = (masks[node] for node in children[merge_index])
        masks[sample_count + merge_index] = first_mask | second_mask
        splits.append((first_mask, second_mask))
    return node_leaves[:sample_count], splits[::-1]


def _weight_nodes(splits: list[LeafSplit]) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's leaf mask, and the sum of 1 / k³ over the levels k that contain it."""
    leaf_count = len(splits) + 1
    masks = [np.ones(leaf_count, bool), *(mask for split in splits for mask in split)]
    weights, leaf_nodes = np.zeros(len(masks)), np.zeros(leaf_count, int)
    for split_index, (first_mask, second_mask) in enumerate(splits):
        leaf_nodes[first_mask], leaf_nodes[second_mask] = 2 * split_index + 1, 2 * split_index + 2
        weights[np.unique(leaf_nodes)] += (split_index + 2) ** -3.0
    return np.array(masks, float), weights


def _number_clusters(splits: list[LeafSplit], leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each cluster's parent, and the non-empty leaves in the order of their final labels.

    The larger child keeps its parent's label; at similar sizes, the child with earlier rows.
    """
    leaf_sizes = np.bincount(leaves, minlength=len(splits) + 1)
    row_index_sums = np.bincount(leaves, np.arange(len(leaves)), len(leaf_sizes))
    labels, parents = np.zeros(len(leaf_sizes), int), [0]
    for masks in splits:
        sizes = np.array([leaf_sizes[mask].sum() for mask in masks])
        if not sizes.all():
            continue
        if sizes.max() > constants.RELABEL_SIZE_RATIO * sizes.min():
            child_mask = masks[sizes.argmin()]
        else:
            child_mask = masks[np.argmax([row_index_sums[mask].sum() for mask in masks] / sizes)]
        parents.append(labels[child_mask][0])
        labels[child_mask] = len(parents) - 1
    used_leaves = np.flatnonzero(leaf_sizes)
    return np.array(parents), used_leaves[np.argsort(labels[used_leaves])]
