"""GEO series matrix schema: !Sample lines annotate a table between a begin and an end marker."""

from dataclasses import replace

import numpy as np

from grabmdm_core.errors import InputError
from grabmdm_core.io.grid import CellGrid, match_names
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import ANNOTATION, DATA, IGNORED, TableSchema

_ANNOTATION_LABEL = r"!Sample_(title|source_name_ch\d|description|characteristics_ch\d|platform_id)"


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect a GEO series matrix. One without data rows is a sample sheet.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.

    Raises
    ------
    InputError
        If the end marker is missing, as in a truncated download.
    """
    begin_row = grid.find_row("!series_matrix_table_begin")
    if begin_row is None or begin_row + 1 == grid.shape[0]:
        return None
    header_row = begin_row + 1
    labels, is_sample = grid.get_column(0), grid.get_row(header_row) != ""
    schema = builders.build_transposed_schema(
        "GEO series matrix", grid, header_row, is_sample, id_column=0
    )
    end_rows = np.flatnonzero(labels == "!series_matrix_table_end")
    if not len(end_rows):
        raise InputError(f"{grid.origin} ends before its table does. Download it again.")
    schema = schema.with_rows(slice(end_rows[0], None), IGNORED)
    annotation_rows = np.flatnonzero(match_names(labels[:begin_row], _ANNOTATION_LABEL)).tolist()
    return replace(
        schema.with_rows(annotation_rows, ANNOTATION),
        annotations=_parse_annotations(grid, annotation_rows),
        is_sheet=not np.any(schema.rows == DATA),  # sequencing series store values in other files
    )


def _parse_annotations(grid: CellGrid, rows: list[int]) -> dict[int, dict[str, np.ndarray]]:
    """Return the sample annotations, keyed by the row in which each first occurs and by name.

    A characteristic has the form "name: value", and its row can differ between samples.
    """
    annotations_by_name: dict[str, np.ndarray] = {}
    annotations_by_row: dict[int, dict[str, np.ndarray]] = {row: {} for row in rows}
    for row in rows:
        label, *cells = grid.get_row(row)
        label = label.removeprefix("!Sample_").removesuffix("_ch1")
        for column, cell in enumerate(cells, 1):
            if not cell:
                continue
            name, colon, value = cell.partition(":")
            if not (colon and label.startswith("characteristics")):
                name, value = label, cell
            if name not in annotations_by_name:
                annotations_by_name[name] = np.full(grid.shape[1], "", object)
                annotations_by_row[row][name] = annotations_by_name[name]
            if not annotations_by_name[name][column]:
                annotations_by_name[name][column] = value.strip()
    return annotations_by_row
