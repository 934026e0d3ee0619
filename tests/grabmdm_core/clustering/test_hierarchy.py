"""Ward's tree and its refinement, and the counting of distant pieces."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from grabmdm_core import GRABMDMClustering
from grabmdm_core.clustering.hierarchy import build_hierarchy
from grabmdm_core.clustering.separation import find_pieces
from grabmdm_core.multiview.cluster_count import describe_separation


def compute_tree_objective(points, partitions):
    return sum(
        sum(
            points[labels == label].var(axis=0).sum() * np.sum(labels == label)
            for label in set(labels)
        )
        / len(set(labels)) ** 3
        for labels in partitions
    )


@pytest.mark.parametrize("seed", range(5))
def test_refined_tree_is_nested_and_no_worse_than_wards(seed):
    points = np.random.default_rng(seed).normal(size=(400, 3)) * [1, 0.5, 0.2]
    tree, merges = build_hierarchy(points), linkage(points, "ward")
    leaves = tree.assign_leaves(points)
    partitions = [tree.compute_leaf_labels(count)[leaves] for count in range(1, 31)]
    for count, (coarse, fine) in enumerate(pairwise(partitions), 1):
        assert (fine == count).any()
        np.testing.assert_array_equal(np.where(fine == count, tree.parents[count], fine), coarse)
    ward_partitions = [fcluster(merges, count, "maxclust") for count in range(1, 31)]
    assert compute_tree_objective(points, partitions) < compute_tree_objective(
        points, ward_partitions
    )


def test_tree_equals_wards_on_separated_groups():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(12, 30))[np.arange(240) % 12] + 0.01 * rng.normal(size=(240, 30))
    tree, merges = build_hierarchy(points), linkage(points, "ward")
    for count in range(2, 13):
        labels = tree.compute_leaf_labels(count)[tree.assign_leaves(points)]
        assert adjusted_rand_score(labels, fcluster(merges, count, "maxclust")) == 1


def test_identical_points_share_a_leaf():
    assert len(build_hierarchy(np.ones((20, 3))).parents) == 1
    assert len(build_hierarchy(np.eye(3)[np.arange(30) % 3]).parents) == 3


@pytest.mark.parametrize(("group_count", "group_size"), [(4, 3), (6, 3), (8, 4), (30, 3), (60, 10)])
def test_distant_replicate_groups_are_counted(group_count, group_size):
    rng, labels = np.random.default_rng(0), np.arange(group_count * group_size) % group_count
    views = [
        rng.normal(0, 60 / np.sqrt(2 * width), (group_count, width))[labels]
        + rng.normal(size=(len(labels), width))
        for width in (200, 100)
    ]
    clustering = GRABMDMClustering().fit(views)
    assert adjusted_rand_score(labels, clustering.labels_) == 1
    assert len(set(clustering.groups_)) == group_count


@pytest.mark.parametrize("shape", [(12, 2), (12, 10), (30, 2), (100, 4)])
def test_noise_rarely_has_pieces(shape):
    rng = np.random.default_rng(0)
    assert np.mean([find_pieces(rng.normal(size=shape)).any() for _ in range(200)]) <= 0.03


def test_small_clusters_are_not_said_to_touch():
    sentence = describe_separation(np.array([0, 1, 0, 0]), np.array([50, 50, 50, 12]))
    assert "clusters 0 and 2 touch; 3 is too small" in sentence
    assert "may be groups" in describe_separation(np.zeros(3, int), np.full(3, 4))
