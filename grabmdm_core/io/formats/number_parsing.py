"""Parse numbers in text: decimal commas, thousands separators, percentages and missing values."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grabmdm_core.io.grid import (
    AMBIGUOUS_NUMBER,
    BELOW_LIMIT,
    EMPTY,
    MISSING,
    NUMBER,
    SPACES,
    WORD,
    match_names,
)
from grabmdm_core.io.name_patterns import BELOW_LIMIT_WORD, MISSING_VALUE_WORD
from grabmdm_core.progress import map_parallel

_CELLS_PER_BLOCK = 500_000
_PLAIN_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_CANDIDATE_NUMBER = r"[^\pL:/|;_]*\pN[^\pL:/|;_]*(e[+-]?[0-9]+)?%?"
# 1,234 may mean 1234 or 1.234.
_AMBIGUOUS_SEPARATOR = r"^[+−(-]?[1-9][0-9]{0,2}[.,][0-9]{3}[)%-]?$"


def _compile_number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    integer_part = rf"(?:[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+|\d+)"
    return re.compile(
        rf"[+-]?(?:{integer_part}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?", re.ASCII
    )


_NUMBER_PATTERNS = {
    ".": _compile_number_pattern(decimal=".", thousands=","),
    ",": _compile_number_pattern(decimal=",", thousands="."),
}


def read_number(cell: str, decimal: str) -> float | None:
    """Parse one cell as a number.

    Thousands separators, a leading ">" and a trailing "%" are dropped. Parentheses or a trailing
    minus sign denote a negative number.

    Parameters
    ----------
    cell : str
    decimal : {".", ","}

    Returns
    -------
    float or None
        None if `cell` is not a number with this decimal mark.

    Examples
    --------
    >>> read_number("1.234,5", ","), read_number("(3)", "."), read_number("1,5", ".")
    (1234.5, -3.0, None)
    """
    pattern = _NUMBER_PATTERNS[decimal]
    if not pattern.fullmatch(cell):
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
        cell = cell.removesuffix("%").removeprefix(">").strip()
        cell = re.sub(r"^\((.+)\)$|^(.+)-$", lambda match: "-" + (match[1] or match[2]), cell)
        if not pattern.fullmatch(cell):
            return None
    digits = re.sub(r"[. '’]" if decimal == "," else r"[, '’]", "", cell)
    return float(digits.replace(",", "."))


def is_word(cell: str) -> bool:
    """Check whether a cell is non-numeric text.

    Parameters
    ----------
    cell : str

    Returns
    -------
    bool
        False for a number with either decimal mark, and for a missing or below-limit marker.
    """
    return all(read_number(cell, decimal) is None for decimal in ".,") and not (
        MISSING_VALUE_WORD.fullmatch(cell) or BELOW_LIMIT_WORD.fullmatch(cell)
    )


def detect_decimal_mark(texts: pa.Array) -> str | None:
    """Return the decimal mark with which more of a random sample of cells parse as numbers.

    Parameters
    ----------
    texts : pyarrow.Array of shape (n_cells,)

    Returns
    -------
    {".", ","} or None
        None for a tie.
    """
    indices = np.random.default_rng(0).choice(len(texts), min(len(texts), 5000), replace=False)
    cells = pc.utf8_trim(texts.take(indices), SPACES)
    has_separator = pc.match_substring_regex(cells, "[0-9][.,]|[.,][0-9]")
    candidates = cells.filter(has_separator)[:300].to_pylist()
    point_count, comma_count = (
        sum(read_number(cell, decimal) is not None for cell in candidates) for decimal in ".,"
    )
    if point_count == comma_count:
        return None
    return "." if point_count > comma_count else ","


def parse_cells(texts: pa.Array, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """Parse the value and the kind of each cell.

    Parameters
    ----------
    texts : pyarrow.Array of shape (n_cells,)
    decimal : {".", ","}

    Returns
    -------
    values : ndarray of shape (n_cells,)
        NaN where a cell is not a number.
    kinds : ndarray of shape (n_cells,), dtype int8
        The cell kinds of `grid`. A cell is `AMBIGUOUS_NUMBER` if its only separator could be
        either mark, as in 1,234, or if it is a number only with the other decimal mark.
    """
    values, kinds = np.full(len(texts), np.nan), np.full(len(texts), NUMBER, np.int8)

    def parse_block(start: int) -> None:
        block = slice(start, start + _CELLS_PER_BLOCK)
        values[block] = _parse_plain_numbers(texts[block], decimal)
        unparsed_indices = np.flatnonzero(~np.isfinite(values[block]))
        values[start + unparsed_indices], kinds[start + unparsed_indices] = _parse_remaining_cells(
            texts[block].take(unparsed_indices), decimal
        )

    map_parallel(parse_block, range(0, len(texts), _CELLS_PER_BLOCK), "Reading the numbers")
    return values, kinds


def _parse_plain_numbers(texts: pa.Array, decimal: str) -> np.ndarray:
    """Cast the cells in standard floating-point notation with Arrow. All others become NaN."""
    if decimal == ",":
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "_"), ",", ".")
    # Trimming finds the numbers several times faster than a regex, but also accepts dates, for
    # which the cast fails.
    trimmed_lengths = pc.binary_length(pc.ascii_ltrim(texts, "0123456789.+-eE "))
    is_plain = pc.and_(pc.equal(trimmed_lengths, 0), pc.greater(pc.binary_length(texts), 0))
    try:
        numbers = pc.if_else(is_plain, texts, None).cast(pa.float64())
    except pa.ArrowInvalid:
        texts = pc.ascii_trim(texts, " ")
        is_plain = pc.match_substring_regex(texts, _PLAIN_NUMBER)
        numbers = pc.if_else(is_plain, texts, None).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def _parse_remaining_cells(texts: pa.Array, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and kinds of cells that are not plain numbers, once per unique text."""
    values, kinds = np.full(len(texts), np.nan), np.full(len(texts), WORD, np.int8)
    is_id = pc.match_substring_regex(texts, "^[A-Za-z].*[0-9]").to_numpy(zero_copy_only=False)
    encoded = pc.utf8_trim(texts.filter(~is_id), SPACES).dictionary_encode()
    unique_cells = encoded.dictionary.to_numpy(zero_copy_only=False)
    unique_values = np.full(len(unique_cells), np.nan)
    unique_kinds = np.full(len(unique_cells), WORD, np.int8)
    unique_kinds[match_names(unique_cells, BELOW_LIMIT_WORD)] = BELOW_LIMIT
    unique_kinds[match_names(unique_cells, MISSING_VALUE_WORD)] = MISSING
    unique_kinds[unique_cells == ""] = EMPTY
    is_candidate = match_names(unique_cells, _CANDIDATE_NUMBER) & (unique_kinds == WORD)
    for index in np.flatnonzero(is_candidate):
        unique_values[index], unique_kinds[index] = _parse_cell(unique_cells[index], decimal)
    codes = encoded.indices.to_numpy()
    values[~is_id], kinds[~is_id] = unique_values[codes], unique_kinds[codes]
    return values, kinds


