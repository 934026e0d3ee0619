"""HTSeq schema: counts followed by rows such as __no_feature. htseq-count writes no header."""

import numpy as np

from grabmdm_core.io.grid import NUMBER, CellGrid, match_names
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import ANNOTATION, DATA, NAMES, TableSchema

_UNASSIGNED_LABEL = "_{0,2}(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect HTSeq counts, or a two-column list of Ensembl ids and counts.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.
    """
    edge_rows = np.r_[: min(10, grid.shape[0]), max(0, grid.shape[0] - 10) : grid.shape[0]]
    labels = grid.get_column(0, edge_rows)
    is_ensembl_list = grid.shape[1] == 2 and match_names(labels, r"ENS[A-Z]+\d.*").all()
    if not (is_ensembl_list or match_names(labels, "_{0,2}no_feature").any()):
        return None
    is_sample = builders.find_numeric_columns(grid, np.arange(grid.shape[0]))
    is_sample[0] = False
    has_header = not (grid.kinds[0, is_sample] == NUMBER).all() or not grid.get_cell(0, 0)
    schema = TableSchema.from_header(
        grid,
        0 if has_header else None,
        "HTSeq counts",
        has_samples_in_columns=True,
        is_one_sample=not has_header and is_sample.sum() == 1,
    )
    schema = schema.with_rows(slice(1 if has_header else 0, None), DATA)
    schema = schema.with_columns(~is_sample, ANNOTATION).with_columns(0, NAMES)
    is_unassigned = match_names(grid.get_column(0), _UNASSIGNED_LABEL)
    return builders.skip_rows(schema, is_unassigned, "unassigned reads")
