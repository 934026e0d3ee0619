"""featureCounts schema: gene id, location, length and attributes, then one column per BAM file."""

import numpy as np

from grabmdm_core.io.grid import CellGrid
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import TableSchema


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect a featureCounts table.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.
    """
    header_row = builders.find_header_with(grid, "Geneid", "Length", "Chr|Strand")
    if header_row is None:
        return None
    headings, body_rows = grid.get_row(header_row), np.arange(header_row + 1, grid.shape[0])
    is_sample = builders.find_numeric_columns(grid, body_rows) & (headings != "")
    length_column = builders.find_column(headings, "Length") or 0
    is_sample[: length_column + 1] = False
    return builders.build_transposed_schema(
        "featureCounts table",
        grid,
        header_row,
        is_sample,
        id_column=builders.find_column(headings, "Geneid"),
        description_column=builders.find_column(headings, "gene_name"),
    )
