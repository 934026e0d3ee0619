"""Parse delimited text (CSV, TSV) into a cell grid with Arrow's CSV reader."""

import csv
import io
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from grabmdm_core.cache import memoize_stage
from grabmdm_core.errors import InputError
from grabmdm_core.io.formats.cells import build_grid
from grabmdm_core.io.formats.number_parsing import parse_cells
from grabmdm_core.io.grid import (
    AMBIGUOUS_NUMBER,
    BELOW_LIMIT,
    EMPTY,
    MAX_HEADER_ROWS,
    NUMBER,
    WORD,
    CellGrid,
    match_names,
)
from grabmdm_core.io.name_patterns import ID_NAME
from grabmdm_core.progress import map_parallel

_HEAD_BYTES = 2**20  # the prefix from which the column types of a long file are inferred
_MAX_TYPED_COLUMNS = 5000  # in wider files, the overhead per column outweighs the cost per cell


@memoize_stage
def parse_delimited_text(
    origin: str, content: bytes, delimiter: str, modal_width: int, max_width: int, decimal: str
) -> CellGrid:
    """Parse delimited text whose lines may differ in their number of cells.

    Parameters
    ----------
    origin : str
        The file's name in error messages.
    content : bytes
        UTF-8 text.
    delimiter : str
    modal_width : int
        The most frequent number of cells in a line.
    max_width : int
        The number of columns of the grid. Longer lines are truncated.
    decimal : {"auto", ".", ","}

    Returns
    -------
    CellGrid

    Raises
    ------
    InputError
        If a quotation mark is not closed.
    """
    head_end = content.find(b"\n", _HEAD_BYTES) + 1
    if (
        0 < 2 * head_end < len(content)
        and modal_width < _MAX_TYPED_COLUMNS
        and not content.count(b'"', 0, head_end) % 2
    ):
        head = _parse_as_text(
            origin, content[:head_end], delimiter, modal_width, max_width, decimal
        )
        if grid := _append_typed_tail(head, memoryview(content)[head_end:], delimiter, modal_width):
            return grid
    return _parse_as_text(origin, content, delimiter, modal_width, max_width, decimal)


def _read_arrow_table(
    content: Any, delimiter: str, types: list[pa.DataType], decimal: str, **parse_options: Any
) -> pa.Table:
    names = list(map(str, range(len(types))))
    return arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(
            column_names=names,
            # With threads, Arrow does not report the numbers of invalid rows.
            use_threads="invalid_row_handler" not in parse_options,
            # Each block has an overhead per column, so wide files get larger blocks.
            block_size=min(2**30, 2**20 + 10**4 * len(types)),
        ),
        arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False, **parse_options),
        arrow_csv.ConvertOptions(column_types=dict(zip(names, types)), decimal_point=decimal),
    )


def _parse_as_text(
    origin: str, content: bytes, delimiter: str, modal_width: int, max_width: int, decimal: str
) -> CellGrid:
    """Read every cell as a string, then parse the numbers.

    Arrow reads the rows of `modal_width` cells. Irregular rows, such as titles, are parsed with
    `csv` and inserted at their row indices.
    """
    irregular_rows: dict[int, list[str]] = {}

    def collect_irregular_row(row: arrow_csv.InvalidRow) -> str:
        reader = csv.reader(io.StringIO(row.text), delimiter=delimiter)
        irregular_rows[row.number - 1] = next(reader, [])
        return "skip"

    try:
        table = _read_arrow_table(
            content if content.endswith((b"\n", b"\r")) else content + b"\n",
            delimiter,
            types=[pa.large_string()] * modal_width,
            decimal=".",
            newlines_in_values=True,
            invalid_row_handler=collect_irregular_row,
        )
    except pa.ArrowInvalid:
        raise _make_unclosed_quote_error(origin) from None
    row_count = len(table) + len(irregular_rows)
    if b'"' in content and content.count(b'"') % 2 and row_count < content.count(b"\n"):
        raise _make_unclosed_quote_error(origin)

    # The order of `texts`: "", the regular cells column by column, then the irregular cells.
    text_indices = np.zeros((row_count, max_width), np.int32, "F")
    line_lengths = np.full(row_count, modal_width)
    is_regular = np.ones(row_count, bool)
    is_regular[list(irregular_rows)] = False
    regular_cell_count = len(table) * modal_width
    text_indices[is_regular, :modal_width] = (
        1 + np.arange(regular_cell_count, dtype=np.int32).reshape(modal_width, -1).T
    )
    irregular_cells: list[str] = []
    for row_index, cells in irregular_rows.items():
        while len(cells) > modal_width and not cells[-1].strip():
            cells.pop()
        line_lengths[row_index] = len(cells)
        truncated_cells = cells[:max_width]
        offset = 1 + regular_cell_count + len(irregular_cells)
        text_indices[row_index, : len(truncated_cells)] = offset + np.arange(len(truncated_cells))
        irregular_cells += truncated_cells
    chunks = [chunk for column in table.columns for chunk in column.chunks]
    empty_text = pa.array([""], pa.large_string())
    irregular_texts = pa.array(irregular_cells, pa.large_string())
    texts = pa.concat_arrays([empty_text, *chunks, irregular_texts])
    grid = replace(build_grid(origin, texts, text_indices, decimal), line_lengths=line_lengths)
    return _align_short_header(grid, line_lengths, modal_width)


