"""QIIME schemas: feature tables exported from BIOM, sample metadata, and taxa bar plot CSVs."""

from dataclasses import replace

import numpy as np

from grabmdm_core.io.grid import CellGrid, match_names
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import ANNOTATION, DATA, IGNORED, NAMES, TableSchema


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect a QIIME feature table, metadata file or taxa bar plot table.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.
    """
    return _detect_feature_table(grid) or _detect_metadata(grid) or _detect_bar_plot_table(grid)


def _detect_feature_table(grid: CellGrid) -> TableSchema | None:
    if (header_row := grid.find_row("#(OTU ?ID|Feature ?ID|Taxon)")) is None:
        return None
    headings = grid.get_row(header_row)
    is_sample = builders.find_numeric_columns(grid, np.arange(header_row + 1, grid.shape[0]))
    is_sample &= ~match_names(headings, "|confidence|taxonomy")
    schema = builders.build_transposed_schema(
        "QIIME feature table", grid, header_row, is_sample, id_column=0
    )
    lineage_column = builders.find_column(headings, "taxonomy|taxon|Consensus ?Lineage")
    if lineage_column is None:
        return schema
    names = builders.build_taxon_names(
        grid.get_column(0).tolist(), grid.get_column(lineage_column).tolist()
    )
    return replace(schema, feature_names=names)


def _detect_metadata(grid: CellGrid) -> TableSchema | None:
    header_row: int | None
    if type_row := grid.find_row("#q2:types"):
        header_row = type_row - 1
    else:
        header_row = builders.find_header_with(grid, "#SampleID", "BarcodeSequence")
    if header_row is None:
        return None
    schema = TableSchema.from_header(grid, header_row, "QIIME metadata", is_sheet=True)
    is_comment = match_names(grid.get_column(0), "#.*") & (np.arange(grid.shape[0]) != header_row)
    return schema.with_rows(is_comment, IGNORED)


def _detect_bar_plot_table(grid: CellGrid) -> TableSchema | None:
    """Select the taxa by heading, because the metadata columns after them can be numeric too."""
    if grid.get_cell(0, 0) != "index":
        return None
    is_taxon = match_names(grid.get_row(0), "[dk]__.*|D_0__.*|Unassigned.*")
    if is_taxon.sum() < 2:
        return None
    schema = TableSchema.from_header(grid, 0, "QIIME taxa table", has_samples_in_columns=False)
    schema = schema.with_columns(is_taxon, DATA).with_columns(~is_taxon, ANNOTATION)
    return schema.with_columns(0, NAMES)
