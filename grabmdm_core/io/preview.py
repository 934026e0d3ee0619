"""A preview of a table's raw cells and their roles, which is kept after the grid is released."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from grabmdm_core.io.grid import CellGrid
from grabmdm_core.io.table_schema import TableSchema

_LEADING_LINE_COUNT = 6
_MAX_ROLE_CHANGES = 20
_MAX_CELL_LENGTH = 40
_MAX_LISTED_LINES = 2000


@dataclass(frozen=True)
class TablePreview:
    """An excerpt of a table as stored in its file, with the role of each row and column.

    Attributes
    ----------
    cells : DataFrame of shape (n_preview_rows, n_preview_columns)
        Truncated cell texts, labelled by line and column number. It covers both ends of the table,
        and the rows and columns where the role changes.
    row_roles : ndarray of shape (n_preview_rows,)
    column_roles : ndarray of shape (n_preview_columns,)
    lines : DataFrame
        The number ("line"), first cells ("begins") and "role" of a larger selection of rows.
    columns : DataFrame
        The name ("column") and "role" of a larger selection of columns.
    """

    cells: pd.DataFrame
    row_roles: np.ndarray
    column_roles: np.ndarray
    lines: pd.DataFrame
    columns: pd.DataFrame

    @classmethod
    def from_grid(cls, grid: CellGrid, schema: TableSchema) -> "TablePreview":
        """Create the preview of a grid.

        Parameters
        ----------
        grid : CellGrid
        schema : TableSchema
            The roles of the grid's rows and columns.

        Returns
        -------
        TablePreview
        """
        rows, columns = (
            _select_preview_indices(roles, _LEADING_LINE_COUNT)
            for roles in (schema.rows, schema.columns)
        )
        cells = pd.DataFrame(
            grid.get_cells(rows[:, None], columns), rows + grid.first_line, columns + 1
        )
        listed_rows, listed_columns = (
            _select_preview_indices(roles, _MAX_LISTED_LINES // 2)
            for roles in (schema.rows, schema.columns)
        )
        leading_cells = grid.get_cells(listed_rows, slice(4))
        return cls(
            cells=cells.map(lambda cell: cell[:_MAX_CELL_LENGTH]),
            row_roles=schema.rows[rows],
            column_roles=schema.columns[columns],
            lines=pd.DataFrame(
                {
                    "line": listed_rows + grid.first_line,
                    "begins": ["  ".join(row)[: 2 * _MAX_CELL_LENGTH] for row in leading_cells],
                    "role": schema.rows[listed_rows],
                }
            ),
            columns=pd.DataFrame(
                {
                    "column": schema.get_column_names(grid)[listed_columns],
                    "role": schema.columns[listed_columns],
                }
            ),
        )


def _select_preview_indices(roles: np.ndarray, leading_count: int) -> np.ndarray:
    """Return the first `leading_count` indices, half as many last ones, and role boundaries."""
    role_changes = np.flatnonzero(np.diff(roles))[: max(_MAX_ROLE_CHANGES, leading_count)]
    end_indices = np.r_[:leading_count, len(roles) - leading_count // 2 : len(roles)]
    return np.unique(
        np.r_[end_indices, role_changes, role_changes + 1, role_changes + 2].clip(0, len(roles) - 1)
    )
