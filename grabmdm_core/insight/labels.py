"""Agreement between clusters and a label: their contingency table, and a permutation test."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from grabmdm_core.clustering.metrics import compute_clustering_accuracy
from grabmdm_core.datasets.annotations import encode_classes
from grabmdm_core.errors import format_count, format_list
from grabmdm_core.insight.answer import (
    Answer,
    build_unchecked_answer,
    decide_verdict,
    is_borderline,
)
from grabmdm_core.insight.design_inference import resolve_study_design
from grabmdm_core.multiview.estimators import GRABMDMClustering
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.stats.association import HEADLINE_SIGNIFICANCE_LEVEL
from grabmdm_core.validation.views import convert_to_dataset

_PERMUTATION_COUNT = 499
_MAX_PERMUTED_SAMPLES = 3000
_MAX_USEFUL_CRAMERS_V = 0.6  # a test that finds only more than this is inconclusive
_MIN_MATCHING_RAND_INDEX = 0.7  # the adjusted Rand index from which clusters match the label


def clusters_against_labels(data: Any, clustering: GRABMDMClustering) -> Answer:
    """Test whether the clusters are associated with `data.label`.

    Parameters
    ----------
    data : Dataset or views accepted by `GRABMDM.fit`
    clustering : GRABMDMClustering
        Fitted on `data`.

    Returns
    -------
    Answer
        The table counts the samples of each class (rows) in each cluster (columns).
    """
    data = convert_to_dataset(data)
    if data.labels is None:
        return build_unchecked_answer(
            "there is no label. Add a sample sheet, or choose one of its columns"
        )
    codes, class_names = encode_classes(data.labels)
    labelled_rows = np.flatnonzero(codes >= 0)
    class_count, cluster_count = len(class_names), clustering.n_clusters_
    codes, clusters = codes[labelled_rows], clustering.labels_[labelled_rows]

    def build_contingency_table(class_codes: np.ndarray, cluster_codes: np.ndarray) -> np.ndarray:
        cell_indices = class_codes * cluster_count + cluster_codes
        counts = np.bincount(cell_indices, minlength=class_count * cluster_count)
        return counts.reshape(-1, cluster_count)

    table = pd.DataFrame(build_contingency_table(codes, clusters))
    table = table.rename(columns=lambda index: f"cluster {index}")
    table.insert(0, data.label, class_names, allow_duplicates=True)
    if cluster_count == 1 or class_count < 2:
        reason = "there is one cluster" if cluster_count == 1 else f"{data.label} has one class"
        return build_unchecked_answer(f"{reason}, so there is nothing to match", table)

    design = resolve_study_design(clustering.embedding_.adjusted(data))
    indices = select_spaced_indices(len(labelled_rows), _MAX_PERMUTED_SAMPLES)
    subsample = design.take(labelled_rows[indices])

    def permute_statistic(strata: np.ndarray | None) -> np.ndarray:
        """Return Cramér's V, observed and then permuted."""
        sampler, rng = subsample.create_sampler(strata), np.random.default_rng(0)
        tested = indices[sampler.selected_rows]
        permutations = [np.arange(len(tested))]
        permutations += [sampler.draw_permutation(rng) for _ in range(_PERMUTATION_COUNT)]
        tables = (
            build_contingency_table(codes[tested], clusters[tested[permutation]])
            for permutation in permutations
        )
        return np.array(list(map(_compute_cramers_v, tables)))

    statistics = permute_statistic(subsample.encode_strata(data.label))
    p_value = _compute_p_value(statistics)
    least_effect = float(np.quantile(statistics, 1 - HEADLINE_SIGNIFICANCE_LEVEL))
    verdict = decide_verdict(p_value, least_effect <= _MAX_USEFUL_CRAMERS_V)
    rand_index = adjusted_rand_score(codes, clusters)
    accuracy = compute_clustering_accuracy(codes, clusters)
    scores = f"(accuracy {accuracy:.2f}, adjusted Rand index {rand_index:.2f}, p = {p_value:.2g})"
    subject, label = f"the {format_count(cluster_count, 'cluster')}", data.label
    adjustments = format_list(design.select_adjustments(label))
    if verdict == "yes" and rand_index >= _MIN_MATCHING_RAND_INDEX:
        sentence = f"Yes: {subject} match {label} {scores}."
    elif verdict == "yes":
        sentence = f"Partly: {subject} are related to {label}, but do not match it {scores}."
    elif is_borderline(p_value):
        sentence = f"Borderline: {subject} may be related to {label} {scores}."
    elif adjustments and _compute_p_value(permute_statistic(None)) <= HEADLINE_SIGNIFICANCE_LEVEL:
        verdict = "inconclusive"
        sentence = (
            f"Inconclusive: {subject} go with {label}, but not beyond what {adjustments} would "
            f"explain {scores}."
        )
    elif verdict == "no":
        sentence = (
            f"No: {subject} match {label} no better than chance {scores}. An association "
            f"(Cramér's V) above {least_effect:.2f} would have been significant."
        )
    else:
        sentence = (
            f"Inconclusive: there are too few independent samples to tell whether {subject} match "
            f"{label} {scores}."
        )
    notes = []
    if class_count != cluster_count:
        notes.append(f"{label} has {class_count} classes.")
    if unlabelled_count := len(data) - len(labelled_rows):
        notes.append(f"{format_count(unlabelled_count, 'sample')} without a {label} left out.")
    return Answer(
        sentence=sentence,
        table=table,
        verdict=verdict,
        notes=notes + design.list_notes(),
        numbers={
            "p-value": p_value,
            "accuracy": accuracy,
            "adjusted Rand index": rand_index,
            "least effect": least_effect,
        },
    )


def _compute_p_value(statistics: np.ndarray) -> float:
    return float(np.mean(statistics >= statistics[0] - 1e-7))


def _compute_cramers_v(counts: np.ndarray) -> float:
    """Return √(χ² / n / (k − 1)) for a contingency table whose shorter side has k entries."""
    products = np.maximum(np.outer(counts.sum(axis=1), counts.sum(axis=0)), 1)
    return float(np.sqrt(max(np.sum(counts**2 / products) - 1, 0) / (min(counts.shape) - 1)))
