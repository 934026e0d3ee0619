"""In-memory AnnData and MuData objects as views. They are duck-typed: neither is imported."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from grabmdm_core.datasets.sparse_table import SparseTable
from grabmdm_core.errors import InputError, format_list
from grabmdm_core.numerics.sparse_rows import is_large_sparse
from grabmdm_core.validation.array_types import check_array_like

IndexedTable: TypeAlias = pd.DataFrame | SparseTable


@dataclass(frozen=True)
class AnnotatedViews:
    """Views on one index of sample ids, with the annotations from `obs`.

    Attributes
    ----------
    tables : dict
        The views by name, each of shape (n_samples, n_features).
    annotations : DataFrame of shape (n_samples, n_annotations)
    notes : tuple of str
        What was skipped or changed in the conversion.
    """

    tables: dict[str, Any]
    annotations: pd.DataFrame
    notes: tuple[str, ...] = ()


def is_annotated_data(value: Any) -> bool:
    """Return whether `value` is an AnnData or a MuData object.

    Parameters
    ----------
    value : object

    Returns
    -------
    bool
    """
    return hasattr(type(value), "obs_names") and hasattr(type(value), "var_names")


def split_annotated_data(data: Any) -> AnnotatedViews:
    """Return the views of one AnnData or MuData object, in the order of its `obs_names`.

    Parameters
    ----------
    data : AnnData or MuData
        MuData has one view per modality, and AnnData one per value of `var["view"]` or else of
        `var["feature_types"]`.

    Returns
    -------
    AnnotatedViews
    """
    return _split_mudata(data) if hasattr(data, "mod") else _split_anndata(data)


def join_annotated_views(
    views: Mapping[str, Any], global_obs: pd.DataFrame | None = None
) -> AnnotatedViews:
    """Convert the AnnData objects among `views`, and outer-join all indexed views by sample id.

    Parameters
    ----------
    views : mapping
        At least one value is an AnnData object. Values without an index are returned unchanged.
    global_obs : DataFrame or None, default=None
        A MuData object's `obs`. Its samples and its columns come first.

    Returns
    -------
    AnnotatedViews
    """
    tables: dict[str, IndexedTable] = {}
    obs_tables: dict[str, pd.DataFrame] = {}
    for name, view in views.items():
        if is_annotated_data(view):
            tables[name] = _build_table(
                name, _get_matrix(name, view), view.obs_names, view.var_names
            )
            obs_tables[name] = view.obs
        elif isinstance(view, pd.DataFrame):
            tables[name] = view.rename(index=str)  # obs_names are always strings
    ids = _compute_id_union({name: table.index for name, table in tables.items()}, global_obs)
    joined = {name: _reindex_table(table, ids) for name, table in tables.items()}
    annotations = pd.DataFrame(index=ids) if global_obs is None else _convert_obs(global_obs, ids)
    return AnnotatedViews({**views, **joined}, _merge_obs(annotations, obs_tables))


def _split_mudata(data: Any) -> AnnotatedViews:
    if getattr(data, "axis", 0) == 1:
        raise InputError(
            "The MuData object has axis=1: its modalities share features, not samples. "
            "Pass one with axis=0."
        )
    skipped = [name for name, modality in data.mod.items() if getattr(modality, "X", None) is None]
    modalities = {name: modality for name, modality in data.mod.items() if name not in skipped}
    if not modalities:
        raise InputError("The MuData object has no modality with a matrix X.")
    notes = tuple(f"The modality {name} was skipped, because it has no X." for name in skipped)
    return replace(join_annotated_views(modalities, data.obs), notes=notes)


def _split_anndata(data: Any) -> AnnotatedViews:
    key = next((key for key in ("view", "feature_types") if key in data.var), None)
    if key is None:
        raise InputError(
            'The AnnData object has neither var["view"] nor var["feature_types"] to split it into '
            "views. Add one, or pass a dict with an AnnData object for each view."
        )
    codes, view_names = pd.factorize(data.var[key])
    if (codes < 0).any():
        raise InputError(f'var["{key}"] is missing for {format_list(data.var_names[codes < 0])}.')
    # `to_anndata` makes var_names unique across views, and stores the originals in var["feature"].
    has_original_names = key == "view" and "feature" in data.var
    features = pd.Index(data.var["feature"] if has_original_names else data.var_names, dtype=object)
    matrix, ids = _get_matrix("The AnnData object", data), data.obs_names
    tables, presence_columns = {}, []
    for code, name in enumerate(map(str, view_names)):
        columns = np.flatnonzero(codes == code)
        table = _build_table(name, matrix[:, columns], ids, features[columns])
        # A sparse X stores a missing view as zeros, so `to_anndata` marks it in obs.
        if (column := f"has {name}") in data.obs and data.obs[column].dtype == bool:
            rows = np.where(data.obs[column], np.arange(len(ids)), -1)
            table = _take_rows(table, rows, ids)
            presence_columns.append(column)
        tables[name] = table
    return AnnotatedViews(tables, _convert_obs(data.obs.drop(columns=presence_columns), ids))


def _get_matrix(name: str, data: Any) -> Any:
    if hasattr(data, "mod"):
        raise InputError(
            f"{name} has the type {type(data).__name__}, which is not a single view. "
            "Pass that object itself as `views`."
        )
    if (matrix := data.X) is None:
        raise InputError(f"{name} has no matrix X. Assign one of its layers to X.")
    if data.isbacked:
        matrix = matrix[:]
    check_array_like(f"X of {name}", matrix, "a NumPy array or a SciPy sparse matrix")
    matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
    if matrix.dtype.kind not in "fiub" or 0 in matrix.shape:
        raise InputError(
            f"{name} must have a non-empty X of real numbers; got dtype {matrix.dtype} and shape "
            f"{matrix.shape}."
        )
    return matrix


def _build_table(name: str, matrix: Any, ids: pd.Index, features: pd.Index) -> IndexedTable:
    if is_large_sparse(matrix):
        return replace(SparseTable.from_matrix(name, matrix, features), index=ids)
    values = matrix.toarray() if sparse.issparse(matrix) else matrix
    return pd.DataFrame(values.astype(float, copy=False), ids, features, copy=False)


def _compute_id_union(indexes: dict[str, pd.Index], global_obs: pd.DataFrame | None) -> pd.Index:
    first_index, *other_indexes = indexes.values()
    if all(index.equals(first_index) for index in other_indexes):
        ids = first_index
    else:
        for name, index in indexes.items():
            if not index.is_unique:
                duplicated_ids = index[index.duplicated()].unique()
                raise InputError(
                    f"{name} repeats the sample ids {format_list(duplicated_ids)}, "
                    "so the views cannot be joined. Call obs_names_make_unique()."
                )
        ids = first_index.append(other_indexes).unique()
    if global_obs is None or not ids.is_unique:
        return ids
    return global_obs.index.append(ids).unique()


def _reindex_table(table: IndexedTable, ids: pd.Index) -> IndexedTable:
    return (
        table if table.index.equals(ids) else _take_rows(table, table.index.get_indexer(ids), ids)
    )


def _take_rows(table: IndexedTable, rows: np.ndarray, ids: pd.Index) -> IndexedTable:
    """Return `rows` of `table` under the index `ids`. Row -1 is a sample that lacks the view."""
    if isinstance(table, SparseTable):
        return replace(table.take(rows), index=ids)
    return table.reset_index(drop=True).reindex(rows).set_axis(ids)


def _convert_obs(obs: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    """Return `obs` on the index `ids`, with NumPy dtypes in place of pandas extension dtypes."""
    columns = {str(name): _convert_column(column) for name, column in obs.items()}
    table = pd.DataFrame(columns, obs.index)
    return table if table.index.equals(ids) else table[~table.index.duplicated()].reindex(ids)


def _convert_column(column: pd.Series) -> np.ndarray:
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy(copy=True)
    if column.dtype.kind in "fiu":
        return column.to_numpy(float, na_value=np.nan)
    return np.where(column.isna(), np.nan, column.astype(object).to_numpy())


def _merge_obs(annotations: pd.DataFrame, obs_tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Add each view's `obs`. A column that contradicts an earlier one is named "view:column"."""
    columns = {str(name): column for name, column in annotations.items()}
    for view_name, obs in obs_tables.items():
        for name, column in _convert_obs(obs, annotations.index).items():
            existing = columns.setdefault(str(name), column)
            is_shared = (existing.notna() & column.notna()).to_numpy()
            if np.array_equal(existing[is_shared], column[is_shared]):
                columns[str(name)] = existing.where(existing.notna(), column)
            else:
                columns[f"{view_name}:{name}"] = column
    return pd.DataFrame(columns, annotations.index)
