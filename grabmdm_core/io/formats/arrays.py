"""Read NumPy files (.npy, .npz), and convert named NumPy or MATLAB variables to tables."""

import io
import math
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from grabmdm_core.errors import InputError
from grabmdm_core.io.budget import BYTES_PER_VALUE, MemoryBudget
from grabmdm_core.io.formats.archives import open_zip_archive
from grabmdm_core.io.formats.cells import (
    GridBuilder,
    build_matrix_table,
    estimate_matrix_size,
    write_matrix,
)
from grabmdm_core.io.formats.source import (
    DecodedTable,
    InputFile,
    TableSource,
    make_failing_decoder,
)
from grabmdm_core.io.name_patterns import FEATURE_WORD, ID_NAME
from grabmdm_core.io.options import TableOptions
from grabmdm_core.io.table_schema import NAMES, TableSchema
from grabmdm_core.io.text_size import estimate_text_size
from grabmdm_core.numerics.sparse_rows import is_large_sparse

_ID_VECTOR_NAME = re.compile(rf"{ID_NAME.pattern}|(.*[ _.-])?ids|(row|obs)_?names", re.IGNORECASE)
_FEATURE_VECTOR_NAME = re.compile(
    rf"{FEATURE_WORD.pattern}|(var|col)_?names|columns", re.IGNORECASE
)


@dataclass(frozen=True)
class Variable:
    """A named array of a NumPy or MATLAB file.

    Attributes
    ----------
    struct_name : str
        The struct that the variable is a field of, or "".
    name : str
    value : ndarray, sparse matrix or None
        None for a type that only MATLAB can read.
    ids : ndarray of shape (n_samples,) or None
    feature_names : ndarray of shape (n_features,) or None
    """

    struct_name: str
    name: str
    value: Any
    ids: Any = None
    feature_names: Any = None

    @property
    def is_vector(self) -> bool:
        """Whether at most one dimension of `value` is longer than 1."""
        return self.value is not None and max(self.value.shape) == np.prod(self.value.shape)


def open_npy(file: InputFile, budget: MemoryBudget) -> list[TableSource]:
    """Load the array of a .npy file.

    Parameters
    ----------
    file : InputFile
    budget : MemoryBudget
        Charged with the file's size.

    Returns
    -------
    list of TableSource
        One source.
    """
    budget.reserve_bytes(file.name, len(file.content))
    values = np.load(io.BytesIO(file.content), allow_pickle=False)
    variable = Variable(struct_name="", name="", value=values)
    return [_build_source(file.stem, file.name, variable, bundle=None)]


