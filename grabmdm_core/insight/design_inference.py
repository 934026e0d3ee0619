"""Inference of the study design from the structure of the data. Column names are only hints.

A grouping column matters if samples that share a value are alike, beyond what the label explains.
It is the subject if it nests in the label or has many small groups, and otherwise a batch.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from grabmdm_core.cache import memoize_stage
from grabmdm_core.datasets.annotations import Annotations, is_categorical
from grabmdm_core.insight.design_evidence import (
    SampleScores,
    compute_grouping_p_value,
    estimate_correlation_length,
    find_copy_codes,
)
from grabmdm_core.io.name_patterns import (
    COVARIATE_NAME,
    DATE_OR_TIME,
    LABEL_NAME,
    ORDER_NAME,
    TECHNICAL_NAME,
    TIME_NAME,
)
from grabmdm_core.stats.study_design import ROW_ORDER, StudyDesign
from grabmdm_core.validation.views import ValidatedViews, validate_views

_MAX_P_VALUE = 0.01  # for a column whose name and structure give no hint
# For a column that is named like a batch, nests in the label or has equal groups. To miss such a
# column costs false findings, and to assume it costs only a little power.
_MAX_HINTED_P_VALUE = 0.3
_MAX_CANDIDATES = 30
_MAX_DETECTED_BATCHES = 3
_MIN_CROSSED_SUBJECTS = 5
_MIN_SERIES_LENGTH = 20


def resolve_study_design(views: Any) -> StudyDesign:
    """Return the design of a study: the user's choices, with everything else inferred.

    Parameters
    ----------
    views : Dataset, or any views that `GRABMDM.fit` accepts
        Pass `model.adjusted(data)` for the design that the answers of a fitted model use.

    Returns
    -------
    StudyDesign
    """
    return _infer_design(validate_views(views))


@memoize_stage
def _infer_design(views: ValidatedViews) -> StudyDesign:
    annotations, choices = views.annotations, views.annotations.choices
    design = StudyDesign(
        annotations=annotations.table
        if annotations.table.shape[1]
        else pd.DataFrame(index=views.ids),
        copy_codes=find_copy_codes(views),
        label=annotations.label,
        subject=annotations.subject,
        batches=tuple(name for name in choices.batches if name != annotations.subject),
        covariates=choices.covariates or (),
        signal_names=choices.signal_names,
    )
    scores = SampleScores.from_views(views, design.distinct_mask)
    candidates = _list_grouping_columns(annotations, design)
    if design.subject is None and choices.infers_subject:
        design = replace(design, subject=_find_subject(design, candidates, scores))
    design = _resolve_time(design, choices.time, views.ids, scores)
    if choices.covariates is None:
        design = _detect_batches(design, candidates, scores)
    return design


def _list_grouping_columns(annotations: Annotations, design: StudyDesign) -> list[str]:
    """Return the columns that may be a subject or a batch: repeated text or integer codes."""
    taken_names = (design.label, annotations.choices.time, *design.batches, *design.covariates)
    names = []
    for name, values in design.annotations[design.distinct_mask].items():
        if name in taken_names or not isinstance(name, str) or LABEL_NAME.fullmatch(name):
            continue
        is_measured = pd.api.types.is_numeric_dtype(values) and (
            (values.dropna() % 1).any() or COVARIATE_NAME.fullmatch(name)
        )
        if is_measured and not (is_categorical(values) and TECHNICAL_NAME.fullmatch(name)):
            continue
        if 1 < values.nunique() <= 0.8 * values.count():
            names.append(name)
    return names[:_MAX_CANDIDATES]


def _is_nested_in(values: pd.Series, coarse_values: pd.Series) -> bool:
    """Test whether `values` determines `coarse_values`, and subdivides it."""
    is_determined = coarse_values.groupby(values.to_numpy()).nunique().max() <= 1
    return is_determined and values.nunique() > coarse_values.nunique()


def _is_balanced(values: pd.Series) -> bool:
    """Test whether most groups have the same size, as in a planned repetition."""
    return values.value_counts().value_counts(normalize=True).max() > 0.7


def _find_subject(design: StudyDesign, candidates: list[str], scores: SampleScores) -> str | None:
    """Return the coarsest column of replicated units whose samples are alike."""
    table, subject = design.annotations, None
    for name in sorted(candidates, key=lambda name: -table[name].nunique()):
        values, group_count = table[name], table[name].nunique()
        is_nested = design.label is not None and _is_nested_in(values, table[design.label])
        # Where a class has one group, the label cannot be tested among groups at all.
        is_replicated = is_nested and group_count >= 2 * table[design.label].nunique()
        effective_count = 1 / np.sum(values.value_counts(normalize=True) ** 2)
        has_small_groups = effective_count + 0.01 >= max(
            _MIN_CROSSED_SUBJECTS, np.sqrt(len(values)) / 2
        )
        if not is_replicated and (not has_small_groups or TECHNICAL_NAME.fullmatch(name)):
            continue
        if subject is not None and not (is_nested and _is_nested_in(table[subject], values)):
            continue
        is_likely = subject is None and (is_replicated or _is_balanced(values))
        p_value = compute_grouping_p_value(replace(design, subject=subject), name, scores)
        if p_value <= (_MAX_HINTED_P_VALUE if is_likely else _MAX_P_VALUE):
            subject = name
    return subject


def _is_determined_by_visit(design: StudyDesign, values: pd.Series) -> bool:
    return design.is_longitudinal and values.groupby(design.time_values).nunique().max() <= 1


def _detect_batches(
    design: StudyDesign, candidates: list[str], scores: SampleScores
) -> StudyDesign:
    """Add the columns whose groups differ, the strongest first, each conditional on the last."""
    table = design.annotations
    max_p_values = {
        name: _MAX_HINTED_P_VALUE if TECHNICAL_NAME.fullmatch(name) else _MAX_P_VALUE
        for name in candidates
        if name not in (design.subject, design.time)
        and not _is_determined_by_visit(design, table[name])
        and is_categorical(table[name])
        and table[name].nunique() <= len(table) / 3
    }
    for _ in range(_MAX_DETECTED_BATCHES):
        p_values = {name: compute_grouping_p_value(design, name, scores) for name in max_p_values}
        # NaN means that the label determines the column. Only its name can then make it a batch.
        ranked = sorted(
            (np.nan_to_num(p_value), name)
            for name, p_value in p_values.items()
            if p_value <= max_p_values[name]
            or (np.isnan(p_value) and TECHNICAL_NAME.fullmatch(name))
        )
        if not ranked:
            break
        design = replace(design, batches=(*design.batches, ranked[0][1]))
        del max_p_values[ranked[0][1]]
    return design


def convert_to_time_values(values: pd.Series) -> np.ndarray | None:
    """Convert numbers or ISO dates to floats that increase with time.

    Parameters
    ----------
    values : Series of shape (n_samples,)

    Returns
    -------
    ndarray of shape (n_samples,) or None
        NaN where a value is missing. None if the values are neither numbers nor dates.
    """
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(float, na_value=np.nan)
    known_values = values.dropna()
    if not len(known_values) or not DATE_OR_TIME.fullmatch(str(known_values.iloc[0])):
        return None
    dates = pd.to_datetime(values.astype(str), format="ISO8601", errors="coerce", utc=True)
    if dates.count() < len(known_values):
        return None
    return (dates - dates.min()).dt.total_seconds().to_numpy()


def _resolve_time(
    design: StudyDesign, chosen_time: str | None, ids: pd.Index, scores: SampleScores
) -> StudyDesign:
    """Set the time of a longitudinal design or of a series."""
    if chosen_time == "":
        return design
    times = {
        str(name): time_values
        for name, values in design.annotations.items()
        if chosen_time in (None, name)
        and name != design.subject
        and (time_values := convert_to_time_values(values)) is not None
    }
    row_order = np.arange(len(design), dtype=float)
    if chosen_time is not None:
        if chosen_time not in times and chosen_time != ROW_ORDER:
            times[chosen_time] = _rank_stages(design.annotations[chosen_time], row_order)
        design = replace(design, time=chosen_time, time_values=times.get(chosen_time, row_order))
        if design.subject is not None or not _has_distinct_times(design.time_values):
            return design
        length = estimate_correlation_length(design, scores, has_time_evidence=True)
        return replace(design, correlation_length=max(length, 1.0))
    if design.subject is not None:
        return _detect_visits(design, times)
    return _detect_series(design, times, ids, scores)


def _rank_stages(stages: pd.Series, positions: np.ndarray) -> np.ndarray:
    """Order named stages, such as "baseline" and "week 2", by the mean of their `positions`."""
    mean_positions = pd.Series(positions).groupby(stages.to_numpy()).transform("mean")
    return mean_positions.rank(method="dense").to_numpy()


def _detect_visits(design: StudyDesign, times: dict[str, np.ndarray]) -> StudyDesign:
    """Find the time of a subject's samples: a number, named stages, or else the order of dates.

    Calendar dates themselves would confound the time with the order of enrolment.
    """
    table = design.annotations
    varying_names = [
        name
        for name in table
        if isinstance(name, str) and not design.is_constant_within_subjects(table[name])
    ]
    number_names = [name for name in varying_names if pd.api.types.is_numeric_dtype(table[name])]
    for name in filter(TIME_NAME.fullmatch, number_names):
        return replace(design, time=name, time_values=times[name])
    date_name = next(
        (name for name in varying_names if name in times and name not in number_names), None
    )
    positions = pd.Series(np.arange(len(design)) if date_name is None else times[date_name])
    visit_numbers = positions.groupby(design.subject_codes).rank(method="dense").to_numpy()
    for name in filter(TIME_NAME.fullmatch, varying_names):
        if name not in times and not TECHNICAL_NAME.fullmatch(name):
            stages = _rank_stages(table[name], visit_numbers)
            if len(np.unique(stages[np.isfinite(stages)])) == table[name].nunique():
                return replace(design, time=name, time_values=stages)
    return (
        design if date_name is None else replace(design, time=date_name, time_values=visit_numbers)
    )


def _has_distinct_times(time_values: np.ndarray | None) -> bool:
    if time_values is None or np.isnan(time_values).any():
        return False
    return len(np.unique(time_values)) > max(len(time_values) / 2, _MIN_SERIES_LENGTH - 1)


def _detect_series(
    design: StudyDesign, times: dict[str, np.ndarray], ids: pd.Index, scores: SampleScores
) -> StudyDesign:
    """Find an order along which neighbouring samples are alike."""
    if len(design) < _MIN_SERIES_LENGTH:
        return design
    orders: list[tuple[str, np.ndarray, bool]] = []
    for name, time_values in times.items():
        is_date = not pd.api.types.is_numeric_dtype(design.annotations[name])
        rises_with_rows = TIME_NAME.match(name) and np.all(np.diff(time_values) >= 0)
        if _has_distinct_times(time_values) and (
            is_date or rises_with_rows or ORDER_NAME.fullmatch(name)
        ):
            orders.append((name, time_values, True))
    id_times = (
        None if pd.api.types.is_numeric_dtype(ids) else convert_to_time_values(ids.to_series())
    )
    if id_times is None:
        orders.append((ROW_ORDER, np.arange(len(design), dtype=float), False))
    else:
        orders.append((ROW_ORDER, id_times, True))
    for name, time_values, has_time_evidence in orders:
        series = replace(design, time=name, time_values=time_values)
        if length := estimate_correlation_length(series, scores, has_time_evidence):
            return replace(series, correlation_length=length)
    return design
