"""What features are tested against: classes, a number or a time, as terms of a linear model."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from grabmdm_core.datasets.annotations import (
    MAX_CLASSES,
    encode_classes,
    format_class_name,
    is_categorical,
)
from grabmdm_core.errors import InputError, format_list
from grabmdm_core.insight.design_inference import convert_to_time_values
from grabmdm_core.insight.design_model import winsorise_numbers
from grabmdm_core.insight.feature_source import FeatureSource
from grabmdm_core.io.name_patterns import AGE_OR_TIME, TIME_NAME
from grabmdm_core.stats.splines import build_spline_basis

MIN_GROUP_SIZE = 3
TARGET_TYPES = ("auto", "classes", "number", "time")
BASELINE_STAGE = re.compile(r"(before|pre|baseline)([ _-].*|treatment|op)?", re.IGNORECASE)
_MAX_SPLINE_COLUMNS = 4  # the curve can rise, fall and rise again
_MIN_SAMPLES_PER_SPLINE_COLUMN = 5
_GRID_SIZE = 41
_MAX_COMPARED_ROWS = 50  # of a view, when the target is searched among its features

TargetType = Literal["classes", "number", "time"]


@dataclass(frozen=True)
class TargetValues:
    """A target's value for each sample, and where it came from.

    Attributes
    ----------
    values : Series of shape (n_samples,)
        Its name is the target's name in sentences.
    annotation : str or None
        The annotation that the values are, or are a function of.
    feature : (str, int) or None
        The view and column index of the feature that the values are.
    from_data : bool
        Whether the values were derived from all features, as clusters and axes are.
    """

    values: pd.Series
    annotation: str | None = None
    feature: tuple[str, int] | None = None
    from_data: bool = False

    @property
    def name(self) -> str:
        """The target's name in sentences."""
        return str(self.values.name)


@dataclass(frozen=True)
class Target:
    """A target, encoded for the linear model.

    Attributes
    ----------
    origin : TargetValues
    type : {"classes", "number", "time"}
    terms : ndarray of shape (n_samples, n_terms)
        Class indicators, the number, or a spline basis. NaN where the target is unknown.
    tested_terms : list of int
        The term index of each test. A time has one test of all terms.
    reference_term : int or None
        The class that the tested ones are compared with. None means all other samples.
    class_names : list of str
        The name of each term, for classes.
    grid : DataFrame or None
        For a time, the terms at evenly spaced ranks, indexed by time.
    """

    origin: TargetValues
    type: TargetType
    terms: np.ndarray
    tested_terms: list[int] = field(default_factory=lambda: [0])
    reference_term: int | None = None
    class_names: list[str] = field(default_factory=list)
    grid: pd.DataFrame | None = None

    @property
    def known_mask(self) -> np.ndarray:
        """The samples whose target is known, of shape (n_samples,)."""
        return np.isfinite(self.terms).all(axis=1)


def resolve_target_values(
    source: FeatureSource, target: Any, from_data: bool | None, argument_name: str
) -> TargetValues:
    """Look up a target that is given by name, or trace the origin of one that is given by value.

    Parameters
    ----------
    source : FeatureSource
    target : str, (view, feature) or array-like of shape (n_samples,)
        A name is that of an annotation, or else of a feature.
    from_data : bool or None
        None means True, unless the target is an annotation or a feature.
    argument_name : str
        The name of unnamed values.

    Returns
    -------
    TargetValues

    Raises
    ------
    InputError
        If a name is unknown or ambiguous, or the values do not match the samples.
    """
    views = source.views
    if isinstance(target, str) and target in views.annotations.table:
        return TargetValues(views.annotations[target], target, from_data=bool(from_data))
    if isinstance(target, str) or (isinstance(target, tuple) and len(target) == 2):
        feature = _find_named_feature(source, target)
        return TargetValues(_get_feature_values(source, feature), None, feature, bool(from_data))
    values = views.align_to_samples(argument_name, target)
    if from_data:
        return TargetValues(values, from_data=True)
    if annotation := _find_source_annotation(views.annotations.table, values):
        return TargetValues(values, annotation)
    if equal_feature := _find_equal_feature(source, values):
        feature_values = _get_feature_values(source, equal_feature).rename(values.name)
        return TargetValues(feature_values, feature=equal_feature)
    return TargetValues(values, from_data=from_data is None)


