"""Reshape long (tidy) tables and plate maps into one row per sample."""

import string

import numpy as np
import pandas as pd

from grabmdm_core.errors import InputError
from grabmdm_core.io import name_patterns
from grabmdm_core.io.budget import BYTES_PER_VALUE, MemoryBudget
from grabmdm_core.io.grid import BELOW_LIMIT, EMPTY, NUMBER, WORD, make_unique_names, match_names
from grabmdm_core.io.inference.extraction import (
    SampleBlock,
    check_ids,
    check_line_lengths,
    extract_annotation,
    extract_values,
    impute_detection_limits,
)
from grabmdm_core.io.inference.raw_table import RawTable
from grabmdm_core.io.schemas.plate_map import find_plate_maps
from grabmdm_core.io.table_schema import ANNOTATION, DATA, FEATURE_NAME, NAMES, VALUE, VIEW

_MEASUREMENT_KEY_PATTERN = "|".join(
    regex.pattern
    for regex in (name_patterns.TIME_NAME, name_patterns.LABEL_NAME, name_patterns.REPEAT_NAME)
)


def pivot_long_table(table: RawTable, budget: MemoryBudget) -> list[SampleBlock]:
    """Pivot a long table, which has one row per sample and feature, to wide format.

    A sample that is measured twice gets two rows, as it would in a wide table.

    Parameters
    ----------
    table : RawTable
    budget : MemoryBudget

    Returns
    -------
    list of SampleBlock
        One per view.

    Raises
    ------
    InputError
        If the id or feature name column is missing, a line, id or value is invalid, or the result
        exceeds `budget`.
    """
    grid, schema, rows = table.grid, table.schema, table.schema.body_rows
    # Each is an array of at most one column index.
    id_column, feature_column, value_column, view_column = (
        np.flatnonzero(schema.columns == role)[:1] for role in (NAMES, FEATURE_NAME, VALUE, VIEW)
    )
    if not (len(id_column) and len(feature_column)):
        raise InputError(f"{grid.origin} has a value column, so it needs an id and a feature name.")
    check_line_lengths(table)
    ids, column_names = grid.get_column(id_column[0], rows), schema.get_column_names(grid)
    check_ids(table, ids, rows + grid.first_line)
    values, notes = extract_values(table, rows, value_column)
    feature_names = schema.feature_names
    if feature_names is None:
        feature_names = grid.get_column(feature_column[0])
    records = pd.DataFrame(
        {
            "id": ids,
            "feature": feature_names[rows],
            "value": values[:, 0],
            "is_below_limit": grid.kinds[rows, value_column[0]] == BELOW_LIMIT,
            "line_number": rows + grid.first_line,
        }
    )
    annotations = pd.DataFrame(
        {
            column_names[column_index]: extract_annotation(grid, rows, column_index)
            for column_index in np.flatnonzero(schema.columns == ANNOTATION)
        },
        records.index,
    )
    if len(view_column):
        view_names = grid.get_column(view_column[0], rows)
    else:
        view_names = np.full(len(rows), "", object)
    return [
        _pivot_view(
            records=view_records,
            annotations=annotations.loc[view_records.index],
            notes=tuple(notes),
            view_name=view_name or None,
            origin=grid.origin,
            budget=budget,
        )
        for view_name, view_records in records.groupby(view_names, sort=False)
    ]


def _pivot_view(
    records: pd.DataFrame,
    annotations: pd.DataFrame,
    notes: tuple[str, ...],
    view_name: str | None,
    origin: str,
    budget: MemoryBudget,
) -> SampleBlock:
    """Pivot the `records` of one view, keeping the `annotations` that are constant per sample."""
    rows = pd.factorize(records["id"])[0]
    columns, feature_names = pd.factorize(records["feature"])

    # Duplicate (id, feature) pairs are separated by time, group or replicate, or else by order.
    if records.groupby([rows, columns]).cumcount().any():
        is_key = match_names(annotations.columns.to_numpy(object), _MEASUREMENT_KEY_PATTERN)
        for _, cells in annotations.loc[:, is_key].items():
            if cells.groupby([rows, columns]).nunique().max() > 1:
                rows = records.groupby([rows, cells], sort=False, dropna=False).ngroup().to_numpy()
        occurrence_indices = records.groupby([rows, columns]).cumcount()
        rows = records.groupby([rows, occurrence_indices], sort=False).ngroup().to_numpy()
    first_records = np.unique(rows, return_index=True)[1]
    budget.reserve_bytes(origin, BYTES_PER_VALUE * len(first_records) * len(feature_names))
    values = np.full((len(first_records), len(feature_names)), np.nan)
    below_limit_mask = np.zeros(values.shape, bool)
    values[rows, columns] = records["value"]
    below_limit_mask[rows, columns] = records["is_below_limit"]
    values, imputation_notes = impute_detection_limits(values, below_limit_mask)
    per_sample_names = [
        name for name, cells in annotations.items() if cells.groupby(rows).nunique().max() == 1
    ]
    return SampleBlock(
        ids=pd.Index(records["id"].to_numpy(object)[first_records], dtype=object, name="sample_id"),
        values=values,
        feature_names=make_unique_names(feature_names.to_numpy(object), "feature"),
        annotations=annotations[per_sample_names].iloc[first_records].reset_index(drop=True),
        line_numbers=records["line_number"].to_numpy()[first_records],
        notes=(*notes, *imputation_notes),
        view=view_name,
    )


def extract_plate_samples(table: RawTable) -> SampleBlock:
    """Extract one sample per well from the plate maps in a table.

    A numeric plate map becomes a feature, and a plate map of text becomes an annotation.

    Parameters
    ----------
    table : RawTable

    Returns
    -------
    SampleBlock
        Its ids are well names, such as A1.
    """
    grid, schema, plate_maps = table.grid, table.schema, list(find_plate_maps(table.grid))
    titles = make_unique_names(np.array([title for title, _, _ in plate_maps], object), "reading")
    features, annotations, notes = {}, {}, list[str]()
    for title, (_, rows, columns) in zip(titles, plate_maps):
        is_data_row = schema.rows[rows] == DATA
        row_letters = np.array(list(string.ascii_uppercase))[: len(rows)][is_data_row]
        column_numbers = 1 + np.flatnonzero(schema.columns[columns] == DATA)
        rows, columns = rows[is_data_row], columns[column_numbers - 1]
        wells = [f"{letter}{number}" for letter in row_letters for number in column_numbers]
        kinds = grid.kinds[rows[:, None], columns].ravel()
        if np.sum(kinds == WORD) > np.sum(kinds == NUMBER):
            cells = grid.get_cells(rows[:, None], columns).ravel()
            annotations[title] = pd.Series(cells, wells, object)[kinds != EMPTY]
        else:
            values, value_notes = extract_values(table, rows, columns)
            features[title] = pd.Series(values.ravel(), wells).dropna()
            notes += value_notes
    frame = pd.concat(features | annotations, axis=1, sort=False)
    return SampleBlock(
        ids=pd.Index(frame.index, dtype=object, name="sample_id"),
        values=frame[list(features)].to_numpy(float),
        feature_names=np.array(list(features), object),
        annotations=frame[list(annotations)].reset_index(drop=True),
        line_numbers=np.arange(len(frame)) + 1,
        notes=tuple(notes),
    )
