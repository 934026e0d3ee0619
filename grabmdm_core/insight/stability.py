"""Cluster validation: stability under resampling and bandwidth changes, and separation."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from grabmdm_core.datasets.annotations import (
    CONFOUNDING_THRESHOLD,
    compute_explained_variance,
    is_categorical,
)
from grabmdm_core.errors import InputError, format_list
from grabmdm_core.insight.answer import (
    MAX_RESAMPLED_SAMPLES,
    Answer,
    Verdict,
    build_unchecked_answer,
    describe_subsample,
)
from grabmdm_core.insight.confounders import may_be_batch
from grabmdm_core.insight.design_inference import resolve_study_design
from grabmdm_core.insight.refit import refit_map
from grabmdm_core.multiview.cluster_count import compute_cluster_labels
from grabmdm_core.multiview.estimators import GRABMDM, GRABMDMClustering
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.preprocessing.view_weights import compute_view_agreement, score_view_structure
from grabmdm_core.progress import map_parallel
from grabmdm_core.stats.study_design import StudyDesign
from grabmdm_core.validation.views import ValidatedViews

# The threshold follows Hennig, "Cluster-wise assessment of cluster stability".
STABLE_JACCARD_INDEX = 0.75
_BANDWIDTH_FACTORS = (0.6, 0.8, 1.4, 2.0)
_RESAMPLED_FRACTION = 0.8
_MIN_UNITS_PER_GROUP = 4  # subjects, or visits of a series
_MIN_SAMPLES_FOR_SEPARATION = 30  # with fewer samples, a real separation may go undetected
_MIN_BATCH_ASSOCIATION = 0.5  # explained variance from which the clusters follow an annotation


def _match_clusters(
    labels: np.ndarray, refit_labels: np.ndarray, cluster_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cluster's Jaccard index with its match, and which samples are in that match."""
    intersections = np.zeros((cluster_count, cluster_count))
    np.add.at(intersections, (labels, refit_labels), 1)
    unions = intersections.sum(axis=1, keepdims=True) + intersections.sum(axis=0) - intersections
    jaccard = intersections / np.maximum(unions, 1)
    clusters, matches = linear_sum_assignment(jaccard, maximize=True)
    return jaccard[clusters, matches], matches[labels] == refit_labels


