"""Baselines from scikit-learn and umap-learn: PCA, LLE, Isomap, t-SNE and UMAP.

The multi-view variants average the views' neighbour graphs, after Rodosthenous, Shahrezaei and
Evangelou, "Multi-view Data Visualisation via Manifold Learning".
"""

from types import ModuleType

import numpy as np
from scipy.linalg import eigh
from sklearn.decomposition import PCA, KernelPCA
from sklearn.manifold import TSNE, Isomap, LocallyLinearEmbedding
from sklearn.neighbors import NearestNeighbors

from grabmdm_core.baselines.diffusion import (
    ViewArrays,
    compute_neighbour_weights,
    concatenate_views,
)
from grabmdm_core.errors import InputError


def _get_neighbour_count(views: ViewArrays) -> int:
    return min(15, len(views[0]) // 3)


def _import_umap() -> ModuleType:
    try:
        import umap
    except ImportError:
        raise InputError("It needs one more package. Run: pip install umap-learn") from None
    return umap


def _build_tsne(views: ViewArrays, n_components: int, seed: int, **options: object) -> TSNE:
    return TSNE(
        min(n_components, 3),
        perplexity=min(30, len(views[0]) / 4),
        max_iter=500,
        angle=0.7,
        random_state=seed,
        **options,
    )


def embed_pca(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed the concatenated views by PCA, with at most one component per feature.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    points = concatenate_views(views)
    return PCA(min(n_components, points.shape[1]), random_state=seed).fit_transform(points)


def embed_lle(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed the concatenated views by LLE, with at most one component per feature.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    points = concatenate_views(views)
    model = LocallyLinearEmbedding(
        n_neighbors=_get_neighbour_count(views),
        n_components=min(n_components, points.shape[1]),
        eigen_solver="dense",
    )
    return model.fit_transform(points)


def embed_isomap(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed the concatenated views by Isomap.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    model = Isomap(n_neighbors=_get_neighbour_count(views), n_components=n_components)
    return model.fit_transform(concatenate_views(views))


def embed_tsne(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed the concatenated views by t-SNE, with at most three components.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    points = concatenate_views(views)
    model = _build_tsne(views, n_components, seed, init="pca" if points.shape[1] >= 3 else "random")
    return model.fit_transform(points)


def embed_umap(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed the concatenated views by UMAP.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    model = _import_umap().UMAP(
        _get_neighbour_count(views), n_components=n_components, random_state=seed, n_jobs=1
    )
    return model.fit_transform(concatenate_views(views))


def embed_multiview_tsne(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed by t-SNE on the views' mean affinities, with at most three components.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    affinities = np.mean([compute_neighbour_weights(view) for view in views], axis=0)
    # TSNE takes distances, and converts their squares back into `affinities`.
    distances = np.sqrt(-np.log(affinities))
    np.fill_diagonal(distances, 0)
    model = _build_tsne(views, n_components, seed, metric="precomputed", init="random")
    return model.fit_transform(distances)


def embed_multiview_lle(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed by locally linear embedding (LLE) on the views' mean reconstruction weights.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    neighbour_count = _get_neighbour_count(views)
    residual_operator = np.eye(len(views[0]))
    for view in views:
        search = NearestNeighbors(n_neighbors=neighbour_count).fit(view)
        for row_index, neighbours in enumerate(search.kneighbors(return_distance=False)):
            offsets = view[neighbours] - view[row_index]
            gram = offsets @ offsets.T
            ridge = (1e-3 * np.trace(gram) or 1) * np.eye(neighbour_count)
            weights = np.linalg.solve(gram + ridge, np.ones(neighbour_count))
            residual_operator[row_index, neighbours] -= weights / weights.sum() / len(views)
    return eigh(residual_operator.T @ residual_operator, subset_by_index=(1, n_components))[1]


def embed_multiview_isomap(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed by Isomap on the views' mean geodesic distances.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    geodesic_distances = [
        Isomap(n_neighbors=_get_neighbour_count(views), n_components=1)
        .fit(concatenate_views([view]))
        .dist_matrix_
        for view in views
    ]
    model = KernelPCA(n_components, kernel="precomputed", random_state=seed)
    return model.fit_transform(-0.5 * np.mean(geodesic_distances, axis=0) ** 2)


def embed_multiview_umap(views: ViewArrays, n_components: int, seed: int) -> np.ndarray:
    """Embed by UMAP on the mean of the views' fuzzy simplicial sets.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    n_components, seed : int

    Returns
    -------
    ndarray of shape (n_samples, n_components)
    """
    umap_module = _import_umap().umap_
    random_state, neighbour_count = np.random.RandomState(seed), _get_neighbour_count(views)
    graphs = []
    for view in views:
        search = NearestNeighbors(n_neighbors=neighbour_count).fit(view)
        distances, neighbours = search.kneighbors(view)
        graph = umap_module.fuzzy_simplicial_set(
            view,
            n_neighbors=neighbour_count,
            random_state=random_state,
            metric="euclidean",
            knn_indices=neighbours,
            knn_dists=distances.astype(np.float32),
        )[0]
        graphs.append(graph)
    a, b = umap_module.find_ab_params(spread=1.0, min_dist=0.1)
    return umap_module.simplicial_set_embedding(
        data=concatenate_views(views),
        graph=sum(graphs) / len(graphs),
        n_components=n_components,
        initial_alpha=1.0,
        a=a,
        b=b,
        gamma=1.0,
        negative_sample_rate=5,
        n_epochs=None,
        init="spectral",
        random_state=random_state,
        metric="euclidean",
        metric_kwds={},
        densmap=False,
        densmap_kwds={},
        output_dens=False,
    )[0]
