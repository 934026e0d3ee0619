"""MZmine schema: sample columns are "S1.mzML Peak area", or "datafile:S1.mzML:area" since 3.0."""

from dataclasses import replace

import numpy as np

from grabmdm_core.io.grid import CellGrid
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import TableSchema

_SAMPLE_HEADINGS = (  # in order of preference
    "(.+) Peak area",
    "datafile:(.+):area",
    "(.+) Peak height",
    "datafile:(.+):height",
)


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect an MZmine feature table.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.
    """
    header_row = builders.find_header_with(grid, "row m/z|mz", "row retention time|row ID|rt")
    if header_row is None:
        return None
    headings = grid.get_row(header_row)
    for pattern in _SAMPLE_HEADINGS:
        sample_ids = builders.extract_regex_group(headings, pattern)
        if sample_ids.any():
            break
    else:
        return None
    is_sample = sample_ids != ""
    id_column = builders.find_column(headings, "(row )?id")
    mz_column = builders.find_column(headings, "row m/z|mz")
    rt_column = builders.find_column(headings, "row retention time|rt")
    compound_column = builders.find_column(headings, "row identity.*|.*compound_name")
    schema = builders.build_transposed_schema(
        "MZmine table", grid, header_row, is_sample, id_column
    )
    if rt_column is None:
        names = grid.get_column(id_column or 0)
    else:
        names = builders.build_peak_names(grid, mz_column or 0, rt_column)
    if compound_column is not None:
        names = builders.build_feature_names(names, grid.get_column(compound_column))
    return replace(schema, ids=np.where(is_sample, sample_ids, headings), feature_names=names)
