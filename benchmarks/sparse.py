"""Sparse data from file to layout: 50,000 cells × 20,000 genes at 5% density, 100 proteins."""

import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from benchmarks.measurement import ResultRow, run_in_subprocess
from grabmdm_core import GRABMDMClustering, read_views

CELL_COUNT, GENE_COUNT, PROTEIN_COUNT, CELL_TYPE_COUNT = 50_000, 20_000, 100, 8


def _write_10x_file(path):
    """Write Cell Ranger HDF5; return the cell types, matrix size in MB and nonzero count."""
    rng = np.random.default_rng(0)
    cell_types = rng.choice(
        CELL_TYPE_COUNT, CELL_COUNT, p=rng.dirichlet(np.full(CELL_TYPE_COUNT, 3))
    )
    levels = np.append(rng.lognormal(-3.95, 1.6, GENE_COUNT), rng.lognormal(3, 1, PROTEIN_COUNT))
    is_marker = rng.random((CELL_TYPE_COUNT, len(levels))) < np.repeat(
        [0.02, 0.15], [GENE_COUNT, PROTEIN_COUNT]
    )
    rates = levels * np.where(is_marker, 4, 1)
    blocks = (
        rates[block] * rng.lognormal(0, 0.3, (len(block), 1)) for block in np.split(cell_types, 100)
    )
    matrix = sparse.vstack(
        [sparse.csr_array(rng.poisson(block).astype(np.int32)) for block in blocks]
    )
    names = np.array([f"gene{index}" for index in range(len(levels))], "S")
    datasets = {
        "barcodes": np.array([f"cell{index}" for index in range(CELL_COUNT)], "S"),
        "shape": matrix.shape[::-1],
        "features/id": names,
        "features/name": names,
        "features/feature_type": np.repeat(
            [b"Gene Expression", b"Antibody Capture"], [GENE_COUNT, PROTEIN_COUNT]
        ),
    }
    with h5py.File(path, "w") as store:
        store.create_group("matrix").update(datasets)
        for part in ("data", "indices", "indptr"):
            store.create_dataset(f"matrix/{part}", data=getattr(matrix, part), compression="lzf")
    return cell_types, (matrix.data.nbytes + matrix.indices.nbytes) / 2**20, matrix.nnz


def _measure_pipeline(path):
    start_time = time.perf_counter()
    data = read_views(path)
    read_seconds = time.perf_counter() - start_time
    clustering = GRABMDMClustering().fit(data)
    assert np.isfinite(clustering.embedding_.layout_).all()
    return read_seconds, time.perf_counter() - start_time, clustering.labels_


def run_benchmark(data_directory):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "cells.h5"
        cell_types, matrix_mb, nonzero_count = _write_10x_file(path)
        (read_seconds, seconds, labels), peak_mb = run_in_subprocess(_measure_pipeline, path)
    yield ResultRow(
        f"{nonzero_count:,} entries: time, of which {read_seconds:.2g} s is reading", seconds, "s"
    )
    yield ResultRow(
        f"peak memory beyond the matrix's {matrix_mb:.0f} MB",
        peak_mb - matrix_mb,
        "MB",
        maximum=2000,
    )
    yield ResultRow(
        "adjusted Rand index, without the number of types", adjusted_rand_score(cell_types, labels)
    )