def _parse_cell(cell: str, decimal: str) -> tuple[float, int]:
    """Return the value and the kind of one cell."""
    if (value := read_number(cell, decimal)) is None:
        return np.nan, WORD if is_word(cell) else AMBIGUOUS_NUMBER
    if np.isinf(value):
        return np.nan, MISSING
    if decimal not in cell and re.match(_AMBIGUOUS_SEPARATOR, cell):
        return value, AMBIGUOUS_NUMBER
    return value, NUMBER


def resolve_thousands_separators(
    numbers: np.ndarray,
    kinds: np.ndarray,
    texts: pa.Array,
    decimal: str | None,
    is_decimal_explicit: bool,
) -> None:
    """Decide for each column whether the separator in cells such as 1,234 groups thousands.

    It does if the column's unambiguous non-zero numbers are all integers or have a median
    magnitude of at least 1000, or if there are none and the table has a cell such as 1,234.5.
    Next to 0.996 and 2.584, the cell is more likely a typo: it stays `AMBIGUOUS_NUMBER`, and its
    value becomes NaN.

    Parameters
    ----------
    numbers, kinds : ndarray of shape (n_rows, n_columns)
        Modified in place.
    texts : pyarrow.Array of shape (n_texts,)
        The text of all cells.
    decimal : {".", ","} or None
    is_decimal_explicit : bool
        Whether the user set `decimal`. If so, the other separator always groups thousands.
    """
    ambiguous_columns = np.flatnonzero((kinds == AMBIGUOUS_NUMBER).any(axis=0))
    if not len(ambiguous_columns):
        return
    grouping = r"[0-9]\.[0-9]{3}[.,][0-9]" if decimal == "," else r"[0-9],[0-9]{3}[.,][0-9]"
    has_grouped_cell = pc.any(pc.match_substring_regex(texts, grouping)).as_py()
    for column in ambiguous_columns:
        is_ambiguous = (kinds[:, column] == AMBIGUOUS_NUMBER) & ~np.isnan(numbers[:, column])
        is_reference = (kinds[:, column] == NUMBER) & (numbers[:, column] != 0)
        magnitudes = np.abs(numbers[is_reference, column])
        if len(magnitudes):
            is_grouped = not (magnitudes % 1).any() or np.median(magnitudes) >= 1000
        else:
            is_grouped = has_grouped_cell
        if is_decimal_explicit or is_grouped:
            kinds[is_ambiguous, column] = NUMBER
        else:
            numbers[is_ambiguous, column] = np.nan
