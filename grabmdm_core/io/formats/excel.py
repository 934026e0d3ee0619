"""Read Excel workbooks (.xlsx, .xlsm, .xls) with calamine. Each worksheet is one table."""

import io
import re
import zipfile
from collections import Counter
from functools import partial
from string import ascii_uppercase
from typing import Any

import numpy as np
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from grabmdm_core.cache import memoize_stage
from grabmdm_core.io.budget import MemoryBudget
from grabmdm_core.io.formats.archives import open_zip_archive
from grabmdm_core.io.formats.cells import GridBuilder
from grabmdm_core.io.formats.source import DecodedTable, InputFile, TableSource
from grabmdm_core.io.grid import CellGrid
from grabmdm_core.io.name_patterns import COMMENT_SHEET_NAME
from grabmdm_core.io.options import TableOptions
from grabmdm_core.io.text_size import estimate_cells_size, estimate_text_size

_BYTES_PER_CELL = 64  # in calamine and then in Python's lists
_NONEMPTY_CELL_REFERENCE = re.compile(rb' r="([A-Z]+\d+)"[^>/]*>\s*<[^/]')
_SHARED_STRING = re.compile(rb"<(?:\w+:)?si\b")
_SHARED_STRING_INDEX = re.compile(rb"""t=["']s["'][^<>]*>\s*<(?:\w+:)?v\b[^<>]*>\s*(\d+)""")


def open_excel(file: InputFile, budget: MemoryBudget) -> list[TableSource]:
    """List the worksheets of a workbook.

    If there are several, empty ones are omitted, and hidden and comment sheets are disabled.

    Parameters
    ----------
    file : InputFile
    budget : MemoryBudget
        Charged with the cell range of each worksheet of a zip-based workbook.

    Returns
    -------
    list of TableSource
    """
    if zipfile.is_zipfile(io.BytesIO(file.content)):
        open_zip_archive(file, budget)
        for last_cell, cell_count in _measure_sheet_extents(file.content):
            budget.reserve_bytes(
                f"{file.name}, whose values reach to cell {last_cell},",
                _BYTES_PER_CELL * cell_count,
            )
        shared_text_size = estimate_text_size(0, _measure_shared_text(file.content))
        budget.check_size(f"The text in the cells of {file.name}", shared_text_size)
    sheets = _list_sheets(file.content)
    has_several_sheets = len(sheets) > 1
    sources = []
    for sheet_name, is_visible in sheets:
        origin = f"sheet {sheet_name} of {file.name}"
        reason = _get_disabled_reason(sheet_name, is_visible) if has_several_sheets else None
        sources.append(
            TableSource(
                name=sheet_name.strip() if has_several_sheets else file.stem,
                origin=origin,
                decode=partial(_decode_sheet, origin, file.content, sheet_name),
                disabled_reason=reason,
            )
        )
    return sources


def _get_disabled_reason(sheet_name: str, is_visible: bool) -> str | None:
    if not is_visible:
        return "it is hidden in the workbook"
    if COMMENT_SHEET_NAME.fullmatch(sheet_name.strip()):
        return "its name says that it holds remarks"
    return None


@memoize_stage
def _measure_sheet_extents(content: bytes) -> list[tuple[str, int]]:
    """Return the last cell reference and the cell count of each worksheet's range of values.

    Calamine allocates that range densely. The declared dimension also includes empty cells.
    """
    archive, extents = zipfile.ZipFile(io.BytesIO(content)), []
    for member in archive.namelist():
        if member.endswith(".xml") and (
            references := b" ".join(_NONEMPTY_CELL_REFERENCE.findall(archive.read(member)))
        ):
            column_labels = set(references.translate(None, b"0123456789").split())
            last_column = max(column_labels, key=lambda label: (len(label), label))
            row_labels = set(references.translate(None, ascii_uppercase.encode()).split())
            row_count = max(map(int, row_labels))
            column_count = sum(
                (letter - 64) * 26**exponent for exponent, letter in enumerate(last_column[::-1])
            )
            extents.append((f"{last_column.decode()}{row_count}", column_count * row_count))
    return extents


@memoize_stage
def _measure_shared_text(content: bytes) -> int:
    """Return the total length of the shared strings, each counted once per cell that uses it."""
    archive, lengths, use_counts = zipfile.ZipFile(io.BytesIO(content)), [], Counter[bytes]()
    for member in archive.namelist():
        if member.lower().endswith("sharedstrings.xml"):
            # An upper bound: the markup of an entry is included.
            lengths = list(map(len, _SHARED_STRING.split(archive.read(member))[1:]))
        elif member.endswith(".xml"):
            use_counts.update(_SHARED_STRING_INDEX.findall(archive.read(member)))
    return sum(
        lengths[int(index)] * count
        for index, count in use_counts.items()
        if int(index) < len(lengths)
    )


@memoize_stage
def _list_sheets(content: bytes) -> list[tuple[str, bool]]:
    """Return (name, is_visible) for each non-empty worksheet, or for the only worksheet."""
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    return [
        (sheet.name, sheet.visible == SheetVisibleEnum.Visible)
        for sheet in workbook.sheets_metadata
        if len(workbook.sheet_names) == 1
        or workbook.get_sheet_by_name(sheet.name, load_merged_cells=False).height
    ]


def _decode_sheet(
    origin: str, content: bytes, sheet_name: str, options: TableOptions, budget: MemoryBudget
) -> DecodedTable:
    grid = _read_sheet_grid(origin, content, sheet_name, options.decimal)
    budget.reserve_bytes(origin, estimate_text_size(0, grid.texts.nbytes))
    return DecodedTable(grid)


@memoize_stage
def _read_sheet_grid(origin: str, content: bytes, sheet_name: str, decimal: str) -> CellGrid:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=True)
    cells = np.array(sheet.to_python(skip_empty_area=False) or [[""]], object)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        merged_cells = cells[top : bottom + 1, left : right + 1]
        merged_cells[:] = merged_cells[:1, :1]
    builder = GridBuilder(origin, *cells.shape)
    is_number = np.frompyfunc(_is_number, 1, 1)(cells).astype(bool)
    builder.numbers[is_number] = cells[is_number]
    rows, columns = np.nonzero(~is_number & (cells != ""))
    # A merged range repeats its text. A memoized stage has no access to the shared budget, so the
    # size is only checked here, and `_decode_sheet` charges it.
    MemoryBudget().check_size(f"The text in {origin}", estimate_cells_size(cells[rows, columns]))
    builder.write_cells(
        rows, columns, [" ".join(str(cell).split()) for cell in cells[rows, columns]]
    )
    return builder.build_grid(decimal)


def _is_number(cell: Any) -> bool:
    return type(cell) in (int, float)
