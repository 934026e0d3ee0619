"""MetaboAnalyst schema with samples in columns: a row of ids, a row of labels, then the features.

Its tables with samples in rows need no special schema.
"""

from grabmdm_core.io.grid import CellGrid, match_names
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import ANNOTATION, TableSchema


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect a MetaboAnalyst table by its "Label" row.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.
    """
    if grid.shape[0] < 3 or grid.get_cell(1, 0).lower() != "label":
        return None
    headings, labels = grid.get_row(0), grid.get_row(1)
    has_sample_heading = match_names(headings[:1], "|samples?|name|filename")[0]
    if not has_sample_heading or len(set(labels)) == len(labels):
        return None
    schema = builders.build_transposed_schema(
        "MetaboAnalyst table", grid, header_row=0, is_sample=headings != "", id_column=0
    )
    return schema.with_rows(1, ANNOTATION)
