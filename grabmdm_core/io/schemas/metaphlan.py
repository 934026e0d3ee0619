"""MetaPhlAn schema: a merged table or one sample's profile. Clades of every rank are features."""

from dataclasses import replace

import numpy as np

from grabmdm_core.io.grid import CellGrid, match_names
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import IGNORED, TableSchema


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect a MetaPhlAn profile or merged table.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.
    """
    header_row = grid.find_row("#?clade_name")
    if header_row is None and grid.find_row(r"k__[^|;]+\|p__.*") is not None:
        header_row = grid.find_row("ID|#SampleID")
    if header_row is None:
        return None
    headings, clades = grid.get_row(header_row), grid.get_column(0)
    is_abundance = match_names(headings, r"relative_abundance|Metaphlan\d?_Analysis")
    is_one_sample = is_abundance.sum() == 1
    if is_one_sample:
        is_sample = is_abundance
    else:
        is_sample = ~match_names(headings, "|NCBI_tax_id|clade_taxid")
    schema = builders.build_transposed_schema(
        "MetaPhlAn profile", grid, header_row, is_sample, id_column=0
    )
    is_comment = match_names(clades, "#.*") & (np.arange(len(clades)) != header_row)
    lowest_ranks = np.array([clade.rpartition("|")[2] for clade in clades], object)
    return replace(
        schema.with_rows(is_comment, IGNORED),
        feature_names=builders.build_feature_names(clades, lowest_ranks),
        is_one_sample=bool(is_one_sample),
    )
