"""One row that describes an analysis: what its fit chose, its scores and its warnings."""

from typing import Any

import numpy as np

from grabmdm.analysis.results import Analysis
from grabmdm_core import Dataset
from grabmdm_core.clustering.metrics import compute_metrics

# By column name, the label on a page.
SCORE_LABELS = {
    "accuracy": "accuracy",
    "adjusted_rand_index": "adjusted Rand index",
    "trustworthiness": "trustworthiness",
}
SELECTION_LABELS = {
    "chosen_percentiles": "ω",
    "chosen_c": "c",
    "chosen_neighbours": "neighbours",
    "chosen_n_components": "m",
    "chosen_n_clusters": "clusters",
}


def compute_scores(data: Dataset, axes: np.ndarray, clusters: np.ndarray) -> dict[str, float]:
    """Score the clusters against the label, and the first two axes against the true coordinates.

    Parameters
    ----------
    data : Dataset
    axes : ndarray of shape (n_samples, n_axes)
    clusters : int ndarray of shape (n_samples,)

    Returns
    -------
    dict of str to float
        The entries of `SCORE_LABELS` for which `data` has a ground truth.
    """
    metrics = compute_metrics(data, axes[:, :2], clusters)
    return {name: metrics[label] for name, label in SCORE_LABELS.items() if label in metrics}


def summarise_analysis(analysis: Analysis) -> dict[str, Any]:
    """Collect the chosen values, the scores and the warnings, as JSON types.

    Parameters
    ----------
    analysis : Analysis

    Returns
    -------
    dict of str to object
        The applicable entries of `SELECTION_LABELS` and `SCORE_LABELS`, and `warnings`.
    """
    kernel, clustering = analysis.fit.kernel, analysis.clustering
    values = {
        "chosen_percentiles": kernel.percentiles and list(kernel.percentiles),
        "chosen_c": kernel.c,
        "chosen_neighbours": getattr(kernel, "neighbours", None),
        "chosen_n_components": int(analysis.fit.dimension),
        "chosen_n_clusters": clustering.n_clusters_,
        **compute_scores(analysis.data, analysis.axes, clustering.labels_),
        "warnings": " ".join(analysis.model.cautions_),
    }
    return {name: value for name, value in values.items() if value is not None}
