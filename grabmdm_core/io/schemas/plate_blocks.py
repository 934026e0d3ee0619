"""Plate reader kinetics and spectra: stacked blocks of wells by cycles or wavelengths.

Each block is a view. A step is one cycle, time point or wavelength.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from grabmdm_core.io.grid import EMPTY, WORD, CellGrid, match_names
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import ANNOTATION, DATA, IGNORED, NAMES, TableSchema

_WELL_NAME = r"[A-P](0?[1-9]|1\d|2[0-4])"
_STEP_HEADING = r"cycle( nr\.?)?|time( ?\[.*\])?|wavel(\.|ength).*"
# Headings that occur only in plate reader exports.
_SIGNATURE_HEADING = r"cycle nr\.?|temp\.? ?\[.*\]|T[°º].*|wavel\."
_MAX_ROWS = 100_000


@dataclass(frozen=True)
class PlateBlock:
    """One block of a plate reader export.

    Attributes
    ----------
    title : str
    grid : CellGrid
        The block and the rows above it, so that every row of the file belongs to one block.
    schema : TableSchema
    """

    title: str
    grid: CellGrid
    schema: TableSchema


def find_plate_blocks(grid: CellGrid) -> list[PlateBlock]:
    """Split a plate reader export into its blocks.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    list of PlateBlock
        Empty if `grid` is not such an export.
    """
    if grid.shape[0] > _MAX_ROWS:
        return []
    left_cells = grid.get_cells(slice(None), slice(3))
    if not match_names(left_cells.ravel(), _SIGNATURE_HEADING).any():
        return []
    is_step_heading = match_names(left_cells.ravel(), _STEP_HEADING).reshape(left_cells.shape)
    is_step_row = np.asarray(is_step_heading.any(axis=1))
    header_rows = np.flatnonzero(is_step_row & ~np.append(False, is_step_row[:-1]))
    nonempty_counts = np.sum(grid.kinds != EMPTY, axis=1)
    spans = list(_find_block_spans(grid, header_rows, nonempty_counts))
    blocks, start = [], 0
    for number, (header_row, data_end) in enumerate(spans, 1):
        title_rows = [row for row in range(start, header_row) if nonempty_counts[row] == 1]
        title = "".join(grid.get_row(title_rows[-1])) if title_rows else f"block {number}"
        stop = grid.shape[0] if number == len(spans) else data_end
        block_grid = grid.slice_rows(start, stop)
        schema = _build_block_schema(block_grid, header_row - start)
        schema = schema.with_rows(slice(data_end - start, None), IGNORED)
        blocks.append(PlateBlock(title.removeprefix("Label:").strip(), block_grid, schema))
        start = stop
    return blocks


def _find_block_spans(
    grid: CellGrid, header_rows: np.ndarray, nonempty_counts: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Yield the header row and the exclusive end row of each block.

    Instrument settings such as "Wavelength, 600" also match a step heading, but have no wells.
    """
    for header_row, limit in zip(header_rows, [*header_rows[1:], len(nonempty_counts)]):
        end = next((row for row in range(header_row, limit) if not nonempty_counts[row]), limit)
        labels = np.append(
            grid.get_row(header_row), grid.get_cells(slice(header_row, end), slice(2))
        )
        if end > header_row + 1 and match_names(labels, _WELL_NAME).sum() >= 3:
            yield int(header_row), int(end)


def _build_block_schema(grid: CellGrid, header_row: int) -> TableSchema:
    """Build the schema of a block whose wells are in either its columns or its rows."""
    name, headings = "plate reader block", grid.get_row(header_row)
    label_column = builders.find_column(headings, _STEP_HEADING) or 0
    is_well_column = match_names(headings, _WELL_NAME)
    if is_well_column.any():
        return builders.build_transposed_schema(
            name, grid, header_row, is_sample=is_well_column, id_column=label_column
        )
    is_well_row = match_names(grid.get_column(label_column), _WELL_NAME)
    schema = TableSchema.from_header(grid, header_row, name, has_samples_in_columns=False)
    schema = schema.with_rows(slice(header_row + 1, None), ANNOTATION).with_rows(is_well_row, DATA)
    is_text_column = (grid.kinds[is_well_row] == WORD).all(axis=0)
    is_step_column = (grid.kinds[header_row] != EMPTY) & ~is_text_column
    return schema.with_columns(is_step_column, DATA).with_columns(label_column, NAMES)
