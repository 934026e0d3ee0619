"""Heuristic scores for the orientation of a table, from its row and column names alone."""

import re

import numpy as np
import pandas as pd

from grabmdm_core.io import name_patterns
from grabmdm_core.io.grid import WORD, match_names, subsample_evenly
from grabmdm_core.io.inference.id_candidates import IdCandidate, is_row_counter
from grabmdm_core.io.inference.raw_table import RawTable
from grabmdm_core.io.table_schema import ANNOTATION

_HEADING_SCORE = 4  # the heading of the row names is a word such as "sample" or "gene"
_KNOWN_PATTERN_SCORE = 3  # the names match a known pattern of sample or feature names
_NAME_STYLE_SCORE = 2  # the names are numbered like samples, or are symbols like genes
_LABEL_SCORE = 1.5  # a row or column is named like class labels
_GENERIC_ID_SCORE = 1  # the heading of the row names is a word such as "id"


def score_orientation(table: RawTable, id_column: IdCandidate, header: IdCandidate) -> float:
    """Score the evidence that the samples are in columns.

    Parameters
    ----------
    table : RawTable
    id_column : IdCandidate
        The column of row names.
    header : IdCandidate
        The row of column names.

    Returns
    -------
    float
        Positive for samples in columns, negative for samples in rows.
    """
    grid, schema = table.grid, table.schema
    row_names = grid.get_column(id_column.index, subsample_evenly(schema.body_rows, 200))
    score = _score_sample_names(subsample_evenly(header.ids.to_numpy(), 200), is_header=True)
    score -= _score_sample_names(row_names, is_header=False)
    if name_patterns.SAMPLE_WORD.fullmatch(id_column.heading):
        score -= _HEADING_SCORE + max(score, 0)  # Name style alone never overrides this heading.
    elif name_patterns.FEATURE_WORD.fullmatch(id_column.heading):
        score += _HEADING_SCORE
    elif name_patterns.ID_NAME.fullmatch(id_column.heading):
        score -= _GENERIC_ID_SCORE
    first_rows = np.append(np.flatnonzero(schema.rows == ANNOTATION), schema.body_rows[:2])
    first_row_names = grid.get_column(id_column.index, first_rows)
    text_headings = schema.get_headings(grid)[grid.kinds[schema.body_rows[-1]] == WORD]
    has_label_row = match_names(first_row_names, name_patterns.LABEL_NAME).any()
    has_label_column = match_names(text_headings, name_patterns.LABEL_NAME).any()
    return score + _LABEL_SCORE * (int(has_label_row) - int(has_label_column))


def _score_sample_names(names: np.ndarray, is_header: bool) -> float:
    """Score `names` as sample ids (positive) or feature names (negative).

    Samples are mostly numbered under a few stems, whereas each gene has a separate symbol.
    """

    def matches_majority(pattern: str | re.Pattern[str]) -> bool:
        return len(names) > 0 and match_names(names, pattern).mean() >= 0.7

    if matches_majority(r"\d{1,15}"):
        numbers = names[match_names(names, r"\d{1,15}")].astype(float)
        if is_header:
            return -_KNOWN_PATTERN_SCORE if is_row_counter(numbers) and numbers[0] == 0 else 0
        return _KNOWN_PATTERN_SCORE if np.ptp(numbers) < 100 * len(numbers) else 0
    if matches_majority(name_patterns.DATE_OR_TIME):
        return -_KNOWN_PATTERN_SCORE if is_header else _KNOWN_PATTERN_SCORE
    if matches_majority(name_patterns.SAMPLE_LIKE):
        return _KNOWN_PATTERN_SCORE
    if matches_majority(name_patterns.FEATURE_LIKE):
        return -_KNOWN_PATTERN_SCORE
    stems = pd.unique(np.array([re.sub(r"\d+", "", name) for name in names], object))
    are_numbered = match_names(names, r".*\d.*").sum() > len(names) / 4
    symbol_pattern = "[A-Z][A-Za-z-]{2,}" if are_numbered else "[A-Z][A-Z-]{2,}"
    if sum(bool(re.fullmatch(symbol_pattern, stem)) for stem in stems) >= max(8, 0.7 * len(stems)):
        return -_NAME_STYLE_SCORE
    if not (matches_majority(r".*\d.*") and len(stems) <= len(names) / 2):
        return 0
    # Programs number columns from 0, whereas people zero-pad sample numbers.
    if is_header and re.fullmatch(r"\D+0", names[0]):
        return 0
    if not is_header and match_names(names, r"\D+0\d+").any():
        return _NAME_STYLE_SCORE + 1
    return _NAME_STYLE_SCORE
