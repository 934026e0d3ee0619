"""Header detection: find the header row of a generic table among titles, groups and units."""

import re

import numpy as np

from grabmdm_core.io.grid import (
    AMBIGUOUS_NUMBER,
    BELOW_LIMIT,
    EMPTY,
    MAX_HEADER_ROWS,
    NUMBER,
    WORD,
    CellGrid,
    match_names,
    subsample_evenly,
)
from grabmdm_core.io.name_patterns import FEATURE_WORD, ID_NAME
from grabmdm_core.io.table_schema import ANNOTATION, IGNORED, TableSchema

_MAX_INSPECTED_COLUMNS = 60


class _RowProfile:
    """The first rows of a grid, classified by their cells in the columns that are numeric below.

    The masks `is_full_width`, `is_text`, `is_numeric` and `is_empty` have one entry per row.
    """

    def __init__(self, grid: CellGrid) -> None:
        used_columns = np.flatnonzero(
            (grid.kinds[:: 1 + grid.shape[0] // 500] != EMPTY).any(axis=0)
        )
        self.grid, self.columns = grid, used_columns[:_MAX_INSPECTED_COLUMNS]
        kinds = grid.kinds[: 2 * MAX_HEADER_ROWS, self.columns]
        is_number, is_word = kinds <= BELOW_LIMIT, kinds == WORD
        cell_counts = np.sum(kinds != EMPTY, axis=1)
        self.nonempty_rows = np.flatnonzero(cell_counts)
        lower_rows = subsample_evenly(self.nonempty_rows[len(self.nonempty_rows) // 2 :], 200)
        is_numeric_column = is_number[lower_rows].sum(axis=0) > is_word[lower_rows].sum(axis=0)
        word_counts = is_word[:, is_numeric_column].sum(axis=1)
        number_counts = is_number[:, is_numeric_column].sum(axis=1)
        self.body_width = np.sum(np.any(kinds[lower_rows] != EMPTY, axis=0))
        has_full_length = np.ones(len(kinds), bool)
        if grid.line_lengths is not None and len(lower_rows):
            min_length = np.median(grid.line_lengths[lower_rows]) - 1
            has_full_length = grid.line_lengths[: len(kinds)] >= min_length
        # Titles and export metadata fill only one or two cells of their rows.
        lacks_only_first_cell = (
            (self.body_width == 2) & (cell_counts == 1) & (kinds[:, :1] == EMPTY).all(axis=1)
        )
        is_mostly_filled = cell_counts > self.body_width / 2
        self.is_full_width = (is_mostly_filled | lacks_only_first_cell) & has_full_length
        may_be_units = has_full_length & (number_counts == 0) & (np.cumsum(self.is_full_width) > 0)
        self.is_text = (
            (self.is_full_width | may_be_units) & (word_counts > 0) & (word_counts >= number_counts)
        )
        self.is_numeric = (number_counts > word_counts) & has_full_length
        self.is_empty = cell_counts == 0

    def get_row_cells(self, row_index: int) -> list[str]:
        """Return the text of the inspected columns in one row."""
        return self.grid.get_cells(row_index, self.columns).tolist()

    def is_sample_row(self, row_index: int) -> bool:
        """Return whether a text row is a sample, such as one with "control" among numeric doses."""
        cells = np.array(self.get_row_cells(row_index), object)
        rows_below = self.nonempty_rows[self.nonempty_rows > row_index]
        cells_below = self.grid.get_cells(rows_below[:200, None], self.columns)
        is_word = self.grid.kinds[row_index, self.columns] == WORD
        id_patterns = {re.sub(r"\d+", "0", cell) for cell in cells_below[:, 0]}
        has_similar_id = re.sub(r"\d+", "0", cells[0]) in id_patterns - {cells[0]}
        is_repeated_header = (cells_below == cells).all(axis=1)
        word_recurs = (cells_below[~is_repeated_header] == cells)[:, is_word].sum(axis=0) > 1
        return bool(has_similar_id or word_recurs.any())

    def is_metadata_row(self, row_index: int) -> bool:
        """Return whether a numeric row is export metadata, such as "Samples, 60".

        In a narrow table such a row is full-width too, but an empty row and the header follow it.
        """
        next_rows = slice(row_index + 1, row_index + 7)
        follows_empty_row = np.logical_or.accumulate(self.is_empty[next_rows])
        return self.body_width <= 3 and bool(np.any(self.is_text[next_rows] & follows_empty_row))


def find_header(grid: CellGrid, has_header: bool | str) -> TableSchema:
    """Find the row of column names.

    Parameters
    ----------
    grid : CellGrid
    has_header : bool or "auto"
        The table option `header`.

    Returns
    -------
    TableSchema
        Titles are ignored, text rows adjacent to the header are annotations, and the body is
        undecided.
    """
    profile = _RowProfile(grid)
    nonempty_rows, is_full_width = profile.nonempty_rows, profile.is_full_width
    if not len(nonempty_rows):
        return TableSchema.from_header(grid, None)
    numeric_rows = np.flatnonzero(profile.is_numeric).tolist()
    data_rows = [row for row in numeric_rows if not profile.is_metadata_row(row)]
    if data_rows:
        first_row = next((row for row in data_rows if is_full_width[row]), data_rows[0])
        text_rows = np.flatnonzero(profile.is_text[:first_row]).tolist()
        # Titles are not in `text_rows`, so its first row belongs to the header.
        sample_rows = [row for row in text_rows[1:] if profile.is_sample_row(row)]
        text_rows = [row for row in text_rows if not sample_rows or row < sample_rows[0]]
        previous_row = first_row - 1
        if (
            not text_rows
            and first_row
            and is_full_width[previous_row]
            and previous_row not in data_rows
        ):
            # The header is blank above the only numeric column, which holds row numbers.
            text_rows = [previous_row]
        if text_rows:
            if has_header is not False:
                return _select_text_header(profile, text_rows)
            first_row = text_rows[-1]
        while first_row - 1 in data_rows:  # Include rows whose values are mostly missing.
            first_row -= 1
    else:
        first_row = int(
            next((row for row in nonempty_rows if is_full_width[row]), nonempty_rows[0])
        )
    rows_below = nonempty_rows[nonempty_rows > first_row]
    if has_header == "auto":
        is_header = _is_numeric_header if data_rows else _is_text_table_header
        has_header = is_header(profile, first_row, rows_below) if len(rows_below) else not data_rows
    schema = TableSchema.from_header(grid, first_row if has_header else None)
    return schema.with_rows(slice(first_row), IGNORED)


def _select_text_header(profile: _RowProfile, text_rows: list[int]) -> TableSchema:
    """Select the header among the last consecutive `text_rows`.

    Column names are distinct, whereas group names above them and units below them may repeat.
    """
    last_row = text_rows[-1]
    adjacent_rows = [
        row for index, row in enumerate(text_rows) if last_row - row < len(text_rows) - index
    ]
    distinct_counts = {row: len({*profile.get_row_cells(row)} - {""}) for row in adjacent_rows}
    header_row = max(adjacent_rows, key=lambda row: (distinct_counts[row], -row))
    if (
        ID_NAME.fullmatch(profile.get_row_cells(last_row)[0])
        and distinct_counts[last_row] > distinct_counts[header_row] / 2
    ):
        header_row = last_row
    annotation_rows = [
        row
        for row in adjacent_rows
        if row > header_row or (row < header_row and distinct_counts[row] > 1)
    ]
    return TableSchema.from_header(profile.grid, header_row).with_rows(annotation_rows, ANNOTATION)


def _is_text_table_header(profile: _RowProfile, row_index: int, rows_below: np.ndarray) -> bool:
    """In a table of text, the first row is a header unless its words recur in their columns."""
    cells = profile.get_row_cells(row_index)
    cells_below = profile.grid.get_cells(rows_below[:200, None], profile.columns)
    word_recurs = any(cell and cell in column for cell, column in zip(cells, cells_below.T))
    return any(map(ID_NAME.fullmatch, cells[:2])) or not word_recurs


def _is_numeric_header(profile: _RowProfile, row_index: int, rows_below: np.ndarray) -> bool:
    """Return whether a numeric first row holds names, such as wavelengths, positions or ids."""
    grid = profile.grid
    first_cell = profile.get_row_cells(row_index)[0]
    first_column_kinds = grid.kinds[rows_below, profile.columns[0]]
    if ID_NAME.fullmatch(first_cell) or FEATURE_WORD.fullmatch(first_cell):
        return True
    if not first_cell and (first_column_kinds != EMPTY).all():
        return True
    compared_rows = np.append(row_index, rows_below[:5])[:, None]
    row_kinds, *kinds_below = grid.kinds[compared_rows, profile.columns]
    is_numeric_below = (np.array(kinds_below) == NUMBER).all(axis=0)
    differs_in_kind = np.isin(row_kinds, (WORD, AMBIGUOUS_NUMBER)) & is_numeric_below
    if differs_in_kind[0] or differs_in_kind.mean() > 0.5:
        return True
    row_values, *values_below = (
        values[~np.isnan(values)] for values in grid.numbers[compared_rows, profile.columns]
    )
    for is_regular in (_is_evenly_spaced, _is_strictly_monotonic):
        if is_regular(row_values) and not any(map(is_regular, values_below)):
            return True
    if first_cell and not re.search(r"\d", first_cell) and _has_numbered_ids(profile, rows_below):
        return True
    integer_fractions = [
        np.mean(values % 1 == 0) if len(values) else 1 for values in (row_values, *values_below)
    ]
    return (
        len(np.unique(row_values)) == len(row_values) >= 5
        and integer_fractions[0] == 1
        and max(integer_fractions[1:]) < 0.3
    )


def _has_numbered_ids(profile: _RowProfile, rows: np.ndarray) -> bool:
    names = profile.grid.get_column(profile.columns[0], rows[:200])
    return len(names) >= 5 and bool(match_names(names, r".*\pL.*\d.*").all())


def _is_strictly_monotonic(values: np.ndarray) -> bool:
    return len(values) >= 8 and abs(np.sign(np.diff(values)).sum()) == len(values) - 1


def _is_evenly_spaced(values: np.ndarray) -> bool:
    """The last of five or more `values` is exempt, because it often names a label column."""
    if 2 <= len(values) <= 4:
        return np.array_equal(values, np.arange(len(values)))
    steps = np.diff(values[:-1])
    return len(steps) >= 3 and steps[0] != 0 and bool(np.all(np.abs(steps / steps[0] - 1) < 0.02))