def cluster_stability(
    clustering: GRABMDMClustering,
    resamples: int = 12,
    seed: int = 0,
    *,
    design: StudyDesign | None = None,
) -> Answer:
    """Test whether the clusters are reproducible and separated.

    The map is refitted on random 80% subsets of the samples (whole subjects, or blocks of a
    series), and at four other bandwidths.

    Parameters
    ----------
    clustering : GRABMDMClustering
        A fitted estimator.
    resamples : int, default=12
        The number of random subsets.
    seed : int, default=0
    design : StudyDesign or None, default=None
        Of the fitted samples. If None, it is inferred from the fitted landmarks.

    Returns
    -------
    Answer
        The table has each cluster's mean Jaccard indices and verdict. ``details["samples"]`` has
        the fraction of refits in which each sample remained in its cluster.
    """
    model, cluster_count = clustering.embedding_, clustering.n_clusters_
    if cluster_count == 1 and clustering.n_clusters != "auto":
        return build_unchecked_answer(
            "the number of clusters is set to 1. Raise it, or leave it automatic"
        )
    fit = model.fit_
    subsample_indices = select_spaced_indices(len(fit.rows), MAX_RESAMPLED_SAMPLES)
    rows = fit.rows[subsample_indices]
    labels, rng = clustering.labels_[rows], np.random.default_rng(seed)
    design = _infer_landmark_design(model) if design is None else design.take(fit.rows)
    subsample = design.take(subsample_indices)
    runs = [(subsample.draw_subsample(rng, _RESAMPLED_FRACTION), 1.0) for _ in range(resamples)]
    runs += [(np.arange(len(rows)), factor) for factor in _BANDWIDTH_FACTORS]
    jaccard = np.ones((len(runs), cluster_count))
    is_retained = np.full((len(runs), len(rows)), np.nan)

    def run_refit(run_index: int) -> None:
        selected, bandwidth_factor = runs[run_index]
        refit_labels = selected_labels = labels[selected]
        if cluster_count > 1:
            try:
                refit = refit_map(
                    fit,
                    subsample_indices[selected],
                    cluster_count,
                    bandwidth_factor=bandwidth_factor,
                )
                refit_labels = compute_cluster_labels(refit, cluster_count)
            except InputError:  # the narrower kernel is degenerate, which counts as one cluster
                refit_labels = np.zeros(len(selected), int)
        jaccard[run_index], is_retained[run_index, selected] = _match_clusters(
            selected_labels, refit_labels, cluster_count
        )
        jaccard[run_index, np.bincount(selected_labels, minlength=cluster_count) == 0] = np.nan

    map_parallel(run_refit, range(len(runs)), "Refitting")
    groups = clustering.groups_
    table = pd.DataFrame(
        {
            "cluster": np.arange(cluster_count),
            "samples": np.bincount(clustering.labels_),
            "stability under resampling": pd.DataFrame(jaccard[:resamples]).mean(),
            "stability across bandwidths": pd.DataFrame(jaccard[resamples:]).mean(),
            "gap to all others": (np.bincount(groups)[groups] == 1) & (cluster_count > 1),
        }
    )
    stabilities = table.iloc[:, 2:4].min(axis=1)
    table["verdict"] = np.select(
        [~(stabilities >= STABLE_JACCARD_INDEX), table["gap to all others"]],
        ["unstable", "a separate group"],
        "stable, but no gap",
    )
    sample_table = pd.DataFrame(
        {
            "sample": model.sample_ids_[rows],
            "cluster": labels,
            "stability under resampling": pd.DataFrame(is_retained[:resamples]).mean(),
            "stability across bandwidths": is_retained[resamples:].mean(axis=0),
        }
    ).sort_values("stability under resampling", kind="stable", ignore_index=True)
    # Weighted by size, so that one small unstable cluster does not discredit its whole group.
    sizes = table["samples"]
    group_stabilities = np.bincount(groups, sizes * stabilities) / np.bincount(groups, sizes)
    has_stable_group = bool(groups.max() > 0 and (group_stabilities >= STABLE_JACCARD_INDEX).any())
    verdict, sentence, next_step = _build_verdict(clustering, design, table, has_stable_group)
    return Answer(
        sentence=sentence,
        table=table,
        verdict=verdict,
        details={"samples": sample_table},
        notes=describe_subsample(len(rows), len(fit.order)) + design.list_notes(),
        next_steps=(next_step,) if next_step else (),
    )


def _infer_landmark_design(model: GRABMDM) -> StudyDesign:
    """Infer the design of the samples `fit_.rows`, from their prepared views."""
    fit = model.fit_
    order = np.argsort(fit.rows)
    views = ValidatedViews(
        arrays={
            name: np.where(view.present_mask[:, None], view.points, np.nan)[order]
            for name, view in zip(fit.view_names, fit.standalone_views)
        },
        columns={},
        ids=model.sample_ids_[fit.rows[order]],
        annotations=model.annotations_.take(fit.rows[order]),
    )
    return resolve_study_design(views).take(np.argsort(order))


def _build_verdict(
    clustering: GRABMDMClustering, design: StudyDesign, table: pd.DataFrame, has_stable_group: bool
) -> tuple[Verdict, str, str | None]:
    """Return the verdict, sentence and next step, qualified by view agreement and by the design."""
    fit = clustering.embedding_.fit_
    if not has_stable_group and len(fit.order) < _MIN_SAMPLES_FOR_SEPARATION:
        reason = f"{len(fit.order)} samples are too few to tell groups from a continuum"
        return "inconclusive", f"Inconclusive: {reason}, unless they lie very far apart.", None
    labels = clustering.labels_[fit.rows]
    sample_groups = clustering.groups_[labels]
    if has_stable_group and (reason := _find_replication_problem(design, sample_groups)):
        return "inconclusive", f"Inconclusive: there are gaps, but {reason}.", None
    if not has_stable_group and design.subject and len(table) > 1:
        subjects = design.annotations[design.subject].astype(str)
        if (
            compute_explained_variance(subjects, pd.Series(labels).astype(str))
            > _MIN_BATCH_ASSOCIATION
        ):
            reason = f"the clusters mostly collect the samples of one {design.subject} each"
            return "no", f"No groups beyond the subjects: {reason}.", None
    if (
        has_stable_group
        and compute_view_agreement(fit.standalone_views).max() < 1
        and np.sum(score_view_structure(fit.standalone_views) > 0) > 1
    ):
        reason = "there are groups, but they lie in single views, which do not agree"
        return "no", f"Not shared: {reason}.", None
    headline, finding = _describe_clusters(table, clustering.groups_, has_stable_group)
    sentence = f"{headline}: {finding}."
    if len(table) > 1 and (batch_names := _format_associated_batches(clustering, design)):
        advice = f"they follow {batch_names}. If that is technical, adjust for it."
        if not has_stable_group:
            return "no", f"{headline}: {finding}, and {advice}", "adjust for batch"
        return "inconclusive", f"They may be batches: {finding}, but {advice}", "adjust for batch"
    if has_stable_group:
        return "yes", sentence, "find markers"
    return "no", sentence, "follow a time course"


