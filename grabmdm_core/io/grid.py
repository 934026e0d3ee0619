"""`CellGrid`: the raw cells of a table, including titles and headers, and helpers for names."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Cell kinds. An AMBIGUOUS_NUMBER, such as 3,512, is a number only under another decimal mark.
NUMBER, AMBIGUOUS_NUMBER, BELOW_LIMIT, MISSING, EMPTY, WORD = range(6)
SPACES = " \t\r\n\xa0\u200b\ufeff"
_FULL_SLICE = slice(None)
MAX_HEADER_ROWS = 1000  # the maximum number of rows above a header


@dataclass(frozen=True)
class CellGrid:
    """The cells of a table as stored in its file, before rows and columns have roles.

    Attributes
    ----------
    origin : str
        The file, and the sheet or variable, for messages.
    numbers : ndarray of shape (n_rows, n_columns)
        NaN where a cell is not a number.
    kinds : ndarray of shape (n_rows, n_columns)
        `NUMBER`, `AMBIGUOUS_NUMBER`, `BELOW_LIMIT`, `MISSING`, `EMPTY` or `WORD`.
    texts : pyarrow.Array
        The original cell texts. The first entry is "".
    text_indices : ndarray of shape (n_rows, n_columns)
        Each cell's index in `texts`, or 0 if the cell was stored as a number.
    line_lengths : ndarray of shape (n_rows,) or None
        The number of cells on each line of a text file.
    first_line : int
        The line number of the first row, from 1. A file can hold several tables.
    decimal : str or None
        The decimal mark, or None if the cells do not determine it.
    """

    origin: str
    numbers: np.ndarray
    kinds: np.ndarray
    texts: pa.Array
    text_indices: np.ndarray
    line_lengths: np.ndarray | None = None
    first_line: int = 1
    decimal: str | None = "."

    @property
    def shape(self) -> tuple[int, int]:
        """`(n_rows, n_columns)`."""
        return self.kinds.shape[0], self.kinds.shape[1]

    def transpose(self) -> "CellGrid":
        """Return the grid with rows and columns exchanged, and without `line_lengths`."""
        return replace(
            self,
            numbers=self.numbers.T,
            kinds=self.kinds.T,
            text_indices=self.text_indices.T,
            line_lengths=None,
        )

    def slice_rows(self, start: int, stop: int) -> "CellGrid":
        """Return a range of rows, with their original line numbers.

        Parameters
        ----------
        start : int
        stop : int
            Exclusive.

        Returns
        -------
        CellGrid
        """
        return replace(
            self,
            numbers=self.numbers[start:stop],
            kinds=self.kinds[start:stop],
            text_indices=self.text_indices[start:stop],
            line_lengths=None if self.line_lengths is None else self.line_lengths[start:stop],
            first_line=self.first_line + start,
        )

    def get_cells(self, rows: Any, columns: Any) -> np.ndarray:
        """Return the trimmed text of the cells at `[rows, columns]`, formatting stored numbers.

        Parameters
        ----------
        rows, columns : int, slice or array-like of int
            NumPy indices. At most one is a scalar.

        Returns
        -------
        ndarray of str
            In the shape that NumPy's indexing gives, with dtype object.
        """
        text_indices, numbers = self.text_indices[rows, columns], self.numbers[rows, columns]
        trimmed_texts = pc.utf8_trim(self.texts.take(np.ravel(text_indices)), SPACES)
        cells = trimmed_texts.to_numpy(zero_copy_only=False).reshape(np.shape(text_indices))
        is_stored_as_number = (text_indices == 0) & ~np.isnan(numbers)
        cells[is_stored_as_number] = [
            repr(value).removesuffix(".0") for value in numbers[is_stored_as_number].tolist()
        ]
        return cells

    def get_cell(self, row_index: int, column_index: int) -> str:
        """Return the text of one cell.

        Parameters
        ----------
        row_index : int
        column_index : int

        Returns
        -------
        str
        """
        return self.get_cells([row_index], [column_index])[0]

    def get_row(self, row_index: int) -> np.ndarray:
        """Return the text of the cells in one row.

        Parameters
        ----------
        row_index : int

        Returns
        -------
        ndarray of str of shape (n_columns,)
        """
        return self.get_cells(row_index, _FULL_SLICE)

    def get_column(self, column_index: int | np.integer, rows: Any = _FULL_SLICE) -> np.ndarray:
        """Return the text of the cells in one column.

        Parameters
        ----------
        column_index : int
        rows : slice or array-like of int, default=all rows

        Returns
        -------
        ndarray of str of shape (n_selected_rows,)
        """
        return self.get_cells(rows, column_index)

    def find_row(self, pattern: str, column_index: int = 0) -> int | None:
        """Find the first of the top `MAX_HEADER_ROWS` rows whose cell in a column matches.

        Parameters
        ----------
        pattern : str
            A regular expression, as in `match_names`.
        column_index : int, default=0

        Returns
        -------
        int or None
            The row index, or None if no cell matches.
        """
        matching_rows = np.flatnonzero(
            match_names(self.get_column(column_index, slice(MAX_HEADER_ROWS)), pattern)
        )
        return int(matching_rows[0]) if len(matching_rows) else None


def match_names(names: np.ndarray, pattern: str | re.Pattern[str]) -> np.ndarray:
    """Return a mask of the names that fully match a regular expression, ignoring case.

    Parameters
    ----------
    names : ndarray of str of shape (n_names,)
    pattern : str or re.Pattern
        In Arrow's RE2 syntax, which has no look-around and no back-references.

    Returns
    -------
    ndarray of bool of shape (n_names,)

    Examples
    --------
    >>> match_names(np.array(["Gene", "genes"], object), "gene|probe")
    array([ True, False])
    """
    pattern_text = pattern if isinstance(pattern, str) else pattern.pattern
    is_match = pc.match_substring_regex(
        pa.array(names, pa.string()), f"^(?:{pattern_text})$", ignore_case=True
    )
    return is_match.to_numpy(zero_copy_only=False)


def select_block(cells: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return a submatrix, without a copy if `rows` and `columns` are contiguous.

    Parameters
    ----------
    cells : ndarray of shape (n_rows, n_columns)
    rows : ndarray of shape (n_selected_rows,)
        Ascending indices.
    columns : ndarray of shape (n_selected_columns,)
        Ascending indices.

    Returns
    -------
    ndarray of shape (n_selected_rows, n_selected_columns)
    """
    for axis, indices in enumerate((rows, columns)):
        is_contiguous = len(indices) and indices[-1] - indices[0] + 1 == len(indices)
        selector = slice(indices[0], indices[-1] + 1) if is_contiguous else indices
        cells = cells[:, selector] if axis else cells[selector]
    return cells


