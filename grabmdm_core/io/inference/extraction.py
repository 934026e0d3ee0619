"""Extract the sample ids, feature values and annotations of a table according to its schema."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from grabmdm_core.errors import InputError, format_count
from grabmdm_core.io.budget import check_dimension
from grabmdm_core.io.formats.source import DecodedTable
from grabmdm_core.io.grid import (
    AMBIGUOUS_NUMBER,
    BELOW_LIMIT,
    EMPTY,
    MISSING,
    NUMBER,
    WORD,
    CellGrid,
    make_unique_names,
    match_names,
    select_block,
)
from grabmdm_core.io.inference.raw_table import RawTable
from grabmdm_core.io.inference.roles import get_feature_names
from grabmdm_core.io.name_patterns import NOT_AVAILABLE
from grabmdm_core.io.questions import Question
from grabmdm_core.io.table_schema import ANNOTATION, DATA


@dataclass(frozen=True)
class SampleBlock:
    """One table, or one view of a long table, with its samples in rows.

    Attributes
    ----------
    ids : Index of shape (n_samples,) or None
        May still contain duplicates.
    values : ndarray or sparse matrix of shape (n_samples, n_features)
        Missing values are NaN. Only large matrices are sparse.
    feature_names : ndarray of shape (n_features,)
    annotations : DataFrame of shape (n_samples, n_annotations)
    line_numbers : ndarray of shape (n_samples,)
        The one-based row or column number of each sample in the file.
    notes : tuple of str
    view : str or None
        The view name, if it differs from the table name.
    """

    ids: pd.Index | None
    values: Any
    feature_names: np.ndarray
    annotations: pd.DataFrame
    line_numbers: np.ndarray
    notes: tuple[str, ...] = ()
    view: str | None = None

    def __len__(self) -> int:
        return self.values.shape[0]

    def add_note(self, note: str) -> "SampleBlock":
        """Return a copy with `note` appended to `notes`.

        Parameters
        ----------
        note : str

        Returns
        -------
        SampleBlock
        """
        return replace(self, notes=(*self.notes, note))


def extract_samples(table: RawTable) -> SampleBlock:
    """Extract the samples of a table that has one row or one column per sample.

    Parameters
    ----------
    table : RawTable
        Its schema must assign a role to every row and column.

    Returns
    -------
    SampleBlock

    Raises
    ------
    InputError
        If the table has no samples, is too large, or has an invalid line, id or value.
    """
    grid, schema = table.orient_samples_in_rows()
    rows, columns = schema.body_rows, np.flatnonzero(schema.columns == DATA)
    if not len(rows):
        format_name = f" ({schema.name})" if schema.name else ""
        axis_name = "column" if schema.has_samples_in_columns else "row"
        raise InputError(
            f"{grid.origin}{format_name} has no samples: no {axis_name} holds sample data. Export "
            f"it again with its sample {axis_name}s, or set the roles of its {axis_name}s."
        )
    check_dimension(grid.origin, len(rows), "samples")
    check_dimension(grid.origin, len(columns), "features")
    check_line_lengths(table)
    column_names = get_feature_names(grid, schema, schema.has_samples_in_columns)
    annotations = {}
    for column_index in np.flatnonzero(schema.columns == ANNOTATION).tolist():
        for name, cells in schema.annotations.get(column_index, {}).items():
            annotations[name] = _parse_text_annotation(cells[rows])
        if column_index not in schema.annotations:
            annotations[column_names[column_index]] = extract_annotation(grid, rows, column_index)
    line_numbers = rows + (1 if schema.has_samples_in_columns else grid.first_line)
    ids: np.ndarray | None
    if schema.is_one_sample:
        ids = np.array([table.name] * len(rows), object)
    elif schema.ids is not None:
        ids = schema.ids[rows]
    else:
        ids = None if schema.names_column is None else grid.get_column(schema.names_column, rows)
    if ids is not None:
        check_ids(table, ids, line_numbers)
    values, value_notes = extract_values(table, rows, columns)
    values, imputation_notes = impute_detection_limits(
        values, select_block(grid.kinds, rows, columns) == BELOW_LIMIT
    )
    feature_names = make_unique_names(column_names[columns], "feature")
    if table.sparse_source:
        values, feature_names = _extract_sparse_values(table, table.sparse_source, rows)
    return SampleBlock(
        ids=None if ids is None else pd.Index(ids, dtype=object, name="sample_id"),
        values=values,
        feature_names=feature_names,
        annotations=pd.DataFrame(annotations, pd.RangeIndex(len(rows))),
        line_numbers=line_numbers,
        notes=(*value_notes, *imputation_notes),
    )


def _extract_sparse_values(
    table: RawTable, source: DecodedTable, rows: np.ndarray
) -> tuple[Any, np.ndarray]:
    """Return the values and feature names of the complete sparse matrix in `source`."""
    options, matrix = table.options, source.matrix
    if table.schema.has_samples_in_columns or options.transform != "none" or options.zeros == "gap":
        raise InputError(
            f"{table.grid.origin} is stored as a sparse matrix, which cannot be transposed, "
            "transformed or given missing values (options orientation, transform and zeros). The "
            "map takes the logarithm of counts automatically."
        )
    matrix = matrix if len(rows) == matrix.shape[0] else matrix[rows - 1]
    excluded_names = [name for name, role in options.roles.items() if role != "feature"]
    feature_indices = np.flatnonzero(~pd.Index(source.feature_names).isin(excluded_names))
    if len(feature_indices) != matrix.shape[1]:
        matrix = matrix[:, feature_indices]
    return matrix, source.feature_names[feature_indices]


def check_ids(table: RawTable, ids: np.ndarray, line_numbers: np.ndarray) -> None:
    """Raise an `InputError` if a sample id is blank.

    Parameters
    ----------
    table : RawTable
    ids : ndarray of shape (n_samples,)
    line_numbers : ndarray of shape (n_samples,)
        The one-based row or column number of each sample, for the message.
    """
    if len(blank_lines := line_numbers[ids == ""]):
        axis_name = "column" if table.schema.has_samples_in_columns else "row"
        raise InputError(
            f"{table.grid.origin}, {axis_name} {blank_lines[0]}: the sample has no id. Give it "
            f"one, or exclude the {axis_name}."
        )


def check_line_lengths(table: RawTable) -> None:
    """Raise an `InputError` if a line of a text file has too few or too many cells.

    The values of such a line may be misaligned with the header.

    Parameters
    ----------
    table : RawTable
    """
    grid, schema = table.grid, table.schema
    if grid.line_lengths is None or not len(rows := schema.body_rows):
        return
    lengths = grid.line_lengths[rows]
    modal_length = int(np.argmax(np.bincount(lengths)))
    named_length = modal_length
    if schema.header is not None:
        named_length = int(np.flatnonzero(grid.kinds[schema.header] != EMPTY).max(initial=0)) + 1
        header_length = grid.line_lengths[schema.header]
        if header_length < modal_length and (grid.kinds[rows, modal_length - 1] != EMPTY).any():
            raise InputError(
                f"The header of {grid.origin} has {format_count(header_length, 'value')}, but its "
                f"rows have {modal_length}. If commas both separate values and mark decimals, "
                "save it with semicolons."
            )
    required_length = named_length
    if schema.name:  # A vendor format may omit blank descriptions at the end of a line.
        required_length = np.flatnonzero(schema.columns == DATA).max(initial=0) + 1
    is_too_short = lengths < min(modal_length, required_length)
    is_too_long = lengths > max(modal_length, named_length)
    ragged_rows = rows[is_too_short | is_too_long]
    has_numbers = (grid.kinds[ragged_rows] == NUMBER).any(axis=1)
    ragged_rows = ragged_rows[has_numbers | (grid.line_lengths[ragged_rows] > modal_length)]
    if len(ragged_rows):
        row_index = ragged_rows[0]
        raise InputError(
            f"Line {row_index + grid.first_line} of {grid.origin} has "
            f"{format_count(grid.line_lengths[row_index], 'value')}, but the others have "
            f"{modal_length}. Look for a stray or missing separator, or a truncated file."
        )


def extract_values(
    table: RawTable, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Extract a block of numbers, applying the options `unreadable` and `zeros`.

    Parameters
    ----------
    table : RawTable
    rows : ndarray of shape (n_rows,)
    columns : ndarray of shape (n_columns,)
        Ascending indices into the grid, oriented with its samples in rows.

    Returns
    -------
    values : ndarray of shape (n_rows, n_columns)
        Missing values are NaN.
    notes : list of str

    Raises
    ------
    InputError
        If a cell is not a number and `unreadable` is "refuse". It is a `Question` if the decimal
        mark is ambiguous.
    """
    grid, options, notes = table.orient_samples_in_rows()[0], table.options, []
    kinds = select_block(grid.kinds, rows, columns)
    values = np.array(select_block(grid.numbers, rows, columns))
    if (unreadable_mask := (kinds == WORD) | (kinds == AMBIGUOUS_NUMBER)).any():
        if options.unreadable == "refuse":
            row_index, column_index = np.argwhere(unreadable_mask)[0]
            raise _build_unreadable_error(table, rows[row_index], columns[column_index])
        values[unreadable_mask] = np.nan
        count_text = format_count(unreadable_mask.sum(), "non-numeric value")
        notes.append(f"{count_text} treated as missing")
    if options.zeros == "gap" or (options.zeros == "auto" and table.schema.zeros_are_missing):
        if zero_count := np.sum(values == 0):
            notes.append(f"{format_count(zero_count, 'zero')} read as not detected")
        values[values == 0] = np.nan
    return values, notes