def _find_replication_problem(design: StudyDesign, sample_groups: np.ndarray) -> str:
    """Return why the separated groups may only be dependent samples, or an empty string."""
    if design.is_serial:
        order = np.lexsort([design.time_ranks, sample_groups])
        sample_groups = sample_groups[order]
        # A visit ends when the series stays outside the group for about a correlation length.
        visits = np.cumsum(
            np.diff(design.time_ranks[order], prepend=0) > design.correlation_length / 2 + 1
        )
        reason = "the series enters most groups only a few times, as a drift would"
    elif (subjects := design.subject_codes) is not None:
        visits = subjects
        units = f"values of {design.subject}" if design.subject else "distinct samples"
        reason = f"most groups hold only a few {units}, whose repeats are alike"
    else:
        return ""
    is_replicated = pd.Series(visits).groupby(sample_groups).nunique() >= _MIN_UNITS_PER_GROUP
    is_supported = is_replicated.sum() > 1 and is_replicated[sample_groups].mean() > 0.5
    return "" if is_supported else reason


def _format_associated_batches(clustering: GRABMDMClustering, design: StudyDesign) -> str:
    """Return the names of possible batches that the clusters follow, or an empty string."""
    annotations = replace(clustering.embedding_.annotations_, subject=design.subject)
    clusters = pd.Series(clustering.labels_).astype(str)
    associations = {
        name: max(
            compute_explained_variance(values, clusters),
            compute_explained_variance(clusters, values),
        )
        for name, values in annotations.select_comparable().items()
        if is_categorical(values) and may_be_batch(name, annotations)
    }
    if annotations.label is not None:  # discount the association that the label accounts for
        label = annotations[annotations.label]
        for name in associations:
            if name != label.name:
                associations[name] -= _compute_label_association(annotations[name], label)
    return format_list(
        (name for name, fraction in associations.items() if fraction >= _MIN_BATCH_ASSOCIATION), 3
    )


def _compute_label_association(values: pd.Series, label: pd.Series) -> float:
    """Return the variance fraction of `values` that `label` explains, or 0 if confounded."""
    if compute_explained_variance(label, values) >= CONFOUNDING_THRESHOLD:
        return 0.0
    return compute_explained_variance(values, label)


def _describe_clusters(
    table: pd.DataFrame, groups: np.ndarray, has_stable_group: bool
) -> tuple[str, str]:
    """Return the headline of the sentence, and the finding that follows it."""
    if not has_stable_group and groups.max() > 0:
        return "No", "no group of clusters comes back reliably when the map is refitted"
    if not has_stable_group:
        finding = "the samples form one cloud or gradient"
        if len(table) > 1:
            finding += f", which the {len(table)} clusters merely cut into parts"
        return "No separate groups", finding
    clusters_by_verdict = {
        verdict: format_list(rows["cluster"]) for verdict, rows in table.groupby("verdict")
    }
    if list(clusters_by_verdict) == ["a separate group"]:
        return "Yes", f"the {len(table)} clusters come back in refits, and have gaps between them"
    descriptions = {
        "a separate group": "stable and set apart",
        "stable, but no gap": "stable but running into a neighbour",
        "unstable": "unstable",
    }
    phrases = [
        f"{descriptions[verdict]}: cluster {names}"
        for verdict, names in clusters_by_verdict.items()
    ]
    summary = (
        f"the {len(table)} clusters form {groups.max() + 1} groups with a lower density "
        "between them"
    )
    return "Partly", "; ".join([summary, *phrases])
