"""The multi-view estimators as a library, and their automatic choices."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from grabmdm_core import (
    GRABMDM,
    DiffusionKernelRidge,
    GRABMDMClassifier,
    GRABMDMClustering,
    InputError,
    simulate,
)
from grabmdm_core.clustering.metrics import compute_clustering_accuracy
from grabmdm_core.numerics.kernels import KernelProfile, LocalKernel
from grabmdm_core.preprocessing.denoising import estimate_noise_spectrum
from tests.conftest import assert_same_map, simulate_grouped_views


def test_scikit_learn_conventions(rng):
    views, _ = simulate_grouped_views(rng)
    copies = [view.copy() for view in views]
    model = clone(GRABMDM(n_components=2, diffusion_time=2)).set_params(scaling="none")
    with pytest.raises(NotFittedError):
        model.transform(views)
    embedding = model.fit_transform(views)
    assert embedding.flags.writeable and all(view.flags.writeable for view in views)
    np.testing.assert_array_equal(views, copies)
    assert_same_map(embedding, pickle.loads(pickle.dumps(model)).transform(views))
    assert GRABMDMClustering(embedding=model).get_params()["embedding__diffusion_time"] == 2
    assert (model.c_, model.percentiles_, model.bandwidths_.shape) == (None, None, (2,))
    views[0][:50] += 3
    assert not np.allclose(embedding, model.fit_transform(views))


def test_view_embeddings_and_diffusion_distances_are_consistent(rng):
    model = GRABMDM(3).fit(simulate_grouped_views(rng, 60, widths=(5, 6, 7))[0])
    np.testing.assert_allclose(model.embedding_, model.view_embeddings_.mean(axis=0))
    assert model.joint_embedding_.shape == (60, 9)
    view_distances = [model.diffusion_distances(name) ** 2 for name in model.view_names_]
    np.testing.assert_allclose(model.diffusion_distances("joint") ** 2, sum(view_distances))
    np.testing.assert_allclose(
        model.diffusion_distances(rows=[4]), cdist(model.embedding_[[4]], model.embedding_)
    )


def test_frames_are_joined_by_id(rng):
    frames = [pd.DataFrame(view).add_prefix("s", axis=0) for view in simulate_grouped_views(rng)[0]]
    assert_same_map(
        GRABMDM().fit_transform(frames), GRABMDM().fit_transform([frames[0], frames[1][::-1]])
    )


@pytest.mark.parametrize(
    ("corrupt_views", "message"),
    [
        (lambda first, second: [first], "only one view"),
        (lambda first, second: first, "list or dict"),
        (lambda first, second: [first, second[:-1]], "view 1 has 40 and view 2 has 39"),
        (lambda first, second: [first[:3], second[:3]], "too few samples"),
        (lambda first, second: {"rna": first, "flat": 0 * second + 0.1}, "no variation in flat"),
        (lambda first, second: [first, second * np.nan], "no variation in view 2"),
        (lambda first, second: [first, second * 1e200], "row 1, column 1"),
        (lambda first, second: [first, second + 1j], "real numbers"),
        (lambda first, second: [first, second[:, 0]], "shape"),
        (
            lambda first, second: [first, pd.DataFrame({"note": ["x"] * len(second)})],
            "no column of measurements",
        ),
    ],
)
def test_invalid_views_raise(rng, corrupt_views, message):
    with pytest.raises(InputError, match=message):
        GRABMDM().fit(corrupt_views(*simulate_grouped_views(rng, 40)[0]))


@pytest.mark.parametrize(
    "settings",
    [
        {"bandwidth": "wide"},
        {"c": -1},
        {"c": np.nan},
        {"percentiles": 1},
        {"percentiles": [0.5] * 3},
        {"n_components": 1.5},
        {"n_components": 40},
        {"c_grid": []},
        {"lazy": "yes"},
        {"c": True},
    ],
)
def test_invalid_setting_is_named_in_error(rng, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        GRABMDM(**settings).fit(simulate_grouped_views(rng, 40)[0])


@pytest.mark.parametrize(
    "setting", [{"c": 0.5}, {"percentiles": 0.5}, {"delta": 0.1}, {"c_grid": [0.2, 0.5]}]
)
def test_published_only_setting_selects_published_mode(rng, setting):
    views = simulate_grouped_views(rng, 80)[0]
    assert_same_map(
        GRABMDM(**setting).fit_transform(views),
        GRABMDM(bandwidth="published", **setting).fit_transform(views),
    )


@pytest.mark.parametrize("bandwidth", ["auto", "local", "published"])
def test_transform_maps_new_samples_to_their_group(rng, bandwidth):
    views, labels = simulate_grouped_views(rng, 400, 3, (40, 40, 40), separation=9)
    model = GRABMDM(2, bandwidth).fit({name: view[:300] for name, view in zip("abc", views)})
    centres = [model.embedding_[labels[:300] == group].mean(axis=0) for group in range(3)]
    for new_views in (
        [view[300:] for view in views],
        {"b": views[1][300:]},
        [views[0][300:], None, views[2][300:]],
    ):
        assert (
            np.mean(cdist(model.transform(new_views), centres).argmin(axis=1) == labels[300:])
            > 0.97
        )
    with pytest.raises(InputError, match="no view d"):
        model.transform({"d": views[0]})


def test_automatic_mode_is_more_accurate_than_published_at_high_noise():
    data = simulate("clusters-gaussian", noise=(30, 8, 50))
    automatic_labels, published_labels = (
        GRABMDMClustering(3, GRABMDM(bandwidth=bandwidth)).fit_predict(data)
        for bandwidth in ("auto", "published")
    )
    assert (
        compute_clustering_accuracy(data.labels, automatic_labels)
        > compute_clustering_accuracy(data.labels, published_labels) + 0.03
    )


@pytest.mark.parametrize("bandwidth", ["auto", "local", "published"])
def test_landmark_embedding_matches_exact_embedding(rng, bandwidth):
    views, _ = simulate_grouped_views(rng, 1000, 4, (30, 30), separation=5)
    exact, approximate = (
        GRABMDM(3, bandwidth, landmarks=landmarks).fit_transform(views)
        for landmarks in ("auto", 500)
    )
    assert (
        np.cos(
            subspace_angles(exact - exact.mean(axis=0), approximate - approximate.mean(axis=0))
        ).min()
        > 0.96
    )


def test_local_bandwidths_give_requested_perplexity(rng):
    points = rng.normal(size=(300, 3)) * rng.choice([0.2, 1], (300, 1))
    squared_distances = cdist(points, points, "sqeuclidean")
    kernel, matrix = LocalKernel.fit(squared_distances.copy(), 15, KernelProfile())
    shifted_distances = np.maximum(np.sort(squared_distances)[:, :46] - kernel.offsets[:, None], 0)
    weights = np.exp(-shifted_distances / kernel.bandwidths[:, None])
    weights /= weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(
        np.exp(-np.sum(weights * np.log(weights + 1e-300), axis=1)), 15, rtol=1e-3
    )
    np.testing.assert_allclose(kernel.compute_rows(squared_distances), matrix, atol=1e-12)


@pytest.mark.parametrize("shape", [(400, 60), (60, 3000)])
def test_noise_spectrum_recovers_signal_components(rng, shape):
    noise = 2 * rng.normal(size=shape)
    signal = rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1]))
    assert estimate_noise_spectrum(noise - noise.mean(axis=0)).contrast < 1
    observed = noise + signal
    spectrum = estimate_noise_spectrum(observed - observed.mean(axis=0))
    expected_variances = (
        np.linalg.svd(signal - signal.mean(axis=0), compute_uv=False)[:3] ** 2 / shape[0]
    )
    assert np.sum(spectrum.variances > spectrum.noise_edge) == 3
    np.testing.assert_allclose(spectrum.signal_variances[:3], expected_variances, rtol=0.15)
    assert spectrum.signal_variances[3:].sum() < 0.01 * expected_variances.sum()


def test_simulators_report_their_clean_signal():
    data = simulate("clusters-uniform", 3000, 40, (0.5, 2, 8), seed=3)
    for (name, table), variance in zip(data.views.items(), (0.5, 2, 8)):
        assert np.var(table.to_numpy() - data.clean[name]) == pytest.approx(variance, rel=0.02)
        assert data.snr[name] == pytest.approx(data.clean[name].var(axis=0).sum() / (40 * variance))
    first_cluster = data.clean["view 1"][:1000, :10]
    assert (first_cluster.min(), first_cluster.max()) == pytest.approx(
        (2.5**2 + 2.5, 3.5**2 + 3.5), abs=0.01
    )
    noisier = data.with_noise([1, 0, 0]).views["view 1"]
    np.testing.assert_allclose(noisier.var() / data.views["view 1"].var(), 2, rtol=0.12)


def test_help_names_every_parameter_and_attribute(rng):
    views, labels = simulate_grouped_views(rng, 40)
    for model in (
        GRABMDM().fit(views),
        GRABMDMClustering().fit(views),
        GRABMDMClassifier().fit(views, labels),
        DiffusionKernelRidge().fit(views[0], labels),
    ):
        fitted_attributes = [
            name for name in vars(model) if name.endswith("_") and name != "n_features_in_"
        ]
        assert [
            name
            for name in (*model.get_params(False), *fitted_attributes)
            if name not in model.__doc__
        ] == []
