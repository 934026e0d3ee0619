"""Detection of batch effects and other confounders.

Each annotation is tested against the axes of the map and the principal components of each view.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd

from grabmdm_core.batch_correction.columns import EffectKind, infer_effect_kind
from grabmdm_core.batch_correction.confounding import is_confounded_with_label
from grabmdm_core.datasets.annotations import (
    CONFOUNDING_THRESHOLD,
    Annotations,
    compute_explained_variance,
    is_categorical,
)
from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.errors import InputError, format_list
from grabmdm_core.insight.annotation_effects import measure_annotation_effects
from grabmdm_core.insight.answer import Answer, Verdict, build_unchecked_answer, describe_subsample
from grabmdm_core.insight.design_inference import resolve_study_design
from grabmdm_core.io.name_patterns import LABEL_NAME, ORDER_NAME, TECHNICAL_NAME
from grabmdm_core.multiview.estimators import GRABMDM
from grabmdm_core.multiview.pipeline import FittedMap
from grabmdm_core.preprocessing.scaling import count_missing_values
from grabmdm_core.stats.association import HEADLINE_SIGNIFICANCE_LEVEL, SIGNIFICANCE_LEVEL
from grabmdm_core.stats.study_design import StudyDesign
from grabmdm_core.validation.views import convert_to_dataset

# The keys of `Answer.next_steps`
ADJUST_FOR_BATCH = "adjust for batch"
USE_LABEL_AS_BATCH = "use label as batch"
REMOVE_SUBJECT_LEVELS = "remove subject levels"
REMOVE_ADJUSTMENT = "remove adjustment"

_MIN_AXIS_R_SQUARED = 0.25  # fraction of an axis's variance that a confounder must explain
_MIN_VIEW_R_SQUARED = 0.1  # the same, as a fraction of a view's signal variance
_MAX_DETECTABLE_R_SQUARED = 2 / 3  # a test that misses smaller effects is inconclusive
_MAX_NAMED = 3

Status = Literal["suspected", "confounded", "uncertain", "indirect", "weak", "followed", "none"]


@dataclass(frozen=True)
class _Finding:
    """What one annotation explains.

    A possible batch is "suspected" (a large, significant effect), "confounded" (with what is
    studied), "uncertain" (large, but not significant), "indirect" (large only through what is
    studied) or "weak" (significant, but small). The label, subject and time are "followed".
    """

    name: str
    status: Status
    description: str = ""
    confounded_with: str | None = None


def axis_confounders(data: Any, model: GRABMDM) -> Answer:
    """Find annotations that explain the map's axes or a view's signal, such as batches.

    Any annotation except the design's label, subject and time may be a batch, whatever its name.
    Each view's fraction of missing values per sample is tested too. Tests follow the study design.

    Parameters
    ----------
    data : Dataset or views accepted by `GRABMDM.fit`
    model : GRABMDM
        Fitted on `data`.

    Returns
    -------
    Answer
        The table has the fraction of each axis, and of each view's signal, that each annotation
        explains. ``details["followed"]`` lists the large fractions that exceed what chance or the
        association with the label would give, ``details["tests"]`` has all adjusted p-values,
        ``details["findings"]`` has each annotation's status, and ``details["adjustable"]`` lists
        the suspected batches that can be adjusted for.
    """
    data, fit = convert_to_dataset(data), model.fit_
    full_design = resolve_study_design(model.adjusted(data))
    design = full_design.take(fit.rows)
    annotations = Annotations(design.annotations, design.label).select_comparable()
    if design.subject is not None:
        annotations[design.subject] = design.annotations[design.subject]
    candidates = annotations | _compute_missing_fractions(data, fit)
    if not candidates:
        return build_unchecked_answer(
            "there are no annotations. Add a sample sheet with each sample's batch"
        )
    batch_names = [name for name in candidates if may_be_batch(name, design)]
    studied_names = [design.label] if design.label in annotations else []
    if design.is_longitudinal and design.time in annotations.keys() - {*batch_names, design.label}:
        studied_names.append(design.time)
    tests = measure_annotation_effects(fit, design, candidates, studied_names)
    is_axis = tests["what"].str.startswith("axis")
    tests["large"] = tests["share"] >= np.where(is_axis, _MIN_AXIS_R_SQUARED, _MIN_VIEW_R_SQUARED)
    followed = tests[tests["large"] & (tests["p-value"] <= HEADLINE_SIGNIFICANCE_LEVEL)]
    followed = followed.sort_values("share", ascending=False, ignore_index=True)
    followed_studied_names = [
        name for name in studied_names if name in set(followed["explained by"])
    ]
    findings = [
        _classify_annotation(
            candidates[name].rename(name),
            tests[tests["explained by"] == name],
            design,
            studied_names if name in model.batch_kinds_ else followed_studied_names,
            is_adjusted=name in model.batch_kinds_,
        )
        for name in tests.sort_values("share", ascending=False, kind="stable")[
            "explained by"
        ].unique()
    ]
    detectable_shares = tests["detectable share"][is_axis & tests["explained by"].isin(batch_names)]
    numbers = {}
    if detectable_shares.notna().any():
        numbers["detectable share"] = max(float(detectable_shares.max()), _MIN_AXIS_R_SQUARED)
    adjustable_names = [
        finding.name
        for finding in findings
        if finding.status == "suspected"
        and finding.name in annotations
        and _infer_adjustment_kind(annotations[finding.name])
    ]
    next_steps = _list_next_steps(findings, adjustable_names, design, list(model.batch_kinds_))
    verdict, sentence = _build_conclusion(
        findings,
        design,
        adjusted_names=list(model.batch_kinds_),
        detectable_share=numbers.get("detectable share"),
        is_adjustable=bool(adjustable_names),
    )
    table = tests.pivot(index="explained by", columns="what", values="share")
    table = table.loc[list(candidates), tests["what"].unique()].rename_axis(columns=None)
    return Answer(
        sentence=" ".join([sentence, *_describe_other_findings(findings, design, studied_names)]),
        table=table.reset_index(),
        verdict=verdict,
        details={
            "followed": followed[["explained by", "what", "share"]],
            "adjustable": pd.DataFrame({"annotation": adjustable_names}),
            "findings": pd.DataFrame(
                [(finding.name, finding.status, finding.description) for finding in findings],
                columns=["annotation", "status", "description"],
            ),
            "tests": tests,
        },
        notes=_describe_confounded_pairs(annotations, design.subject)
        + describe_subsample(len(fit.rows), len(fit.order))
        + full_design.list_notes()
        + [
            f"Other tests allow for {finding.name} as a precaution, though it explains little."
            for finding in findings
            if finding.status == "none"
            and finding.name in design.batches
            and finding.name not in model.batch_kinds_
        ],
        numbers=numbers,
        next_steps=next_steps,
    )


def may_be_batch(name: str, annotations: Annotations | StudyDesign) -> bool:
    """Test whether an annotation can be a batch.

    The label, a number that is named like one, the subject and a design's time qualify only if they
    have a technical name, such as "plate": a sample sheet's only categorical column becomes the
    label even if it is a batch.

    Parameters
    ----------
    name : str
    annotations : Annotations or StudyDesign

    Returns
    -------
    bool
    """
    if isinstance(annotations, StudyDesign):
        table, time = annotations.annotations, annotations.time
        signal_names = annotations.signal_names
    else:
        table, time, signal_names = annotations.table, None, annotations.choices.signal_names
    if name in signal_names:
        return False
    is_numeric_target = (
        name in table and LABEL_NAME.fullmatch(name) and not is_categorical(table[name])
    )
    if not is_numeric_target and name not in (annotations.label, annotations.subject, time):
        return True
    return bool(TECHNICAL_NAME.fullmatch(name) or ORDER_NAME.fullmatch(name))


def _compute_missing_fractions(data: Dataset, fit: FittedMap) -> dict[str, pd.Series]:
    fractions = {}
    for (name, view_table), view in zip(data.views.items(), fit.standalone_views):
        missing_counts = count_missing_values(data.get_values(name))[fit.rows]
        if np.ptp(missing_counts) > 0:
            fractions[f"fraction of missing values in {name}"] = pd.Series(
                missing_counts / view_table.shape[1]
            ).where(view.present_mask)
    return fractions


def _infer_adjustment_kind(values: pd.Series) -> EffectKind | None:
    """Return how `values` would be adjusted for, or None if it cannot be."""
    try:
        return infer_effect_kind(values)
    except InputError:
        return None


def _is_confounded(values: pd.Series, studied_values: pd.Series, design: StudyDesign) -> bool:
    """Test whether `values` determines all classes or, for a likely batch, any class contrast."""
    if compute_explained_variance(studied_values, values) >= CONFOUNDING_THRESHOLD:
        return True
    name = str(values.name)
    if name not in design.batches and not TECHNICAL_NAME.fullmatch(name):
        return False
    kind = _infer_adjustment_kind(values)
    return bool(kind and is_confounded_with_label(studied_values, values.to_frame(), {name: kind}))


def _classify_annotation(
    values: pd.Series,
    tests: pd.DataFrame,
    design: StudyDesign,
    studied_names: list[str],
    is_adjusted: bool,
) -> _Finding:
    """Assign a status from the annotation's rows of `measure_annotation_effects`."""
    name, is_large = str(values.name), tests["large"]
    is_direct = tests["p-value"] <= HEADLINE_SIGNIFICANCE_LEVEL
    is_significant = is_direct | (tests["marginal p-value"] <= HEADLINE_SIGNIFICANCE_LEVEL)
    masks: dict[Status, pd.Series] = {"followed": is_large & is_significant, "weak": is_significant}
    if may_be_batch(name, design):
        if is_adjusted or is_large.any():
            for studied_name in studied_names:
                if studied_name != name and _is_confounded(
                    values, design.annotations[studied_name], design
                ):
                    description = _describe_shares(name, tests[is_large])
                    return _Finding(name, "confounded", description, studied_name)
        is_doubtful = (tests["p-value"] <= SIGNIFICANCE_LEVEL) | (name in design.batches)
        masks = {
            "suspected": is_large & is_direct,
            "uncertain": is_large & (is_doubtful | (not is_significant.any())),
            "indirect": is_large & is_significant,
            "weak": is_significant,
        }
    for status, mask in masks.items():
        if mask.any():
            return _Finding(name, status, _describe_shares(name, tests[mask]))
    return _Finding(name, "none")


