"""Kernel baselines: diffusion maps, alternating diffusion, and kernel and nonparametric CCA."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from sklearn.utils.extmath import randomized_svd

from grabmdm_core.embedding.bandwidths import build_global_kernels
from grabmdm_core.embedding.block_operator import WalkOptions
from grabmdm_core.embedding.percentiles import compute_view_scale
from grabmdm_core.embedding.spectrum import compute_spectrum
from grabmdm_core.errors import InputError
from grabmdm_core.numerics.distances import compute_squared_distances, sort_distinct_pair_distances
from grabmdm_core.numerics.kernels import (
    GlobalKernel,
    KernelProfile,
    LocalKernel,
    compute_kernel_matrix,
)

ViewArrays = Sequence[np.ndarray]


def concatenate_views(views: ViewArrays) -> np.ndarray:
    """Concatenate the views, each scaled to unit total variance so that units do not weight them.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)

    Returns
    -------
    ndarray of shape (n_samples, n_features)
    """
    return np.hstack([view / np.sqrt(view.var(axis=0).sum()) for view in views])


def _embed_with_bandwidths(
    views: ViewArrays, bandwidths: Sequence[float], n_components: int, seed: int
) -> np.ndarray:
    """Return the multi-view diffusion map with one global bandwidth per view."""
    kernels, matrices = build_global_kernels(views, bandwidths, 1.0, [KernelProfile()] * len(views))
    try:
        spectrum = compute_spectrum(
            kernels, matrices, WalkOptions(), np.full(n_components, 1e-10), n_components, seed
        )
    except InputError:
        raise InputError(
            f"Its bandwidth ({min(bandwidths):.3g}) is so small for this data that the kernel "
            "connects no samples."
        ) from None
    return spectrum.vectors.mean(axis=0) * spectrum.eigenvalues


def _select_kernel_sum_bandwidth(view: np.ndarray) -> float:
    """Return the upper end of the range of ε in which log Σ K is linear in log ε."""
    pair_distances = sort_distinct_pair_distances(compute_squared_distances(view))
    subsample = pair_distances[:: 1 + len(pair_distances) // 20_000]
    epsilons = np.median(subsample) * np.logspace(-3, 1, 41)
    row_sums = [1 + (len(view) - 1) * np.exp(-subsample / epsilon).mean() for epsilon in epsilons]
    slopes = np.gradient(np.log(row_sums))
    return float(epsilons[np.flatnonzero(slopes >= slopes.max() / 2)[-1]])


def embed_multiview_diffusion(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed by multi-view diffusion maps, with Lindenbaum's bandwidth for each view.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    bandwidths = [_select_kernel_sum_bandwidth(view) for view in views]
    return _embed_with_bandwidths(views, bandwidths, n_components, seed)


def embed_fixed_bandwidth(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed by multi-view diffusion maps, with each view's feature count as its bandwidth.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    bandwidths = [float(view.shape[1]) for view in views]
    return _embed_with_bandwidths(views, bandwidths, n_components, seed)


def embed_equal_bandwidth(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed by multi-view diffusion maps, with one bandwidth for all views.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    bandwidth = 0.5 * float(np.median([compute_view_scale(view, 0.5) for view in views]))
    return _embed_with_bandwidths(views, [bandwidth] * len(views), n_components, seed)


def _compute_gaussian_kernel(view: np.ndarray) -> np.ndarray:
    """Return the kernel matrix with the median squared distance as its bandwidth."""
    return compute_kernel_matrix(
        GlobalKernel(compute_view_scale(view, 0.5), KernelProfile()),
        compute_squared_distances(view),
    )


def _normalise_rows(kernel: np.ndarray) -> np.ndarray:
    return kernel / kernel.sum(axis=1, keepdims=True)


def _compute_pca_scores(matrix: np.ndarray, n_components: int, seed: int) -> np.ndarray:
    """Return PCA scores, which for a transition matrix approximate its diffusion distances."""
    vectors, singular_values, _ = randomized_svd(
        matrix - matrix.mean(axis=0), n_components, random_state=seed
    )
    return vectors * singular_values


def embed_alternating_diffusion(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed by alternating diffusion: the product of the views' transition matrices.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    transitions = [_normalise_rows(_compute_gaussian_kernel(view)) for view in views]
    return _compute_pca_scores(np.linalg.multi_dot(transitions), n_components, seed)


def embed_all_pairs_diffusion(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed by PCA of the alternating diffusion maps of all ordered pairs of views.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    transitions = [_normalise_rows(_compute_gaussian_kernel(view)) for view in views]
    pair_embeddings = [
        _compute_pca_scores(first @ second, 2 * n_components, seed)
        for first, second in permutations(transitions, 2)
    ]
    return _compute_pca_scores(np.hstack(pair_embeddings), n_components, seed)


def embed_diffusion_maps(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed the concatenated views by diffusion maps.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    kernel = _compute_gaussian_kernel(concatenate_views(views))
    sqrt_degrees = np.sqrt(kernel.sum(axis=1, keepdims=True))
    vectors, eigenvalues, _ = randomized_svd(
        kernel / sqrt_degrees / sqrt_degrees.T, n_components + 1, n_iter=10, random_state=seed
    )
    return (vectors / sqrt_degrees * eigenvalues)[:, 1:]


def embed_kernel_cca(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed by regularised kernel canonical correlation analysis, in its MAXVAR form.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    factors = []
    for view in views:
        kernel = _compute_gaussian_kernel(view)
        kernel -= kernel.mean(axis=0)
        kernel -= kernel.mean(axis=1, keepdims=True)
        vectors, eigenvalues, _ = randomized_svd(kernel, min(50, len(view) - 1), random_state=seed)
        factors.append(vectors * np.sqrt(eigenvalues / (eigenvalues + 0.1 * eigenvalues[0])))
    return _compute_pca_scores(np.hstack(factors), n_components, seed)


def compute_neighbour_weights(view: np.ndarray) -> np.ndarray:
    """Compute symmetric Gaussian affinities with a perplexity of min(30, n_samples / 4).

    Parameters
    ----------
    view : ndarray of shape (n_samples, n_features)

    Returns
    -------
    ndarray of shape (n_samples, n_samples)
    """
    squared_distances = compute_squared_distances(concatenate_views([view]))
    return LocalKernel.fit(squared_distances, min(30, len(view) / 4), KernelProfile())[1]


def embed_nonparametric_cca(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed exactly two views by nonparametric canonical correlation analysis.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    first, second = (_normalise_rows(compute_neighbour_weights(view)) for view in views)
    left_vectors, singular_values, right_vectors = randomized_svd(
        first @ second.T, n_components + 1, n_iter=20, random_state=seed
    )
    return ((left_vectors + right_vectors.T) * singular_values)[:, 1:]
