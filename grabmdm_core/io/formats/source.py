"""Data classes for an input file and its tables, which are decoded lazily."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from grabmdm_core.errors import InputError
from grabmdm_core.io.budget import MemoryBudget
from grabmdm_core.io.grid import CellGrid
from grabmdm_core.io.options import TableOptions
from grabmdm_core.io.table_schema import TableSchema


@dataclass(frozen=True)
class InputFile:
    """A file in memory.

    Attributes
    ----------
    name : str
        The file name, or the path of a member in its archive.
    content : bytes
    is_sheet : bool
        Whether the file was passed as a sample sheet.
    input_path : str
        Set by `open_files`: the input's name, followed by the member's in a zip archive.
    """

    name: str
    content: bytes
    is_sheet: bool = False
    input_path: str = ""

    @property
    def stem(self) -> str:
        """The file name without its directory and last extension."""
        return PurePosixPath(self.name).stem


@dataclass(frozen=True)
class DecodedTable:
    """The cells of a table, and what its file format specifies about them.

    Attributes
    ----------
    grid : CellGrid
    schema : TableSchema or None
        The roles of the rows and columns, if the format defines them.
    matrix : csr_array of shape (n_samples, n_features) or None
        A large sparse matrix, of which `grid` has only the first features.
    feature_names : ndarray of shape (n_features,) or None
        The names of all columns of `matrix`.
    encoding : str or None
        The character encoding of a text file.
    """

    grid: CellGrid
    schema: TableSchema | None = None
    matrix: Any = None
    feature_names: Any = None
    encoding: str | None = None


@dataclass(frozen=True)
class TableSource:
    """A table that is decoded only if it is enabled.

    Attributes
    ----------
    name : str
    origin : str
        The file, and the worksheet or variable, as named in messages.
    decode : callable
        `decode(options, budget)` returns the `DecodedTable`.
    size : int
        The bytes to reserve before decoding. A text file reserves its size in `decode` instead.
    disabled_reason : str or None
        Why the table is disabled unless the user enables it.
    bundle : str or None
        The file name, if the file is a collection of possibly unrelated variables (.npz, .mat).
    text : bytes or None
        The content of a text file.
    is_sheet : bool
        Whether the table was passed as a sample sheet.
    key : str
        Set by `TableLoader`; see `TableReadResult.key`.
    """

    name: str
    origin: str
    decode: Callable[[TableOptions, MemoryBudget], DecodedTable]
    size: int = 0
    disabled_reason: str | None = None
    bundle: str | None = None
    text: bytes | None = None
    is_sheet: bool = False
    key: str = ""


def make_failing_decoder(message: str) -> Callable[[TableOptions, MemoryBudget], DecodedTable]:
    """Make the `TableSource.decode` function of a table that cannot be read.

    Parameters
    ----------
    message : str

    Returns
    -------
    callable
        Raises `InputError(message)`.
    """

    def raise_error(options: TableOptions, budget: MemoryBudget) -> DecodedTable:
        raise InputError(message)

    return raise_error