def _describe_shares(name: str, tests: pd.DataFrame) -> str:
    """Name the axis that is explained best, or else the views."""
    if tests.empty:
        return f"{name} explains little"
    tests = tests.round({"share": 2}).sort_values("share", ascending=False, kind="stable")
    axis_tests = tests[tests["what"].str.startswith("axis")]
    phrases = [
        (f"{row.share:.0%}" if row.share else "under 1%")
        + f" of {row.what.replace('in ', 'the pattern in ', 1)}"
        for row in (axis_tests[:1] if len(axis_tests) else tests).itertuples()
    ]
    return f"{name} explains {format_list(phrases, _MAX_NAMED)}"


def _select_findings(findings: list[_Finding], status: Status) -> list[_Finding]:
    return [finding for finding in findings if finding.status == status][:_MAX_NAMED]


def _join_descriptions(findings: list[_Finding]) -> str:
    return "; ".join(finding.description for finding in findings)


def _can_remove_subject_levels(design: StudyDesign) -> bool:
    """Test whether the adjustment for the subject exists and would leave the label's effect."""
    if _infer_adjustment_kind(design.annotations[design.subject]) in (None, "drift"):
        return False
    return design.label is None or not design.is_constant_within_subjects(
        design.annotations[design.label]
    )


def _list_next_steps(
    findings: list[_Finding],
    adjustable_names: list[str],
    design: StudyDesign,
    adjusted_names: list[str],
) -> tuple[str, ...]:
    statuses = {
        finding.name: finding.status for finding in findings if finding.name not in adjusted_names
    }
    label_status, steps = statuses.get(str(design.label)), []
    if set(adjustable_names) - {design.label, *adjusted_names}:
        steps.append(ADJUST_FOR_BATCH)
    if label_status == "suspected" or (
        label_status == "followed"
        and not LABEL_NAME.fullmatch(str(design.label))
        and design.subject is None
        and not any(may_be_batch(name, design) for name in statuses.keys() & design.annotations)
    ):
        steps.append(USE_LABEL_AS_BATCH)
    if statuses.get(str(design.subject)) == "followed" and _can_remove_subject_levels(design):
        steps.append(REMOVE_SUBJECT_LEVELS)
    if adjusted_names:
        steps.append(REMOVE_ADJUSTMENT)
    return tuple(steps)


