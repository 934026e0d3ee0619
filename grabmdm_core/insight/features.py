"""Correlation of features with an axis, or with any other pattern derived from the data."""

from dataclasses import replace
from typing import Any

import numpy as np

from grabmdm_core.errors import InputError
from grabmdm_core.insight.answer import Answer
from grabmdm_core.insight.feature_answers import build_feature_answer
from grabmdm_core.insight.feature_source import FeatureSource
from grabmdm_core.insight.targets import encode_number_target, resolve_target_values
from grabmdm_core.validation.array_types import check_array_like


def associated_features(
    data: Any,
    pattern: Any,
    name: str,
    max_features: int | None = None,
    *,
    kinds: Any = "auto",
    from_data: bool | None = None,
) -> Answer:
    """Rank every feature by its correlation with `pattern`, under the study design.

    For a pattern from the data, a feature is found only if the other views confirm it.

    Parameters
    ----------
    data : Dataset or views accepted by `GRABMDM.fit`
    pattern : array-like of shape (n_samples,)
        An axis or a boolean mask, for example. NaN where it is unknown.
    name : str
        The name of `pattern` in the sentence and in error messages.
    max_features : int or None, default=None
        The number of features listed per view. None means all.
    kinds, from_data
        As in `markers`.

    Returns
    -------
    Answer
        The table has the columns "view", "rank", "feature", "correlation", "slope", "p-value",
        "adjusted p-value" and "confirmed", with the strongest evidence first. If the pattern is
        private to one view, "private" marks its features.

    Raises
    ------
    InputError
        If `pattern` has the wrong shape, is not numeric, or is constant.
    """
    check_array_like("pattern", pattern)
    source = FeatureSource.from_views(data, kinds)
    origin = resolve_target_values(source, pattern, from_data, f"pattern ({name})")
    origin = replace(origin, values=origin.values.infer_objects().rename(name))
    if origin.values.nunique() < 2:
        raise InputError(
            f"pattern ({name}) is the same for all samples ({origin.values.iloc[0]}), so no "
            "feature can correlate with it."
        )
    answer = build_feature_answer(
        source, encode_number_target(origin), f"for {name}", "feature", found_column="confirmed"
    )
    if not len(table := answer.table):
        return answer
    table.insert(1, "rank", table.groupby("view").cumcount() + 1)
    is_listed = table["rank"] <= (np.inf if max_features is None else max_features)
    return replace(answer, table=table[is_listed].reset_index(drop=True))
