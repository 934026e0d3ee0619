"""DIA-NN schemas: matrices with one column per run, and the main report in long format."""

from dataclasses import replace

import numpy as np
import pandas as pd

from grabmdm_core.io.grid import CellGrid, match_names
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import DATA, FEATURE_NAME, IGNORED, NAMES, VALUE, TableSchema

_ANNOTATION_HEADING = (
    r"Protein\.(Group|Ids|Names)|Genes|First\.Protein\.Description|N\.(Proteotypic\.)?Sequences|"
    r"Proteotypic|(Stripped|Modified)\.Sequence|Precursor\.(Charge|Id)|"
)


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect a DIA-NN matrix or main report. In both, zeros are missing values.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.
    """
    header_row = builders.find_header_with(grid, r"Protein\.Group|N\.Proteotypic\.Sequences")
    if header_row is None:
        return None
    headings = grid.get_row(header_row)
    run_column = builders.find_column(headings, "Run")
    quantity_column = builders.find_column(headings, r"PG\.MaxLFQ")
    if run_column is None or quantity_column is None:
        schema = builders.build_transposed_schema(
            "DIA-NN matrix",
            grid,
            header_row,
            is_sample=~match_names(headings, _ANNOTATION_HEADING),
            id_column=builders.find_column(headings, r"Precursor\.Id", r"Protein\.Group", "Genes"),
            description_column=builders.find_column(headings, "Genes"),
        )
        return replace(schema, zeros_are_missing=True)

    protein_column = builders.find_column(headings, r"Protein\.Group") or 0
    schema = TableSchema.from_header(
        grid, header_row, "DIA-NN report", has_samples_in_columns=False, zeros_are_missing=True
    )
    schema = schema.with_columns(slice(None), IGNORED).with_rows(slice(header_row + 1, None), DATA)
    schema = schema.with_columns(run_column, NAMES).with_columns(protein_column, FEATURE_NAME)
    schema = schema.with_columns(quantity_column, VALUE)
    # Every precursor's row repeats the quantity of its protein.
    run_protein_pairs = grid.get_cells(slice(None), np.array([run_column, protein_column]))
    is_duplicate = pd.DataFrame(run_protein_pairs).duplicated().to_numpy()
    return builders.skip_rows(schema, is_duplicate, "further precursors")
