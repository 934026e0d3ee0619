"""Clustering by peer methods on the real data sets, each with its best preprocessing."""

import contextlib
import io
import warnings
from unittest import mock

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.cluster import KMeans, SpectralClustering, spectral_clustering
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.utils import check_array

from benchmarks.measurement import ResultRow
from benchmarks.real_datasets import CORE_DATASET_NAMES, draw_subsamples
from grabmdm_core.preprocessing.kinds import detect_kind
from grabmdm_core.preprocessing.scaling import find_present_rows, find_varying_columns

PREPARATIONS = ("centred", "z-scored", "field-standard")
_CANDIDATE_CLUSTER_COUNTS = range(2, 13)  # searched when the true count is withheld


def preprocess_view(view, preparation):
    """Scale `view` to unit total variance, so that views weigh equally. NaN is preserved.

    "field-standard" is log(1 + x) after scaling counts and compositions to one total, the
    logarithm for skewed amounts, and z-scores for mixed units.
    """
    view = view.to_numpy()
    kind = detect_kind(view[find_present_rows(view)]) if preparation == "field-standard" else None
    if kind in ("counts", "composition"):
        totals = np.nansum(view, axis=1, keepdims=True)
        view = np.log1p(view / totals * (np.nanmedian(totals) if kind == "counts" else 100))
    elif kind == "amounts":
        view = np.log(view + np.min(view[view > 0]) / 2)
    view = view[:, find_varying_columns(view)]
    view = view - np.nanmean(view, axis=0)
    if preparation == "z-scored" or kind == "mixed units":
        view = view / np.nanstd(view, axis=0)
    return view / np.sqrt(np.nanvar(view, axis=0).sum())


def _run_k_means(points, cluster_count):
    """Return the labels for `cluster_count`, and for the count with the best silhouette."""
    labels_by_count = {
        count: KMeans(count, n_init=10, random_state=0).fit_predict(points)
        for count in {cluster_count, *_CANDIDATE_CLUSTER_COUNTS}
    }
    return labels_by_count[cluster_count], labels_by_count[
        max(
            _CANDIDATE_CLUSTER_COUNTS,
            key=lambda count: silhouette_score(points, labels_by_count[count]),
        )
    ]


def compute_components(views, component_count):
    concatenated = np.nan_to_num(np.hstack(views))
    return PCA(min(component_count, *concatenated.shape), random_state=0).fit_transform(
        concatenated
    )


def _run_spectral_clustering(views, cluster_count):
    model = SpectralClustering(cluster_count, affinity="nearest_neighbors", random_state=0)
    return model.fit_predict(compute_components(views, 30)), None


def _run_leiden(graph, cluster_count):
    """Return labels at the resolution closest to `cluster_count` clusters, and at 0.5 and 1."""
    import igraph
    import leidenalg

    network = igraph.Graph.Weighted_Adjacency(graph, mode="max")

    def find_labels(resolution):
        partition_type = leidenalg.RBConfigurationVertexPartition
        options = {"weights": "weight", "resolution_parameter": resolution, "seed": 0}
        return np.array(leidenalg.find_partition(network, partition_type, **options).membership)

    low, high, candidates = 1e-3, 100, []
    for _ in range(12):
        candidates.append(find_labels(middle := np.sqrt(low * high)))
        low, high = (middle, high) if candidates[-1].max() + 1 < cluster_count else (low, middle)
    nearest = min(candidates, key=lambda labels: abs(labels.max() + 1 - cluster_count))
    return {
        f"Leiden at {resolution}": (nearest, find_labels(resolution)) for resolution in (0.5, 1)
    }


def _run_snf(views, cluster_count):
    import snf

    # snfpy passes an argument that scikit-learn has renamed.
    with mock.patch(
        "snf.compute.check_array",
        lambda array, force_all_finite=True, **kwargs: check_array(array, **kwargs),
    ):
        fused = snf.snf(snf.make_affinity(list(map(np.nan_to_num, views)), K=20), K=20)
        eigengap_count = snf.get_n_clusters(fused, _CANDIDATE_CLUSTER_COUNTS)[0]
    return [
        spectral_clustering(fused, n_clusters=count, random_state=0)
        for count in (cluster_count, eigengap_count)
    ]


def fit_mofa_factors(views):
    """Return MOFA+ factors scaled by explained variance, so k-means ignores inactive ones."""
    from mofapy2.run.entry_point import entry_point

    with contextlib.redirect_stdout(io.StringIO()):
        model = entry_point()
        model.set_data_options(scale_views=True)
        model.set_data_matrix(
            [[view / np.nanstd(view)] for view in views], likelihoods=["gaussian"] * len(views)
        )
        model.set_model_options(factors=15)
        model.set_train_options(convergence_mode="fast", seed=0, quiet=True)
        model.build()
        model.run()
    factors, loadings = (model.model.nodes[name].getExpectation() for name in "ZW")
    explained_variance = sum(np.mean(view_loadings**2, axis=0) for view_loadings in loadings)
    return factors * np.sqrt(explained_variance)


def _score_peers(name, views, labels, preparation):
    from umap import UMAP

    cluster_count = labels.max() + 1
    with warnings.catch_warnings(action="ignore"):
        views = [preprocess_view(view, preparation) for view in views]
        umap = UMAP(random_state=0).fit(compute_components(views, 30))
        labels_by_peer = {
            "PCA": _run_k_means(compute_components(views, 10), cluster_count),
            "spectral": _run_spectral_clustering(views, cluster_count),
            "UMAP": _run_k_means(umap.embedding_, cluster_count),
            "SNF": _run_snf(views, cluster_count),
            "MOFA+": _run_k_means(fit_mofa_factors(views), cluster_count),
            **_run_leiden(umap.graph_, cluster_count),
        }
    return [
        (task, peer, preparation, name, adjusted_rand_score(labels, clusters))
        for peer, task_labels in labels_by_peer.items()
        for task, clusters in zip(("true k", "k not given"), task_labels)
        if clusters is not None
    ]


def run_benchmark(data_directory):
    if not data_directory:
        return
    jobs = (
        delayed(_score_peers)(name, views, labels, preparation)
        for name, _, views, labels in draw_subsamples(data_directory, CORE_DATASET_NAMES)
        for preparation in PREPARATIONS
    )
    rows = [row for job_rows in Parallel(-1)(jobs) for row in job_rows]
    table = pd.DataFrame(rows, columns=["task", "peer", "preparation", "data", "index"])
    table = table.pivot_table("index", ["task", "peer", "preparation"], "data")
    for task, peer, preparation in table.mean(axis=1).groupby(["task", "peer"]).idxmax():
        scores = table.loc[task, peer, preparation]
        summary = ", ".join(f"{name} {value:.2f}" for name, value in scores.items())
        yield ResultRow(f"{task}: {peer}, {preparation}", f"mean {scores.mean():.3f}; {summary}")
