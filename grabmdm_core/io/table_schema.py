"""`TableSchema`: the role of every row and column of a cell grid."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from grabmdm_core.io.grid import CellGrid, make_unique_names

# Roles do not depend on the orientation: a DATA row is a sample or a feature, and the NAMES column
# holds ids or the features' names. The last three are the columns of a long table.
UNDECIDED, DATA, NAMES, ANNOTATION, IGNORED, FEATURE_NAME, VALUE, VIEW = range(8)


@dataclass(frozen=True)
class TableSchema:
    """The roles of a grid's rows and columns, and its orientation.

    The file format sets what it defines, then the user's options apply, and the rest is inferred.

    `ids`, `annotations` and `feature_names` replace cells whose text holds more than the id or
    name. The first two have an entry for every line (row or column) along the sample axis, whatever
    its role, and `feature_names` likewise along the feature axis.

    Attributes
    ----------
    rows : ndarray of shape (n_rows,)
        The role of each row.
    columns : ndarray of shape (n_columns,)
        The role of each column.
    name : str
        The name of the format, if one was recognised.
    has_samples_in_columns : bool or None
        None until the orientation is known.
    ids : ndarray or None
    feature_names : ndarray or None
    annotations : dict of int to dict of str to ndarray
        Annotations by name, under the index of the line that they were parsed from.
    zeros_are_missing : bool
        Whether the format writes 0 for "not detected".
    is_sheet : bool
        Whether the table is a sample sheet.
    is_one_sample : bool
        Whether the file holds one sample, whose id is the file's name.
    is_plate_map : bool
        Whether the cells are arranged like the wells of a plate.
    notes : tuple of str
    reasons : tuple of str
        The explanations of the inferred decisions.
    """

    rows: np.ndarray
    columns: np.ndarray
    name: str = ""
    has_samples_in_columns: bool | None = None
    ids: np.ndarray | None = None
    feature_names: np.ndarray | None = None
    annotations: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)
    zeros_are_missing: bool = False
    is_sheet: bool = False
    is_one_sample: bool = False
    is_plate_map: bool = False
    notes: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()

    @classmethod
    def from_header(
        cls, grid: CellGrid, header: int | None, name: str = "", **attributes: Any
    ) -> "TableSchema":
        """Create a schema that ignores the rows above the header, with other roles undecided.

        Parameters
        ----------
        grid : CellGrid
        header : int or None
            The index of the header row, or None if there is none.
        name : str, default=""
            The name of the format.
        **attributes
            Other fields of the schema.

        Returns
        -------
        TableSchema
        """
        rows, columns = (np.full(size, UNDECIDED, np.int8) for size in grid.shape)
        if header is not None:
            rows[:header], rows[header] = IGNORED, NAMES
        return cls(rows, columns, name, **attributes)

    @property
    def header(self) -> int | None:
        """The index of the `NAMES` row, or None."""
        return _find_first_index(self.rows == NAMES)

    @property
    def names_column(self) -> int | None:
        """The index of the `NAMES` column, or None."""
        return _find_first_index(self.columns == NAMES)

    @property
    def is_long(self) -> bool:
        """Whether the table is in long format, with a `VALUE` column."""
        return bool(np.any(self.columns == VALUE))

    @property
    def body_rows(self) -> np.ndarray:
        """The indices of the rows whose role is `DATA` or `UNDECIDED`."""
        return np.flatnonzero(self.rows <= DATA)

    def with_rows(self, indices: Any, role: int) -> "TableSchema":
        """Return a copy in which the rows at `indices` have `role`.

        Parameters
        ----------
        indices : int, slice or array-like
            Any NumPy index into `rows`.
        role : int
            Assigning `NAMES` resets the previous header to `UNDECIDED`.

        Returns
        -------
        TableSchema
        """
        return replace(self, rows=_assign_role(self.rows, indices, role))

    def with_columns(self, indices: Any, role: int) -> "TableSchema":
        """Return a copy in which the columns at `indices` have `role`.

        Parameters
        ----------
        indices : int, slice or array-like
            Any NumPy index into `columns`.
        role : int
            Assigning `NAMES` resets the previous names column to `UNDECIDED`.

        Returns
        -------
        TableSchema
        """
        return replace(self, columns=_assign_role(self.columns, indices, role))

    def add_note(self, note: str) -> "TableSchema":
        """Return a copy with `note` appended to `notes`.

        Parameters
        ----------
        note : str

        Returns
        -------
        TableSchema
        """
        return replace(self, notes=(*self.notes, note))

    def add_reason(self, reason: str) -> "TableSchema":
        """Return a copy with `reason` appended to `reasons`.

        Parameters
        ----------
        reason : str

        Returns
        -------
        TableSchema
        """
        return replace(self, reasons=(*self.reasons, reason))

    def transpose(self) -> "TableSchema":
        """Return a copy with `rows` and `columns` exchanged, and all other fields unchanged."""
        return replace(self, rows=self.columns, columns=self.rows)

    def get_headings(self, grid: CellGrid) -> np.ndarray:
        """Return the cells of the header row, or empty strings if there is no header.

        Parameters
        ----------
        grid : CellGrid

        Returns
        -------
        ndarray of str of shape (n_columns,)
        """
        if self.header is None:
            return np.full(grid.shape[1], "", object)
        headings = grid.get_row(self.header)
        headings[0] = headings[0].removeprefix("# ")  # as numpy.savetxt writes a header
        return headings

    def get_column_names(self, grid: CellGrid) -> np.ndarray:
        """Return the unique column names that options and messages use.

        Parameters
        ----------
        grid : CellGrid

        Returns
        -------
        ndarray of str of shape (n_columns,)
        """
        return make_unique_names(self.get_headings(grid), "column")


def _find_first_index(mask: np.ndarray) -> int | None:
    return int(np.argmax(mask)) if mask.any() else None


def _assign_role(roles: np.ndarray, indices: Any, role: int) -> np.ndarray:
    new_roles = roles.copy()
    new_roles[indices] = role
    if role == NAMES and np.any(new_roles[indices]):  # each axis has at most one NAMES line
        new_roles[roles == NAMES] = UNDECIDED
        new_roles[indices] = role
    return new_roles
