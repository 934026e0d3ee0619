"""`layout_` preserves structure, adds no spurious clusters, and is stable."""

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.neighbors import KNeighborsClassifier

from grabmdm_core import GRABMDM, cache, load_sample, simulate
from grabmdm_core.numerics import tsne
from tests.conftest import assert_same_map, simulate_grouped_views

SEEDS = range(5)


def simulate_nonlinear_views(rng, latent, noise):
    return [
        np.tanh(latent @ rng.normal(size=(latent.shape[1], 30)) / 2)
        + noise * rng.normal(size=(len(latent), 30))
        for _ in range(2)
    ]


def compute_longest_tree_edge(layout):
    """Return the longest edge of the minimum spanning tree, relative to the layout's extent."""
    return minimum_spanning_tree(cdist(layout, layout)).max() / np.ptp(layout, axis=0).max()


def test_tsne_forces_equal_kl_divergence_gradient(rng):
    affinities = tsne.compute_affinities(rng.normal(size=(30, 4)))
    coordinates, off_diagonal_mask = rng.normal(size=(30, 2)), ~np.eye(30, dtype=bool)

    def compute_divergence(layout):
        weights = (1 / (1 + cdist(layout, layout, "sqeuclidean")))[off_diagonal_mask]
        return -np.sum(affinities[off_diagonal_mask] / 30 * np.log(weights / weights.sum()))

    weights = np.subtract(*tsne._compute_forces(affinities, coordinates.astype(np.float32)))
    gradient, step = weights[:, 2:] * coordinates - weights[:, :2], 1e-6 * rng.normal(size=(30, 2))
    change = compute_divergence(coordinates + step) - compute_divergence(coordinates - step)
    assert change == pytest.approx(8 / 30 * np.sum(gradient * step), rel=1e-3)


def test_layout_separates_digit_classes():
    data = load_sample("digits")
    model = GRABMDM().fit(data)
    assert silhouette_score(model.layout_, data.labels) > 0.6
    assert not model.layout_is_axes_ and "rank correlation" in model.layout_reason_


@pytest.mark.parametrize("bandwidth", ["auto", "published"])
def test_layout_of_gaussian_clusters_equals_first_two_axes(bandwidth):
    model = GRABMDM(n_components=3, bandwidth=bandwidth).fit(simulate("clusters-gaussian"))
    assert_same_map(model.layout_, model.embedding_[:, :2])


def test_layout_is_invariant_to_row_order_and_continuous_in_neighbours(rng):
    views, _ = simulate_grouped_views(rng, 300, 6, separation=7)
    model, order = GRABMDM(neighbours=10).fit(views), rng.permutation(300)
    layout = model.layout_
    cache.clear_cache()
    assert_same_map(
        layout[order], GRABMDM(neighbours=10).fit([view[order] for view in views]).layout_
    )
    assert_same_map(layout, GRABMDM(neighbours=10.3).fit(views).layout_, 0.05)
    assert_same_map(layout[:5], model.transform_layout([view[:5] + 1e-6 for view in views]), 1e-4)


@pytest.mark.parametrize("landmarks", ["auto", 150])
def test_transform_layout_maps_new_samples_to_their_group(rng, landmarks):
    views, labels = simulate_grouped_views(rng, 600, 6, separation=8)
    model = GRABMDM(landmarks=landmarks).fit([view[:480] for view in views])
    classifier = KNeighborsClassifier(5).fit(model.layout_, labels[:480])
    assert classifier.score(model.layout_, labels[:480]) > 0.99
    for new_views in ([view[480:] for view in views], [views[0][480:], None]):
        assert classifier.score(model.transform_layout(new_views), labels[480:]) > 0.97


@pytest.mark.parametrize("seed", SEEDS)
def test_layout_of_noise_has_no_clusters(seed):
    rng = np.random.default_rng(seed)
    model = GRABMDM().fit([rng.normal(size=(300, feature_count)) for feature_count in (10, 50)])
    partitions = (
        KMeans(n_clusters, random_state=0).fit_predict(model.layout_) for n_clusters in (2, 3, 5)
    )
    # k-means on a uniform disc has a silhouette score of about 0.4.
    assert max(silhouette_score(model.layout_, labels) for labels in partitions) < 0.48
    assert model.layout_distortion_.mean() > 0.3


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("noise", [0.05, 0.4])
def test_layout_preserves_curve_and_ring_topology(seed, noise):
    rng = np.random.default_rng(seed)
    time = np.linspace(0, 1, 300)
    pulses = 2 * np.exp(-((time[:, None] - np.linspace(0, 1, 8)) ** 2) / 0.02)
    curve_model = GRABMDM().fit(simulate_nonlinear_views(rng, pulses, noise))
    # The density along the curve is uneven, so a sparse segment can produce a long edge.
    assert (
        compute_longest_tree_edge(curve_model.layout_) < 0.18
        and curve_model.layout_distortion_.mean() < 0.1
    )
    harmonics = np.column_stack(
        [
            function(2 * np.pi * frequency * time) / frequency
            for frequency in (1, 2)
            for function in (np.sin, np.cos)
        ]
    )
    ring = GRABMDM().fit(simulate_nonlinear_views(rng, harmonics, noise)).layout_ @ [1, 1j]
    assert np.abs(ring).min() > 0.35 * np.abs(ring).max()
    assert abs(spearmanr(np.unwrap(np.angle(ring)), time)[0]) > 0.99


def test_neither_of_two_small_pieces_is_drawn_as_a_dot(rng):
    labels = np.arange(12) // 6
    views = [30 * labels[:, None] + rng.normal(size=(12, 5)) for _ in "abc"]
    layout = GRABMDM().fit(views).layout_
    spreads = [np.ptp(layout[labels == label], axis=0).max() for label in (0, 1)]
    assert min(spreads) > 0.01 * np.ptp(layout, axis=0).max()
