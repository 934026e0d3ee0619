"""Quality control: one table of samples × views that names failed measurements."""

from typing import Any

import numpy as np
import pandas as pd

from grabmdm_core.errors import format_count, format_list
from grabmdm_core.insight.answer import Answer, Verdict
from grabmdm_core.insight.view_assessment import ViewAssessment, assess_views
from grabmdm_core.multiview.estimators import GRABMDM
from grabmdm_core.preprocessing.scaling import find_present_rows
from grabmdm_core.stats.study_design import StudyDesign
from grabmdm_core.validation.views import ValidatedViews

MASK_STEP = "treat as missing"  # the key in `Answer.next_steps`
_RELIABILITY_EXPONENT = 4  # reliability = 1 / (1 + score⁴), which is 0.5 at the threshold
_MAX_USEFUL_NOISE_LIMIT = 10.0  # if only a higher noise ratio is detectable, "no" means little
_MIN_INTERVAL_LENGTH = 3  # for consecutive samples to be named by the first and the last


def compute_qc_metrics(data: Any, model: GRABMDM | None = None) -> pd.DataFrame:
    """Assess every sample in every view.

    Parameters
    ----------
    data : Dataset or views accepted by `GRABMDM.fit`, or a single view in a list or dict
    model : GRABMDM or None, default=None
        Fitted on `data`. If given, its preprocessing and batch correction are used.

    Returns
    -------
    DataFrame of shape (n_samples × n_views, 9)
        Ordered by sample, then by view.

        - "sample", "view"
        - "reliability": from 0 to 1. It is below 0.5 if the entry is flagged, and 0 if absent.
        - "flag": "", or one of "mostly missing", "low depth", "constant or saturated", "stuck",
          "noisy", "out of range", "extreme value" and "contradicts other views".
        - "present": whether the sample has the view. An absent view is not flagged.
        - "depth": the total count or amount, estimated for proportions; NaN for other kinds.
        - "missing_fraction": of the view's features.
        - "noise_ratio": the deviation from the most similar samples, over the view's median.
        - "cross_view_r2": 1 − the squared error of the prediction from the other views, over the
          median squared distance from the view's centre. NaN without another view.

    Raises
    ------
    InputError
        If there are fewer than 10 samples, no view varies, or `model` is of other samples.
    """
    views, _, assessment = assess_views(data, model)
    return _build_table(views, assessment)


def check_quality(data: Any, model: GRABMDM | None = None) -> Answer:
    """Answer whether any sample failed in some view.

    Parameters
    ----------
    data, model
        As in `compute_qc_metrics`.

    Returns
    -------
    Answer
        The table is that of `compute_qc_metrics`. The verdict is "yes" if an entry is flagged. The
        details are ``"failures"``, with a row for each view and flag, or for each interval of a
        series, and ``"outliers"``, the extreme values.
    """
    views, design, assessment = assess_views(data, model)
    table = _build_table(views, assessment)
    failures = _summarise_failures(assessment, design, views.ids)
    mismatch_count = 0
    if assessment.mismatches is not None:
        is_unflagged = assessment.scores.max(axis=0) <= 1
        mismatch_count = int(np.sum((assessment.mismatches.scores > 1) & is_unflagged))
    noise_limits = assessment.detection_limits["noise"]
    is_sensitive = noise_limits <= _MAX_USEFUL_NOISE_LIMIT
    limits = {
        "noise": float(np.fmax.reduce(np.where(is_sensitive, noise_limits, np.nan))),
        "depth": float(np.fmax.reduce(assessment.detection_limits["depth"])),
    }
    verdict, sentence = _state_conclusion(
        failures, int(table["present"].sum()), mismatch_count, limits
    )
    if verdict == "no" and (absent_count := int(np.sum(~table["present"]))):
        sentence += f" Not checked: {format_count(absent_count, 'absent or masked measurement')}."
    notes = design.list_notes()
    if constant_views := [name for name in views.arrays if name not in assessment.view_names]:
        notes.append(f"Not checked in {format_list(constant_views)}, which does not vary.")
    if not is_sensitive.all():
        insensitive_views = np.compress(~is_sensitive, assessment.view_names)
        notes.append(f"Noise cannot be judged in {format_list(insensitive_views)}.")
    if mismatch_count and len(failures):
        notes.append(f"Not flagged: {_describe_mismatches(mismatch_count)}.")
    if len(tail_values := assessment.outliers[assessment.outliers["tail ratio"] <= 1]):
        notes.append(
            f"Not flagged: {format_count(len(tail_values), 'extreme value')} that a heavy tail "
            f"could explain, in {format_list(tail_values['sample'].unique(), 3)}."
        )
    return Answer(
        sentence=sentence,
        table=table,
        verdict=verdict,
        details={"failures": failures, "outliers": assessment.outliers},
        notes=notes,
        numbers={
            "flagged entries": int(failures["count"].sum()),
            "unattributed mismatches": mismatch_count,
            **{f"least detectable {name} ratio": limit for name, limit in limits.items()},
        },
        next_steps=(MASK_STEP,) if len(failures) else (),
    )


