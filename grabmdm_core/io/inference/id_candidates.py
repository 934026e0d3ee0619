"""Find and score the columns and rows of a table that could hold its sample ids."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from grabmdm_core.io import name_patterns
from grabmdm_core.io.grid import BELOW_LIMIT, NUMBER, WORD, match_names
from grabmdm_core.io.inference.raw_table import RawTable
from grabmdm_core.io.table_schema import ANNOTATION, DATA, UNDECIDED

# Scores of an id candidate from its own table alone, in ascending order of evidence.
# An IF_SHARED candidate (score 0) is used only if another table has the same ids.
IF_SHARED, ROW_NUMBERS, NUMBERED, DISTINCT, NAMED_REPEATING, NAMED, NAMED_SAMPLE = range(7)
_MAX_SCORED_ROWS = 5000
_MAX_CANDIDATE_LINES = 20  # columns at each edge, text columns, and annotation rows


@dataclass(eq=False)
class IdCandidate:
    """A column or row that may hold the sample ids.

    Attributes
    ----------
    has_samples_in_columns : bool
        True for a row, which implies that the samples are in columns.
    index : int
        The column or row index in the grid.
    heading : str
    score : int
        From `IF_SHARED` to `NAMED_SAMPLE`.
    read_ids : callable
        Returns the candidate's cells as an ndarray of str. It is called lazily.
    is_distinct : bool
        Whether the cells have no duplicates.
    """

    has_samples_in_columns: bool
    index: int
    heading: str
    score: int
    read_ids: Callable[[], np.ndarray]
    is_distinct: bool = True

    @cached_property
    def ids(self) -> pd.Index:
        """The unique, non-blank ids."""
        return pd.Index(self.read_ids(), dtype=object).unique().drop("", errors="ignore")


def find_id_columns(table: RawTable, feature_mask: np.ndarray) -> list[IdCandidate]:
    """Find the columns that could hold the sample ids.

    Parameters
    ----------
    table : RawTable
    feature_mask : ndarray of bool of shape (n_columns,)
        Marks the columns that are known to be features.

    Returns
    -------
    list of IdCandidate
    """
    grid, schema = table.grid, table.schema
    headings, body_rows = schema.get_headings(grid), schema.body_rows

    def build_candidate(column_index: int, score: int, is_distinct: bool = True) -> IdCandidate:
        return IdCandidate(
            has_samples_in_columns=False,
            index=column_index,
            heading=headings[column_index],
            score=score,
            read_ids=lambda: grid.get_column(column_index, body_rows),
            is_distinct=is_distinct,
        )

    if (names_column := schema.names_column) is not None:
        return [build_candidate(names_column, NAMED_SAMPLE)]
    if table.bundle:  # A multi-variable file stores the ids as a separate variable.
        return []
    rows, candidates = body_rows[:_MAX_SCORED_ROWS], list[IdCandidate]()
    columns = np.flatnonzero((schema.columns == UNDECIDED) & ~feature_mask)
    kinds = grid.kinds[rows[:200]][:, columns]
    is_filled = np.sum((kinds <= BELOW_LIMIT) | (kinds == WORD), axis=0) >= max(1, len(kinds) / 2)
    columns, has_words = columns[is_filled], (kinds == WORD).any(axis=0)[is_filled]
    positions = np.arange(len(columns))
    is_near_edge = np.minimum(positions, positions[::-1]) < _MAX_CANDIDATE_LINES
    is_early_text = has_words & (np.cumsum(has_words) <= _MAX_CANDIDATE_LINES)
    for column_index in columns[is_near_edge | is_early_text]:
        # A column counts as first if only row numbers precede it.
        counter_count = sum(candidate.score == ROW_NUMBERS for candidate in candidates)
        is_first = len(columns[columns < column_index]) == counter_count
        if result := _score_id_column(table, column_index, rows, headings[column_index], is_first):
            candidates.append(build_candidate(int(column_index), *result))
    # Row numbers never outrank real ids, even ids that match no other table.
    has_ids = any(candidate.score >= NUMBERED and candidate.is_distinct for candidate in candidates)
    return [candidate for candidate in candidates if candidate.score != ROW_NUMBERS or not has_ids]


def _score_id_column(
    table: RawTable, column_index: int, rows: np.ndarray, heading: str, is_first: bool
) -> tuple[int, bool] | None:
    """Return the column's score and whether it has no duplicates, or None if it cannot hold ids."""
    kinds, numbers = table.grid.kinds[rows, column_index], table.grid.numbers[rows, column_index]
    numbers, is_text = numbers[kinds == NUMBER], np.sum(kinds == WORD) > np.sum(kinds == NUMBER)
    names_features = is_first and bool(name_patterns.FEATURE_WORD.fullmatch(heading))
    # Numbers under a heading such as "protein" are amounts, unless monotonic like wavelengths.
    if names_features and not is_text and not re.search("id|name|m/?z", heading, re.IGNORECASE):
        names_features = bool(np.all(np.diff(numbers) > 0) or np.all(np.diff(numbers) < 0))
    has_id_heading = names_features or name_patterns.ID_NAME.fullmatch(heading)
    if heading.isdigit() and not is_text:  # A positional heading is no evidence of ids.
        return None
    if not has_id_heading and name_patterns.LABEL_NAME.fullmatch(heading):
        return None
    if not is_text and (numbers % 1).any():
        if not is_first or table.schema.header is None or len(np.unique(numbers)) < len(numbers):
            return None
        return (DISTINCT if has_id_heading or not heading else IF_SHARED), True
    if not (is_text or has_id_heading or is_first) and len(np.unique(numbers)) < 0.9 * len(numbers):
        return None
    cells = table.grid.get_column(column_index, rows)
    cells = cells[cells != ""]
    unique_fraction = len(pd.unique(cells)) / len(cells)
    is_zero_padded = match_names(cells[:200], r"0\d+").any()
    if is_text or is_zero_padded:
        is_time = name_patterns.DATE_OR_TIME.fullmatch(cells[0]) and not is_first
        is_unique_enough = unique_fraction == 1 or (unique_fraction > 0.8 and is_first)
        score = DISTINCT if is_unique_enough and not is_time else IF_SHARED
    elif table.schema.header is None:
        is_counter = is_first and len(numbers) > 4 and is_row_counter(numbers)
        score = ROW_NUMBERS if is_counter else IF_SHARED
    elif name_patterns.COUNTER_NAME.fullmatch(heading) and is_first and unique_fraction == 1:
        if heading.lower() in ("x", "no") and not _are_serial_numbers(numbers, table):
            return None
        return ROW_NUMBERS, True
    else:
        score = NUMBERED if is_first and _are_serial_numbers(numbers, table) else IF_SHARED
    has_sample_heading = name_patterns.SAMPLE_WORD.fullmatch(heading)
    if has_id_heading and (unique_fraction > 0.6 or has_sample_heading or is_first):
        if unique_fraction < 1:
            score = NAMED_REPEATING
        elif is_row_counter(numbers) and not is_zero_padded and not has_sample_heading:
            score = NUMBERED
        else:
            score = NAMED_SAMPLE if "sample" in heading.lower() else NAMED
    return score, unique_fraction == 1


