"""Marker features: differential analysis against classes, a number, a time or another feature."""

from typing import Any

from grabmdm_core.errors import InputError, format_list
from grabmdm_core.insight.answer import Answer
from grabmdm_core.insight.feature_answers import build_feature_answer, format_group_name
from grabmdm_core.insight.feature_source import FeatureSource
from grabmdm_core.insight.targets import (
    TARGET_TYPES,
    Target,
    encode_class_target,
    encode_number_target,
    encode_time_target,
    infer_target_type,
    order_time_values,
    resolve_target_values,
)


def markers(
    data: Any,
    groups: Any,
    group: Any = None,
    against: Any = None,
    from_data: bool | None = None,
    *,
    kinds: Any = "auto",
    target_type: str = "auto",
) -> Answer:
    """Find the features that go with a target, under the study design.

    Parameters
    ----------
    data : Dataset or views accepted by `GRABMDM.fit`
    groups : str, (view, feature) or array-like of shape (n_samples,)
        The target: the name of an annotation or of a feature, or each sample's value, such as
        cluster labels, a mask or an axis. A feature is not tested against itself.
    group : optional
        The class to test. By default, every class in turn.
    against : optional
        The reference class. By default, all other samples.
    from_data : bool, optional
        Whether `groups` was derived from these measurements. If so, ordinary p-values would be far
        too small, and the other views must confirm each marker. By default, False for an annotation
        or a feature, whether given by name or by value, and True otherwise.
    kinds : str, sequence of str or dict of str to str, default="auto"
        As in `GRABMDM`. With "auto", views from `GRABMDM.adjusted` keep the fitted kinds.
    target_type : {"auto", "classes", "number", "time"}, default="auto"
        A number gets a linear trend, and a time a spline. "auto" goes by the values and the name,
        and means "classes" if `group` or `against` is given.

    Returns
    -------
    Answer
        The table has a row for every feature, and for classes for every group. Its columns include
        the effect ("effect size", "correlation", or "share explained" and "shape"), "p-value",
        "adjusted p-value" and "marker". ``details["leading"]`` has the leading markers,
        ``details["values"]`` their values in each sample, and for a time ``details["curves"]``
        their splines.

    Raises
    ------
    InputError
        If `groups`, `group` or `against` is unknown, there are too many classes, or `target_type`
        does not fit.
    """
    if target_type not in TARGET_TYPES:
        raise InputError(f"target_type is {target_type!r}. Use {format_list(TARGET_TYPES)}.")
    if group is not None or against is not None:
        if target_type not in ("auto", "classes"):
            raise InputError(f"group and against need classes; got target_type={target_type!r}.")
        target_type = "classes"
    source = FeatureSource.from_views(data, kinds)
    origin = resolve_target_values(source, groups, from_data, "group")
    if target_type == "auto":
        target_type = infer_target_type(origin, source.design.time)
    if target_type == "classes":
        target = encode_class_target(origin, group, against)
        topic = f"for {_describe_comparison(target)}"
    elif target_type == "number":
        target, topic = encode_number_target(origin), f"for {origin.name}"
    else:
        target = encode_time_target(origin, order_time_values(origin.values))
        topic = f"along {origin.name}"
    return build_feature_answer(source, target, topic, noun="marker", found_column="marker")


def _describe_comparison(target: Target) -> str:
    names = [format_group_name(target, name) for name in target.class_names]
    if len(target.tested_terms) == 1 or target.reference_term is not None:
        reference = "the rest" if target.reference_term is None else names[target.reference_term]
        tested_names = [names[index] for index in target.tested_terms]
        return f"{format_list(tested_names, 3)} against {reference}"
    if target.origin.from_data:
        return f"the {target.origin.name}s"
    return f"the classes of {target.origin.name}"
