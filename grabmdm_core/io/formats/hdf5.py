"""HDF5 helpers for the AnnData, BIOM, Cell Ranger and MATLAB 7.3 formats."""

import io
from functools import cache
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from grabmdm_core.errors import InputError
from grabmdm_core.io.budget import MemoryBudget
from grabmdm_core.io.formats.cells import format_cells
from grabmdm_core.io.formats.source import InputFile
from grabmdm_core.io.text_size import estimate_text_size


def _list_datasets(group: h5py.Group) -> list[h5py.Dataset]:
    nodes: list[Any] = []
    group.visititems(lambda _, node: nodes.append(node))
    return [node for node in nodes if isinstance(node, h5py.Dataset)]


def open_hdf5(file: InputFile) -> h5py.File:
    """Open a self-contained HDF5 file from memory.

    Parameters
    ----------
    file : InputFile

    Returns
    -------
    h5py.File

    Raises
    ------
    InputError
        If the file has external links, external storage or virtual datasets, through which an
        upload could read the server's files.
    """
    store = h5py.File(io.BytesIO(file.content))
    links: dict[str, Any] = {}
    store.visititems_links(links.__setitem__)
    if any(isinstance(link, h5py.ExternalLink) for link in links.values()) or any(
        dataset.external or dataset.is_virtual for dataset in _list_datasets(store)
    ):
        raise InputError(f"{file.name} refers to other files. Save it with its data inside.")
    return store


def estimate_loaded_size(origin: str, root: h5py.Group | h5py.Dataset, budget: MemoryBudget) -> int:
    """Return the bytes that loading an HDF5 object allocates.

    A dataset counts once for each link or object reference that leads to it.

    Parameters
    ----------
    origin : str
        The file's name in the error message.
    root : Group or Dataset
    budget : MemoryBudget
        Checked before a dataset of references is read.

    Returns
    -------
    int
    """

    @cache
    def estimate_size(node: Any) -> int:
        if isinstance(node, h5py.Group):
            # MATLAB stores the targets of its references in "#refs#".
            return sum(estimate_size(child) for name, child in node.items() if name != "#refs#")
        if not isinstance(node, h5py.Dataset) or not node.size:
            return 0
        if node.dtype.kind not in "OS":
            return node.nbytes
        size = node.nbytes + estimate_text_size(node.size, 0)
        if h5py.check_ref_dtype(node.dtype):
            budget.check_size(origin, size)
            size += sum(estimate_size(root.file[link]) for link in np.ravel(node[()]) if link)
        return size

    return estimate_size(root)


def read_strings(dataset: h5py.Dataset) -> np.ndarray:
    """Read a dataset as strings.

    Parameters
    ----------
    dataset : h5py.Dataset

    Returns
    -------
    ndarray of shape (dataset.size,), dtype object
    """
    return np.array(format_cells(dataset[()]), object)


def read_compressed_matrix(group: h5py.Group, shape: Any, is_csr: bool) -> Any:
    """Read and validate a compressed sparse matrix.

    Parameters
    ----------
    group : h5py.Group
        Contains the datasets `data`, `indices` and `indptr`.
    shape : array-like of shape (2,)
    is_csr : bool
        True for compressed rows (CSR), False for compressed columns (CSC).

    Returns
    -------
    csr_array or csc_array
    """
    arrays = tuple(group[name][()] for name in ("data", "indices", "indptr"))
    matrix_class = sparse.csr_array if is_csr else sparse.csc_array
    matrix = matrix_class(arrays, tuple(map(int, shape)))
    matrix.check_format()
    return matrix
