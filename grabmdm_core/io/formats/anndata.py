"""Read AnnData (.h5ad) and MuData (.h5mu) files with h5py, following their specification.

`X` is enabled by default. Layers, `raw` and `obsm` are listed as disabled tables.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import h5py
import numpy as np
import pandas as pd

from grabmdm_core.io.budget import MemoryBudget
from grabmdm_core.io.formats.cells import build_matrix_table, estimate_matrix_size, format_cells
from grabmdm_core.io.formats.hdf5 import estimate_loaded_size, open_hdf5, read_compressed_matrix
from grabmdm_core.io.formats.source import DecodedTable, InputFile, TableSource
from grabmdm_core.io.options import TableOptions
from grabmdm_core.io.text_size import (
    ANNOTATION_CELL_BYTES,
    estimate_annotations_size,
    estimate_cells_size,
)


def open_anndata(file: InputFile, budget: MemoryBudget) -> list[TableSource]:
    """List the matrices of an AnnData file, or of each modality of a MuData file.

    Parameters
    ----------
    file : InputFile
    budget : MemoryBudget
        Unused. The budget is charged when a table is decoded.

    Returns
    -------
    list of TableSource
    """
    store = open_hdf5(file)
    if "mod" not in store:
        return list(_iterate_sources(file.stem, file.name, store, mudata=None))
    modalities = format_cells(store["mod"].attrs.get("mod-order", list(store["mod"])))
    return [
        source
        for name in modalities
        for source in _iterate_sources(name, f"{name} of {file.name}", store["mod"][name], store)
    ]


def _iterate_sources(
    name: str, origin: str, adata: h5py.Group, mudata: h5py.File | None
) -> Iterator[TableSource]:
    """Yield a source for each matrix of `adata`. `mudata` is the enclosing file of a modality."""
    # The path of each matrix, mapped to the path of the data frame that names its columns.
    var_paths = {"X": "var", "raw/X": "raw/var", "raw.X": "raw.var"}
    for group, var_path in (("layers", "var"), ("obsm", "")):
        if isinstance(adata.get(group), h5py.Group):
            var_paths |= {f"{group}/{key}": var_path for key in adata[group]}
    paths = [path for path in var_paths if path in adata and len(_get_shape(adata[path])) == 2]
    # Without X, the first layer is the main matrix.
    main_path = next((path for path in paths if path == "X" or path.startswith("layers")), None)
    if main_path is None:
        yield TableSource(
            name=name,
            origin=origin,
            decode=partial(_decode_matrix, origin, adata, None, "", mudata),
            disabled_reason="it has no X",
        )
    for path in paths:
        matrix_name = path.removesuffix("/X").removesuffix(".X").split("/")[-1]
        matrix_origin = origin if path == "X" else f"{matrix_name} of {origin}"
        shape = np.maximum(_get_shape(adata[path]), 1).tolist()
        yield TableSource(
            name=name if path == main_path else f"{name} {matrix_name}",
            origin=matrix_origin,
            decode=partial(_decode_matrix, matrix_origin, adata, path, var_paths[path], mudata),
            size=estimate_matrix_size(matrix_origin, shape, _count_sparse_entries(adata[path])),
            disabled_reason=None if path == main_path else f"it is another form of {name}",
        )


def _count_sparse_entries(node: Any) -> int:
    return 0 if isinstance(node, h5py.Dataset) else len(node["data"])


def _get_shape(node: Any) -> tuple[int, ...]:
    """Return the shape of a dense or sparse numeric array, and () for any other HDF5 object."""
    if isinstance(node, h5py.Dataset):
        return node.shape if node.dtype.kind in "fiub" and node.shape else ()
    return tuple(node.attrs.get("shape", node.attrs.get("h5sparse_shape", ())))


def _decode_matrix(
    origin: str,
    adata: h5py.Group,
    matrix_path: str | None,
    var_path: str,
    mudata: h5py.File | None,
    _: TableOptions,
    budget: MemoryBudget,
) -> DecodedTable:
    """Decode a matrix with its `obs` annotations, or only those if `matrix_path` is None."""
    nodes = [
        adata.get("obs"),
        mudata and mudata.get("obs"),
        *(adata.get(path) for path in (matrix_path, var_path) if path),
    ]
    budget.check_size(
        origin,
        sum(estimate_loaded_size(origin, node, budget) for node in nodes if node is not None),
    )
    row_count, column_count = _get_obs_shape(adata["obs"])
    if mudata is not None and "obs" in mudata:
        column_count += sum(":" not in name for name in mudata["obs"])
    description = f"{origin}, with {column_count:,} obs columns,"
    budget.check_size(description, ANNOTATION_CELL_BYTES * row_count * column_count)
    obs = _read_frame(adata, "obs")
    if mudata is not None and "obs" in mudata:
        global_obs = _read_frame(mudata, "obs")
        if global_obs.index.is_unique:
            # MuData repeats each modality's annotations under a prefix, as in "rna:total".
            names = [name for name in global_obs if ":" not in name and name not in obs]
            obs = global_obs[names].reindex(obs.index).assign(**dict(obs.items()))
    budget.reserve_bytes(description, estimate_annotations_size(obs))
    if matrix_path is None:
        values = np.empty((len(obs), 0))
    elif isinstance(node := adata[matrix_path], h5py.Dataset):
        values = node[()]
    else:
        encoding = node.attrs.get("encoding-type", node.attrs.get("h5sparse_format"))
        is_csr = format_cells([encoding])[0].startswith("csr")
        values = read_compressed_matrix(node, _get_shape(node), is_csr)
    feature_names = _read_frame(adata, var_path).index if var_path else [""] * values.shape[1]
    budget.reserve_bytes(origin, estimate_cells_size([*obs.index, *feature_names]))
    return build_matrix_table(
        origin, "AnnData", values, obs.index, feature_names, annotations=dict(obs.items())
    )


def _get_obs_shape(obs: h5py.Group | h5py.Dataset) -> tuple[int, int]:
    """Return the numbers of rows and columns without reading any values."""
    if isinstance(obs, h5py.Dataset):
        return len(obs), len(obs.dtype.names) - 1
    index = obs[format_cells([obs.attrs.get("_index", "_index")])[0]]
    if isinstance(index, h5py.Group):
        index = index["codes" if "codes" in index else "values"]
    return len(index), len(obs) - 1


def _read_frame(adata: h5py.Group, path: str) -> pd.DataFrame:
    """Read the data frame at `path`. Of a frame stored as a group, only `obs` keeps its columns."""
    node = adata[path]
    if isinstance(node, h5py.Dataset):  # before anndata 0.7: records, with categories in `uns`
        records = node[()]
        index_key, *keys = records.dtype.names
        columns = {
            key: _decode_values(records[key], adata.get(f"uns/{key}_categories")) for key in keys
        }
        return pd.DataFrame(columns, format_cells(records[index_key]))
    index_key = format_cells([node.attrs.get("_index", "_index")])[0]
    keys = format_cells(node.attrs.get("column-order", [key for key in node if key != index_key]))
    columns = {key: _read_column(node, key) for key in keys if path == "obs" and key in node}
    return pd.DataFrame(columns, format_cells(_read_column(node, index_key)))


def _read_column(frame: h5py.Group, key: str) -> Any:
    """Read a plain, categorical or nullable column."""
    node = frame[key]
    if isinstance(node, h5py.Dataset):
        return _decode_values(node[()], frame.get(f"__categories/{key}"))
    if "codes" in node:
        return _decode_values(node["codes"][()], _read_column(node, "categories"))
    return pd.Series(_decode_values(node["values"][()], None)).mask(node["mask"][()]).to_numpy()


def _decode_values(values: np.ndarray, categories: Any) -> Any:
    """Convert category codes to a Categorical, and non-numeric values to strings."""
    if categories is not None:
        return pd.Categorical.from_codes(values, pd.Index(format_cells(categories[:])))
    return values if values.dtype.kind in "fiub" else np.array(format_cells(values), object)
