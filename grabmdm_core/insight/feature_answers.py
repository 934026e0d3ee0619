"""The verdict, sentence and notes of feature tests, for any target."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from grabmdm_core.datasets.annotations import CONFOUNDING_THRESHOLD
from grabmdm_core.errors import format_count, format_list, truncate_name
from grabmdm_core.insight.answer import (
    Answer,
    Verdict,
    build_unchecked_answer,
    decide_verdict,
    describe_subsample,
)
from grabmdm_core.insight.feature_confirmation import find_sole_informative_view
from grabmdm_core.insight.feature_source import FeatureSource
from grabmdm_core.insight.feature_tables import build_feature_table
from grabmdm_core.insight.feature_tests import MIN_TESTED_SAMPLES, FeatureTests, run_feature_tests
from grabmdm_core.insight.targets import MIN_GROUP_SIZE, Target
from grabmdm_core.stats.association import SIGNIFICANCE_LEVEL

# In residual standard deviations. Both are a correlation of 0.71 in a balanced study.
_HUGE_DIFFERENCE, _HUGE_SLOPE = 2.0, 1.0
_MIN_COUNT_CHANGE, _MIN_RELATIVE_COUNT_CHANGE = 3, 1 / 3  # for both counts to be stated
_NAMED_FEATURE_COUNT = 3


def build_feature_answer(
    source: FeatureSource, target: Target, topic: str, noun: str, found_column: str
) -> Answer:
    """Test every feature against a target, and state the result.

    Parameters
    ----------
    source : FeatureSource
    target : Target
    topic : str
        The target with a preposition, such as "for axis 1".
    noun : str
        What a significant feature is called, such as "marker".
    found_column : str
        The name of the table's column that marks them.

    Returns
    -------
    Answer
    """
    tests = run_feature_tests(source, target)
    if tests is None and target.type == "classes":
        return build_unchecked_answer(
            f"{noun}s need two groups of at least {MIN_GROUP_SIZE} samples"
        )
    if tests is None:
        return build_unchecked_answer(
            f"{target.origin.name} must vary, and be known for {MIN_TESTED_SAMPLES} samples or more"
        )
    table, details = build_feature_table(tests, found_column)

    def name_features(column: str) -> str:
        rows = table[table[column]]
        if len(target.tested_terms) > 1:
            rows = rows.groupby("group", sort=False).head(1).drop_duplicates(["view", "feature"])
        records = rows[:_NAMED_FEATURE_COUNT].to_dict("records")
        return format_list(_describe_feature(record, target) for record in records)

    found_count, private_count = (
        int(mask.any(axis=0).sum()) for mask in (tests.is_found, tests.is_private)
    )
    numbers = {"count": found_count, "least effect": _convert_least_effect(tests)}
    numbers["adjusted p-value"] = float(np.fmin.reduce(tests.adjusted_p_values, axis=None))
    if tests.unadjusted_count is not None:
        numbers["unadjusted count"] = tests.unadjusted_count
    if found_count:
        verdict = decide_verdict(numbers["adjusted p-value"])
        criterion = f"adjusted p-value under {SIGNIFICANCE_LEVEL}"
        if target.origin.from_data:
            criterion = "confirmed by the other views"
        sentence = (
            f"{'' if verdict == 'yes' else 'Borderline: '}{format_count(found_count, noun)} "
            f"{topic} ({criterion}). Most of all, {name_features(found_column)}."
        )
    else:
        verdict, sentence = _explain_absence(tests, topic, noun, lambda: name_features("private"))
    if found_count and private_count:
        sentence += (
            f" Most of the pattern is private to {_get_private_view(tests)}, where it has "
            f"{format_count(private_count, 'more feature')}."
        )
    if not tests.is_confounded.all():
        sentence += _describe_adjustment(tests, found_count, noun)
    return Answer(
        sentence=sentence,
        table=table,
        verdict=verdict,
        details=details,
        notes=_list_notes(tests),
        numbers=numbers,
    )


def format_group_name(target: Target, name: str) -> str:
    """Return a class's name for a sentence, with the target's name if it is only a number.

    Parameters
    ----------
    target : Target
    name : str

    Returns
    -------
    str
    """
    if name.isdigit() or name in ("True", "False"):
        return f"{target.origin.name}{' ' if target.origin.from_data else ' = '}{name}"
    return name


def _describe_feature(row: dict[Any, Any], target: Target) -> str:
    name = truncate_name(row["feature"])
    if target.type == "number":
        return f"{name} ({row['view']}, r = {row['correlation']:+.2f})"
    if target.type == "time":
        return f"{name} ({row['view']}) {row['shape']}"
    direction = "higher" if row["effect size"] > 0 else "lower"
    return f"{name} ({row['view']}) is {direction} in {format_group_name(target, row['group'])}"


def _get_private_view(tests: FeatureTests) -> str:
    return str(tests.features["view"][tests.is_private.any(axis=0)].iloc[0])


def _format_adjustments(tests: FeatureTests, attribute: str = "adjustments") -> str:
    names = [name for model in tests.design_models for name in getattr(model, attribute)]
    return format_list(dict.fromkeys(names))


def _convert_least_effect(tests: FeatureTests) -> float:
    """Return the least effect as an effect size for classes, and otherwise as a correlation."""
    if tests.target.type == "classes":
        return tests.least_effect
    return float(np.sin(np.arctan(tests.least_effect)))


def _is_nearly_confounded(tests: FeatureTests) -> bool:
    return any(
        model.model.compute_free_shares().sum()
        < (1 - CONFOUNDING_THRESHOLD) * model.unadjusted_model.compute_free_shares().sum()
        for model in tests.design_models
    )


def _explain_absence(
    tests: FeatureTests, topic: str, noun: str, name_private_features: Callable[[], str]
) -> tuple[Verdict, str]:
    """Return the verdict and sentence if no feature is significant."""
    target, opening = tests.target, f"Cannot tell whether there are {noun}s {topic}"
    if tests.is_confounded.all():
        names, count = _format_adjustments(tests, "confounders"), tests.unadjusted_count or 0
        return "inconclusive", (
            f"{opening}: {target.origin.name} is determined by {names}. Without allowing for "
            f"{names} there would be {format_count(count, noun)}, which may be due to either."
        )
    if private_count := int(tests.is_private.any(axis=0).sum()):
        return "inconclusive", (
            f"The pattern is private to {_get_private_view(tests)}, which has "
            f"{format_count(private_count, noun)} {topic}. Most of all, {name_private_features()}. "
            "No other view confirms them, so they may be biology or an artefact of that view."
        )
    if tests.independent_count:
        return "inconclusive", (
            f"{opening}: neighbours in time are alike, and unrelated drifts would agree as well. "
            f"Independent samples would confirm {format_count(tests.independent_count, noun)}."
        )
    if not np.isfinite(tests.p_values).any():
        return "not checked", "Not checked: no feature varies among enough of these samples."
    if target.origin.from_data and (view_name := find_sole_informative_view(tests.source)):
        return "not checked", (
            f"Not checked: only {view_name} holds more than noise, so no other view can confirm "
            "its features. The table ranks them all the same."
        )
    if tests.is_confounded.any() or (tests.unadjusted_count and _is_nearly_confounded(tests)):
        names = _format_adjustments(tests)
        return "inconclusive", f"{opening}: {target.origin.name} is largely determined by {names}."
    if not np.isfinite(tests.least_effect):
        return "inconclusive", f"{opening}: the design leaves no replication to test them against."
    effect, huge_effect = f"a correlation of {_convert_least_effect(tests):.2f}", _HUGE_SLOPE
    if target.type == "classes":
        effect = f"a difference of {tests.least_effect:.2g} standard deviations"
        huge_effect = _HUGE_DIFFERENCE
    condition = ", if the other views showed the pattern" if target.origin.from_data else ""
    if tests.least_effect > huge_effect:
        return "inconclusive", f"{opening}: none was found, but it would take {effect} or more."
    reason = f"no feature has an adjusted p-value under {SIGNIFICANCE_LEVEL}"
    if target.origin.from_data:
        reason = "the other views confirm none"
    if tests.unadjusted_count:
        topic += f", given {_format_adjustments(tests)}"
    return (
        "no",
        f"No {noun}s {topic}: {reason}. {effect.capitalize()} would have been found{condition}.",
    )


def _describe_adjustment(tests: FeatureTests, found_count: int, noun: str) -> str:
    """Return the sentences on confounded classes, and on the count without adjustment."""
    target, text = tests.target, ""
    if tests.is_confounded.any():
        names = pd.Index(target.class_names)[target.tested_terms][tests.is_confounded]
        text = (
            f" {format_list(format_group_name(target, name) for name in names)} cannot be told "
            f"apart from {_format_adjustments(tests, 'confounders')}."
        )
    if (count := tests.unadjusted_count) is not None:
        min_change = max(_MIN_COUNT_CHANGE, _MIN_RELATIVE_COUNT_CHANGE * max(count, found_count))
        if abs(count - found_count) >= min_change:
            text += (
                f" Allowing for {_format_adjustments(tests)} gives "
                f"{format_count(found_count, noun)}; ignoring it gives {count:,}."
            )
    return text


def _list_notes(tests: FeatureTests) -> list[str]:
    source, target = tests.source, tests.target
    usable_count = int(np.sum(target.known_mask & source.design.distinct_mask))
    notes = describe_subsample(len(tests.rows), usable_count) + source.design.list_notes()
    for name in {model.replicated_batch: None for model in tests.design_models}:
        if name is not None:
            notes.append(
                f"{target.origin.name} is constant within each {name}, so those are the units of "
                "replication."
            )
    if tests.stray_count:
        notes.append(f"Treated as missing: {format_count(tests.stray_count, 'extreme value')}.")
    if source.views.full_feature_counts:
        notes.append(
            f"Only the most variable features of {format_list(source.views.full_feature_counts)} "
            "were tested."
        )
    sizes = np.nansum(target.terms, axis=0)
    if small_names := [
        name for name, size in zip(target.class_names, sizes) if size < MIN_GROUP_SIZE
    ]:
        notes.append(f"Too small for markers of their own: {format_list(small_names)}.")
    return notes
