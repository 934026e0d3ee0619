"""Which samples' views disagree, and which pairs of samples were probably swapped."""

from typing import Any

import numpy as np
import pandas as pd

from grabmdm_core.errors import format_count, format_list
from grabmdm_core.insight.answer import Answer, Verdict, build_unchecked_answer
from grabmdm_core.insight.mismatches import Mismatches
from grabmdm_core.insight.view_assessment import (
    MIN_ATTRIBUTING_VIEWS,
    MISMATCH,
    ViewAssessment,
    assess_views,
)
from grabmdm_core.multiview.estimators import GRABMDM
from grabmdm_core.multiview.pipeline import FittedMap
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.preprocessing.scaling import find_present_rows
from grabmdm_core.progress import map_parallel
from grabmdm_core.validation.views import ValidatedViews

_MAX_ISOLATED_MISMATCHES = 20  # more flagged samples suggest a systematic cause
_MIN_POWER = 0.25  # the fraction of random swaps that must be detectable for the verdict "no"
# `details["positions"]` has the samples of the highest scores, and evenly spaced ones within a
# limit on samples and one on samples × views.
_WORST_POSITION_COUNT, _MAX_SPACED_SAMPLES, _MAX_SPACED_POSITIONS = 50, 750, 6000


def view_disagreement(data: Any, model: GRABMDM) -> Answer:
    """Find samples whose views disagree, and pairs of samples that were probably swapped.

    Every sample that `compute_qc_metrics` flags in some view is flagged here too. So is a sample
    whose two views contradict each other, for which quality control can blame neither.

    Parameters
    ----------
    data : Dataset or views accepted by `GRABMDM.fit`
    model : GRABMDM
        Fitted on `data`.

    Returns
    -------
    Answer
        The table has each sample's disagreement score. A score above 1 is flagged; that threshold
        includes the correction for multiple testing. The details are ``"likely swaps"``,
        ``"outliers"`` (samples with extreme values) and ``"positions"`` (the coordinates from each
        view alone, of up to 800 samples). ``numbers["power"]`` is the fraction of the swaps of
        two random samples that would be found.
    """
    views, design, assessment = assess_views(data, model)
    if (mismatches := assessment.mismatches) is None:
        reason = "no two views agree closely enough to say where a sample should be"
        return build_unchecked_answer(reason, details={"outliers": assessment.outliers})
    view_names = [assessment.view_names[index] for index in mismatches.view_indices]
    odd_views = _name_odd_views(mismatches, view_names)
    table = _build_sample_table(assessment, mismatches, odd_views, views.ids)
    swap_table = pd.DataFrame(
        [
            (*sorted(views.ids[list(swap.rows)]), odd_views[swap.rows[0]], swap.score)
            for swap in mismatches.swaps
        ],
        columns=["sample", "swapped with", "in view", "disagreement"],
    )
    spaced_count = min(_MAX_SPACED_SAMPLES, _MAX_SPACED_POSITIONS // len(view_names))
    position_rows = np.union1d(
        table.index[:_WORST_POSITION_COUNT],
        np.sort(table.index)[select_spaced_indices(len(table), spaced_count)],
    )
    details = {
        "likely swaps": swap_table,
        "outliers": assessment.outliers,
        "positions": _compute_view_coordinates(model.fit_, views, view_names, position_rows),
    }
    notes = design.list_notes()
    if skipped_views := [name for name in assessment.view_names if name not in view_names]:
        notes.append(
            f"Not checked for swaps in {format_list(skipped_views)}, which the other views cannot "
            "predict."
        )
    if len(swap_table) > 1:
        notes.append(
            "Among swaps between the same two groups, who was swapped with whom is a guess."
        )
    verdict, sentence = _state_conclusion(table, swap_table, mismatches.power)
    return Answer(
        sentence=sentence,
        table=table.reset_index(drop=True),
        verdict=verdict,
        details=details,
        notes=notes,
        numbers={"flagged samples": int(table["flagged"].sum()), "power": mismatches.power},
    )


def _name_odd_views(mismatches: Mismatches, view_names: list[str]) -> np.ndarray:
    """Return each sample's worst view, or all its views if they are too few to outvote one."""
    names = np.array(view_names, object)
    odd_views = names[mismatches.worst_views]
    rows = np.flatnonzero(mismatches.view_counts < MIN_ATTRIBUTING_VIEWS)
    patterns, pattern_indices = np.unique(
        mismatches.present_mask.T[rows], axis=0, return_inverse=True
    )
    labels = np.array([" or ".join(names[pattern]) for pattern in patterns], object)
    odd_views[rows] = labels[pattern_indices]
    return odd_views


def _build_sample_table(
    assessment: ViewAssessment, mismatches: Mismatches, odd_views: np.ndarray, ids: pd.Index
) -> pd.DataFrame:
    """Return the compared and the failed samples by descending score, indexed by row."""
    failure_scores, failed_views = assessment.scores.max(axis=0), assessment.scores.argmax(axis=0)
    has_failure = (failure_scores > 1) & (failure_scores > mismatches.scores)
    scores = np.where(has_failure, failure_scores, mismatches.scores)
    reasons = np.where(has_failure, assessment.reasons[failed_views, np.arange(len(ids))], MISMATCH)
    table = pd.DataFrame(
        {
            "sample": ids,
            "disagreement": scores,
            "odd view": np.where(
                has_failure, np.take(assessment.view_names, failed_views), odd_views
            ),
            "flagged": scores > 1,
            "reason": np.where(scores > 1, reasons, ""),
        }
    )
    table = table[has_failure | (mismatches.view_counts > 1)]
    return table.sort_values("disagreement", ascending=False, kind="stable")


def _compute_view_coordinates(
    fit: FittedMap, views: ValidatedViews, view_names: list[str], sample_rows: np.ndarray
) -> pd.DataFrame:
    """Return the first two coordinates from the out-of-sample extension of each view alone."""

    def project_view(name: str) -> pd.DataFrame:
        view_index = fit.view_names.index(name)
        rows = sample_rows[find_present_rows(views.arrays[name])[sample_rows]]
        vectors = fit.extension.project_from_one_view(view_index, views.arrays[name][rows])
        x, y = fit.compute_coordinates(vectors @ fit.rotation[:, :2]).T
        return pd.DataFrame({"sample": views.ids[rows], "view": name, "axis 1": x, "axis 2": y})

    tables = map_parallel(project_view, view_names, "Projecting from each view")
    return pd.concat(tables, ignore_index=True)


def _state_conclusion(
    table: pd.DataFrame, swap_table: pd.DataFrame, power: float
) -> tuple[Verdict, str]:
    flagged = table[table["flagged"]]
    if len(flagged):
        return "yes", _describe_flagged_samples(flagged, swap_table, len(table))
    if power < _MIN_POWER:
        return "inconclusive", (
            "No sample stands out, but the views predict each other so loosely that only "
            f"{power:.0%} of the swaps of two random samples would have been found."
        )
    return "no", (
        "No sample stands out: each sits about where the other views expect it. "
        f"{power:.0%} of the swaps of two random samples would have been found."
    )


def _describe_flagged_samples(
    flagged: pd.DataFrame, swap_table: pd.DataFrame, sample_count: int
) -> str:
    sentence = f"The views disagree on {format_count(len(flagged), 'sample')}"
    is_mismatch = flagged["reason"] == MISMATCH
    if is_mismatch.sum() > max(_MAX_ISOLATED_MISMATCHES, sample_count / 100):
        view_name = flagged["odd view"][is_mismatch].mode()[0]
        return (
            f"{sentence}, most often in {view_name}. That is too many for a few swaps: either it "
            "sees differences that the rest cannot, or a whole block of its rows is out of order."
        )
    if len(flagged) > 2 * len(swap_table):
        sentence += f" ({format_list(flagged['sample'], 4)})"
    if len(failed_views := flagged["odd view"][~is_mismatch]):
        sentence += (
            f". In {len(failed_views):,} of them, {format_list(failed_views.unique(), 3)} failed "
            "quality control"
        )
    if len(swap_table):
        phrases = (
            f"{first} with {second} (in {view_name})"
            for first, second, view_name, _ in swap_table.itertuples(index=False)
        )
        sentence += f". These may have been swapped: {format_list(phrases, 3)}"
    return sentence + "."
