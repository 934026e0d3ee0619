"""Quality of the 2-D layout on the real data sets, compared with UMAP."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.neighbors import NearestNeighbors

from benchmarks.measurement import ResultRow
from benchmarks.peers import compute_components, preprocess_view
from benchmarks.real_datasets import draw_subsamples
from grabmdm_core import GRABMDM


def compute_knn_accuracy(layout, labels):
    """Return the leave-one-out k-NN accuracy, with k = n_samples // 20 clipped to [3, 10]."""
    neighbour_count = max(3, min(10, len(labels) // 20))
    neighbours = (
        NearestNeighbors(n_neighbors=neighbour_count).fit(layout).kneighbors(return_distance=False)
    )
    return np.mean([np.bincount(votes).argmax() for votes in labels[neighbours]] == labels)


def compute_centroid_correlation(layout, data, labels):
    """Return the rank correlation of class centroid distances, or NaN below four classes."""
    if len(classes := np.unique(labels)) < 4:
        return np.nan
    layout_distances, data_distances = (
        pdist([points[labels == label].mean(axis=0) for label in classes])
        for points in (layout, data)
    )
    return spearmanr(layout_distances, data_distances)[0]


def _score_layouts(name, _, views, labels):
    from umap import UMAP

    model = GRABMDM().fit(views)
    preprocessed_views = [preprocess_view(view, "field-standard") for view in views]
    with warnings.catch_warnings(action="ignore"):
        umap_layout = UMAP(random_state=0).fit_transform(compute_components(preprocessed_views, 30))
    layouts = {
        "layout": model.layout_,
        "axes 1 and 2": model.embedding_[:, :2],
        "UMAP": umap_layout,
    }
    concatenated = np.nan_to_num(np.hstack(preprocessed_views))
    return [
        (
            name,
            kind,
            compute_knn_accuracy(layout, labels),
            compute_centroid_correlation(layout, concatenated, labels),
        )
        for kind, layout in layouts.items()
    ]


def run_benchmark(data_directory):
    if not data_directory:
        return
    results = Parallel(-1)(
        delayed(_score_layouts)(*subsample) for subsample in draw_subsamples(data_directory)
    )
    table = pd.DataFrame(
        [row for rows in results for row in rows], columns=["data", "kind", "vote", "rank"]
    )
    table = table.pivot_table(index="data", columns="kind")
    for name, votes in table["vote"].iterrows():
        yield ResultRow(name, ", ".join(f"{kind} {value:.2f}" for kind, value in votes.items()))
    means = table.mean()
    differences = table["vote", "layout"] - table["vote", "UMAP"]
    yield ResultRow("vote less UMAP's", f"{differences.mean():.3f} ± {differences.sem():.3f}")
    for kind in ("layout", "axes 1 and 2", "UMAP"):
        has_target = kind == "layout"
        min_vote = means["vote", "UMAP"] if has_target else None
        yield ResultRow(f"{kind}: vote", means["vote", kind], minimum=min_vote)
        min_correlation = means["rank", "UMAP"] if has_target else None
        yield ResultRow(
            f"{kind}: arrangement of the classes", means["rank", kind], minimum=min_correlation
        )