def open_npz(file: InputFile, budget: MemoryBudget) -> list[TableSource]:
    """Load every array of a .npz file, or the matrix that `scipy.sparse.save_npz` wrote.

    Parameters
    ----------
    file : InputFile
    budget : MemoryBudget
        Charged with the uncompressed size: the arrays stay in memory while other files are read.

    Returns
    -------
    list of TableSource
    """
    archive = open_zip_archive(file, budget)
    unpacked_size = sum(member.file_size for member in archive.infolist())
    if {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
        budget.reserve_bytes(file.name, unpacked_size)
        return build_variable_sources(file, {file.stem: sparse.load_npz(io.BytesIO(file.content))})
    budget.check_size(file.name, BYTES_PER_VALUE * _count_npz_values(archive))
    budget.reserve_bytes(file.name, unpacked_size)
    return build_variable_sources(file, dict(np.load(io.BytesIO(file.content), allow_pickle=False)))


def _count_npz_values(archive: zipfile.ZipFile) -> int:
    """Return the number of values in all arrays, from their headers."""
    value_count = 0
    for name in archive.namelist():
        if name.endswith(".npy"):
            with archive.open(name) as stream:
                if np.lib.format.read_magic(stream) == (1, 0):
                    shape = np.lib.format.read_array_header_1_0(stream)[0]
                else:
                    shape = np.lib.format.read_array_header_2_0(stream)[0]
            value_count += math.prod(shape)
    return value_count


def build_variable_sources(file: InputFile, variables: dict[str, Any]) -> list[TableSource]:
    """Build a source for each matrix and vector, including those in cell arrays and structs.

    Parameters
    ----------
    file : InputFile
    variables : dict
        The loaded values by name. A struct is a dict, and a cell array a list or object array.

    Returns
    -------
    list of TableSource
    """
    flat_variables = list(_flatten_variables(struct_name="", name="", value=variables))
    names = [variable.name for variable in flat_variables]
    sources = []
    for variable in flat_variables:
        if len(flat_variables) == 1 and not variable.struct_name:
            table_name = file.stem
        elif variable.struct_name and names.count(variable.name) > 1:
            table_name = f"{variable.struct_name}.{variable.name}"
        else:
            table_name = variable.name
        origin = f"variable {variable.name} of {file.name}"
        sources.append(_build_source(table_name, origin, variable, bundle=file.name))
    return sources


def _flatten_variables(struct_name: str, name: str, value: Any) -> Iterator[Variable]:
    """Yield the vectors and matrices in `value` recursively. Scalars are skipped."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.ravel().tolist()
    if isinstance(value, dict):
        fields = [
            variable
            for key, child in sorted(value.items())
            if not key.startswith("__")
            for variable in _flatten_variables(name, key, child)
        ]
        yield from _attach_name_vectors(name, fields)
    elif isinstance(value, list):
        entries = [
            None if isinstance(child, np.ndarray | list) and not len(child) else child
            for child in value
        ]
        if not all(entry is None or np.isscalar(entry) for entry in entries):
            for number, child in enumerate(value, 1):
                yield from _flatten_variables(struct_name, f"{name}{number}", child)
        elif len(entries) > 1:
            yield Variable(struct_name, name, np.array(entries, object))
    elif value is None or (np.ndim(value) in (1, 2) and np.prod(np.shape(value)) > 1):
        yield Variable(struct_name, name, value)


def _attach_name_vectors(struct_name: str, fields: list[Variable]) -> list[Variable]:
    """Use vectors such as `ids` and `genes` to label the matrices of the same struct.

    The vectors that are used as labels are removed from the result.
    """
    direct_fields = [
        field for field in fields if field.struct_name == struct_name and field.value is not None
    ]
    matrices = [field for field in direct_fields if not field.is_vector]

    def find_name_vector(pattern: re.Pattern[str], matrix: Variable) -> Variable | None:
        candidates = [
            field
            for field in direct_fields
            if field.is_vector
            and pattern.fullmatch(field.name)
            and (pattern is _FEATURE_VECTOR_NAME or not _FEATURE_VECTOR_NAME.fullmatch(field.name))
            and max(field.value.shape) in matrix.value.shape
        ]
        candidates = [field for field in candidates if matrix.name in field.name] or candidates
        return candidates[0] if len(candidates) == 1 else None

    labelled_fields, used_names = {}, set()
    for matrix in matrices:
        if id_vector := find_name_vector(_ID_VECTOR_NAME, matrix):
            feature_vector = find_name_vector(_FEATURE_VECTOR_NAME, matrix)
            used_names |= {id_vector.name, feature_vector and feature_vector.name}
            labelled_fields[matrix.name] = replace(
                matrix,
                name=struct_name if struct_name and len(matrices) == 1 else matrix.name,
                ids=np.ravel(id_vector.value),
                feature_names=feature_vector and np.ravel(feature_vector.value),
            )
    if struct_name and len(matrices) == len(labelled_fields) == 1:
        # The other vectors of the struct annotate the samples of its only matrix.
        ids = next(iter(labelled_fields.values())).ids
        labelled_fields |= {
            field.name: replace(field, ids=ids)
            for field in direct_fields
            if field.is_vector and max(field.value.shape) == len(ids)
        }
    return [
        labelled_fields.get(field.name, field) if field.struct_name == struct_name else field
        for field in fields
        if field.struct_name != struct_name or field.name not in used_names
    ]


def _build_source(name: str, origin: str, variable: Variable, bundle: str | None) -> TableSource:
    if variable.value is None:
        reason = "it is a MATLAB string or object, which only MATLAB reads. Save it with cellstr()"
        return TableSource(
            name, origin, make_failing_decoder(f"{origin}: {reason}."), disabled_reason=reason
        )
    shape = variable.value.shape
    entry_count = getattr(variable.value, "nnz", 0)
    size = estimate_matrix_size(
        origin, (*shape, 1) if len(shape) == 1 else shape, entry_count, is_loaded=True
    )
    if variable.value.dtype.kind in "OSU":
        size += estimate_text_size(variable.value.size, variable.value.nbytes)
    elif not sparse.issparse(variable.value):  # the array itself was charged on opening
        size = max(0, size - variable.value.nbytes)
    decode = partial(_decode_variable, origin, variable)
    return TableSource(name, origin, decode, size=size, bundle=bundle)


def _decode_variable(
    origin: str, variable: Variable, options: TableOptions, _: MemoryBudget
) -> DecodedTable:
    values, ids, feature_names = variable.value, variable.ids, variable.feature_names
    if values.dtype.kind in "cV":
        raise InputError(
            f"{origin} is not a table of real numbers: its type is {values.dtype.name}."
        )
    if variable.is_vector:
        values = values.reshape(-1, 1)
        feature_names = [variable.name] if variable.name else None
    if ids is not None and len(ids) != values.shape[0]:
        values = values.T
    if feature_names is not None and len(feature_names) != values.shape[1]:
        feature_names = None
    if feature_names is None and ids is not None:
        feature_names = [f"column {index + 1}" for index in range(values.shape[1])]
    if is_large_sparse(values):
        if feature_names is None:
            feature_names = [""] * values.shape[1]
        return build_matrix_table(origin, "sparse matrix", values, ids, feature_names)
    first_data_column = 0 if ids is None else 1
    builder = GridBuilder(origin, 1 + values.shape[0], first_data_column + values.shape[1])
    if values.dtype.kind in "fiub":
        write_matrix(builder.numbers[1:, first_data_column:], values)
    else:
        for column_index, column in enumerate(values.T, first_data_column):
            builder.write_cells(slice(1, None), column_index, column)
    if feature_names is not None:
        builder.write_cells(0, slice(first_data_column, None), feature_names)
    if ids is not None:
        builder.write_column(0, pd.Series(ids).infer_objects())
    grid = builder.build_grid(options.decimal)
    schema = TableSchema.from_header(grid, 0, has_samples_in_columns=None if ids is None else False)
    schema = schema.with_columns(slice(first_data_column), NAMES)
    if feature_names is None:
        body = replace(grid.slice_rows(1, grid.shape[0]), first_line=1)
        return DecodedTable(body, replace(schema, rows=schema.rows[1:]))
    return DecodedTable(grid, schema)
