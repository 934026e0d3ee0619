"""Hierarchical clustering, cluster separation and the automatic number of clusters."""

from itertools import pairwise

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from grabmdm_core import GRABMDM, GRABMDMClustering, load_sample, simulate
from tests.conftest import simulate_continuum, simulate_grouped_views


def test_additional_cluster_splits_exactly_one_cluster():
    data = load_sample("digits")[::3]
    clusterings = [
        GRABMDMClustering(n_clusters).fit(data) for n_clusters in (*range(1, 15), 41, 42)
    ]
    for coarser, finer in [*pairwise(clusterings[:14]), clusterings[14:]]:
        child, parent, child_size, parent_size = finer.tree_.iloc[-1]
        moved_mask = finer.labels_ != coarser.labels_
        assert child == coarser.n_clusters_ and np.array_equal(moved_mask, finer.labels_ == child)
        assert set(coarser.labels_[moved_mask]) == {parent}
        assert (child_size, parent_size) == (moved_mask.sum(), np.sum(finer.labels_ == parent))
    np.testing.assert_array_equal(clusterings[9].predict(data), clusterings[9].labels_)


@pytest.mark.parametrize(
    ("group_count", "widths"),
    [(2, (2, 2)), (4, (8, 12)), (7, (10, 10, 10)), (3, (100, 100)), (5, (60, 80)), (15, (20, 20))],
)
def test_separated_groups_are_counted_and_reported_as_separated(rng, group_count, widths):
    views, labels = simulate_grouped_views(rng, 420, group_count, widths)
    clustering = GRABMDMClustering().fit(views)
    assert adjusted_rand_score(labels, clustering.labels_) > 0.97
    assert clustering.reason_ == (
        f"{group_count} clusters: the most stable split. All have gaps between them."
    )
    assert clustering.evidence_.set_index("clusters")["stability"].idxmax() == group_count


def test_overlapping_classes_are_counted():
    cluster_counts = [
        GRABMDMClustering()
        .fit(simulate_grouped_views(np.random.default_rng(seed), 200, 3, separation=2.8)[0])
        .n_clusters_
        for seed in range(10)
    ]
    assert cluster_counts.count(3) >= 8


@pytest.mark.parametrize("shape", ["blob", "gradient", "arc"])
def test_continuum_is_not_reported_as_separated(shape):
    clusterings = [
        GRABMDMClustering().fit(
            simulate_continuum(np.random.default_rng(seed), shape, 200, (8, 80)[seed % 2])
        )
        for seed in range(12)
    ]
    is_correct = [
        clustering.n_clusters_ == 1 or "cuts through a continuum" in clustering.reason_
        for clustering in clusterings
    ]
    assert sum(is_correct) >= 11


NOISE_GENERATORS = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "lognormal": lambda rng, shape: np.exp(rng.normal(size=shape)),
    "binary": lambda rng, shape: rng.random(shape) < 0.3,
    "counts": lambda rng, shape: rng.poisson(
        np.outer(rng.uniform(0.5, 2, shape[0]), np.exp(rng.normal(2, 1, shape[1])))
    ),
}


@pytest.mark.parametrize("kind", NOISE_GENERATORS)
def test_noise_gives_one_cluster_and_caution(kind):
    correct_count = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        sample_count = rng.integers(20, 200)
        clustering = GRABMDMClustering().fit(
            [
                NOISE_GENERATORS[kind](rng, (sample_count, feature_count))
                for feature_count in rng.integers(8, 99, 3)
            ]
        )
        correct_count += clustering.n_clusters_ == 1 and "share nothing" in " ".join(
            clustering.embedding_.cautions_
        )
    assert correct_count >= 19


@pytest.mark.parametrize("bandwidth", ["auto", "published"])
def test_only_independent_views_give_caution(bandwidth):
    cautions = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        first, second = simulate_grouped_views(rng, 80)[0]
        model = GRABMDM(bandwidth=bandwidth).fit([first, second])
        assert all("boundary of the grid" in caution for caution in model.cautions_)
        cautions += GRABMDM(bandwidth=bandwidth).fit([first, rng.permutation(second)]).cautions_
    assert sum("share nothing" in caution for caution in cautions) >= 19


def test_each_ring_is_one_cluster():
    clusterings = [GRABMDMClustering().fit(simulate("rings", seed=seed)) for seed in range(4)]
    assert all(
        adjusted_rand_score(np.arange(600) < 300, clustering.labels_) == 1
        for clustering in clusterings
    )


@pytest.mark.parametrize("n_clusters", [10, "auto"])
def test_labels_are_stable_under_duplicated_or_dropped_rows(rng, n_clusters):
    data = load_sample("digits")[::3]
    labels, sample_count = GRABMDMClustering(n_clusters).fit_predict(data), len(data)
    views = [view.to_numpy() for view in data.views.values()]

    def compute_refit_ari(rows):
        refit_labels = GRABMDMClustering(n_clusters).fit_predict([view[rows] for view in views])
        return adjusted_rand_score(labels[rows], refit_labels)

    for duplicate_count in (111, 112):
        assert (
            compute_refit_ari(
                np.append(np.arange(sample_count), rng.permutation(sample_count)[:duplicate_count])
            )
            == 1
        )
    assert np.median([compute_refit_ari(rng.permutation(sample_count)[7:]) for _ in range(5)]) > 0.9


def test_embedding_is_continuous_in_noise_and_feature_count():
    def assert_consecutive_fits_similar(datasets):
        for before, after in pairwise(GRABMDM().fit(views) for views in datasets):
            assert abs(before.n_components_ - after.n_components_) <= 1
            distances = [model.diffusion_distances().ravel() for model in (before, after)]
            assert np.corrcoef(distances)[0, 1] > 0.9

    assert_consecutive_fits_similar(
        simulate("swiss-roll", 200, 30, noise) for noise in np.geomspace(0.05, 1, 40)
    )
    views = simulate_grouped_views(np.random.default_rng(0), 150, 3, (32, 32), separation=5)[0]
    assert_consecutive_fits_similar([view[:, :width] for view in views] for width in range(16, 33))


@pytest.mark.parametrize(
    ("widths", "n_clusters"), [((5, 5, 5), 4), ((5, 5, 5), "auto"), ((60, 60), 4)]
)
def test_rare_group_forms_separate_cluster(rng, widths, n_clusters):
    views, labels = simulate_grouped_views(rng, 50_000, 3, widths, separation=8)
    labels[:150] = 3
    for view in views:
        centres = np.array([view[labels == group].mean(axis=0) for group in range(3)])
        offset = np.linalg.svd(centres)[2][-1] * np.sqrt(14**2 / len(views) - 8**2 / 3)
        view[:150] = centres.mean(axis=0) + offset + rng.normal(size=(150, view.shape[1]))
    predicted_labels = GRABMDMClustering(n_clusters, GRABMDM(landmarks=1000)).fit_predict(views)
    rare_cluster_mask = predicted_labels == np.bincount(predicted_labels[:150]).argmax()
    assert rare_cluster_mask[:150].mean() > 0.97 and rare_cluster_mask.sum() < 160
    assert adjusted_rand_score(labels, predicted_labels) > 0.99
