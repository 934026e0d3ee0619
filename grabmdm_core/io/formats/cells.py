"""Build a `CellGrid` from text cells, or from the matrices and columns of binary formats."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from grabmdm_core.constants import MAX_DENSE_VALUES
from grabmdm_core.errors import InputError
from grabmdm_core.io.budget import BYTES_PER_SPARSE_ENTRY, BYTES_PER_VALUE, check_dimension
from grabmdm_core.io.formats.number_parsing import (
    detect_decimal_mark,
    parse_cells,
    resolve_thousands_separators,
)
from grabmdm_core.io.formats.source import DecodedTable
from grabmdm_core.io.grid import EMPTY, NUMBER, WORD, CellGrid, make_unique_names, normalize_text
from grabmdm_core.io.table_schema import ANNOTATION, DATA, IGNORED, NAMES, TableSchema
from grabmdm_core.numerics.sparse_rows import is_large_sparse

_PREVIEW_FEATURE_COUNT = 10  # columns of a large sparse matrix that are copied into its grid


def build_grid(
    origin: str,
    texts: pa.Array,
    text_indices: np.ndarray,
    decimal: str,
    stored_numbers: np.ndarray | None = None,
) -> CellGrid:
    """Parse text cells into a grid of numbers and cell kinds.

    Parameters
    ----------
    origin : str
        The table's name in error messages.
    texts : pyarrow.Array of shape (n_texts,)
        The text of the cells. The first entry is "".
    text_indices : ndarray of shape (n_rows, n_columns)
        Each cell's index into `texts`.
    decimal : {"auto", ".", ","}
    stored_numbers : ndarray of shape (n_rows, n_columns), optional
        The cells that the file stores as numbers, and NaN elsewhere. It is modified in place and
        becomes the grid's `numbers`.

    Returns
    -------
    CellGrid
    """
    decimal_mark = detect_decimal_mark(texts) if decimal == "auto" else decimal
    text_values, text_kinds = parse_cells(texts, decimal_mark or ".")
    if stored_numbers is None:
        numbers = text_values.take(text_indices.T).T
        kinds = text_kinds.take(text_indices.T).T
    else:
        numbers, kinds = stored_numbers, np.full_like(stored_numbers, EMPTY, np.int8)
        numbers[np.isinf(numbers)] = np.nan
        kinds[~np.isnan(numbers)] = NUMBER
        text_cells = np.nonzero(text_indices)
        numbers[text_cells] = text_values[text_indices[text_cells]]
        kinds[text_cells] = text_kinds[text_indices[text_cells]]
    resolve_thousands_separators(
        numbers, kinds, texts, decimal_mark, is_decimal_explicit=decimal != "auto"
    )
    return CellGrid(origin, numbers, kinds, texts, text_indices, decimal=decimal_mark)


def format_cells(cells: Any) -> list[str]:
    """Convert values to NFC-normalised strings.

    Parameters
    ----------
    cells : array-like
        Of any shape. Bytes are decoded as UTF-8.

    Returns
    -------
    list of str
        The flattened cells, with "" for missing values.
    """
    values = np.asarray(cells, object).ravel()
    texts = []
    for cell, is_missing in zip(values.tolist(), pd.isna(values).tolist()):
        if is_missing:
            texts.append("")
        elif isinstance(cell, bytes):
            texts.append(normalize_text(cell.decode(errors="replace")))
        else:
            texts.append(normalize_text(str(cell)))
    return texts


class GridBuilder:
    """A mutable buffer from which a `CellGrid` is built.

    Assign numeric cells to `numbers`, and write text cells with `write_cells`.

    Parameters
    ----------
    origin : str
        The table's name in error messages.
    row_count, column_count : int
        The shape of the grid, including any header row and id column.

    Attributes
    ----------
    numbers : ndarray of shape (row_count, column_count)
        Initially NaN.
    texts : list of str
    text_indices : ndarray of shape (row_count, column_count)
        Each cell's index into `texts`, or 0 if it has no text.
    """

    def __init__(self, origin: str, row_count: int, column_count: int) -> None:
        check_dimension(origin, column_count - 1, "columns")
        self.origin = origin
        self.texts = [""]
        self.numbers = np.full((row_count, column_count), np.nan)
        self.text_indices = np.zeros((row_count, column_count), np.int32)
        self._categorical_columns: list[int] = []

    def write_cells(self, rows: Any, columns: Any, cells: Any) -> None:
        """Write values as text.

        Parameters
        ----------
        rows, columns : int, slice or ndarray
            A NumPy index that selects a one-dimensional sequence of cells.
        cells : array-like of shape (n_cells,)
        """
        texts = format_cells(cells)
        self.text_indices[rows, columns] = len(self.texts) + np.arange(len(texts))
        self.texts += texts

    def write_column(self, column_index: int | np.integer, cells: pd.Series | pd.Index) -> None:
        """Write a column below the header row, as numbers or text according to its dtype.

        A column with integers above 2**53 is written as text, because float64 would round them.

        Parameters
        ----------
        column_index : int
        cells : Series or Index of shape (row_count - 1,)
        """
        if cells.dtype.kind in "fb" or (cells.dtype.kind in "iu" and not (cells > 2**53).any()):
            self.numbers[1:, column_index] = cells.to_numpy(float, na_value=np.nan)
            return
        self.write_cells(slice(1, None), column_index, cells)
        if isinstance(cells.dtype, pd.CategoricalDtype):
            self._categorical_columns.append(int(column_index))

    def build_grid(self, decimal: str = "auto") -> CellGrid:
        """Parse the text cells and return the grid.

        Parameters
        ----------
        decimal : {"auto", ".", ","}, default="auto"

        Returns
        -------
        CellGrid
        """
        texts = pa.array(self.texts, pa.large_string())
        grid = build_grid(self.origin, texts, self.text_indices, decimal, self.numbers)
        # Categories such as the cluster labels 0, 1, 2 are not measurements.
        for column_index in self._categorical_columns:
            grid.kinds[grid.kinds[:, column_index] == NUMBER, column_index] = WORD
        return grid


def estimate_matrix_size(
    origin: str, shape: Sequence[int | np.integer], entry_count: int = 0, is_loaded: bool = False
) -> int:
    """Return the bytes that reading a matrix allocates.

    Parameters
    ----------
    origin : str
        The matrix's name in the error message.
    shape : sequence of int
    entry_count : int, default=0
        The stored entries of a sparse matrix. With fewer than `sum(shape)`, it counts as dense.
    is_loaded : bool, default=False
        Whether the entries are already in memory and charged to the budget.

    Returns
    -------
    int

    Raises
    ------
    InputError
        If `shape` is not that of a non-empty matrix.
    """
    if len(shape) != 2 or min(shape) < 1:
        raise InputError(f"{origin} is not a table of real numbers: its shape is {tuple(shape)}.")
    value_count = int(shape[0]) * int(shape[1])
    if value_count > MAX_DENSE_VALUES and entry_count >= sum(shape):
        return 0 if is_loaded else BYTES_PER_SPARSE_ENTRY * entry_count
    return BYTES_PER_VALUE * value_count


def build_matrix_table(
    origin: str,
    format_name: str,
    values: Any,
    ids: Any,
    feature_names: Any,
    annotations: Mapping[str, pd.Series] = {},
) -> DecodedTable:
    """Build a table with samples in rows, for a format that defines every row's and column's role.

    Parameters
    ----------
    origin : str
        The table's name in error messages.
    format_name : str
        The name of the schema, as shown to the user.
    values : ndarray or sparse matrix of shape (n_samples, n_features)
    ids : array-like of shape (n_samples,) or None
    feature_names : array-like of shape (n_features,)
    annotations : mapping of str to Series of shape (n_samples,), optional

    Returns
    -------
    DecodedTable
        A large sparse matrix stays sparse, and the grid has only its first features.
    """
    if is_large_sparse(values):
        unique_names = make_unique_names(np.array(format_cells(feature_names), object), "feature")
        matrix, preview_columns = sparse.csr_array(values), slice(_PREVIEW_FEATURE_COUNT)
        preview = build_matrix_table(
            origin,
            format_name,
            values=matrix[:, preview_columns].toarray(),
            ids=ids,
            feature_names=unique_names[preview_columns],
            annotations=annotations,
        )
        return replace(preview, matrix=matrix, feature_names=unique_names)
    first_data_column = 1 + len(annotations)
    builder = GridBuilder(origin, 1 + values.shape[0], first_data_column + values.shape[1])
    builder.write_cells(0, slice(None), ["", *annotations, *feature_names])
    builder.write_cells(slice(1, None), 0, [""] * values.shape[0] if ids is None else ids)
    for column_index, cells in enumerate(annotations.values(), 1):
        builder.write_column(column_index, cells)
    write_matrix(builder.numbers[1:, first_data_column:], values)
    grid = builder.build_grid()
    schema = TableSchema.from_header(grid, 0, format_name, has_samples_in_columns=False)
    schema = schema.with_rows(slice(1, None), DATA)
    column_roles = (
        [IGNORED if ids is None else NAMES]
        + [ANNOTATION] * len(annotations)
        + [DATA] * values.shape[1]
    )
    return DecodedTable(grid, replace(schema, columns=np.array(column_roles, np.int8)))


def write_matrix(target: np.ndarray, values: Any) -> None:
    """Copy a dense or sparse matrix into `target` without a dense temporary.

    Parameters
    ----------
    target : ndarray of shape (n_rows, n_columns)
    values : ndarray or sparse matrix of shape (n_rows, n_columns)
        Duplicate sparse entries are summed.
    """
    if not sparse.issparse(values):
        target[:] = values
        return
    if hasattr(values, "check_format"):
        values.check_format()  # SciPy's routines do not bounds-check the indices
    entries = values.tocoo()
    target[:] = 0
    np.add.at(target, (entries.row, entries.col), entries.data)
