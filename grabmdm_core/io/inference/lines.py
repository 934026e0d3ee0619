"""Infer the format, header and body of a single table, and apply the user's role options."""

from dataclasses import replace

import numpy as np
import pandas as pd

from grabmdm_core.errors import InputError, format_count, format_list
from grabmdm_core.io.grid import EMPTY, MISSING, NUMBER, WORD, CellGrid, match_names
from grabmdm_core.io.inference.header import find_header
from grabmdm_core.io.known_features import KnownFeatures
from grabmdm_core.io.name_patterns import MAYBE_STATISTIC_NAME, STATISTIC_NAME
from grabmdm_core.io.options import COLUMN_ROLES, LINE_ROLES, TableOptions, parse_line_range
from grabmdm_core.io.schemas import long_table, registry
from grabmdm_core.io.table_schema import (
    ANNOTATION,
    DATA,
    FEATURE_NAME,
    IGNORED,
    NAMES,
    UNDECIDED,
    TableSchema,
)

_MAX_TRAILING_ROWS = 5000  # rows searched for summary statistics and repeated headers


def find_data_lines(
    name: str,
    grid: CellGrid,
    format_schema: TableSchema | None,
    options: TableOptions,
    features: KnownFeatures,
) -> TableSchema:
    """Find the header and the rows that hold data.

    Parameters
    ----------
    name : str
        The table name.
    grid : CellGrid
    format_schema : TableSchema or None
        The roles that the file format defines, if any.
    options : TableOptions
    features : KnownFeatures
        The fitted features, which identify the header of new samples.

    Returns
    -------
    TableSchema
        A partial schema: the orientation and most roles may still be undecided.

    Raises
    ------
    InputError
        If the table has no data rows, or `options.lines` sets several headers.
    """
    row_roles = _parse_line_roles(grid, options)
    has_explicit_header = NAMES in row_roles
    schema = format_schema if format_schema and format_schema.name else None
    is_plain = options.layout == "plain" or options.header != "auto" or has_explicit_header
    if schema is None and not is_plain:
        schema = registry.detect_vendor_schema(grid)
    if schema is None:
        header_row = (
            np.argmax(row_roles == NAMES) if has_explicit_header else features.find_header_row(grid)
        )
        if header_row is not None and (format_schema is None or has_explicit_header):
            schema = TableSchema.from_header(grid, int(header_row))
        else:
            schema = format_schema or _detect_header(grid, row_roles, options)
        schema = _ignore_non_data_rows(grid, schema)
    schema = schema.with_rows((schema.rows <= DATA) & _compute_blank_row_mask(grid), IGNORED)
    schema = replace(schema, rows=np.where(row_roles == UNDECIDED, schema.rows, row_roles))
    if not len(schema.body_rows) and not schema.is_sheet:
        problem = "is empty" if schema.header is None else "has a header but no rows of data"
        raise InputError(f"{grid.origin} {problem}.")
    if not schema.name and options.layout == "auto" and not _has_long_table_roles(options):
        schema = long_table.detect_long_schema(name, grid, schema) or schema
    return _apply_column_options(grid, schema, options)


def _parse_line_roles(grid: CellGrid, options: TableOptions) -> np.ndarray:
    """Return the role that `options.lines` gives to each row, or UNDECIDED."""
    row_roles = np.full(grid.shape[0], UNDECIDED, np.int8)
    for range_text, role in options.lines.items():
        line_range = parse_line_range(range_text)
        start = max(0, line_range.start - grid.first_line)
        stop = max(0, line_range.stop - grid.first_line)
        row_roles[start:stop] = LINE_ROLES[role]
    header_rows = np.flatnonzero(row_roles == NAMES)
    if len(header_rows) > 1:
        raise InputError(
            f"{grid.origin} can have only one header, but lines "
            f"{format_list(header_rows + grid.first_line)} have that role. Make the others "
            "annotations."
        )
    return row_roles


def _detect_header(grid: CellGrid, row_roles: np.ndarray, options: TableOptions) -> TableSchema:
    """Run `find_header` with the rows that the user skips or marks as annotations masked out."""
    if not np.any(is_skipped := np.isin(row_roles, (IGNORED, ANNOTATION))):
        return find_header(grid, options.header)
    kinds = np.where(is_skipped[:, None], EMPTY, grid.kinds)
    return find_header(replace(grid, kinds=kinds), options.header)


def _compute_blank_row_mask(grid: CellGrid) -> np.ndarray:
    return (grid.kinds == EMPTY).all(axis=1)


