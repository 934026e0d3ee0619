"""Long (tidy) format: one row per sample and feature, with a value and optionally a view."""

from dataclasses import replace

import numpy as np
import pandas as pd

from grabmdm_core.io import name_patterns
from grabmdm_core.io.grid import EMPTY, CellGrid, match_names
from grabmdm_core.io.questions import Question
from grabmdm_core.io.schemas.builders import find_numeric_columns
from grabmdm_core.io.table_schema import ANNOTATION, FEATURE_NAME, NAMES, VALUE, VIEW, TableSchema

_MAX_COLUMNS = 30
_MAX_INSPECTED_ROWS = 200_000


def detect_long_schema(table_name: str, grid: CellGrid, schema: TableSchema) -> TableSchema | None:
    """Detect a table in long format, and find its sample, feature, value and view columns.

    Parameters
    ----------
    table_name : str
    grid : CellGrid
    schema : TableSchema
        The table's schema in wide format, which provides the header and the body rows.

    Returns
    -------
    TableSchema or None
        None if the table is not in long format.

    Raises
    ------
    Question
        If the headings do not distinguish the sample column from the feature column.
    """
    rows = schema.body_rows[:_MAX_INSPECTED_ROWS]
    if schema.header is None or not 3 <= grid.shape[1] <= _MAX_COLUMNS or len(rows) < 4:
        return None
    headings, is_numeric = schema.get_headings(grid), find_numeric_columns(grid, rows)
    is_numeric &= (grid.kinds[rows] != EMPTY).any(axis=0)
    # R and pandas use these default headings for both samples and features.
    is_generic = match_names(headings, "name|variable")
    is_sample = match_names(headings, name_patterns.SAMPLE_WORD)
    is_feature = match_names(
        headings, rf"{name_patterns.FEATURE_WORD.pattern}|parameter|measure|test"
    )
    is_feature &= ~is_generic
    if not is_sample.any():
        is_sample = match_names(headings, name_patterns.ID_NAME) & ~is_feature & ~is_generic
    is_unassigned = ~is_sample & ~is_feature & ~match_names(headings, name_patterns.COUNTER_NAME)
    value_column = _select_value_column(
        headings, np.flatnonzero(is_numeric & is_unassigned), has_feature_heading=is_feature.any()
    )
    if value_column is None:
        return None

    for column in np.flatnonzero(is_sample):
        if len(pd.unique(grid.get_column(column, rows))) == len(rows):
            return None  # the sample ids are unique, so the table is in wide format

    is_view = match_names(headings, name_patterns.VIEW_NAME)
    is_design = match_names(
        headings, f"{name_patterns.LABEL_NAME.pattern}|{name_patterns.DESIGN_NAME.pattern}"
    )
    is_other_text = ~is_numeric & is_unassigned & ~is_view & ~is_design
    sample_candidates = np.flatnonzero(is_sample if is_sample.any() else is_other_text)
    feature_candidates = np.flatnonzero(is_feature if is_feature.any() else is_other_text)
    for sample_column in sample_candidates:
        for feature_column in feature_candidates[feature_candidates != sample_column]:
            if not _is_crossed(
                grid.get_column(sample_column, rows), grid.get_column(feature_column, rows)
            ):
                continue
            if not (is_sample.any() or is_feature.any()):
                raise _make_sample_column_question(
                    table_name, *headings[[sample_column, feature_column, value_column]]
                )
            return (
                replace(schema, name="long table", has_samples_in_columns=False)
                .with_columns(slice(None), ANNOTATION)
                .with_columns(np.flatnonzero(is_view)[:1], VIEW)
                .with_columns(sample_column, NAMES)
                .with_columns(feature_column, FEATURE_NAME)
                .with_columns(value_column, VALUE)
            )
    return None


def _select_value_column(
    headings: np.ndarray, candidates: np.ndarray, has_feature_heading: bool | np.bool_
) -> np.intp | None:
    """Select among the numeric columns `candidates`, preferring a heading such as "value"."""
    named_candidates = candidates[match_names(headings[candidates], name_patterns.VALUE_NAME)]
    if len(named_candidates) and (has_feature_heading or len(candidates) == 1):
        return named_candidates[0]
    if len(candidates) == 1 or (len(candidates) == 2 and has_feature_heading):
        return candidates[-1]
    return None


def _is_crossed(samples: np.ndarray, features: np.ndarray) -> bool:
    """Check that samples have several features, and pairs repeat no more than replicates would."""
    sample_codes, unique_samples = pd.factorize(samples)
    feature_codes, unique_features = pd.factorize(features)
    pair_count = len(pd.unique(sample_codes * len(unique_features) + feature_codes))
    return (
        pair_count >= 1.5 * max(len(unique_samples), len(unique_features))
        and len(samples) <= 10 * pair_count
    )


def _make_sample_column_question(
    table_name: str, first_heading: str, second_heading: str, value_heading: str
) -> Question:
    assignments = (first_heading, second_heading), (second_heading, first_heading)
    answers: dict = {
        f"{sample_heading} names the samples": {
            "roles": {sample_heading: "id", feature_heading: "feature name", value_heading: "value"}
        }
        for sample_heading, feature_heading in assignments
    }
    return Question(
        f"{table_name} seems to have a row for each {first_heading} and {second_heading}. "
        "Which names the samples?",
        table_name,
        answers | {"Each row is a sample": {"layout": "plain"}},
    )