def _append_typed_tail(
    head: CellGrid, tail: memoryview, delimiter: str, modal_width: int
) -> CellGrid | None:
    """Parse `tail` with the column types of `head`, which is twice as fast as parsing it as text.

    Return the grid of both, or None if `tail` does not fit those types.
    """
    lower_half = np.s_[head.shape[0] // 2 :, :modal_width]
    is_text = np.isin(head.kinds[lower_half], (WORD, AMBIGUOUS_NUMBER, BELOW_LIMIT)).sum(axis=0) > 0
    # Integers in the first two columns or the last may be ids, whose exact text must be preserved.
    is_integer = ~(np.nan_to_num(head.numbers[lower_half]) % 1).any(axis=0)
    edge_columns = [0, 1 % modal_width, -1]
    is_text[edge_columns] |= is_integer[edge_columns]
    top_cells = head.get_cells(slice(5), slice(modal_width))
    is_text |= match_names(top_cells.ravel(), ID_NAME).reshape(-1, modal_width).any(axis=0)
    types = [pa.large_string() if is_text_column else pa.float64() for is_text_column in is_text]
    try:
        table = _read_arrow_table(tail, delimiter, types, head.decimal or ".")
    except pa.ArrowInvalid:
        return None
    tail_start, shape = head.shape[0], (head.shape[0] + len(table), head.shape[1])
    numbers, kinds = np.empty(shape, order="F"), np.empty(shape, np.int8, "F")
    text_indices = np.zeros(shape, np.int32, "F")
    numbers[:tail_start] = head.numbers
    kinds[:tail_start] = head.kinds
    text_indices[:tail_start] = head.text_indices
    numbers[tail_start:, modal_width:] = np.nan
    kinds[tail_start:, modal_width:] = EMPTY
    texts = [head.texts]
    for column_index in np.flatnonzero(is_text).tolist():
        tail_cells = np.s_[tail_start:, column_index]
        text_indices[tail_cells] = sum(map(len, texts)) + np.arange(len(table))
        texts.append(table.column(column_index).combine_chunks())
        numbers[tail_cells], kinds[tail_cells] = parse_cells(texts[-1], head.decimal or ".")

    def copy_numeric_column(column_index: int) -> None:
        column = numbers[tail_start:, column_index]
        chunks = table.column(column_index).chunks
        np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in chunks], out=column)
        missing_mask = ~np.isfinite(column)
        kinds[tail_start:, column_index] = np.where(missing_mask, np.int8(EMPTY), np.int8(NUMBER))
        column[missing_mask] = np.nan

    map_parallel(copy_numeric_column, np.flatnonzero(~is_text).tolist(), "Reading the numbers")
    # Resolving thousands separators needs entire columns, so it is left to `_parse_as_text`.
    if (kinds[:, is_text] == AMBIGUOUS_NUMBER).any():
        return None
    assert head.line_lengths is not None
    line_lengths = np.append(head.line_lengths, np.full(len(table), modal_width))
    return replace(
        head,
        numbers=numbers,
        kinds=kinds,
        texts=pa.concat_arrays(texts),
        text_indices=text_indices,
        line_lengths=line_lengths,
    )


def _make_unclosed_quote_error(origin: str) -> InputError:
    return InputError(f"{origin} has a quotation mark that is never closed. Close or remove it.")


def _align_short_header(grid: CellGrid, line_lengths: np.ndarray, modal_width: int) -> CellGrid:
    """Shift a header that is one cell short to the right, in place.

    R's `write.table` writes no heading for the column of row names.
    """
    nonempty_rows = np.flatnonzero((grid.kinds[:MAX_HEADER_ROWS] != EMPTY).any(axis=1))
    wide_rows = nonempty_rows[line_lengths[nonempty_rows] >= modal_width - 1]
    if len(wide_rows) < 2:
        return grid
    header_row = wide_rows[0]
    if list(line_lengths[header_row : header_row + 2]) != [modal_width - 1, modal_width]:
        return grid
    last_column_kinds = grid.kinds[wide_rows[1:], modal_width - 1]
    first_cell, cell_below = grid.get_column(0, slice(header_row, header_row + 2))
    is_title = (
        first_cell.startswith(("#", "!"))
        or ID_NAME.fullmatch(cell_below)
        or wide_rows[1] > header_row + 1
    )
    if (last_column_kinds != EMPTY).any() and not is_title:
        for array in (grid.numbers, grid.kinds, grid.text_indices):
            array[header_row, :modal_width] = np.roll(array[header_row, :modal_width], 1)
        line_lengths[header_row] = modal_width
    return grid
