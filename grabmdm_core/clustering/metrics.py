"""Metrics against a ground truth: clustering accuracy, Rand indices and trustworthiness."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, rand_score
from sklearn.metrics.cluster import contingency_matrix

from grabmdm_core.cache import memoize_stage
from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.numerics.distances import (
    compute_squared_distances,
    find_nearest_indices,
    select_spaced_indices,
)

_MAX_TRUSTWORTHINESS_SAMPLES = 1500  # trustworthiness ranks all pairs

METRIC_DESCRIPTIONS = {
    "accuracy": "The fraction of samples in the right cluster, after matching clusters to labels.",
    "Rand index": "The fraction of pairs that clusters and labels both join or both separate.",
    "adjusted Rand index": "The Rand index rescaled so that chance is 0 and a perfect match is 1.",
    "trustworthiness": "Whether the 5 nearest samples on the map are truly near: chance is 0.5.",
}


def compute_clustering_accuracy(labels: np.ndarray, clusters: np.ndarray) -> float:
    """Compute the accuracy under the best one-to-one matching of clusters to labels.

    Parameters
    ----------
    labels : ndarray of shape (n_samples,)
        The true classes.
    clusters : ndarray of shape (n_samples,)

    Returns
    -------
    float

    Examples
    --------
    >>> compute_clustering_accuracy(np.array([0, 0, 1, 1]), np.array([5, 5, 5, 2]))
    0.75
    """
    table = contingency_matrix(labels, clusters)
    return float(table[linear_sum_assignment(table, maximize=True)].sum() / len(labels))


def compute_adjusted_rand_index(first: np.ndarray, second: np.ndarray) -> float:
    """Compute scikit-learn's `adjusted_rand_score` without its validation, which costs far more.

    Parameters
    ----------
    first, second : int ndarray of shape (n_samples,)
        Non-negative codes.

    Returns
    -------
    float
    """
    joint_pairs, first_pairs, second_pairs = (
        float((counts := np.bincount(codes)) @ (counts - 1))
        for codes in (first * (second.max(initial=0) + 1) + second, first, second)
    )
    if joint_pairs == first_pairs == second_pairs:
        return 1.0
    expected_pairs = first_pairs * second_pairs / (len(first) * (len(first) - 1))
    return (joint_pairs - expected_pairs) / ((first_pairs + second_pairs) / 2 - expected_pairs)


def match_cluster_labels(labels: np.ndarray, reference_labels: np.ndarray) -> np.ndarray:
    """Renumber clusters to overlap most with reference clusters, so that colours carry over.

    Parameters
    ----------
    labels, reference_labels : int ndarray of shape (n_samples,)
        Counted from 0. A reference of -1 is unknown.

    Returns
    -------
    int ndarray of shape (n_samples,)
    """
    overlaps = np.zeros((1 + max(labels.max(), reference_labels.max()),) * 2)
    np.add.at(overlaps, (labels, reference_labels), reference_labels >= 0)
    return linear_sum_assignment(overlaps, maximize=True)[1][labels]


@memoize_stage
def _compute_cluster_scores(labels: np.ndarray, clusters: np.ndarray) -> tuple[float, ...]:
    """Return the first three metrics of `METRIC_DESCRIPTIONS`, in its order."""
    return tuple(
        float(metric(labels, clusters))
        for metric in (compute_clustering_accuracy, rand_score, adjusted_rand_score)
    )


def _compute_distances_to_others(points: np.ndarray) -> np.ndarray:
    distances = compute_squared_distances(points / max(np.abs(points).max(), 1e-300))
    np.fill_diagonal(distances, np.inf)
    return distances


@memoize_stage
def _rank_true_distances(truth: np.ndarray) -> np.ndarray:
    """Return the rank of each sample among another's neighbours, counted from 1."""
    order = np.argsort(_compute_distances_to_others(truth), axis=1)
    ranks = np.empty(order.shape, np.int16)
    np.put_along_axis(ranks, order, np.arange(1, len(truth) + 1, dtype=np.int16)[None], axis=1)
    return ranks


@memoize_stage
def _compute_trustworthiness(truth: np.ndarray, embedding: np.ndarray) -> float:
    """Compute scikit-learn's `trustworthiness`, with the true ranks shared between embeddings."""
    sample_count, neighbour_count = len(truth), min(5, (len(truth) - 1) // 2)
    neighbours = find_nearest_indices(_compute_distances_to_others(embedding), neighbour_count)
    ranks = np.take_along_axis(_rank_true_distances(truth), neighbours, axis=1)
    max_penalty = sample_count * neighbour_count * (2 * sample_count - 3 * neighbour_count - 1) / 2
    return float(1 - np.maximum(ranks - neighbour_count, 0).sum() / max_penalty)


def compute_metrics(
    data: Dataset, embedding: np.ndarray, clusters: np.ndarray | None
) -> dict[str, float]:
    """Compute the metrics for which `data` has a ground truth.

    Parameters
    ----------
    data : Dataset
        The clustering metrics need `labels`, and skip unlabelled samples. Trustworthiness needs
        `truth`.
    embedding : ndarray of shape (n_samples, n_components)
    clusters : ndarray of shape (n_samples,) or None

    Returns
    -------
    dict of str to float
        Its keys are a subset of those of `METRIC_DESCRIPTIONS`.
    """
    metrics: dict[str, float] = {}
    if data.labels is not None and clusters is not None:
        codes = pd.factorize(data.labels)[0]
        labelled_mask = codes >= 0
        if labelled_mask.any():
            scores = _compute_cluster_scores(codes[labelled_mask], clusters[labelled_mask])
            metrics |= zip(METRIC_DESCRIPTIONS, scores)
    if data.truth is not None:
        rows = select_spaced_indices(len(embedding), _MAX_TRUSTWORTHINESS_SAMPLES)
        truth = data.truth.to_numpy()[rows]
        metrics["trustworthiness"] = _compute_trustworthiness(truth, embedding[rows])
    return metrics
