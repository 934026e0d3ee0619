"""XCMS schema (peak tables, diffreports): m/z, retention times and peak counts, then samples."""

from dataclasses import replace

import numpy as np

from grabmdm_core.io.grid import CellGrid, match_names
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import TableSchema

_ANNOTATION_HEADING = (
    r"|X|name|featureidx|feature_id|(mz|rt)(med|min|max)?|npeaks|peakidx|ms_level|fold|log2fold|"
    r"tstat|[pq]value|anova|updown|maxint|(mean|sd)\d|metlin|isotopes|adduct|pcgroup|usernotes"
)


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect an XCMS peak table or diffreport.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.
    """
    header_row = builders.find_header_with(grid, "mz(med)?", "rt(med)?", "mzmin|npeaks|mzmed")
    if header_row is None:
        return None
    headings, body_rows = grid.get_row(header_row), np.arange(header_row + 1, grid.shape[0])
    is_numeric = builders.find_numeric_columns(grid, body_rows)
    is_sample = ~match_names(headings, _ANNOTATION_HEADING) & is_numeric
    # After npeaks, one column per sample class counts the samples that have the peak.
    if (npeaks_column := builders.find_column(headings, "npeaks")) is not None:
        values = np.nan_to_num(grid.numbers[body_rows])
        is_integer = (values % 1 == 0).all(axis=0)
        is_count = is_integer & (values <= values[:, [npeaks_column]]).all(axis=0)
        is_sample[npeaks_column:] &= ~np.logical_and.accumulate(is_count[npeaks_column:])
    mz_column = builders.find_column(headings, "mz(med)?") or 0
    rt_column = builders.find_column(headings, "rt(med)?") or 0
    schema = builders.build_transposed_schema(
        "XCMS table", grid, header_row, is_sample, id_column=mz_column
    )
    return replace(schema, feature_names=builders.build_peak_names(grid, mz_column, rt_column))