def _build_unreadable_error(table: RawTable, row_index: int, column_index: int) -> InputError:
    grid = table.grid
    if table.schema.has_samples_in_columns:
        row_index, column_index = column_index, row_index
    cell = grid.get_cell(row_index, column_index)[:40]
    is_ambiguous = grid.kinds[row_index, column_index] == AMBIGUOUS_NUMBER
    column_name = table.schema.get_column_names(grid)[column_index]
    location = f"{grid.origin}, row {row_index + grid.first_line}, column {column_name}"
    if is_ambiguous and grid.decimal is None:
        return Question(
            f"{location}: is the comma in “{cell}” a decimal mark? Nothing in the table shows it, "
            "so set the decimal mark.",
            table.name,
            {"Yes": {"decimal": ","}, "No, it groups thousands": {"decimal": "."}},
        )
    problem = "is not written like the other numbers" if is_ambiguous else "is not a number"
    advice = "set the decimal mark, " if is_ambiguous else ""
    return InputError(
        f"{location}: “{cell}” {problem}. Correct the value, {advice}or treat words as missing "
        'values (unreadable="gap").'
    )


def impute_detection_limits(
    values: np.ndarray, below_limit_mask: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Impute values below a detection limit as half the feature's minimum.

    A minimum that is not positive is used without halving.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
    below_limit_mask : ndarray of bool of shape (n_samples, n_features)

    Returns
    -------
    values : ndarray of shape (n_samples, n_features)
    notes : list of str
    """
    if not below_limit_mask.any():
        return values, []
    minima = np.fmin.reduce(values)
    note = (
        f"{format_count(below_limit_mask.sum(), 'value')} below a detection limit imputed as half "
        "the feature's smallest value"
    )
    return np.where(below_limit_mask, np.where(minima > 0, minima / 2, minima), values), [note]


def extract_annotation(
    grid: CellGrid, rows: np.ndarray, column_index: int | np.integer
) -> np.ndarray:
    """Extract an annotation column: as numbers if every cell is numeric or missing, else as text.

    Parameters
    ----------
    grid : CellGrid
    rows : ndarray of shape (n_rows,)
    column_index : int

    Returns
    -------
    ndarray of shape (n_rows,)
        Missing values are NaN among numbers and None among text.
    """
    kinds, cells = grid.kinds[rows, column_index], grid.get_column(column_index, rows)
    # These stay text: "none" among doses, zero-padded codes such as 007, and integers that a float
    # would round.
    is_code = match_names(cells, r"none|0\d+|\d{16,}")
    if np.isin(kinds, (NUMBER, MISSING, EMPTY)).all() and not is_code.any():
        return grid.numbers[rows, column_index]
    return np.where(match_names(cells, NOT_AVAILABLE), None, cells)  # type: ignore[call-overload]


def _parse_text_annotation(cells: np.ndarray) -> np.ndarray:
    """Convert `cells` to floats if all non-missing cells are numeric."""
    texts = np.where(match_names(cells, NOT_AVAILABLE), None, cells)  # type: ignore[call-overload]
    numbers = pd.to_numeric(texts, errors="coerce").astype(float)
    return numbers if np.array_equal(np.isnan(numbers), pd.isna(texts)) else texts
