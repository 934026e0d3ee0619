"""Open delimited text (CSV, TSV): detect its encoding and delimiter, and check its size."""

import re
from collections import Counter
from functools import partial
from pathlib import PurePosixPath

import numpy as np
from bs4 import UnicodeDammit

from grabmdm_core.errors import InputError
from grabmdm_core.io.budget import BYTES_PER_VALUE, MemoryBudget, check_dimension
from grabmdm_core.io.formats.delimited_parser import parse_delimited_text
from grabmdm_core.io.formats.number_parsing import is_word
from grabmdm_core.io.formats.source import DecodedTable, InputFile, TableSource
from grabmdm_core.io.grid import MAX_HEADER_ROWS, normalize_text
from grabmdm_core.io.options import TableOptions
from grabmdm_core.io.text_size import estimate_text_size

EXTENSIONS = (".csv", ".tsv", ".txt", ".tab", ".dat", ".data", ".gct", ".counts")
_HEAD_CHARACTERS = 1_000_000
_WHITESPACE_DELIMITER = " "  # denotes any run of spaces and tabs


def open_text(file: InputFile, budget: MemoryBudget) -> list[TableSource]:
    """Open a delimited text file without parsing it.

    Parameters
    ----------
    file : InputFile
    budget : MemoryBudget
        Unused. The budget is charged when the table is decoded.

    Returns
    -------
    list of TableSource
        One source.
    """
    path = PurePosixPath(file.name)
    name = path.stem if path.suffix.lower() in EXTENSIONS else path.name
    return [TableSource(name, file.name, partial(_decode_text, file), text=file.content)]


def _decode_text(file: InputFile, options: TableOptions, budget: MemoryBudget) -> DecodedTable:
    encodings = ["utf-8", "windows-1252"] if options.encoding == "auto" else [options.encoding]
    decoded = UnicodeDammit(file.content, user_encodings=encodings)
    text = normalize_text(decoded.unicode_markup or "")
    if "\0" in text:
        raise InputError(
            f"{file.name} is not a text table. Save it as CSV or Excel, or name its encoding."
        )
    head_lines = _read_head_lines(text)
    if not head_lines:
        raise InputError(f"{file.name} is empty. Save or export it again.")
    delimiter = _detect_delimiter(head_lines) if options.delimiter == "auto" else options.delimiter
    widths = [_count_cells(line, delimiter) for line in head_lines]
    max_width = max(widths)
    check_dimension(file.name, max_width - 1, "columns")
    line_count = 1 + (text.count("\n") or text.count("\r"))
    word_count = int(line_count * _count_words_per_line(head_lines, delimiter))
    budget.check_size(f"The text in {file.name}", estimate_text_size(word_count, 0))
    budget.reserve_bytes(file.name, BYTES_PER_VALUE * line_count * max_width)
    if delimiter == _WHITESPACE_DELIMITER:
        text = re.sub(r"(?m)^ | (?=\r|$)", "", re.sub(r"[ \t]{2,}|\t", " ", text))
    modal_width = _compute_mode(widths[len(widths) // 2 :])
    is_unchanged = (
        text.isascii() and len(text) == len(file.content) and delimiter != _WHITESPACE_DELIMITER
    )
    content = file.content if is_unchanged else text.encode()
    grid = parse_delimited_text(
        file.name, content, delimiter, modal_width, max_width, options.decimal
    )
    return DecodedTable(grid, encoding=decoded.original_encoding)


def _read_head_lines(text: str) -> list[str]:
    """Return the first lines that contain more than delimiters and whitespace."""
    lines: list[str] = []
    for match in re.finditer(r"[^\r\n]+", text):
        if match[0].strip(" \t,;|`"):
            lines.append(match[0])
        if len(lines) == MAX_HEADER_ROWS or (len(lines) >= 8 and match.end() > _HEAD_CHARACTERS):
            break
    return lines


def _count_words_per_line(head_lines: list[str], delimiter: str) -> float:
    """Estimate the number of non-numeric cells per line from the last of `head_lines`."""
    separator = None if delimiter == _WHITESPACE_DELIMITER else delimiter
    cells = _mask_quoted_text(head_lines[-1]).split(separator)
    sampled_cells = cells[1 :: max(1, len(cells) // 200)] or cells
    return len(cells) * float(np.mean([is_word(cell.strip()[:100]) for cell in sampled_cells]))


def _compute_mode(values: list[int]) -> int:
    """Return the most frequent value, and the largest one in a tie."""
    return max(Counter(values).items(), key=lambda item: item[::-1])[0]


def _mask_quoted_text(line: str) -> str:
    return re.sub(r'"[^"]*"', "x", line)


def _count_cells(line: str, delimiter: str) -> int:
    line = _mask_quoted_text(line)
    return len(line.split()) if delimiter == _WHITESPACE_DELIMITER else line.count(delimiter) + 1


def _detect_delimiter(head_lines: list[str]) -> str:
    """Return the delimiter that gives rows of equal width and the most numeric cells.

    General-purpose sniffers fail on title lines and decimal commas.
    """
    lines = [_mask_quoted_text(line) for line in head_lines[-12:]]

    def score_delimiter(delimiter: str) -> float:
        separator = None if delimiter == _WHITESPACE_DELIMITER else delimiter
        rows = [line.split(separator, 40)[:40] for line in lines]
        widths = [len(row) for row in rows]
        modal_width = _compute_mode(widths)
        cells = [cell.strip()[:100] for row in rows if len(row) == modal_width for cell in row]
        words = [cell for cell in cells if is_word(cell)]
        numeric_fraction = 1 - len(words) / max(len(cells), 1)
        if delimiter == _WHITESPACE_DELIMITER and (
            any(re.search("[,;|]", word) for word in words)
            or (not numeric_fraction and widths[0] != modal_width)
        ):
            return 0
        if modal_width < 2:
            return 0
        return widths.count(modal_width) / len(rows) * (0.5 + numeric_fraction)

    # Tabs do not occur inside cells, whereas cells often contain lists with commas or bars.
    if np.mean([bool(re.search(r"[^,;]\t", line.strip())) for line in lines]) > 2 / 3:
        return "\t"
    return max([",", "\t", ";", "|", _WHITESPACE_DELIMITER], key=score_delimiter)
