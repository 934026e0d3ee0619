"""Classify the undecided rows and columns as data, annotations or ignored.

This step runs once the orientation and the ids of a table are known.
"""

import re

import numpy as np
import pandas as pd

from grabmdm_core.errors import format_count, format_list
from grabmdm_core.io import name_patterns
from grabmdm_core.io.grid import (
    BELOW_LIMIT,
    EMPTY,
    WORD,
    CellGrid,
    make_unique_names,
    match_names,
    select_block,
    subsample_evenly,
)
from grabmdm_core.io.inference.id_candidates import is_row_counter
from grabmdm_core.io.inference.raw_table import RawTable
from grabmdm_core.io.known_features import KnownFeatures
from grabmdm_core.io.options import COLUMN_ROLES
from grabmdm_core.io.schemas.builders import find_numeric_columns
from grabmdm_core.io.table_schema import ANNOTATION, DATA, IGNORED, NAMES, UNDECIDED, TableSchema

_EDGE_WIDTH = 50  # numeric columns at each end of a table that are searched for annotations
_ANNOTATION_PATTERN = "|".join(
    regex.pattern
    for regex in (name_patterns.LABEL_NAME, name_patterns.DESIGN_NAME, name_patterns.ID_NAME)
)


def get_feature_names(
    grid: CellGrid, schema: TableSchema, is_transposed: bool | None
) -> np.ndarray:
    """Return a unique name for every column.

    Parameters
    ----------
    grid : CellGrid
    schema : TableSchema
        Both oriented with the samples in rows.
    is_transposed : bool or None
        Whether the file has its samples in columns, so that unnamed features are called "row 1",
        "row 2" and so on.

    Returns
    -------
    ndarray of shape (n_columns,)
    """
    names = schema.get_headings(grid)
    if schema.feature_names is not None:
        names = np.where(schema.columns == DATA, schema.feature_names, names)
    if not is_transposed:
        return make_unique_names(names, "column")
    # Row 1 is the first row under the header.
    return make_unique_names(names, "row", 1 - int(np.argmax(schema.columns <= DATA)))


def infer_roles(table: RawTable, known_ids: pd.Index, features: KnownFeatures) -> TableSchema:
    """Assign a role to every row and column that is still undecided.

    Parameters
    ----------
    table : RawTable
    known_ids : Index
        The sample ids of the tables that have their samples in rows.
    features : KnownFeatures
        The fitted features, which are always data.

    Returns
    -------
    TableSchema
        In the orientation of the file.
    """
    schema = table.schema
    if schema.is_long or schema.is_plate_map:
        schema = schema.with_rows(schema.rows == UNDECIDED, DATA)
        return schema.with_columns(schema.columns == UNDECIDED, ANNOTATION)
    grid, schema = table.orient_samples_in_rows()
    if schema.has_samples_in_columns:
        schema = _mark_feature_descriptions(grid, schema, known_ids)
    schema = schema.with_rows(schema.rows == UNDECIDED, DATA)
    names = get_feature_names(grid, schema, schema.has_samples_in_columns)
    if schema.has_samples_in_columns:
        column_indices = pd.Index(names).get_indexer(list(table.options.roles))
        for column_index, role in zip(column_indices, table.options.roles.values()):
            if (
                column_index >= 0
                and schema.columns[column_index] != NAMES
                and COLUMN_ROLES[role] in (DATA, ANNOTATION, IGNORED)
            ):
                schema = schema.with_columns(column_index, COLUMN_ROLES[role])
    if features:
        fitted_mask = features.match_features(names) & (schema.columns != NAMES)
        schema = schema.with_columns(fitted_mask & (schema.columns == UNDECIDED), DATA)
    schema = _infer_column_roles(grid, schema, names, table.is_sheet)
    return schema.transpose() if schema.has_samples_in_columns else schema


def _mark_feature_descriptions(
    grid: CellGrid, schema: TableSchema, known_ids: pd.Index
) -> TableSchema:
    """Mark the file's columns that describe features (symbols, lengths, p-values) as annotations.

    `grid` and `schema` are transposed, so these are rows here.
    """
    rows = np.flatnonzero(schema.rows == UNDECIDED)
    columns = np.flatnonzero(schema.columns <= DATA)
    is_empty = (select_block(grid.kinds, rows, subsample_evenly(columns, 5000)) == EMPTY).all(
        axis=1
    )
    headings = schema.transpose().get_headings(grid.transpose())[rows]
    schema = schema.with_rows(rows[is_empty & (headings == "")], IGNORED)
    is_description = ~find_numeric_columns(grid.transpose(), columns)[rows]
    is_unknown = ~pd.Index(headings).isin(known_ids) & ~is_empty
    if schema.names_column is not None:
        is_description |= is_unknown & (headings == "") & (np.arange(len(rows)) == 0)
        is_description |= is_unknown & match_names(headings, name_patterns.DESCRIPTION_NAME)
        is_description |= is_unknown & match_names(headings, name_patterns.STATISTIC_NAME)
        is_description |= is_unknown & _detect_outlying_edge_rows(
            select_block(grid.numbers, rows, subsample_evenly(columns, 2000)),
            headings,
            is_description | is_empty,
        )
    if not is_description.any():
        return schema
    note = f"{format_list(headings[is_description])} set aside as descriptions of the features"
    return schema.with_rows(rows[is_description], ANNOTATION).add_note(note)


