"""The mutable state of one table during schema inference."""

from dataclasses import dataclass

from grabmdm_core.io.formats.source import DecodedTable
from grabmdm_core.io.grid import CellGrid
from grabmdm_core.io.options import TableOptions
from grabmdm_core.io.table_schema import TableSchema


@dataclass(eq=False)
class RawTable:
    """A cell grid with the schema inferred so far.

    Attributes
    ----------
    name : str
    grid : CellGrid
    schema : TableSchema
        Replaced by each inference step.
    options : TableOptions
    is_sheet : bool
        Whether the table is a sample sheet.
    is_binary : bool
        Whether the file format is binary, in which case a blank row is a sample, not spacing.
    bundle : str or None
        The multi-variable file (such as .mat or .npz) of which this table is one variable.
    sparse_source : DecodedTable or None
        The complete sparse matrix, if `grid` holds only its first features.
    """

    name: str
    grid: CellGrid
    schema: TableSchema
    options: TableOptions
    is_sheet: bool = False
    is_binary: bool = False
    bundle: str | None = None
    sparse_source: DecodedTable | None = None

    def orient_samples_in_rows(self) -> tuple[CellGrid, TableSchema]:
        """Return the grid and the schema, transposed if the samples are in columns."""
        if self.schema.has_samples_in_columns:
            return self.grid.transpose(), self.schema.transpose()
        return self.grid, self.schema
