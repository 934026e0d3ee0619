"""Convert pandas DataFrames and Parquet files to cell grids."""

import io
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from grabmdm_core.io.budget import MemoryBudget
from grabmdm_core.io.formats.cells import GridBuilder, estimate_matrix_size
from grabmdm_core.io.formats.source import DecodedTable, InputFile, TableSource
from grabmdm_core.io.options import TableOptions
from grabmdm_core.io.table_schema import ANNOTATION, IGNORED, NAMES, TableSchema
from grabmdm_core.io.text_size import estimate_text_size


def decode_frame(origin: str, frame: pd.DataFrame, decimal: str, with_index: bool) -> DecodedTable:
    """Convert a DataFrame to a grid of the cells that `to_csv` would write.

    Parameters
    ----------
    origin : str
        The table's name in error messages.
    frame : DataFrame
    decimal : {"auto", ".", ","}
        The decimal mark of numbers that are stored as text.
    with_index : bool
        Whether the index becomes the first column.

    Returns
    -------
    DecodedTable
    """
    index, first_data_column = frame.index.to_flat_index(), int(with_index)
    builder = GridBuilder(origin, 1 + len(frame), first_data_column + frame.shape[1])
    has_header = with_index or not isinstance(frame.columns, pd.RangeIndex)
    if has_header:
        builder.write_cells(0, slice(first_data_column, None), frame.columns.to_flat_index())
    if with_index:
        builder.write_cells(0, slice(1), [index.name])
        builder.write_column(0, index)
    is_numeric = np.array([dtype.kind in "fiub" for dtype in frame.dtypes], bool)
    numbers = frame.iloc[:, is_numeric].to_numpy(float, na_value=np.nan)
    builder.numbers[1:, first_data_column + np.flatnonzero(is_numeric)] = numbers
    is_numeric[is_numeric] = ~(numbers[:1] > 2**53).any(axis=0)
    for column_index in np.flatnonzero(~is_numeric):
        builder.write_column(first_data_column + column_index, frame.iloc[:, column_index])
    grid = builder.build_grid(decimal)
    schema = TableSchema.from_header(grid, 0)
    is_categorical = [isinstance(dtype, pd.CategoricalDtype) for dtype in frame.dtypes]
    if not all(is_categorical):
        schema = schema.with_columns(first_data_column + np.flatnonzero(is_categorical), ANNOTATION)
    if with_index and index.dtype.kind not in "iu":  # an integer index may be row numbers, not ids
        schema = schema.with_columns(0, NAMES)
    return DecodedTable(grid, schema if has_header else schema.with_rows(0, IGNORED))


def build_frame_source(name: str, frame: pd.DataFrame, is_sheet: bool = False) -> TableSource:
    """Wrap a DataFrame, with its index, so that it is parsed like a file.

    Parameters
    ----------
    name : str
    frame : DataFrame
    is_sheet : bool, default=False
        Whether `frame` was passed as a sample sheet.

    Returns
    -------
    TableSource
    """

    def decode_table(options: TableOptions, budget: MemoryBudget) -> DecodedTable:
        return decode_frame(name, frame, options.decimal, with_index=True)

    return TableSource(name=name, origin=name, decode=decode_table, is_sheet=is_sheet)


def open_parquet(file: InputFile, budget: MemoryBudget) -> list[TableSource]:
    """Open a Parquet file, reading only its metadata.

    Parameters
    ----------
    file : InputFile
    budget : MemoryBudget
        Checked against the uncompressed size of the row groups.

    Returns
    -------
    list of TableSource
        One source.
    """
    metadata = ParquetFile(io.BytesIO(file.content)).metadata
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    budget.check_size(file.name, sum(group.total_byte_size for group in row_groups))
    size = estimate_matrix_size(file.name, (metadata.num_rows, metadata.num_columns))
    return [TableSource(file.stem, file.name, partial(_decode_parquet, file), size=size)]


def _decode_parquet(file: InputFile, options: TableOptions, budget: MemoryBudget) -> DecodedTable:
    """Measure text while it is dictionary-encoded, since a small file can repeat a long string."""
    schema = ParquetFile(io.BytesIO(file.content)).schema_arrow
    flat_columns = [field.name for field in schema if not pa.types.is_nested(field.type)]
    parquet = ParquetFile(io.BytesIO(file.content), read_dictionary=flat_columns)
    # Fixed-length values cannot be read as a dictionary, but the schema gives their length.
    fixed_length = sum(
        field.type.byte_width for field in schema if pa.types.is_fixed_size_binary(field.type)
    )
    budget.reserve_bytes(file.name, estimate_text_size(0, fixed_length * parquet.metadata.num_rows))
    table = parquet.read(flat_columns)
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            total_length = sum(
                pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
                for chunk in column.chunks
            )
            budget.reserve_bytes(file.name, estimate_text_size(len(column), total_length))
    expanded_table = table.cast(pa.schema(map(schema.field, flat_columns), schema.metadata))
    frame = expanded_table.to_pandas()
    has_index = not frame.index.equals(pd.RangeIndex(len(frame)))
    return decode_frame(file.name, frame, options.decimal, with_index=has_index)