def list_flagged_samples(metrics: pd.DataFrame) -> dict[str, list[str]]:
    """List the flagged samples of each view, as `Dataset.mask_views` takes them.

    Parameters
    ----------
    metrics : DataFrame
        The result of `compute_qc_metrics`, or some of its rows.

    Returns
    -------
    dict of str to list of str
        Sample ids by view name.
    """
    flagged = metrics[metrics["flag"] != ""]
    return {
        str(view): rows["sample"].tolist() for view, rows in flagged.groupby("view", sort=False)
    }


def _build_table(views: ValidatedViews, assessment: ViewAssessment) -> pd.DataFrame:
    def build_view_table(name: str) -> pd.DataFrame:
        present_mask = find_present_rows(views.arrays[name])
        table = pd.DataFrame(
            {
                "sample": views.ids,
                "view": name,
                "reliability": present_mask.astype(float),
                "flag": "",
                "present": present_mask,
                "depth": np.nan,
                "missing_fraction": 1.0 - present_mask,
                "noise_ratio": np.nan,
                "cross_view_r2": np.nan,
            }
        )
        if name not in assessment.view_names:
            return table
        index = assessment.view_names.index(name)
        return table.assign(
            reliability=present_mask / (1 + assessment.scores[index] ** _RELIABILITY_EXPONENT),
            flag=assessment.reasons[index],
            depth=assessment.raw_statistics[index].depths,
            missing_fraction=1 - assessment.raw_statistics[index].observed_fractions,
            noise_ratio=assessment.noise_ratios[index],
            cross_view_r2=assessment.predictabilities[index],
        )

    table = pd.concat(map(build_view_table, views.arrays))
    return table.sort_index(kind="stable").reset_index(drop=True)


def _summarise_failures(
    assessment: ViewAssessment, design: StudyDesign, ids: pd.Index
) -> pd.DataFrame:
    """Return a row for each interval of a series, and for each view's other entries by flag."""
    order = np.argsort(design.time_ranks) if design.is_serial else np.arange(len(ids))
    records = []
    for name, reasons in zip(assessment.view_names, assessment.reasons[:, order]):
        indices, single_indices = np.flatnonzero(reasons != ""), []
        for run in np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1):
            if design.is_serial and len(run) >= _MIN_INTERVAL_LENGTH:
                first_id, last_id = ids[order[run[[0, -1]]]]
                flag = pd.Series(reasons[run]).mode()[0]
                records.append((name, flag, len(run), f"{first_id} to {last_id}"))
            else:
                single_indices += run.tolist()
        for flag in dict.fromkeys(reasons[single_indices]):
            flagged_ids = ids[order[single_indices]][reasons[single_indices] == flag]
            records.append((name, flag, len(flagged_ids), format_list(flagged_ids, 3)))
    failures = pd.DataFrame(records, columns=["view", "flag", "count", "samples"])
    return failures.sort_values("count", ascending=False, kind="stable", ignore_index=True)


def _describe_mismatches(mismatch_count: int) -> str:
    return (
        f"the two views of {format_count(mismatch_count, 'sample')} contradict each other, and "
        "either may be wrong"
    )


def _state_conclusion(
    failures: pd.DataFrame, entry_count: int, mismatch_count: int, limits: dict[str, float]
) -> tuple[Verdict, str]:
    if len(failures):
        phrases = (
            f"{view} for {samples} ({flag})"
            for view, flag, _, samples in failures.head(3).itertuples(index=False)
        )
        sentence = f"{failures['count'].sum():,} of {entry_count:,} measurements failed: "
        if other_count := failures["count"][3:].sum():
            return "yes", f"{sentence}{'; '.join(phrases)}; and {other_count:,} more."
        return "yes", f"{sentence}{'; '.join(phrases)}."
    if mismatch_count:
        return (
            "inconclusive",
            f"No measurement is flagged, but {_describe_mismatches(mismatch_count)}.",
        )
    if np.isnan(limits["noise"]):
        return "inconclusive", (
            "No measurement is flagged, but the samples differ so much that a noisy one would not "
            "have been found."
        )
    limit_phrase = f"{limits['noise']:.1f} times the usual noise"
    if not np.isnan(limits["depth"]):
        limit_phrase += f", or 1/{limits['depth']:,.0f} of the usual depth,"
    return "no", f"No measurement failed. A sample with {limit_phrase} would have been found."
