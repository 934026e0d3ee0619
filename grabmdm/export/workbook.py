"""Tables as an Excel workbook, within Excel's limits on rows, columns and cell length."""

import io
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import pandas as pd
from xlsxwriter.utility import xl_rowcol_to_cell

MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767  # in UTF-16 code units
_MAX_SHEET_NAME_LENGTH = 31
_TRUNCATION_MARKER = " [truncated: see the sheet 'notes']"


def encode_workbook(tables: Mapping[str, pd.DataFrame]) -> bytes:
    """Return an .xlsx file with one sheet for each table. Text is never written as a formula.

    A table that exceeds a sheet is split over sheets named ``name``, ``name (2)`` and so on, each
    with the header and the first column. Text that exceeds a cell is truncated and marked. A final
    sheet, ``notes``, lists every split and truncation; it is omitted if there is none.

    Parameters
    ----------
    tables : mapping of str to DataFrame
        The tables by sheet name. Their indices are not written.

    Returns
    -------
    bytes
        The content of the file.
    """
    buffer = io.BytesIO()
    notes: list[tuple[str, str]] = []
    with pd.ExcelWriter(buffer, engine="xlsxwriter") as writer:
        for table_name, table in tables.items():
            parts = list(_split_table(table))
            for part_number, (part, extent) in enumerate(parts, 1):
                suffix = f" ({part_number})" if part_number > 1 else ""
                sheet_name = table_name[: _MAX_SHEET_NAME_LENGTH - len(suffix)] + suffix
                if len(parts) > 1:
                    note = f"{table_name} is split over {len(parts)} sheets. This one has {extent}."
                    notes.append((sheet_name, note))
                sheet = writer.book.add_worksheet(sheet_name)
                sheet.add_write_handler(str, partial(_write_text, notes))
                part.to_excel(writer, sheet_name=sheet_name, index=False)
        if notes:
            notes_table = pd.DataFrame(notes, columns=["sheet", "note"])
            notes_table.to_excel(writer, sheet_name="notes", index=False)
    return buffer.getvalue()


def _split_table(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, str]]:
    """Yield the parts of `table` that each fit a sheet, with a description of their extent."""
    row_count, column_count = table.shape
    row_step, column_step = MAX_SHEET_ROWS - 1, MAX_SHEET_COLUMNS - 1
    for column_start in range(1, max(column_count, 2), column_step):
        column_stop = min(column_start + column_step, column_count)
        for row_start in range(0, max(row_count, 1), row_step):
            row_stop = min(row_start + row_step, row_count)
            extent = f"rows {row_start + 1:,} to {row_stop:,}"
            if column_count > MAX_SHEET_COLUMNS:
                extent += f" of column 1 and columns {column_start + 1:,} to {column_stop:,}"
            yield table.iloc[row_start:row_stop, [0, *range(column_start, column_stop)]], extent


def _write_text(
    notes: list[tuple[str, str]],
    sheet: Any,
    row_index: int,
    column_index: int,
    text: str,
    cell_format: Any = None,
) -> int | None:
    """Write `text` as a string cell, and append to `notes` if it is truncated.

    XlsxWriter's default handler, which returning None selects, treats ``=text`` and ``{=text}`` as
    formulas.
    """
    if not text:
        return None
    encoded = text.encode("utf-16-le")
    if len(encoded) > 2 * MAX_CELL_LENGTH:
        note = (
            f"The text in cell {xl_rowcol_to_cell(row_index, column_index)} has {len(text):,} "
            f"characters and is truncated to Excel's limit of {MAX_CELL_LENGTH:,}. The CSV export "
            "has the full text."
        )
        notes.append((sheet.get_name(), note))
        prefix = encoded[: 2 * (MAX_CELL_LENGTH - len(_TRUNCATION_MARKER))]
        text = prefix.decode("utf-16-le", errors="ignore") + _TRUNCATION_MARKER
    return sheet.write_string(row_index, column_index, text, cell_format)
