"""Trajectory analysis: spline fits of the features along a known time, or along pseudotime."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from grabmdm_core.datasets.annotations import format_class_name
from grabmdm_core.errors import InputError, format_count
from grabmdm_core.insight.answer import Answer
from grabmdm_core.insight.feature_answers import build_feature_answer
from grabmdm_core.insight.feature_source import FeatureSource
from grabmdm_core.insight.targets import (
    BASELINE_STAGE,
    TargetValues,
    encode_time_target,
    order_time_values,
)
from grabmdm_core.insight.view_assessment import assess_views
from grabmdm_core.io.name_patterns import AGE_OR_TIME
from grabmdm_core.multiview.estimators import GRABMDM
from grabmdm_core.multiview.pseudotime import (
    compute_pseudotime,
    find_continuous_stretch,
    find_courses,
    find_row_index,
)
from grabmdm_core.stats.study_design import StudyDesign
from grabmdm_core.validation.views import convert_to_dataset

_MIN_RANK_CORRELATION = 0.5  # with pseudotime, for an annotation to be mentioned


def find_known_time(design: StudyDesign) -> str | None:
    """Return the annotation that orders each subject's samples in time, if there is one.

    Parameters
    ----------
    design : StudyDesign

    Returns
    -------
    str or None
        The time of a longitudinal design, or else a label with a stage such as "before".
    """
    if design.subject is None:
        return None
    if design.time in design.annotations:
        return design.time
    if design.label is None or design.is_constant_within_subjects(design.annotations[design.label]):
        return None
    stages = design.annotations[design.label].dropna().unique()
    return design.label if any(BASELINE_STAGE.fullmatch(str(stage)) for stage in stages) else None


def _find_default_root(annotations: pd.DataFrame, model: GRABMDM, is_failed: np.ndarray) -> int:
    """Return the row index of an end of the largest course: the earlier, by a time annotation."""
    fit, course_codes = model.fit_, find_courses(model.fit_)[0]
    is_member = course_codes == np.bincount(course_codes).argmax()
    extreme_row = np.where(is_member, fit.joint_vectors[:, 0], -np.inf).argmax()

    def find_farthest_row(pseudotime: np.ndarray) -> int:
        # A failed measurement lies far from all samples without being an end of the course.
        return int(np.nanargmax(np.where(is_failed, pseudotime - 2, pseudotime)))

    first_end = find_farthest_row(compute_pseudotime(fit, int(extreme_row)))
    pseudotime = compute_pseudotime(fit, first_end)
    time_correlations = [
        correlation
        for name, correlation in _correlate_annotations(annotations, pseudotime).items()
        if AGE_OR_TIME.fullmatch(str(name))
    ]
    if time_correlations and time_correlations[0] < 0:
        return find_farthest_row(pseudotime)
    return first_end


def _correlate_annotations(annotations: pd.DataFrame, pseudotime: np.ndarray) -> pd.Series:
    """Return each numeric annotation's rank correlation with `pseudotime`, the strongest first."""
    numeric = annotations.select_dtypes("number").reset_index(drop=True)[np.isfinite(pseudotime)]
    numeric = numeric.loc[:, numeric.nunique() > 2]
    correlations = numeric.rank().corrwith(pd.Series(pseudotime).rank()).astype(float)
    return correlations.sort_values(key=np.abs, ascending=False)


def time_course(
    data: Any, model: GRABMDM, root: Any = None, *, time: str | None = "auto"
) -> Answer:
    """Find the features that change along a known time, or along pseudotime.

    Parameters
    ----------
    data : Dataset or views accepted by `GRABMDM.fit`
    model : GRABMDM
        Fitted on `data`.
    root : int or sample id, optional
        The row index or id of the sample at pseudotime 0. By default, an end of the largest course:
        the earlier end, if a numeric annotation is named like a time or an age.
    time : str or None, default="auto"
        The annotation that features are tested against, or None for pseudotime. "auto" means the
        time at which subjects were sampled, if there is one and `root` is not given.

    Returns
    -------
    Answer
        The table has each feature's shape, the R² of its spline and its p-values.
        ``details["pseudotime"]`` has each sample's pseudotime, which is NaN outside the root's
        course, and ``details["curves"]`` the leading features' splines in units of their standard
        deviation.

    Raises
    ------
    InputError
        If `root` or `time` is unknown.
    """
    source = FeatureSource.from_views(model.adjusted(convert_to_dataset(data)))
    design, ids = source.design, source.views.ids
    if time == "auto":
        time = find_known_time(design) if root is None else None
    elif time is not None and not isinstance(time, str):
        raise InputError(f"time must be the name of an annotation, 'auto' or None; got {time!r}.")
    annotations = design.annotations
    if root is None:
        is_failed = assess_views(data, model)[2].scores.max(axis=0) > 1
        root_index = _find_default_root(annotations, model, is_failed)
    else:
        root_index = find_row_index(root, ids)
    pseudotime = compute_pseudotime(model.fit_, root_index)
    if time is None:
        is_tested = find_continuous_stretch(model.fit_, pseudotime)
        answer = _test_along_pseudotime(
            source, np.where(is_tested, pseudotime, np.nan), format_class_name(ids[root_index])
        )
        if is_tested.sum() < np.isfinite(pseudotime).sum():
            addition = (
                " Gaps separate groups along it, so only its largest continuous stretch was "
                f"tested ({format_count(is_tested.sum(), 'sample')})."
            )
            answer = replace(answer, sentence=answer.sentence + addition)
    else:
        origin = TargetValues(source.views.annotations[time], annotation=time)
        target = encode_time_target(origin, order_time_values(origin.values))
        topic = f"along {time}"
        if target.grid is not None and not pd.api.types.is_numeric_dtype(origin.values):
            topic = f"from {target.grid.index[0]} to {target.grid.index[-1]}"
        answer = build_feature_answer(source, target, topic, "changing feature", "confirmed")
    notes = answer.notes
    if outside_count := int(np.isnan(pseudotime).sum()):
        notes = [
            *notes,
            f"The data falls into separate pieces. Pseudotime is undefined for the "
            f"{format_count(outside_count, 'sample')} outside the root's course.",
        ]
    details = {"pseudotime": pd.DataFrame({"sample": ids, "pseudotime": pseudotime})}
    return replace(answer, details=details | answer.details, notes=notes)


def _test_along_pseudotime(source: FeatureSource, pseudotime: np.ndarray, root: str) -> Answer:
    # Known stages differ because of the course, so adjusting for them would remove it.
    batches = tuple(name for name in source.design.batches if not AGE_OR_TIME.fullmatch(name))
    source = replace(source, design=replace(source.design, batches=batches))
    origin = TargetValues(
        pd.Series(pseudotime, source.views.ids, name="pseudotime"), from_data=True
    )
    answer = build_feature_answer(
        source,
        encode_time_target(origin, pseudotime),
        f"along the pseudotime from {root}",
        noun="changing feature",
        found_column="confirmed",
    )
    correlations = _correlate_annotations(source.design.annotations, pseudotime)
    if answer.found and len(correlations) and abs(correlations.iloc[0]) >= _MIN_RANK_CORRELATION:
        name, correlation = correlations.index[0], correlations.iloc[0]
        addition = f" The pseudotime goes with {name} (rank correlation {correlation:+.2f})."
        return replace(answer, sentence=answer.sentence + addition)
    return answer