def _build_conclusion(
    findings: list[_Finding],
    design: StudyDesign,
    adjusted_names: list[str],
    detectable_share: float | None,
    is_adjustable: bool,
) -> tuple[Verdict, str]:
    """Return the verdict, and the sentences that state it."""
    prefix = f"after the adjustment for {format_list(adjusted_names)}, " if adjusted_names else ""
    confounding = " ".join(
        f"the adjustment for {finding.name} also removed differences in {finding.confounded_with}, "
        "because the two are confounded."
        if finding.name in adjusted_names
        else f"{finding.description}, but it is confounded with {finding.confounded_with}, so "
        f"either may be what the map shows. Adjusting for {finding.name} would also remove "
        f"differences in {finding.confounded_with}."
        for finding in _select_findings(findings, "confounded")[:1]
    )
    if suspected := _select_findings(findings, "suspected"):
        advice = "adjust for it" if is_adjustable else "read the map with care"
        sentence = (
            f"Perhaps: {prefix}{_join_descriptions(suspected)}. If that is technical, and not what "
            f"you study, {advice}."
        )
        return "yes", f"{sentence} Also, {confounding}" if confounding else sentence
    if confounding:
        return "inconclusive", f"Cannot tell: {confounding}"
    if uncertain := _select_findings(findings, "uncertain"):
        causes = "chance" if design.label is None else f"chance, or a link with {design.label},"
        return "inconclusive", (
            f"Cannot tell: {prefix}{_join_descriptions(uncertain)}, but {causes} could give that "
            "much in this design."
        )
    if not any(may_be_batch(finding.name, design) for finding in findings):
        return "not checked", f"Not checked: {prefix}no annotation names a batch."
    if detectable_share is None:
        return "no", f"No: {prefix}no batch shows in the map or the views."
    if detectable_share > _MAX_DETECTABLE_R_SQUARED:
        return "inconclusive", (
            f"Cannot tell: {prefix}no batch was found, but with so few independent samples one "
            f"would have to explain {detectable_share:.0%} of an axis."
        )
    return "no", (
        f"No: {prefix}no batch dominates the map or a view. One that explains "
        f"{detectable_share:.0%} of an axis would have been found."
    )


