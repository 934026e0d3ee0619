"""Read 10x Genomics Cell Ranger matrices (HDF5, Matrix Market). Each feature type is a view."""

import io
from functools import partial

import h5py
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mminfo, mmread

from grabmdm_core.errors import InputError
from grabmdm_core.io.budget import BYTES_PER_SPARSE_ENTRY, MemoryBudget
from grabmdm_core.io.formats.arrays import build_variable_sources
from grabmdm_core.io.formats.cells import build_matrix_table, estimate_matrix_size
from grabmdm_core.io.formats.hdf5 import (
    estimate_loaded_size,
    open_hdf5,
    read_compressed_matrix,
    read_strings,
)
from grabmdm_core.io.formats.source import DecodedTable, InputFile, TableSource
from grabmdm_core.io.options import TableOptions
from grabmdm_core.io.schemas.builders import build_feature_names

_MTX_ENTRY_BYTES = 16  # per Matrix Market entry, while the file is parsed
_DEFAULT_FEATURE_TYPE = "Gene Expression"


def open_h5(file: InputFile, budget: MemoryBudget) -> list[TableSource]:
    """Load the matrices of a Cell Ranger HDF5 file.

    Parameters
    ----------
    file : InputFile
    budget : MemoryBudget
        Charged with the size of all datasets.

    Returns
    -------
    list of TableSource
        One source per feature type or, before Cell Ranger 3, per genome.

    Raises
    ------
    InputError
        If no group of the file has barcodes.
    """
    store = open_hdf5(file)
    budget.reserve_bytes(file.name, estimate_loaded_size(file.name, store, budget))
    groups = [
        node for node in store.values() if isinstance(node, h5py.Group) and "barcodes" in node
    ]
    if not groups:
        raise InputError(f"{file.name} holds no Cell Ranger matrix. Export its table as CSV.")
    sources = []
    for group in groups:
        if "features" in group:
            feature_ids, feature_names, feature_types = (
                read_strings(group["features"][key]) for key in ("id", "name", "feature_type")
            )
        else:  # before Cell Ranger 3: one group per genome
            feature_ids = read_strings(group["genes"])
            feature_names = read_strings(group["gene_names"])
            feature_type = group.name.strip("/") if len(groups) > 1 else _DEFAULT_FEATURE_TYPE
            feature_types = np.full(len(feature_ids), feature_type, object)
        matrix = read_compressed_matrix(group, group["shape"][()][::-1], is_csr=True)
        barcodes = read_strings(group["barcodes"])
        sources += _split_by_feature_type(
            file, matrix, barcodes, feature_ids, feature_names, feature_types
        )
    return sources


def open_mtx(file: InputFile, budget: MemoryBudget, *companions: InputFile) -> list[TableSource]:
    """Load a Matrix Market file. One whose stem ends in "matrix" is read as Cell Ranger output.

    Parameters
    ----------
    file : InputFile
    budget : MemoryBudget
        Charged with the size of the stored entries.
    *companions : InputFile
        The barcodes file and the features file of a Cell Ranger matrix, in that order.

    Returns
    -------
    list of TableSource
        One source per feature type, or a single source for a plain matrix.

    Raises
    ------
    InputError
        If a companion file is missing or does not match the matrix's shape.
    """
    row_count, column_count, entry_count, *_ = mminfo(io.BytesIO(file.content))
    budget.check_size(file.name, _MTX_ENTRY_BYTES * entry_count)
    budget.reserve_bytes(file.name, BYTES_PER_SPARSE_ENTRY * entry_count)
    if not file.stem.endswith("matrix"):
        return build_variable_sources(file, {file.stem: mmread(io.BytesIO(file.content))})
    if len(companions) < 2 or not companions[0].stem.endswith("barcodes"):
        raise InputError(f"{file.name} needs its barcodes.tsv and features.tsv. Add all three.")
    barcodes, features = (
        pd.read_csv(
            io.BytesIO(companion.content), sep="\t", header=None, dtype=str, na_filter=False
        )
        for companion in companions[:2]
    )
    if (row_count, column_count) != (len(features), len(barcodes)):
        raise InputError(
            f"{file.name} has {row_count:,} features and {column_count:,} barcodes, but the files "
            f"beside it list {len(features):,} and {len(barcodes):,}. Take all three from one "
            "folder."
        )
    feature_ids, feature_names, feature_types = (
        features[column].to_numpy(object)
        if column in features
        else np.full(row_count, default_value, object)
        for column, default_value in enumerate(("", "", _DEFAULT_FEATURE_TYPE))
    )
    matrix = sparse.csr_array(mmread(io.BytesIO(file.content)).T)
    return _split_by_feature_type(
        file, matrix, barcodes[0].to_numpy(object), feature_ids, feature_names, feature_types
    )


def _split_by_feature_type(
    file: InputFile,
    matrix: sparse.csr_array,
    barcodes: np.ndarray,
    feature_ids: np.ndarray,
    feature_names: np.ndarray,
    feature_types: np.ndarray,
) -> list[TableSource]:
    """Build one source per feature type from `matrix`, of shape (n_barcodes, n_features)."""

    def decode_columns(
        origin: str, columns: np.ndarray, options: TableOptions, budget: MemoryBudget
    ) -> DecodedTable:
        names = build_feature_names(feature_ids[columns], feature_names[columns])
        return build_matrix_table(origin, "Cell Ranger matrix", matrix[:, columns], barcodes, names)

    sources, entry_counts = [], matrix.count_nonzero(axis=0)
    for feature_type in pd.unique(feature_types):
        origin = f"{feature_type} of {file.name}"
        columns = np.flatnonzero(feature_types == feature_type)
        shape = len(barcodes), len(columns)
        size = estimate_matrix_size(origin, shape, int(entry_counts[columns].sum()), is_loaded=True)
        decode = partial(decode_columns, origin, columns)
        sources.append(TableSource(feature_type, origin, decode, size=size))
    return sources
