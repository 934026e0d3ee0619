"""The default method: its walk against a dense transcription, its view weights and its steps."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from grabmdm_core import GRABMDM, GRABMDMClassifier, GRABMDMClustering, InputError, simulate
from grabmdm_core.insight.contributions import view_contributions
from grabmdm_core.multiview.pipeline import resolve_method
from grabmdm_core.multiview.steps import METHOD_STEPS
from grabmdm_core.numerics.kernels import KernelProfile, LocalKernel
from grabmdm_core.settings import EmbeddingSettings
from grabmdm_core.validation.views import validate_views

LABELS = np.arange(150) % 3


def make_view(rng, labels=LABELS, column_count=20, separation=1.5):
    centres = separation * rng.normal(size=(labels.max() + 1, column_count))
    return centres[labels] + rng.normal(size=(len(labels), column_count))


def compute_explained_variance(points, labels):
    centres = np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])
    return centres[labels].var(axis=0).sum() / points.var(axis=0).sum()


@pytest.mark.parametrize("weights", [(1, 1, 1), (1, 0.3, 0.6), (1, 0, 1)])
def test_eigenpairs_match_the_dense_block_matrix(weights):
    rng = np.random.default_rng(0)
    model = GRABMDM(view_weights=weights).fit([make_view(rng, separation=0.6) for _ in range(3)])
    fit = model.fit_
    kernels = fit.kernel.build_kernels(fit.geometry)[1]
    block_weights = [*weights, sum(weights)]
    visited = [index for index, weight in enumerate(block_weights) if weight]

    def build_block(first, second):
        is_retained = first != second or first == 3
        weight = block_weights[first] * block_weights[second] * is_retained
        return weight * kernels[first] @ kernels[second]

    affinity = np.block([[build_block(row, column) for column in visited] for row in visited])
    transitions = affinity / affinity.sum(axis=1, keepdims=True)
    expected = np.sort(np.linalg.eigvals(transitions).real)[::-1]
    np.testing.assert_allclose(model.eigenvalues_[:10], expected[:10], atol=1e-8)
    vector = fit.spectrum.vectors[visited, :, 0].ravel()
    np.testing.assert_allclose(transitions @ vector, expected[1] * vector, atol=1e-5)


def test_each_view_has_its_own_embedding_and_noise_looks_like_noise():
    rng = np.random.default_rng(1)
    views = [make_view(rng), make_view(rng, np.minimum(LABELS, 1)), rng.normal(size=(150, 20))]
    model = GRABMDM().fit([*views, make_view(rng)])
    assert model.noise_views_ == ["view 3"]
    complete, merged, noise, _ = model.view_embeddings_
    assert compute_explained_variance(complete, LABELS) > 0.9
    assert compute_explained_variance(noise, LABELS) < 0.2
    # The second view cannot distinguish the classes 1 and 2.
    distances = [
        np.linalg.norm(points[LABELS == 1].mean(axis=0) - points[LABELS == 2].mean(axis=0))
        for points in (complete, merged)
    ]
    assert distances[1] < distances[0] / 3
    np.testing.assert_allclose(model.embedding_, model.view_embeddings_[[0, 1, 3]].mean(axis=0))


def test_width_does_not_determine_the_weight():
    rng = np.random.default_rng(2)
    model = GRABMDM().fit(
        [make_view(rng, column_count=2, separation=5), make_view(rng, LABELS, 500)]
    )
    assert model.method_.weights == (0.5, 0.5)


@pytest.mark.parametrize("bandwidth", ["auto", "published"])
def test_view_weights_select_the_structure(bandwidth):
    rng, other_labels = np.random.default_rng(3), np.arange(150) // 50
    views = dict(zip("abcd", (make_view(rng, labels) for labels in [LABELS, other_labels] * 2)))
    for weights, labels in (({"b": 0, "d": 0}, LABELS), ([0, 1, 0.02, 1], other_labels)):
        embedding = GRABMDM(bandwidth=bandwidth, view_weights=weights)
        clustering = GRABMDMClustering(3, embedding).fit(views)
        assert adjusted_rand_score(labels, clustering.labels_) == 1
        assert clustering.embedding_.noise_views_ == []


def test_one_weighted_view_gives_a_map_and_none_is_refused():
    rng = np.random.default_rng(4)
    views = [make_view(rng), make_view(rng, np.arange(150) // 50)]
    for bandwidth in ("auto", "published"):
        embedding = GRABMDM(bandwidth=bandwidth, view_weights=(1, 0))
        assert adjusted_rand_score(LABELS, GRABMDMClustering(3, embedding).fit_predict(views)) == 1
    with pytest.raises(InputError, match="view_weights"):
        GRABMDM(view_weights=(0, 0)).fit(views)
    with pytest.raises(InputError, match="view_weights names rna"):
        GRABMDM(view_weights={"rna": 1}).fit(views)


def test_steps_lead_from_the_published_algorithm_to_the_default():
    data = simulate("clusters-gaussian", n=120, noise=(1, 1, 1))
    methods = [
        resolve_method(validate_views(data), EmbeddingSettings(method_steps=step_count), None)
        for step_count in range(1 + len(METHOD_STEPS))
    ]
    assert len(set(methods)) == len(methods)
    for step_count, model in ((0, GRABMDM(bandwidth="published")), (len(METHOD_STEPS), GRABMDM())):
        np.testing.assert_array_equal(
            GRABMDM(method_steps=step_count).fit_transform(data), model.fit_transform(data)
        )
    method = methods[-1]
    for step in METHOD_STEPS:
        method = step.copy_choice(method, methods[0])
    assert method == methods[0]


def test_a_given_default_overrides_the_method():
    data = simulate("clusters-gaussian", n=90, noise=(1, 1, 1))
    method = GRABMDM(lazy=True, diffusion_time=3, sketch=True).fit(data).method_
    overridden = GRABMDM(method=method, lazy=False, sketch=False)
    for model in (overridden, clone(overridden), pickle.loads(pickle.dumps(overridden))):
        fitted = model.fit(data).method_
        assert not fitted.walk.lazy and not fitted.preparations[0].sketch
        assert fitted.diffusion_time == 3
    assert clone(GRABMDM(method=method)).fit(data).method_ == method
    model = GRABMDM(method=method).set_params(diffusion_time=1)
    assert model.fit(data).method_ == replace(method, diffusion_time=1)


@pytest.mark.parametrize("settings", [{}, {"c": 0.02, "percentiles": 0.5}])
def test_setting_the_suggested_dimension_changes_nothing(settings):
    data = simulate("rings", n=200)
    automatic = GRABMDMClustering(2, GRABMDM(**settings)).fit(data)
    assert automatic.embedding_.n_components_ > 1
    embedding = clone(automatic.embedding).set_params(
        n_components=automatic.embedding_.n_components_
    )
    np.testing.assert_array_equal(
        GRABMDMClustering(2, embedding).fit_predict(data), automatic.labels_
    )


@pytest.mark.parametrize("decay", [1, 4, 16])
def test_polynomial_kernel_has_the_requested_perplexity(decay):
    points = np.random.default_rng(5).normal(size=(300, 5))
    squared_distances = cdist(points, points, "sqeuclidean")
    kernel = LocalKernel.fit(squared_distances.copy(), 10, KernelProfile("polynomial", decay))[0]
    excess_distances = np.maximum(squared_distances - kernel.offsets[:, None], 0)
    weights = (1 + excess_distances / kernel.bandwidths[:, None]) ** -float(decay)
    weights /= weights.sum(axis=1, keepdims=True)
    perplexities = np.exp(-np.sum(weights * np.log(weights), axis=1))
    np.testing.assert_allclose(perplexities, 10, rtol=0.05)


@pytest.mark.parametrize("separation", [1, 3, 20])
def test_clean_groups_are_drawn_as_clouds(separation):
    rng = np.random.default_rng(6)
    layout = GRABMDM().fit([make_view(rng, separation=separation) for _ in range(2)]).layout_
    assert compute_explained_variance(layout, LABELS) > 0.7
    assert np.median(pdist(layout[LABELS == 0])) > 0.03 * np.median(pdist(layout))


def test_a_view_of_weight_zero_affects_no_result():
    rng = np.random.default_rng(7)
    views = {"a": rng.normal(size=(150, 15)), "b": rng.normal(size=(150, 15)), "c": make_view(rng)}
    training = {name: view[:90] for name, view in views.items()}
    held_out = {name: view[90:] for name, view in views.items()}
    embedding = GRABMDM(view_weights=pd.Series({"c": 0}))
    assert GRABMDMClassifier().fit(training, LABELS[:90]).score(held_out, LABELS[90:]) == 1
    assert (
        GRABMDMClassifier(embedding).fit(training, LABELS[:90]).score(held_out, LABELS[90:]) < 0.6
    )
    answer = view_contributions(views, GRABMDMClustering(3, embedding).fit(views))
    assert answer.table["axis 1"].iloc[2] == 0 and "only c" not in answer.sentence
    views = [make_view(rng), make_view(rng), rng.normal(size=(150, 15))]
    assert GRABMDMClustering(embedding=GRABMDM(view_weights=(0, 0, 1))).fit(views).n_clusters_ == 1