def _ignore_non_data_rows(grid: CellGrid, schema: TableSchema) -> TableSchema:
    """Ignore comments, separator lines, repeated headers, summary statistics and footnotes."""
    body_rows = schema.body_rows[~_compute_blank_row_mask(grid)[schema.body_rows]]
    if not len(body_rows):
        return schema
    has_numbers = (grid.kinds == NUMBER).any(axis=1)
    text_rows = body_rows[~has_numbers[body_rows]][-_MAX_TRAILING_ROWS:]
    first_cells = grid.get_column(0, text_rows)
    is_comment = match_names(first_cells, "(#|```).*") & (grid.kinds[text_rows, 0] == WORD)
    has_no_words = (grid.kinds[text_rows] != WORD).all(axis=1)
    is_separator = match_names(first_cells, "[-–—=]*") & has_no_words
    is_non_data = is_comment | is_separator
    if schema.header is not None:
        header_cells = grid.get_cells(schema.header, slice(9))
        is_non_data |= (grid.get_cells(text_rows, slice(9)) == header_cells).all(axis=1)
    leaves_rows = len(text_rows) < len(body_rows) or not is_non_data.all()
    skipped_rows = text_rows[is_non_data & leaves_rows]
    body_rows = np.setdiff1d(body_rows, skipped_rows, assume_unique=True)
    if has_numbers[body_rows].any():
        note_rows = _find_note_rows(grid, body_rows, has_numbers)
        summary_rows = _find_summary_rows(grid, body_rows[~np.isin(body_rows, note_rows)])
        skipped_rows = np.r_[skipped_rows, note_rows, summary_rows]
    schema = schema.with_rows(skipped_rows, IGNORED)
    if len(skipped_rows):
        line_list = format_list(np.sort(skipped_rows) + grid.first_line)
        schema = schema.add_note(
            f"{format_count(len(skipped_rows), 'line')} without data skipped ({line_list})"
        )
    return schema


def _find_note_rows(grid: CellGrid, body_rows: np.ndarray, has_numbers: np.ndarray) -> np.ndarray:
    """Find section headings and footnotes among the rows without numbers.

    These are a lone phrase where the ids are single words, or trailing rows after a blank row.
    """
    rows = body_rows[~has_numbers[body_rows]][-_MAX_TRAILING_ROWS:]
    has_one_cell = np.sum(~np.isin(grid.kinds[rows], (EMPTY, MISSING)), axis=1) == 1
    first_id = grid.get_cell(body_rows[np.argmax(has_numbers[body_rows])], 0)
    has_space = match_names(grid.get_column(0, rows), ".* .*")
    is_phrase = has_one_cell & has_space & (" " not in first_id)
    is_trailing = rows > np.flatnonzero(has_numbers)[-1]
    follows_blank_row = ~np.isin(rows - 1, body_rows[-len(rows) - 1 :])
    is_footnote = np.logical_or.accumulate(is_trailing & (follows_blank_row | is_phrase))
    return rows[is_phrase | is_footnote]


def _find_summary_rows(grid: CellGrid, body_rows: np.ndarray) -> np.ndarray:
    """Find rows named like a statistic (Total, Mean), where other rows have an id or a number.

    In a column of repeated class names, such as diets, such a word is one more class.
    """
    rows = body_rows[-_MAX_TRAILING_ROWS:]
    for column_index in np.flatnonzero((grid.kinds[rows] == WORD).any(axis=0))[:2]:
        names = grid.get_column(column_index, rows)
        is_statistic = match_names(names, STATISTIC_NAME)
        is_ambiguous = match_names(names, MAYBE_STATISTIC_NAME)
        is_other_word = ~is_statistic & ~is_ambiguous & (grid.kinds[rows, column_index] == WORD)
        are_classes = len(pd.unique(names[is_other_word])) < 0.8 * is_other_word.sum()
        is_first_word = not (grid.kinds[rows[is_statistic], :column_index] == WORD).any()
        if (
            is_statistic.any()
            and not is_statistic[0]
            and is_first_word
            and not (are_classes and is_statistic.sum() > 1)
        ):
            # An ambiguous name such as SD counts only in a run with an unambiguous one.
            run_ids = np.cumsum(~is_statistic & ~is_ambiguous)
            is_in_summary_run = np.isin(run_ids, run_ids[is_statistic])
            return rows[is_statistic | (is_ambiguous & is_in_summary_run & ~are_classes)]
    return rows[:0]


def _has_long_table_roles(options: TableOptions) -> bool:
    return "value" in options.roles.values() or "feature" in options.roles.values()


def _apply_column_options(
    grid: CellGrid, schema: TableSchema, options: TableOptions
) -> TableSchema:
    """Apply `options.orientation` and `options.roles` to `schema`."""
    if options.orientation != "auto":
        has_samples_in_columns = options.orientation == "columns"
        if schema.has_samples_in_columns not in (None, has_samples_in_columns):
            schema = replace(schema, ids=None, feature_names=None, annotations={})
        schema = replace(schema, has_samples_in_columns=has_samples_in_columns)
    if not options.roles:
        return schema
    column_indices = pd.Index(schema.get_column_names(grid)).get_indexer(list(options.roles))
    roles = np.array([COLUMN_ROLES[role] for role in options.roles.values()])
    for role in np.unique(roles[column_indices >= 0]):
        columns = column_indices[(column_indices >= 0) & (roles == role)]
        if role == NAMES and schema.has_samples_in_columns and columns[0] != schema.names_column:
            schema = replace(schema, feature_names=None)
        if role >= FEATURE_NAME:  # A long table has one column with each of these roles.
            schema = schema.with_columns(schema.columns == role, IGNORED)
        schema = schema.with_columns(columns[:1] if role == NAMES else columns, role)
    return replace(schema, has_samples_in_columns=False) if schema.is_long else schema
