"""Perseus schema: #!{Type} marks the sample columns (E); #!{C:…} and #!{N:…} annotate them."""

import re
from dataclasses import replace

import numpy as np

from grabmdm_core.io.grid import MAX_HEADER_ROWS, CellGrid
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import ANNOTATION, IGNORED, TableSchema


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect a Perseus matrix by the #!{Type} row below its header.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.
    """
    if not (type_row := grid.find_row(r"#!\{Type\}.*")):
        return None
    # The tag and the cells of each row that starts with #!{tag}, by row index.
    tagged_rows: dict[int, tuple[str, np.ndarray]] = {}
    for row, first_cell in enumerate(grid.get_column(0, slice(MAX_HEADER_ROWS))):
        if match := re.fullmatch(r"#!\{(.*?)\}(.*)", first_cell):
            tagged_rows[row] = match[1], np.array([match[2], *grid.get_row(row)[1:]], object)
    header_row, column_types = max(0, min(tagged_rows) - 1), tagged_rows[type_row][1]
    text_headings = np.where(column_types == "T", grid.get_row(header_row), "")
    schema = builders.build_transposed_schema(
        "Perseus matrix",
        grid,
        header_row,
        is_sample=column_types == "E",
        id_column=builders.find_column(text_headings, "(Majority )?Protein.(IDs|Group)", ".+"),
        description_column=builders.find_column(text_headings, "Gene names?|Genes"),
    )
    annotations = {
        row: {tag[2:]: cells}
        for row, (tag, cells) in tagged_rows.items()
        if tag[:2] in ("C:", "N:")
    }
    schema = schema.with_rows(list(tagged_rows), IGNORED).with_rows(list(annotations), ANNOTATION)
    return replace(schema, annotations=annotations)
