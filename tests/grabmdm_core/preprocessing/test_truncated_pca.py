"""The truncated PCA against the full decomposition."""

import numpy as np
import pytest

from grabmdm_core import GRABMDM, cache
from grabmdm_core.preprocessing import denoising
from grabmdm_core.preprocessing.denoising import estimate_noise_spectrum
from grabmdm_core.preprocessing.preparation import prepare_by_kind
from grabmdm_core.preprocessing.truncated_pca import compute_truncated_pca

SHAPES = [(1000, 800), (800, 1100)]


def simulate_view(name, shape, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=shape)
    signal = rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1]))
    if name == "equal groups":  # repeated eigenvalues
        values = 0.01 * values + (np.arange(shape[0])[:, None] % 10 == np.arange(shape[1]) % 10)
    elif name == "counts":
        values = np.log1p(rng.poisson(np.exp(0.3 * signal + rng.normal(-1, 1, shape[1]))))
    elif name == "power law":
        values *= np.arange(1, shape[1] + 1) ** -0.7
    elif name == "low noise":
        values = signal + 0.02 * values
    elif name == "noise-free":
        values = signal
    elif name == "tiny scale":
        values = 1e-60 * (values + signal)
    return values - values.mean(axis=0)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "name", ["noise", "equal groups", "counts", "power law", "low noise", "tiny scale"]
)
def test_truncated_spectrum_matches_full_spectrum(monkeypatch, name, shape):
    centred = simulate_view(name, shape)
    assert compute_truncated_pca(centred, 20) is not None
    actual = estimate_noise_spectrum(centred)
    monkeypatch.setattr(denoising, "_MIN_TRUNCATED_SIZE", np.inf)
    expected = estimate_noise_spectrum(centred)
    np.testing.assert_allclose(actual.noise_edge, expected.noise_edge, rtol=0.01)
    np.testing.assert_allclose(actual.variances[:20], expected.variances[:20], rtol=1e-4)
    np.testing.assert_allclose(actual.variances.sum(), expected.variances.sum(), rtol=1e-9)
    assert actual.variances.shape == expected.variances.shape
    assert np.all(np.diff(actual.variances) <= 0)
    assert np.linalg.svd(actual.components.T @ expected.components)[1].min() > 0.99


@pytest.mark.parametrize("shape", SHAPES)
def test_noise_edge_is_calibrated_on_pure_noise(shape):
    contrasts = [
        estimate_noise_spectrum(simulate_view("noise", shape, seed)).contrast for seed in range(5)
    ]
    assert min(contrasts) > 0.94 and max(contrasts) < 1


@pytest.mark.parametrize("shape", SHAPES)
def test_truncated_pca_is_invariant_to_row_order(rng, shape):
    centred = simulate_view("counts", shape)
    expected = compute_truncated_pca(centred, 20)
    actual = compute_truncated_pca(rng.permutation(centred), 20)
    np.testing.assert_allclose(actual.median_variance, expected.median_variance, rtol=1e-4)
    np.testing.assert_allclose(actual.components, expected.components, atol=1e-3)


def test_low_rank_view_falls_back_to_full_decomposition():
    centred = simulate_view("noise-free", SHAPES[0])
    assert compute_truncated_pca(centred, 20) is None
    assert compute_truncated_pca(np.zeros(SHAPES[0]), 20) is None
    assert estimate_noise_spectrum(centred).components.shape == (800, 3)


def test_each_view_is_decomposed_once():
    views = [simulate_view("noise", (800, 800), seed) for seed in range(2)]
    cache.clear_cache()
    initial_count = cache.computation_counts["compute_truncated_pca"]
    rows = GRABMDM().fit(views).fit_.rows
    prepare_by_kind(views[0][rows])
    assert cache.computation_counts["compute_truncated_pca"] == initial_count + 2