def _detect_outlying_edge_rows(
    values: np.ndarray, names: np.ndarray, is_resolved: np.ndarray
) -> np.ndarray:
    """Return a mask of the first and last rows that differ from the samples in name and values."""
    is_numbered = match_names(names, r".*\d.*") & ~is_resolved
    is_candidate = _select_edge_runs(~is_numbered) & ~is_resolved
    if not is_candidate.any() or is_numbered.sum() < 3 * is_candidate.sum():
        return np.zeros(len(names), bool)
    ranks = pd.DataFrame(values).stack().rank(pct=True).unstack().reindex(range(len(values)))
    distances = (ranks - ranks[is_numbered].median()).abs().mean(axis=1).to_numpy()
    return is_candidate & (distances > 1.3 * np.nanmax(distances[is_numbered], initial=0))


def _select_edge_runs(mask: np.ndarray) -> np.ndarray:
    """Return `mask` with only its leading and trailing runs of True."""
    return np.logical_and.accumulate(mask) | np.logical_and.accumulate(mask[::-1])[::-1]


def _infer_column_roles(
    grid: CellGrid, schema: TableSchema, names: np.ndarray, is_sheet: bool
) -> TableSchema:
    """Ignore empty columns and row counters, and split the rest into annotations and features."""
    rows, is_undecided = schema.body_rows, schema.columns == UNDECIDED
    kinds = select_block(grid.kinds, rows, np.arange(grid.shape[1]))
    is_empty = is_undecided & ~((kinds <= BELOW_LIMIT) | (kinds == WORD)).any(axis=0)
    empty_names = [name for name in names[is_empty] if not re.fullmatch(r"(column|row) \d+", name)]
    if empty_names:
        axis_name = "row" if schema.has_samples_in_columns else "column"
        schema = schema.add_note(
            f"{format_count(len(empty_names), axis_name)} without values left out "
            f"({format_list(empty_names)})"
        )
    schema, is_undecided = schema.with_columns(is_empty, IGNORED), is_undecided & ~is_empty
    schema = schema.with_columns(is_undecided & ~find_numeric_columns(grid, rows), ANNOTATION)
    edge_columns = np.flatnonzero(schema.columns == UNDECIDED)
    if len(edge_columns) > 2 * _EDGE_WIDTH:
        edge_columns = np.r_[edge_columns[:_EDGE_WIDTH], edge_columns[-_EDGE_WIDTH:]]
    values = grid.numbers[subsample_evenly(rows, 1000)[:, None], edge_columns]
    headings = schema.get_headings(grid)[edge_columns]
    is_integer = ~(np.nan_to_num(values) % 1).any(axis=0)
    if not schema.has_samples_in_columns and schema.header is not None:
        is_counter = is_integer & match_names(headings, r"|\.\.\.1|(level_|unnamed: )0(\.\d)?")
        first_values = grid.numbers[rows[:200, None], edge_columns]
        is_consecutive = np.array([is_row_counter(column) for column in first_values.T], bool)
        is_counter |= is_consecutive & match_names(headings, name_patterns.COUNTER_NAME)
        is_leading = np.arange(len(edge_columns)) < 2
        schema = schema.with_columns(edge_columns[is_counter & is_leading], IGNORED)
    if is_sheet:
        return schema.with_columns(schema.columns == UNDECIDED, ANNOTATION)
    is_annotation = match_names(names[edge_columns], name_patterns.NEVER_MEASURED)
    is_annotation |= is_integer & match_names(names[edge_columns], _ANNOTATION_PATTERN)
    if not schema.has_samples_in_columns and len(edge_columns) > 3:
        is_annotation[0] |= len(rows) > 4 and is_row_counter(grid.numbers[rows, edge_columns[0]])
    is_annotation &= schema.columns[edge_columns] == UNDECIDED
    schema = schema.with_columns(edge_columns[is_annotation], ANNOTATION)
    if not schema.has_samples_in_columns:
        schema = _mark_class_codes(grid, schema, names)
    return schema.with_columns(schema.columns == UNDECIDED, DATA)


def _mark_class_codes(grid: CellGrid, schema: TableSchema, names: np.ndarray) -> TableSchema:
    """Mark columns of class codes (0, 1, 2, …) as annotations.

    These are runs of such columns at either end of non-integer measurements, or a single one after
    any measurements.
    """
    numeric_columns = np.flatnonzero(schema.columns <= DATA)
    if len(numeric_columns) < 5:
        return schema
    edge_columns = np.unique(np.r_[numeric_columns[:_EDGE_WIDTH], numeric_columns[-_EDGE_WIDTH:]])
    values = grid.numbers[subsample_evenly(schema.body_rows, 2000)[:, None], edge_columns]
    is_code = np.array([_is_class_code(column) for column in values.T])
    is_decimal = (np.nan_to_num(values) % 1).any(axis=0)
    stems = pd.Index([re.sub(r"\d+", "", name) for name in names[edge_columns]])
    # A column that shares its stem is a feature: f1 belongs with f2 and f3.
    is_label = _select_edge_runs(is_code) & ~stems.duplicated(keep=False)
    is_label &= is_code.mean() <= 0.25 and is_decimal[~is_code].mean() > 0.9
    last_column, has_header = edge_columns[-1], schema.header is not None
    is_last_unnamed = not has_header or names[last_column].endswith(f"(column {last_column + 1})")
    is_last_atypical = is_code[:-1].mean() < 0.25 and (
        is_last_unnamed or not stems.duplicated()[-1]
    )
    is_label[-1] |= is_code[-1] and (is_last_atypical or (is_last_unnamed and has_header))
    label_columns = edge_columns[is_label & (schema.columns[edge_columns] == UNDECIDED)]
    if not len(label_columns):
        return schema
    return schema.with_columns(label_columns, ANNOTATION).add_reason(
        f"{format_list(names[label_columns])} set aside: these few integers look like class codes."
    )


def _is_class_code(values: np.ndarray) -> bool:
    unique_values = np.unique(values[~np.isnan(values)])
    return 2 <= len(unique_values) <= min(10, len(values) / 5) and is_row_counter(unique_values)