def subsample_evenly(lines: np.ndarray, max_count: int) -> np.ndarray:
    """Return an evenly spaced subsample of `lines`.

    Parameters
    ----------
    lines : ndarray of shape (n_lines,)
        Row or column indices, or names.
    max_count : int

    Returns
    -------
    ndarray
        At most `max_count` entries.
    """
    return lines[:: 1 + len(lines) // max_count]


def make_unique_names(raw_names: np.ndarray, noun: str, first_number: int = 1) -> np.ndarray:
    """Make empty and duplicated names unique by adding their row or column number.

    Parameters
    ----------
    raw_names : ndarray of str of shape (n_names,)
    noun : str
        The word before the number, such as "column".
    first_number : int, default=1
        The number of the first name.

    Returns
    -------
    ndarray of str of shape (n_names,)

    Examples
    --------
    >>> make_unique_names(np.array(["", "a", "a"]), "column").tolist()
    ['column 1', 'a', 'a (column 3)']
    """
    names = raw_names.astype(object)
    for index in np.flatnonzero(raw_names == ""):
        names[index] = f"{noun} {index + first_number}"
    for index in np.flatnonzero(pd.Index(names, dtype=object).duplicated()):
        names[index] = f"{names[index]} ({noun} {index + first_number})"
    return names


def normalize_text(text: str) -> str:
    """Return `text` in Unicode form NFC, because systems differ in how they encode accents.

    Parameters
    ----------
    text : str

    Returns
    -------
    str
    """
    return unicodedata.normalize("NFC", text)
