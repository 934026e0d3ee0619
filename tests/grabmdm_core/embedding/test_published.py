"""The published algorithm against its literal reference implementation."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from grabmdm_core import GRABMDM, GRABMDMClustering, load_sample, simulate
from grabmdm_core.clustering.metrics import compute_metrics
from grabmdm_core.datasets.simulators import SIMULATIONS
from grabmdm_core.embedding.block_operator import BlockOperator, WalkOptions
from grabmdm_core.embedding.dimension import select_dimension_by_eigen_ratio
from grabmdm_core.preprocessing.sketching import build_haar_sketch
from tests import reference_implementation
from tests.conftest import assert_same_map


def simulate_arrays(name, n, **options):
    return [table.to_numpy() for table in simulate(name, n, **options).views.values()]


def build_published_model(**settings):
    return GRABMDM(**{"bandwidth": "published", "scaling": "none", **settings})


def assert_matches_reference(model, views, kernels, **walk):
    eigenvalues, expected = reference_implementation.compute_embedding(
        kernels, model.n_components_, model.diffusion_time, **walk
    )
    np.testing.assert_allclose(
        model.eigenvalues_, eigenvalues[: len(model.eigenvalues_)], atol=1e-8
    )
    signs = np.sign(np.sum(expected * model.view_embeddings_, axis=(0, 1)))
    np.testing.assert_allclose(model.view_embeddings_, expected * signs, atol=1e-6)
    np.testing.assert_allclose(model.transform(views), (expected * signs).mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("time", [0, 0.5, 1, 3])
@pytest.mark.parametrize(
    ("name", "c"), [("clusters-uniform", 0.5), ("swiss-roll", 0.15), ("rings", 0.03)]
)
def test_eigenvalues_and_embeddings_match_reference(name, c, time):
    views = simulate_arrays(name, 150)
    percentiles = [0.3, 0.6, 0.9][: len(views)]
    model = build_published_model(
        n_components=4, percentiles=percentiles, c=c, diffusion_time=time
    ).fit(views)
    assert_matches_reference(
        model,
        views,
        [
            reference_implementation.compute_view_kernel(view, percentile, c)
            for view, percentile in zip(views, percentiles)
        ],
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_and_walk_options_match_reference(seed):
    rng = np.random.default_rng(seed)
    sample_count, view_count = rng.integers(10, 90), rng.integers(2, 6)
    latent = rng.normal(size=(sample_count, 2))
    views = [
        latent @ rng.normal(size=(2, feature_count))
        + rng.normal(size=(sample_count, feature_count))
        for feature_count in rng.integers(2, 30, view_count)
    ]
    walk = {
        "alpha_before": rng.choice([0, 0.5, 1]),
        "alpha_after": rng.choice([0, 0.5, 1]),
        "lazy": bool(seed % 2),
    }
    profile_names = rng.choice(["gaussian", "polynomial"], view_count).tolist()
    profiles = {"gaussian": lambda u: np.exp(-u), "polynomial": lambda u: (1 + u) ** -3}
    model = build_published_model(
        n_components=3,
        percentiles=0.5,
        c=0.7,
        kernel=profile_names,
        decay=3,
        scaling="zscore",
        **walk,
    )
    kernels = [
        reference_implementation.compute_view_kernel(
            view / view.std(axis=0), 0.5, 0.7, profiles[name]
        )
        for view, name in zip(views, profile_names)
    ]
    assert_matches_reference(model.fit(views), views, kernels, **walk)


SCAN_CASES = [
    ("clusters-uniform", {"n": 300}, None),
    ("swiss-roll", {"n": 300}, np.linspace(0.01, 0.5, 20)),
    ("rings", {"n": 300, "dimension": 2}, None),
    ("three-shapes", {"n": 300, "dimension": 5}, np.geomspace(0.01, 5, 20)),
    ("clusters-gaussian", {"n": 210, "noise": 20}, np.geomspace(0.03, 0.2, 20)),
    ("swiss-roll", {"n": 60}, None),
]


def test_bandwidth_scan_matches_exact_scan():
    expected_indices = set()
    for name, options, grid in SCAN_CASES:
        views = simulate_arrays(name, **options)
        model = build_published_model(c_grid=grid).fit(views)
        exact_distances, valid_indices, expected_index = reference_implementation.scan_bandwidths(
            views, model.percentiles_, model.c_grid_
        )
        pairs = tuple(valid_indices[indices] for indices in np.triu_indices(len(valid_indices), 1))
        assert (
            np.mean(np.abs(model.spectral_distances_[pairs] / exact_distances[pairs] - 1) < 0.1)
            >= 0.9
        )
        assert abs(list(model.c_grid_).index(model.c_) - expected_index) <= 1
        expected_indices.add(expected_index)
    assert len(expected_indices) >= 3


def test_percentiles_match_reference():
    views = simulate_arrays("swiss-roll", 200) + simulate_arrays("three-shapes", 200, dimension=5)
    expected = [
        reference_implementation.choose_percentile(view, np.linspace(0.05, 0.95, 10))
        for view in views
    ]
    np.testing.assert_allclose(build_published_model(c=0.5).fit(views).percentiles_, expected)


@pytest.mark.parametrize(
    "grid", [[*np.geomspace(1e-6, 0.02, 30), 0.4], [0.4, 1e-4, 1e-3], np.geomspace(1e-5, 0.12, 40)]
)
@pytest.mark.parametrize("delta", ["auto", 0, 1e6])
def test_collapsed_kernel_is_never_selected(grid, delta):
    model = build_published_model(c_grid=grid, delta=delta).fit(
        simulate_arrays("clusters-uniform", 150)
    )
    assert model.eigenvalues_[11] < 0.9


def test_eigen_ratio_rule_selects_dimension():
    assert build_published_model().fit(simulate("clusters-uniform", noise=10)).n_components_ == 1
    assert build_published_model().fit(simulate("swiss-roll")).n_components_ == 3
    assert (
        select_dimension_by_eigen_ratio(np.array([0.5, 0.4, 0.1, 0.09, 0.0, -0.1])).dimension == 2
    )
    assert select_dimension_by_eigen_ratio(np.array([0.0, -0.1])).dimension == 1


@pytest.mark.parametrize(("bandwidth", "min_ari"), [("published", 0.7), ("auto", 0.9)])
def test_digits_clustering_reaches_minimum_ari(bandwidth, min_ari):
    data = load_sample("digits")
    clustering = GRABMDMClustering(10, GRABMDM(bandwidth=bandwidth)).fit(data)
    metrics = compute_metrics(data, clustering.embedding_.embedding_, clustering.labels_)
    assert metrics["adjusted Rand index"] >= min_ari


@pytest.mark.parametrize("seed", range(3))
def test_default_settings_of_rings_simulation_separate_rings(seed):
    data, settings = simulate("rings", seed=seed), dict(SIMULATIONS["rings"].settings)
    clustering = GRABMDMClustering(settings.pop("n_clusters"), GRABMDM(**settings)).fit(data)
    metrics = compute_metrics(data, clustering.embedding_.embedding_, clustering.labels_)
    assert metrics["accuracy"] == 1


def test_haar_sketch_is_orthogonal_projection_on_largest_coefficients(rng):
    step_functions = np.repeat(rng.normal(size=(50, 4)), 8, axis=1)
    projected = step_functions @ build_haar_sketch(step_functions, 4)
    np.testing.assert_allclose(
        cdist(projected, projected), cdist(step_functions, step_functions), atol=1e-9
    )
    views = simulate_arrays("clusters-uniform", 90)
    sketched_views = [view @ build_haar_sketch(view - view.mean(axis=0), 12) for view in views]
    settings = {"n_components": 1, "percentiles": 0.5, "c": 0.5}
    actual, expected = (
        build_published_model(sketch=True, **settings).fit_transform(views),
        build_published_model(**settings).fit_transform(sketched_views),
    )
    assert_same_map(np.abs(expected), np.abs(actual))


def test_block_operator_accepts_sparse_kernels(rng):
    kernels = [
        reference_implementation.compute_view_kernel(rng.normal(size=(30, 2)), 0.5, 0.3)
        for _ in range(3)
    ]
    operator = BlockOperator([sparse.csr_array(kernel) for kernel in kernels], WalkOptions())
    np.testing.assert_allclose(
        operator.apply_affinity(np.eye(90)),
        reference_implementation.compute_block_affinity(kernels),
    )