def _find_named_feature(source: FeatureSource, target: str | tuple[Any, Any]) -> tuple[str, int]:
    views = source.views
    view_names, name = (
        (list(views.arrays), target) if isinstance(target, str) else ([target[0]], target[1])
    )
    if view_names[0] not in views.arrays:
        raise InputError(
            f"There is no view {view_names[0]!r}. Use {format_list(views.arrays, 12)}."
        )
    matches = [
        (view_name, int(indices[0]))
        for view_name in view_names
        if len(
            indices := np.flatnonzero(views.get_column_names(view_name).astype(str) == str(name))
        )
    ]
    if len(matches) > 1:
        raise InputError(
            f"{format_list(view for view, _ in matches)} each have a feature {name!r}. Pass "
            f"({matches[0][0]!r}, {name!r})."
        )
    if matches:
        return matches[0]
    if not isinstance(target, str):
        raise InputError(f"{view_names[0]} has no feature {name!r} among those that are analysed.")
    annotations = views.annotations.table
    advice = (
        f"Use {format_list(annotations, 20)}." if annotations.shape[1] else "Add a sample sheet."
    )
    raise InputError(f"There is no annotation {name!r}, and no such feature. {advice}")


def _get_feature_values(source: FeatureSource, feature: tuple[str, int]) -> pd.Series:
    """Return a feature's transformed values, or its own if it has only two, as a mutation does."""
    (view_name, column_index), rows = feature, source.tested_rows
    values = np.full(len(source.views.ids), np.nan)
    values[rows] = source.views.arrays[view_name][rows][:, column_index]
    if pd.Series(values).nunique() > 2:
        values[rows] = source.compute_values(view_name, rows, np.zeros((len(rows), 0)))[
            :, column_index
        ]
    name = f"{source.views.get_column_names(view_name)[column_index]} ({view_name})"
    return pd.Series(values, source.views.ids, name=name)


def _find_source_annotation(annotations: pd.DataFrame, values: pd.Series) -> str | None:
    """Return the annotation that `values` equals, or that has its name and determines it."""
    codes = pd.factorize(values)[0]
    for name, column in annotations.items():
        has_distinct_values = column.nunique() > len(column) / 2
        if pd.api.types.is_numeric_dtype(column) and pd.api.types.is_numeric_dtype(values):
            numbers = [series.to_numpy(float, na_value=np.nan) for series in (column, values)]
            if np.array_equal(numbers[0], numbers[1], equal_nan=True):
                return str(name)
        # Any values are a function of an annotation without repeats, so only its name can tell.
        if name == values.name:
            if pd.Series(codes).groupby(pd.factorize(column)[0]).nunique().max() <= 1:
                return str(name)
        elif not has_distinct_values and np.array_equal(codes, pd.factorize(column)[0]):
            return str(name)
    return None


def _find_equal_feature(source: FeatureSource, values: pd.Series) -> tuple[str, int] | None:
    if not pd.api.types.is_numeric_dtype(values):
        return None
    rows = source.prepared_rows
    numbers = values.to_numpy(float, na_value=np.nan)[rows]
    rows, numbers = rows[np.isfinite(numbers)], numbers[np.isfinite(numbers), None]
    for view_name, table in source.views.arrays.items():
        is_equal = np.all(table[rows[:_MAX_COMPARED_ROWS]] == numbers[:_MAX_COMPARED_ROWS], axis=0)
        if len(rows) and is_equal.any() and (is_equal := np.all(table[rows] == numbers, 0)).any():
            return view_name, int(is_equal.argmax())
    return None


def infer_target_type(origin: TargetValues, design_time: str | None) -> TargetType:
    """Decide whether a target holds classes, a number or a time.

    Parameters
    ----------
    origin : TargetValues
    design_time : str or None
        `StudyDesign.time`.

    Returns
    -------
    {"classes", "number", "time"}
    """
    values = origin.values
    if values.nunique() <= 2:
        return "classes"
    if origin.feature is not None:
        return "number"
    is_numeric = pd.api.types.is_numeric_dtype(values)
    if origin.annotation is not None and convert_to_time_values(values) is not None:
        is_named_time = TIME_NAME.fullmatch(origin.name) or origin.name == design_time
        if is_named_time or not (is_numeric or values.nunique() <= MAX_CLASSES):
            return "time"
    if is_numeric and (not is_categorical(values) or AGE_OR_TIME.fullmatch(origin.name)):
        return "number"
    return "classes"