def is_row_counter(numbers: np.ndarray) -> bool:
    """Return whether `numbers` is 0, 1, 2, … or 1, 2, 3, …

    Parameters
    ----------
    numbers : ndarray of shape (n_rows,)

    Returns
    -------
    bool
    """
    return len(numbers) > 0 and numbers[0] in (0, 1) and bool(np.all(np.diff(numbers) == 1))


def _are_serial_numbers(numbers: np.ndarray, table: RawTable) -> bool:
    """Return whether the integers `numbers` are assigned identifiers rather than measurements.

    Among n measurements that span R integer values, about n² / 2R pairs are equal. If many ties are
    expected and hardly any occur, the numbers were assigned. In a narrow table they are more likely
    a dose or a time.
    """
    tie_count = len(numbers) - len(np.unique(numbers))
    expected_tie_count = len(numbers) ** 2 / (2 * np.ptp(numbers) + 2) if len(numbers) else 0
    is_wide = table.grid.shape[1] > 3 or table.is_sheet
    return is_wide and (
        (expected_tie_count > 7 + 10 * tie_count and tie_count < 0.05 * len(numbers))
        or (len(numbers) > 4 and is_row_counter(numbers))
    )


def find_id_rows(table: RawTable, names_column: int | None) -> list[IdCandidate]:
    """Find the rows that could hold the sample ids: the header, and annotation rows next to it.

    Parameters
    ----------
    table : RawTable
    names_column : int or None
        The index of the column of row names, which is excluded from the ids.

    Returns
    -------
    list of IdCandidate
        The header comes first.
    """
    grid, schema = table.grid, table.schema
    if schema.header is None or (table.is_sheet and not schema.has_samples_in_columns):
        return []
    columns = np.flatnonzero(schema.columns <= DATA)
    columns = columns[columns != names_column]
    cells_by_row = {
        schema.header: grid.get_row(schema.header) if schema.ids is None else schema.ids
    }
    for row_index in np.flatnonzero(schema.rows == ANNOTATION)[:_MAX_CANDIDATE_LINES].tolist():
        cells = grid.get_row(row_index)
        if len(pd.unique(cells[columns])) == len(columns) > 2:
            cells_by_row[row_index] = cells
    return [
        IdCandidate(
            has_samples_in_columns=True,
            index=row_index,
            heading=grid.get_cell(row_index, names_column or 0),
            score=NAMED if row_index == schema.header else IF_SHARED,
            read_ids=cells[columns].copy,
        )
        for row_index, cells in cells_by_row.items()
    ]
