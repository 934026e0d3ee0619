"""The assessment of every sample in every view, which quality control and disagreement share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from grabmdm_core.cache import memoize_stage
from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.datasets.sparse_table import SparseTable
from grabmdm_core.errors import InputError
from grabmdm_core.insight.design_evidence import SampleScores
from grabmdm_core.insight.design_inference import resolve_study_design
from grabmdm_core.insight.failure_modes import add_interval_failures, score_sample_failures
from grabmdm_core.insight.failure_scores import FailureScorer, compute_log_ratios
from grabmdm_core.insight.mismatches import Mismatches
from grabmdm_core.insight.neighbourhoods import (
    Dependence,
    select_reference_indices,
)
from grabmdm_core.insight.view_comparison import ViewComparison
from grabmdm_core.insight.view_statistics import (
    RawStatistics,
    compute_prepared_statistics,
    compute_raw_statistics,
)
from grabmdm_core.multiview.estimators import GRABMDM
from grabmdm_core.multiview.outliers import find_outlying_values
from grabmdm_core.multiview.pipeline import MIN_SAMPLES
from grabmdm_core.numerics.sparse_rows import SparseRows
from grabmdm_core.preprocessing.preparation import PreparedView
from grabmdm_core.preprocessing.scaling import find_varying_columns
from grabmdm_core.stats.study_design import StudyDesign
from grabmdm_core.validation.views import ValidatedViews, validate_views

MISMATCH = "contradicts other views"
MIN_ATTRIBUTING_VIEWS = 3  # with fewer, a mismatch cannot be attributed to one view


@dataclass(frozen=True)
class ViewAssessment:
    """The quality of each sample in each view. Arrays have the shape (n_views, n_samples).

    Attributes
    ----------
    view_names : list of str
        The views that vary among the samples.
    raw_statistics : list of RawStatistics
    scores : ndarray
        The highest failure score. Above 1 is flagged.
    reasons : object ndarray
        The failure, or "".
    noise_ratios : ndarray
        The noise level, relative to the view's median.
    predictabilities : ndarray
        1 − a sample's squared error of prediction from the other views / the view's variance.
    detection_limits : dict of str to ndarray of shape (n_views,)
        For "depth" and "noise", the least ratio to the usual level that is flagged, or NaN.
    outliers : DataFrame
        The result of `find_outlying_values`.
    mismatches : Mismatches or None
        Among the entries without another failure. None if no two views predict each other.
    """

    view_names: list[str]
    raw_statistics: list[RawStatistics]
    scores: np.ndarray
    reasons: np.ndarray
    noise_ratios: np.ndarray
    predictabilities: np.ndarray
    detection_limits: dict[str, np.ndarray]
    outliers: pd.DataFrame
    mismatches: Mismatches | None


def assess_views(
    data: Any, model: GRABMDM | None
) -> tuple[ValidatedViews, StudyDesign, ViewAssessment]:
    """Assess every sample in every view. The result is cached.

    Parameters
    ----------
    data : Dataset or views accepted by `GRABMDM.fit`, or a single view in a list or dict
    model : GRABMDM or None
        Fitted on `data`. Its preprocessing and batch correction are used.

    Returns
    -------
    views : ValidatedViews
        Batch-corrected, if `model` is.
    design : StudyDesign
    assessment : ViewAssessment

    Raises
    ------
    InputError
        If there are too few samples, no view varies, or `model` was fitted on other samples.
    """
    raw_views = validate_views(data)
    if len(raw_views.ids) < MIN_SAMPLES:
        raise InputError(
            f"Quality control needs at least {MIN_SAMPLES} samples; got {len(raw_views.ids)}."
        )
    if model is None:
        views, design = raw_views, resolve_study_design(raw_views)
        rows = SampleScores.from_views(views, design.distinct_mask).rows
    else:
        views = model.adjusted(data)
        if not views.ids.equals(model.sample_ids_):
            raise InputError("model was fitted on other samples than data. Refit it, or omit it.")
        design, rows = resolve_study_design(views), model.fit_.rows
    prepared_views = {
        name: views.prepare_view(name, rows)
        for name, values in views.arrays.items()
        if model is not None or find_varying_columns(values[rows]).any()
    }
    if not prepared_views:
        raise InputError("No view varies among the samples, so there is nothing to check.")
    outliers = (
        find_outlying_values(views, rows, prepared_views) if model is None else model.outliers_
    )
    raw_statistics = _measure_raw_views(data, raw_views, views, list(prepared_views))
    return (
        views,
        design,
        _assess_views(views, design, rows, prepared_views, raw_statistics, outliers),
    )


def _measure_raw_views(
    data: Any, raw_views: ValidatedViews, views: ValidatedViews, names: list[str]
) -> list[RawStatistics]:
    """Return the statistics of the views as they were read: unlogged, and with all features."""
    tables = data.views if isinstance(data, Dataset) else {}
    unlogged_views = (
        validate_views(data.with_transforms({})) if tables and data.transformed else raw_views
    )
    statistics = []
    for name in names:
        values, is_logged = unlogged_views.arrays[name], name in raw_views.transformed
        preparation = (unlogged_views if is_logged else views).get_preparation(name)
        if name in raw_views.kind_transforms and not is_logged:  # only transformed values remain
            preparation = preparation.without_transform()
        if isinstance(table := tables.get(name), SparseTable):
            values = SparseRows(table.matrix, table.present_mask)
        statistics.append(compute_raw_statistics(values, preparation))
    return statistics


@memoize_stage
def _assess_views(
    views: ValidatedViews,
    design: StudyDesign,
    rows: np.ndarray,
    prepared_views: dict[str, PreparedView],
    raw_statistics: list[RawStatistics],
    outliers: pd.DataFrame,
) -> ViewAssessment:
    view_names, dependence = list(prepared_views), Dependence.from_design(design)
    reference_rows = rows[select_reference_indices(list(prepared_views.values()))]
    # `rows` may hold any member of a set of copies, or several.
    reference_rows = reference_rows[design.take(reference_rows).distinct_mask]
    time_order = np.argsort(design.time_ranks) if design.is_serial else None
    statistics = [
        compute_prepared_statistics(
            views.arrays[name], view, reference_rows, dependence, time_order
        )
        for name, view in prepared_views.items()
    ]
    comparison = ViewComparison.from_points(
        list(prepared_views.values()),
        [view_statistics.points for view_statistics in statistics],
        reference_rows,
        dependence,
    )
    scorer = FailureScorer(design, comparison.neighbours)
    failures, detection_limits = score_sample_failures(scorer, raw_statistics, statistics)
    if design.is_serial:
        failures = add_interval_failures(
            failures, scorer, raw_statistics, statistics, comparison.predictions
        )
    failures["extreme value"] = _score_extreme_values(outliers, view_names, views.ids)
    mismatches = comparison.find_mismatches(np.max(list(failures.values()), axis=0) <= 1, design)
    if mismatches is not None:
        failures[MISMATCH] = _attribute_mismatches(mismatches, len(view_names))

    noise_levels = np.array([view_statistics.noise_levels for view_statistics in statistics])
    failure_scores = np.array(list(failures.values())) * ~np.isnan(noise_levels)
    first_failures = np.array(list(failures), object)[np.argmax(failure_scores > 1, axis=0)]
    scores = failure_scores.max(axis=0)
    return ViewAssessment(
        view_names=view_names,
        raw_statistics=raw_statistics,
        scores=scores,
        reasons=np.where(scores > 1, first_failures, ""),
        noise_ratios=np.exp(compute_log_ratios(noise_levels)),
        predictabilities=comparison.compute_r_squared(),
        detection_limits=detection_limits,
        outliers=outliers,
        mismatches=mismatches,
    )


def _score_extreme_values(
    outliers: pd.DataFrame, view_names: list[str], ids: pd.Index
) -> np.ndarray:
    """Return the largest tail ratio in `outliers` of each entry, or 0."""
    scores = np.zeros((len(view_names), len(ids)))
    indices = (
        pd.Index(view_names).get_indexer(outliers["view"]),
        ids.get_indexer(outliers["sample"]),
    )
    np.maximum.at(scores, indices, outliers["tail ratio"].to_numpy())
    return scores


def _attribute_mismatches(mismatches: Mismatches, view_count: int) -> np.ndarray:
    """Give each sample's mismatch score to its odd view, if other views outvote that."""
    scores = np.zeros((view_count, len(mismatches.scores)))
    rows = np.flatnonzero(mismatches.view_counts >= MIN_ATTRIBUTING_VIEWS)
    odd_views = np.take(mismatches.view_indices, mismatches.worst_views[rows])
    scores[odd_views, rows] = mismatches.scores[rows]
    return scores
