"""Export of a data set and its results to AnnData and MuData, for scanpy, muon and R readers.

The embedding is in `obsm["X_grabmdm"]`, the layout in `obsm["X_grabmdm_layout"]`, the clusters in
`obs["grabmdm_cluster"]` and the eigenvalues in `uns["grabmdm"]`. The matrices hold the input
values, before any transform.
"""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from grabmdm_core.datasets.annotations import format_class_name
from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.datasets.sparse_table import SparseTable
from grabmdm_core.io.csv_writer import restore_integers
from grabmdm_core.multiview.estimators import GRABMDMClustering

if TYPE_CHECKING:
    import mudata

# AnnData stores the index of `obs` under the first. MuData stores each modality's sample mask in
# `obsm` under the modality's name, beside the other two.
_RESERVED_KEYS = ("_index", "X_grabmdm", "X_grabmdm_layout")


def to_anndata(data: Dataset, clustering: GRABMDMClustering) -> anndata.AnnData:
    """Return the concatenated views and the results as an AnnData object.

    Parameters
    ----------
    data : Dataset
    clustering : GRABMDMClustering
        Fitted on `data`.

    Returns
    -------
    AnnData of shape (n_samples, n_features)
        `X` holds the features of all views, and `var["view"]` the view of each. A sample that lacks
        a view has NaN there, or zeros if `X` is sparse, and False in `obs["has <view>"]`.
    """
    matrices, view_names = [_get_view_matrix(data, view) for view in data.views], list(data.views)
    features = pd.DataFrame(
        [(view, str(column)) for view, table in data.views.items() for column in table.columns],
        columns=["view", "feature"],
    )
    is_duplicated = features["feature"].duplicated(keep=False)
    features.index = _make_unique_index(
        features["feature"].mask(is_duplicated, features["view"] + ":" + features["feature"])
    )
    features["view"] = pd.Categorical(features["view"], view_names)
    if any(map(sparse.issparse, matrices)):
        joined = sparse.hstack(
            [
                sparse.csr_matrix(matrix if sparse.issparse(matrix) else np.nan_to_num(matrix))
                for matrix in matrices
            ],
            "csr",
        )
    else:
        joined = np.hstack(matrices)
    return anndata.AnnData(joined, var=features, **_build_result_fields(data, clustering))


def to_mudata(data: Dataset, clustering: GRABMDMClustering) -> "mudata.MuData":
    """Return the views and the results as a MuData object, with one modality per view.

    Parameters
    ----------
    data : Dataset
    clustering : GRABMDMClustering
        Fitted on `data`.

    Returns
    -------
    MuData
        Each modality holds the samples that have the view, and their coordinates in that view's
        embedding as `obsm["X_grabmdm"]`.
    """
    import mudata  # imported lazily, so that writing AnnData does not depend on it

    modalities, model = {}, clustering.embedding_
    for key, view, coordinates in zip(
        _make_hdf5_keys(data.views), data.views, model.view_embeddings_
    ):
        rows = data.presence[view].to_numpy()
        modalities[key] = anndata.AnnData(
            _get_view_matrix(data, view)[rows],
            obs=pd.DataFrame(index=_make_unique_index(data.ids)[rows]),
            var=pd.DataFrame(index=_make_unique_index(data.views[view].columns)),
            obsm={"X_grabmdm": coordinates[rows]},
        )
    with _suppress_mudata_warnings():
        joined = mudata.MuData(modalities)
    results = _build_result_fields(data, clustering)
    rows = results["obs"].index.get_indexer(joined.obs_names)
    joined.obs, joined.uns = results["obs"].iloc[rows], results["uns"]
    joined.obsm.update({name: coordinates[rows] for name, coordinates in results["obsm"].items()})
    return joined


def write_single_cell(data: Dataset, clustering: GRABMDMClustering, path: Path) -> None:
    """Write the views and the results to an .h5ad or .h5mu file.

    Parameters
    ----------
    data : Dataset
    clustering : GRABMDMClustering
        Fitted on `data`.
    path : Path
        The suffix .h5mu selects MuData, and any other AnnData.
    """
    convert = to_mudata if path.suffix == ".h5mu" else to_anndata
    with _suppress_mudata_warnings():
        convert(data, clustering).write(path)


@contextmanager
def _suppress_mudata_warnings() -> Iterator[None]:
    """Ignore mudata's notices about pulling modality columns; these modalities have none."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"From 0\.4 \.update\(\)", FutureWarning)
        warnings.filterwarnings("ignore", "Cannot join columns with the same name")
        yield


def _build_result_fields(data: Dataset, clustering: GRABMDMClustering) -> dict[str, Any]:
    """Return the `obs`, `obsm` and `uns` that both formats share."""
    model, cluster_names = (
        clustering.embedding_,
        np.arange(clustering.n_clusters_).astype(str),
    )
    columns = {
        "grabmdm_cluster": pd.Categorical.from_codes(
            clustering.labels_, cluster_names.astype(object)
        ),
        **{
            f"{name} (yours)" if name == "grabmdm_cluster" else name: _convert_obs_column(values)
            for name, values in data.metadata.items()
        },
        **{
            f"has {view}": present_mask.to_numpy()
            for view, present_mask in data.presence.items()
            if not present_mask.all()
        },
    }
    unstructured = {"eigenvalues": model.eigenvalues_}
    return {
        "obs": pd.DataFrame(
            dict(zip(_make_hdf5_keys(columns), columns.values())), _make_unique_index(data.ids)
        ),
        "obsm": {"X_grabmdm": model.embedding_.copy(), "X_grabmdm_layout": model.layout_},
        "uns": {"grabmdm": unstructured},
    }


def _get_view_matrix(data: Dataset, view: str) -> Any:
    table = (data.views | data.untransformed_views)[view]
    return sparse.csr_matrix(table.matrix) if isinstance(table, SparseTable) else table.to_numpy()


def _convert_obs_column(values: pd.Series) -> Any:
    """Return an annotation as a numeric or categorical array that AnnData can write."""
    if pd.api.types.is_numeric_dtype(values):
        values = restore_integers(values)
        # A nullable integer array keeps its mask; NumPy would convert it to floats.
        return values.array if values.dtype.kind in "iu" and values.hasnans else values.to_numpy()
    return pd.Categorical(values.map(format_class_name, na_action="ignore").to_numpy(object))


def _make_unique_index(names: Iterable[object]) -> pd.Index:
    return anndata.utils.make_index_unique(pd.Index([str(name) for name in names], dtype=object))


def _make_hdf5_keys(names: Iterable[object]) -> pd.Index:
    """Return unique HDF5 keys for `names`, without slashes. A reserved key gets a suffix."""
    keys = [str(name).replace("/", "_").strip(".") or "unnamed" for name in names]
    return _make_unique_index([*_RESERVED_KEYS, *keys])[len(_RESERVED_KEYS) :]
