"""Read BIOM tables of version 1 (JSON) and 2 (HDF5), also from a QIIME 2 artifact (.qza)."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from grabmdm_core.errors import InputError
from grabmdm_core.io.budget import MemoryBudget
from grabmdm_core.io.formats.archives import open_zip_archive
from grabmdm_core.io.formats.cells import build_matrix_table, estimate_matrix_size, format_cells
from grabmdm_core.io.formats.hdf5 import (
    estimate_loaded_size,
    open_hdf5,
    read_compressed_matrix,
    read_strings,
)
from grabmdm_core.io.formats.source import InputFile, TableSource
from grabmdm_core.io.formats.text import open_text
from grabmdm_core.io.schemas.builders import build_taxon_names
from grabmdm_core.io.text_size import ANNOTATION_CELL_BYTES, estimate_annotations_size

_JSON_ITEM_BYTES = 32  # a parsed number and its pointer in the enclosing list


def open_qza(file: InputFile, budget: MemoryBudget) -> list[TableSource]:
    """Open the BIOM feature table inside a QIIME 2 artifact.

    Parameters
    ----------
    file : InputFile
    budget : MemoryBudget

    Returns
    -------
    list of TableSource
        One source.

    Raises
    ------
    InputError
        If the artifact has no feature table.
    """
    archive = open_zip_archive(file, budget)
    for member in archive.namelist():
        if member.endswith("/data/feature-table.biom"):
            return open_biom(replace(file, content=archive.read(member)), budget)
    raise InputError(f"{file.name} holds no feature table. Export its contents as a TSV file.")


def open_biom(file: InputFile, budget: MemoryBudget) -> list[TableSource]:
    """Open a .biom file as HDF5, JSON or delimited text, according to its first bytes.

    Parameters
    ----------
    file : InputFile
    budget : MemoryBudget

    Returns
    -------
    list of TableSource
        One source.
    """
    if file.content.startswith(b"\x89HDF"):
        return [_read_hdf5_biom(file, budget)]
    if file.content[:100].lstrip().startswith(b"{"):
        return [_read_json_biom(file, budget)]
    return [replace(source, name=file.stem) for source in open_text(file, budget)]


def _read_hdf5_biom(file: InputFile, budget: MemoryBudget) -> TableSource:
    store = open_hdf5(file)
    budget.reserve_bytes(file.name, estimate_loaded_size(file.name, store, budget))
    sample_ids = read_strings(store["sample/ids"])
    feature_ids = read_strings(store["observation/ids"])
    lineages = store.get("observation/metadata/taxonomy", [""] * len(feature_ids))[:]
    annotations = {
        name: pd.Series(dataset[()])
        for name, dataset in store.get("sample/metadata", {}).items()
        if dataset.shape == sample_ids.shape
    }
    shape = len(sample_ids), len(feature_ids)
    values = read_compressed_matrix(store["sample/matrix"], shape, is_csr=True)
    return _build_source(file, values, sample_ids, feature_ids, lineages, annotations)


def _read_json_biom(file: InputFile, budget: MemoryBudget) -> TableSource:
    budget.reserve_bytes(file.name, _JSON_ITEM_BYTES * file.content.count(b","))
    table = json.loads(file.content)
    if table["matrix_type"] == "sparse":
        rows, columns, entries = np.array(table["data"], float).reshape(-1, 3).T
        indices = rows.astype(int), columns.astype(int)
        values = sparse.coo_array((entries, indices), tuple(table["shape"]))
    else:
        values = np.array(table["data"], float)
    sample_ids = [column["id"] for column in table["columns"]]
    feature_ids = [row["id"] for row in table["rows"]]
    lineages = [(row["metadata"] or {}).get("taxonomy") or "" for row in table["rows"]]
    records = [column["metadata"] or {} for column in table["columns"]]
    budget.check_size(file.name, ANNOTATION_CELL_BYTES * len(records) * len(set().union(*records)))
    annotations = dict(pd.DataFrame(records).items())
    return _build_source(file, values.T, sample_ids, feature_ids, lineages, annotations)


def _build_source(
    file: InputFile,
    values: Any,
    sample_ids: Any,
    feature_ids: Any,
    lineages: Any,
    annotations: dict,
) -> TableSource:
    feature_names = build_taxon_names(
        format_cells(feature_ids), [";".join(format_cells(ranks)) for ranks in lineages]
    )
    entry_count = getattr(values, "nnz", 0)
    matrix_size = estimate_matrix_size(file.name, values.shape, entry_count, is_loaded=True)
    return TableSource(
        name=file.stem,
        origin=file.name,
        decode=lambda *_: build_matrix_table(
            file.name, "BIOM table", values, sample_ids, feature_names, annotations
        ),
        size=matrix_size + estimate_annotations_size(pd.DataFrame(annotations)),
    )