def encode_class_target(origin: TargetValues, group: Any = None, against: Any = None) -> Target:
    """Encode classes, of which each is tested against the rest or against one of them.

    Parameters
    ----------
    origin : TargetValues
    group, against : optional
        As in `markers`.

    Returns
    -------
    Target
        Without the tests in which either side has under `MIN_GROUP_SIZE` samples.

    Raises
    ------
    InputError
        If `group` or `against` does not occur, or there are too many classes.
    """
    codes, names = encode_classes(origin.values)
    for name in (group, against):
        if name is not None and format_class_name(name) not in names:
            raise InputError(f"There is no group {name!r}. Use {format_list(names, 12)}.")
    if len(names) > MAX_CLASSES:
        if group is None:
            raise InputError(
                f"There are {len(names):,} groups. Choose one group, or use at most {MAX_CLASSES}."
            )
        chosen_names = list(
            dict.fromkeys(format_class_name(name) for name in (group, against) if name is not None)
        )
        new_codes = pd.Index(chosen_names).get_indexer(names) % (len(chosen_names) + 1)
        codes, names = np.where(codes < 0, -1, new_codes[codes]), [*chosen_names, "(the rest)"]
    terms = np.vstack([np.eye(len(names)), np.full(len(names), np.nan)])[codes]
    sizes = np.nansum(terms, axis=0)
    reference = None if against is None else names.index(format_class_name(against))
    reference_sizes = sizes.sum() - sizes if reference is None else sizes[reference]
    is_large_enough = np.minimum(sizes, reference_sizes) >= MIN_GROUP_SIZE
    indices = range(len(names)) if group is None else [names.index(format_class_name(group))]
    return Target(
        origin=origin,
        type="classes",
        terms=terms,
        tested_terms=[index for index in indices if is_large_enough[index] and index != reference],
        reference_term=reference,
        class_names=names,
    )


def encode_number_target(origin: TargetValues) -> Target:
    """Encode a number, for a test of a linear trend.

    Parameters
    ----------
    origin : TargetValues

    Returns
    -------
    Target

    Raises
    ------
    InputError
        If the values are not numbers.
    """
    if not pd.api.types.is_numeric_dtype(origin.values):
        raise InputError(f"{origin.name} does not hold numbers. Use target_type='classes'.")
    numbers = origin.values.to_numpy(float, na_value=np.nan)
    numbers = winsorise_numbers(np.where(np.isfinite(numbers), numbers, np.nan))
    return Target(origin=origin, type="number", terms=numbers[:, None])


def encode_time_target(origin: TargetValues, times: np.ndarray) -> Target:
    """Encode a time as a spline in its ranks, so that no interval depends on only a few samples.

    Parameters
    ----------
    origin : TargetValues
    times : ndarray of shape (n_samples,)
        Numbers that increase with time. NaN where it is unknown.

    Returns
    -------
    Target
    """
    is_known = np.isfinite(times)
    levels = np.unique(times[is_known])
    if len(levels) < 2:
        return Target(origin=origin, type="time", terms=times[:, None])
    ranks = rankdata(times[is_known], "dense") - 1.0
    column_count = int(
        np.clip(len(ranks) // _MIN_SAMPLES_PER_SPLINE_COLUMN, 1, _MAX_SPLINE_COLUMNS)
    )
    grid_ranks = np.linspace(0, ranks.max(), min(_GRID_SIZE, len(levels)))
    grid_terms = build_spline_basis(ranks, column_count, grid_ranks)
    terms = np.full((len(times), grid_terms.shape[1]), np.nan)
    terms[is_known] = build_spline_basis(ranks, column_count)
    if pd.api.types.is_numeric_dtype(origin.values):
        grid_times = np.interp(grid_ranks, np.arange(len(levels)), levels)
    else:
        first_indices = np.unique(ranks, return_index=True)[1]
        grid_times = origin.values[is_known].to_numpy()[first_indices[grid_ranks.astype(int)]]
    grid = pd.DataFrame(grid_terms, pd.Index(grid_times, name=origin.name))
    return Target(origin=origin, type="time", terms=terms, grid=grid)


def order_time_values(values: pd.Series) -> np.ndarray:
    """Convert times, or stages in order of first appearance, to numbers that increase with time.

    Parameters
    ----------
    values : Series of shape (n_samples,)

    Returns
    -------
    ndarray of shape (n_samples,)
        NaN where a value is missing. A stage that is named like a baseline comes first.
    """
    if (times := convert_to_time_values(values)) is not None:
        return times
    codes, stages = pd.factorize(values)
    times = np.array(
        [
            -1 if BASELINE_STAGE.fullmatch(str(stage)) else index
            for index, stage in enumerate(stages)
        ]
    )
    return np.append(times, np.nan)[codes]
