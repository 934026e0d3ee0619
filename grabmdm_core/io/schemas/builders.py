"""Helpers for schema detection: find headers and columns, assign roles, and name features."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from grabmdm_core.errors import format_count
from grabmdm_core.io.grid import BELOW_LIMIT, NUMBER, WORD, CellGrid, match_names, subsample_evenly
from grabmdm_core.io.name_patterns import MISSING_VALUE_WORD
from grabmdm_core.io.table_schema import ANNOTATION, DATA, IGNORED, NAMES, TableSchema

# The top-left region of a grid that is searched for a header.
_MAX_SEARCH_ROWS = 20
_MAX_SEARCH_COLUMNS = 80


def find_header_with(grid: CellGrid, *patterns: str) -> int | None:
    """Find the first row near the top that has a matching cell for each pattern.

    Parameters
    ----------
    grid : CellGrid
    *patterns : str
        Regular expressions, matched against entire cells and ignoring case.

    Returns
    -------
    int or None
        The row index, or None if no row matches.
    """
    cells = grid.get_cells(slice(_MAX_SEARCH_ROWS), slice(_MAX_SEARCH_COLUMNS))
    is_candidate = np.ones(len(cells), bool)
    for pattern in patterns:
        is_candidate &= match_names(cells.ravel(), pattern).reshape(cells.shape).any(axis=1)
        if not is_candidate.any():
            return None
    return int(np.argmax(is_candidate))


def find_column(headings: np.ndarray, *patterns: str) -> int | None:
    """Find the first column whose heading matches a pattern.

    Parameters
    ----------
    headings : ndarray of shape (n_columns,)
    *patterns : str
        Regular expressions in order of preference, matched against entire headings ignoring case.

    Returns
    -------
    int or None
        The column index, or None if no heading matches.
    """
    for pattern in patterns:
        if len(matching_columns := np.flatnonzero(match_names(headings, pattern))):
            return int(matching_columns[0])
    return None


def find_numeric_columns(grid: CellGrid, rows: np.ndarray) -> np.ndarray:
    """Find the columns that have at least as many numbers as words.

    Parameters
    ----------
    grid : CellGrid
    rows : ndarray of int
        The row indices to inspect, of which at most 200 are sampled.

    Returns
    -------
    ndarray of shape (n_columns,), dtype bool
    """
    kinds = grid.kinds[subsample_evenly(rows, 200)]
    return np.sum(kinds <= BELOW_LIMIT, axis=0) >= np.sum(kinds == WORD, axis=0)


def build_transposed_schema(
    name: str,
    grid: CellGrid,
    header_row: int,
    is_sample: np.ndarray,
    id_column: int | None,
    description_column: int | None = None,
) -> TableSchema:
    """Build the schema of a table with features in rows and samples in columns.

    Parameters
    ----------
    name : str
        The name of the schema, as shown to the user.
    grid : CellGrid
    header_row : int
        Every row below it is a feature.
    is_sample : ndarray of shape (n_columns,), dtype bool
        The other columns annotate the features.
    id_column : int or None
        The column of feature ids.
    description_column : int, optional
        The column of preferred feature names, such as gene symbols. Ignored without `id_column`.

    Returns
    -------
    TableSchema
    """
    schema = TableSchema.from_header(grid, header_row, name, has_samples_in_columns=True)
    schema = schema.with_rows(slice(header_row + 1, None), DATA)
    schema = replace(schema, columns=np.where(is_sample, DATA, ANNOTATION).astype(np.int8))
    if id_column is None:
        return schema
    if description_column is not None:
        names = build_feature_names(grid.get_column(id_column), grid.get_column(description_column))
        schema = replace(schema, feature_names=names)
    return schema.with_columns(id_column, NAMES)


def skip_rows(schema: TableSchema, row_mask: np.ndarray, description: str) -> TableSchema:
    """Mark data rows as ignored, and add a note with their count.

    Parameters
    ----------
    schema : TableSchema
    row_mask : ndarray of shape (n_rows,), dtype bool
        The rows to skip. Only those with the role `DATA` are affected.
    description : str
        What the rows contain, as in "3 rows of controls skipped".

    Returns
    -------
    TableSchema
    """
    is_skipped = row_mask & (schema.rows == DATA)
    if not is_skipped.any():
        return schema
    return schema.with_rows(is_skipped, IGNORED).add_note(
        f"{format_count(is_skipped.sum(), 'row')} of {description} skipped"
    )


def extract_regex_group(headings: np.ndarray, pattern: str) -> np.ndarray:
    """Extract the first capture group of `pattern` from each heading.

    Parameters
    ----------
    headings : ndarray of shape (n_columns,)
    pattern : str
        Matched against entire headings, ignoring case.

    Returns
    -------
    ndarray of shape (n_columns,), dtype object
        "" where the heading does not match.
    """
    matches = (re.fullmatch(pattern, heading, re.IGNORECASE) for heading in headings)
    return np.array([match[1] if match else "" for match in matches], object)


def build_feature_names(ids: np.ndarray, descriptions: np.ndarray) -> np.ndarray:
    """Name features by their descriptions, with the id for missing or duplicate ones.

    Parameters
    ----------
    ids, descriptions : ndarray of shape (n_features,), dtype object

    Returns
    -------
    ndarray of shape (n_features,), dtype object
        `ids` itself if more than 90% of the descriptions are duplicates.

    Examples
    --------
    >>> ids, descriptions = np.array([*"abcd"], object), np.array(["X", "", "Y", "Y"], object)
    >>> build_feature_names(ids, descriptions).tolist()
    ['X', 'b', 'Y (c)', 'Y (d)']
    """
    names = np.where(match_names(descriptions, MISSING_VALUE_WORD), ids, descriptions)
    is_duplicate = pd.Index(names, dtype=object).duplicated(keep=False) & (names != ids)
    if is_duplicate.mean() > 0.9:
        return ids
    return np.where(is_duplicate, names + " (" + ids + ")", names)


def build_taxon_names(ids: Sequence[str], lineages: Sequence[str]) -> np.ndarray:
    """Name each taxon by its lowest named rank and its id.

    Parameters
    ----------
    ids : sequence of str
    lineages : sequence of str
        The ranks of each taxon, separated by semicolons.

    Returns
    -------
    ndarray of shape (n_features,), dtype object

    Examples
    --------
    >>> build_taxon_names(["7", "8"], ["k__Bacteria; g__Blautia; s__", ""]).tolist()
    ['g__Blautia (7)', '8']
    """

    def format_name(feature_id: str, lineage: str) -> str:
        ranks = [rank for rank in re.split(r"\s*;\s*", lineage) if rank and rank[-2:] != "__"]
        return f"{ranks[-1]} ({feature_id})" if ranks else feature_id

    return np.array(list(map(format_name, ids, lineages)), object)


def build_peak_names(grid: CellGrid, mz_column: int, rt_column: int) -> np.ndarray:
    """Name mass spectrometry peaks by their m/z and retention time.

    Parameters
    ----------
    grid : CellGrid
    mz_column, rt_column : int
        The column indices of m/z and retention time.

    Returns
    -------
    ndarray of shape (n_rows,), dtype object
        "" for rows in which either cell is not a number.
    """
    columns = [mz_column, rt_column]
    is_peak = (grid.kinds[:, columns] == NUMBER).all(axis=1)
    names = [f"m/z {mz:.4f} at {rt:.2f}" for mz, rt in grid.numbers[:, columns].tolist()]
    return np.where(is_peak, np.array(names, object), "")