def _describe_other_findings(
    findings: list[_Finding], design: StudyDesign, studied_names: list[str]
) -> list[str]:
    """Describe the associations that do not decide the verdict."""
    roles: dict[str | None, str] = dict.fromkeys(design.signal_names, "simulated truth")
    roles |= {design.time: "time", design.label: "label", design.subject: "subject"}
    sentences = []
    for finding in _select_findings(findings, "followed"):
        sentence = f"As the {roles.get(finding.name, 'target')}, {finding.description}"
        if finding.name == design.subject and _can_remove_subject_levels(design):
            sentence += ": the subjects' own levels may hide what changes within them"
        sentences.append(f"{sentence}.")
    if indirect := _select_findings(findings, "indirect"):
        sentences.append(
            f"Also, {_join_descriptions(indirect)}, but no more than a link with "
            f"{format_list(studied_names)} could give."
        )
    if weak := _select_findings(findings, "weak"):
        sentences.append(f"Small, but beyond chance: {_join_descriptions(weak)}.")
    return sentences


def _describe_confounded_pairs(columns: dict[str, pd.Series], subject: str | None) -> list[str]:
    return [
        f"{first} and {second} cannot be told apart: one nearly determines the other, so an axis "
        "that follows one follows both."
        for first, second in combinations([name for name in columns if name != subject], 2)
        if max(
            compute_explained_variance(columns[first], columns[second]),
            compute_explained_variance(columns[second], columns[first]),
        )
        >= CONFOUNDING_THRESHOLD
    ]
