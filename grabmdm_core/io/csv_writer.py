"""CSV serialisation that preserves text when a spreadsheet opens the file."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

_MAX_EXACT_INTEGER = 2**53
# The last alternative matches text that already looks escaped, which makes escaping reversible.
_NEEDS_ESCAPE = re.compile(r"\s*[=@]|[\t\r]|\s*[+-](?![\d.]*$)|'+[\s=@+-]")


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table as a CSV file that is safe to open in a spreadsheet.

    Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe, text with a
    line break is quoted, and columns of whole numbers have no decimal point. The encoding is UTF-8,
    with a byte-order mark unless the content is ASCII.

    Parameters
    ----------
    table : DataFrame
        The columns to write. The index is not written; call ``reset_index`` to include it.
    path : str or path-like
        The output file. An existing file is overwritten.
    """
    Path(path).write_bytes(encode_csv(table))


def encode_csv(table: pd.DataFrame) -> bytes:
    """Return the content of the file that `write_csv` writes.

    Parameters
    ----------
    table : DataFrame
        The columns to serialise, without the index.

    Returns
    -------
    bytes
        UTF-8. Non-ASCII content has a byte-order mark, without which Excel misreads it.
    """
    text = format_csv(table)
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def format_csv(table: pd.DataFrame) -> str:
    r"""Return a table as CSV text, escaped as `write_csv` describes.

    Parameters
    ----------
    table : DataFrame
        The columns to serialise, without the index.

    Returns
    -------
    str
        A header and one record for each row, each terminated by a line feed.

    Examples
    --------
    >>> format_csv(pd.DataFrame({"id": ["=1+1", "a\rb"], "dose": [1.0, None]}))
    'id,dose\n\'=1+1,1\n"a\rb",\n'
    """
    # Keyed by position, because column names may repeat.
    columns = {index: _prepare_column(column) for index, (_, column) in enumerate(table.items())}
    header = [_prepare_cell(name) for name in table.columns]
    # Python 3.11 quotes only the line-break characters in `lineterminator`. Write CRLF so that both
    # are quoted, then convert the terminators, which are in the segments outside quotation marks.
    text = pd.DataFrame(columns).to_csv(index=False, header=header, lineterminator="\r\n")
    segments = text.split('"')
    segments[::2] = [segment.replace("\r\n", "\n") for segment in segments[::2]]
    return '"'.join(segments)


def restore_integers(column: pd.Series) -> pd.Series:
    """Convert a float column of whole numbers to nullable integers.

    pandas stores an integer column as floats when it has a missing value.

    Parameters
    ----------
    column : Series
        A column of any dtype.

    Returns
    -------
    Series
        `column` as ``Int64`` if all its observed values are whole floats, otherwise unchanged.
    """
    if column.dtype.kind != "f":
        return column
    observed = column.dropna().to_numpy(float)
    if len(observed) and np.all(_is_exact_integer(observed)):
        return column.astype("Int64")
    return column


def _is_exact_integer(values: np.ndarray | float) -> np.ndarray:
    return (np.abs(values) <= _MAX_EXACT_INTEGER) & (np.trunc(values) == values)


def _prepare_column(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "fiub":
        return restore_integers(column).reset_index(drop=True)
    # Series.map would infer a float dtype from integers with a missing value.
    return pd.Series([_prepare_cell(cell) for cell in column], dtype=object)


def _prepare_cell(cell: object) -> object:
    if isinstance(cell, str) and _NEEDS_ESCAPE.match(cell):
        return f"'{cell}"
    if isinstance(cell, float) and _is_exact_integer(cell):
        return int(cell)
    return cell
