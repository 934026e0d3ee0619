"""GCT (Gene Cluster Text) schema, versions 1.2 and 1.3.

Line 2 has the numbers of features and samples. In 1.3, it also has the numbers of feature
annotation columns and sample annotation rows.
"""

import numpy as np

from grabmdm_core.io.grid import CellGrid
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import ANNOTATION, TableSchema

_HEADER_ROW = 2


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect a GCT table by the version in its first cell.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.
    """
    version = grid.get_cell(0, 0)
    first_body_row = _HEADER_ROW + 1
    if version not in ("#1.2", "#1.3") or grid.shape[0] <= first_body_row:
        return None
    counts = np.nan_to_num(np.append(grid.numbers[1, 2:4], [0, 0])).clip(0, max(grid.shape))
    if version == "#1.2":
        annotation_column_count, annotation_row_count = 1, 0
    else:
        annotation_column_count, annotation_row_count = map(int, counts[:2])
    headings = grid.get_row(_HEADER_ROW)
    symbol_column = builders.find_column(
        headings[: annotation_column_count + 1], ".*symbol", "gene_?name", "description"
    )
    schema = builders.build_transposed_schema(
        f"GCT {version[1:]}",
        grid,
        _HEADER_ROW,
        is_sample=(np.arange(len(headings)) > annotation_column_count) & (headings != ""),
        id_column=0,
        description_column=symbol_column,
    )
    annotation_rows = slice(first_body_row, first_body_row + annotation_row_count)
    return schema.with_rows(annotation_rows, ANNOTATION)
