"""Plate reader endpoint measurements, arranged like the plate: rows A, B, … by columns 1, 2, ….

Each well is a sample. Each map is a feature, or an annotation if it contains text.
"""

import string
from collections.abc import Iterator

import numpy as np

from grabmdm_core.io.grid import EMPTY, MAX_HEADER_ROWS, CellGrid
from grabmdm_core.io.table_schema import ANNOTATION, DATA, IGNORED, NAMES, TableSchema

_ROW_COUNT_BY_COLUMN_COUNT = {6: 4, 8: 6, 12: 8, 24: 16}  # plates of 24, 48, 96 and 384 wells


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect a table of one or more plate maps.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.
    """
    plate_maps = list(find_plate_maps(grid))
    if not plate_maps:
        return None
    schema = TableSchema.from_header(
        grid, None, "plate map", has_samples_in_columns=False, is_plate_map=True
    )
    schema = schema.with_rows(slice(None), IGNORED).with_columns(slice(None), IGNORED)
    for _, rows, columns in plate_maps:
        schema = schema.with_rows(rows, DATA).with_rows(rows[0] - 1, ANNOTATION)
        schema = schema.with_columns(columns, DATA).with_columns(columns[0] - 1, NAMES)
    return schema


def find_plate_maps(grid: CellGrid) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Find the plate maps in a grid, from top to bottom.

    Parameters
    ----------
    grid : CellGrid

    Yields
    ------
    title : str
    rows : ndarray of shape (n_plate_rows,)
        The row indices of the wells in `grid`.
    columns : ndarray of shape (n_plate_columns,)
        The column indices of the wells in `grid`.
    """
    # The slice starts at column 1, so each match gives the column to the left of a heading "1".
    corner_candidates = np.argwhere(grid.numbers[: 20 * MAX_HEADER_ROWS, 1:4] == 1)
    previous_end = 0
    for header_row, letter_column in corner_candidates[:MAX_HEADER_ROWS]:
        first_column = letter_column + 1
        numbers = grid.numbers[header_row, first_column : first_column + 25]
        column_count = int(np.logical_and.accumulate(numbers == 1 + np.arange(len(numbers))).sum())
        rows = header_row + 1 + np.arange(_ROW_COUNT_BY_COLUMN_COUNT.get(column_count, 0))
        if not len(rows) or rows[-1] >= grid.shape[0]:
            continue
        expected_letters = list(string.ascii_uppercase[: len(rows)])
        if grid.get_column(letter_column, rows).tolist() != expected_letters:
            continue
        preceding_rows = np.arange(previous_end, header_row)
        title_rows = preceding_rows[np.sum(grid.kinds[preceding_rows] != EMPTY, axis=1) == 1]
        if len(title_rows):
            title = "".join(grid.get_row(title_rows[-1]))
        else:
            title = grid.get_cell(header_row, letter_column)
        columns = first_column + np.arange(column_count)
        yield title.removeprefix("Label:").strip(" <>"), rows, columns
        previous_end = rows[-1] + 1
