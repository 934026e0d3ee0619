"""Olink NPX schemas: long format (one row per sample and assay) and wide format."""

from dataclasses import replace

import numpy as np
import pandas as pd

from grabmdm_core.io.grid import CellGrid, match_names
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import (
    ANNOTATION,
    DATA,
    FEATURE_NAME,
    IGNORED,
    NAMES,
    VALUE,
    TableSchema,
)

_CONTROL_SAMPLE = r"(CONTROL_SAMPLE|NEG(ATIVE)?[ _]?(CTRL|CONTROL)|PLATE_CONTROL|IPC)([ _-].*|\d*)"
_CONTROL_ASSAY = r"(inc|det|ext|amp)\w*[ _](ctrl|control).*"
# Assay metadata is in columns in the long format, and in rows in the wide format.
_ASSAY_METADATA_HEADING = (
    r"Index|OlinkID|UniProt|Panel.*|MissingFreq|.*LOD.*|.*NPX|Count|Normali[sz]ation|Assay.*|Block|"
    r".*CV|.*Version|QC.Deviation.*|.*LOQ|Unit"
)
_ASSAY_METADATA_LABEL = (
    "Uniprot ID|OlinkID|Unit|.*LOD|.?LOQ|Missing Data freq.?|Normali[sz]ation|Assay .*"
)


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect an Olink NPX export. Control samples and control assays are skipped.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.
    """
    header_row = builders.find_header_with(grid, "Sample.?ID", "Assay", "NPX|Quantified.value")
    if header_row is None:
        return _detect_wide_schema(grid)
    return _build_long_schema(grid, header_row)


def _build_long_schema(grid: CellGrid, header_row: int) -> TableSchema:
    headings = grid.get_row(header_row)
    sample_column = builders.find_column(headings, "Sample.?ID") or 0
    assay_column = builders.find_column(headings, "Assay") or 0
    value_column = builders.find_column(headings, "NPX", "Quantified.value") or 0
    schema = (
        TableSchema.from_header(grid, header_row, "Olink NPX", has_samples_in_columns=False)
        .with_rows(slice(header_row + 1, None), DATA)
        .with_columns(slice(None), ANNOTATION)
        .with_columns(match_names(headings, _ASSAY_METADATA_HEADING), IGNORED)
        .with_columns(sample_column, NAMES)
        .with_columns(assay_column, FEATURE_NAME)
        .with_columns(value_column, VALUE)
    )
    samples, assays = grid.get_column(sample_column), grid.get_column(assay_column)
    is_control = match_names(samples, _CONTROL_SAMPLE) | match_names(assays, _CONTROL_ASSAY)
    for column in np.flatnonzero(match_names(headings, "(Sample|Assay).?Type")).tolist():
        is_control |= match_names(grid.get_column(column), ".*(control|ctrl).*")
    if (olink_id_column := builders.find_column(headings, "OlinkID")) is not None:
        # One protein can be on several panels, so only the OlinkID identifies an assay.
        codes, olink_ids = pd.factorize(grid.get_column(olink_id_column))
        first_rows = np.unique(codes, return_index=True)[1]
        names = builders.build_feature_names(olink_ids, assays[first_rows])
        schema = replace(schema, feature_names=names[codes])
    return builders.skip_rows(schema, is_control, "controls")


def _detect_wide_schema(grid: CellGrid) -> TableSchema | None:
    if (olink_id_row := grid.find_row("OlinkID")) is None:
        return None
    if (header_row := grid.find_row("Assay")) is None:
        return None
    olink_ids, assays = grid.get_row(olink_id_row), grid.get_row(header_row)
    row_labels = grid.get_column(0)
    is_feature = match_names(olink_ids, r"OID\d+") & ~match_names(assays, _CONTROL_ASSAY)
    schema = TableSchema.from_header(
        grid,
        header_row,
        "Olink NPX",
        has_samples_in_columns=False,
        feature_names=builders.build_feature_names(olink_ids, assays),
    )
    schema = (
        schema.with_rows(slice(header_row + 1, None), DATA)
        .with_rows(match_names(row_labels, _ASSAY_METADATA_LABEL), IGNORED)
        .with_columns(slice(None), IGNORED)
        .with_columns(0, NAMES)
        .with_columns(is_feature, DATA)
        .with_columns(match_names(assays, "Plate ID|QC Warning"), ANNOTATION)
    )
    return builders.skip_rows(schema, match_names(row_labels, _CONTROL_SAMPLE), "controls")
