"""Small files whose decoded size exceeds the memory budget are rejected before allocation."""

import json

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet
from scipy import sparse
from scipy.io import savemat

from grabmdm_core import InputError
from grabmdm_core.io import budget
from grabmdm_core.io.formats import anndata, cells, excel, matlab, text
from grabmdm_core.io.formats.registry import open_files
from grabmdm_core.io.formats.source import InputFile
from tests.grabmdm_core.io.conftest import serialize_file

MAX_BYTES = 1_000_000
ROW_COUNT = 200
LONG_TEXT = "x" * 4000
IDS = [f"s{index}" for index in range(ROW_COUNT)]


@pytest.fixture(autouse=True)
def reduced_budget(monkeypatch):
    monkeypatch.setattr(budget, "MAX_DECODED_BYTES", MAX_BYTES)


def write_shared_text(file):
    with xlsxwriter.Workbook(file) as workbook:
        workbook.add_worksheet().write_column(0, 0, ["id", *[LONG_TEXT] * ROW_COUNT])


def write_merged_text(file):
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        sheet.merge_range(0, 0, ROW_COUNT, 0, LONG_TEXT)
        sheet.write(ROW_COUNT, 1, 1.5)


def write_h5ad(file, column_count, category):
    with h5py.File(file, "w") as store:
        store["X"] = np.ones((ROW_COUNT, 1))
        store["obs/_index"], store["var/_index"] = np.array(IDS, "S"), [b"gene"]
        for index in range(column_count):
            store[f"obs/column{index}/codes"] = np.zeros(ROW_COUNT, np.int8)
            store[f"obs/column{index}/categories"] = [category.encode()]


def write_parquet(file, value_type):
    column = pa.array([LONG_TEXT.encode()] * ROW_COUNT).cast(value_type)
    parquet.write_table(pa.table({"text": column}), file)


def write_referencing_mat(file):
    with h5py.File(file, "w", userblock_size=512) as store:
        target = store.create_dataset("#refs#/a", data=np.ones(1000))
        store["cells"] = np.array([target.ref] * ROW_COUNT, h5py.ref_dtype)


def write_linked_biom(file):
    with h5py.File(file, "w") as store:
        store["sample/ids"] = np.array(IDS, "S")
        for index in range(100):
            store[f"sample/metadata/column{index}"] = store["sample/ids"]


def write_json_biom(file):
    table = {
        "matrix_type": "dense",
        "data": [[1] * ROW_COUNT],
        "rows": [{"id": "taxon", "metadata": None}],
        "columns": [{"id": name, "metadata": {name: "value"}} for name in IDS],
    }
    file.write(json.dumps(table).encode())


WRITE_CELLS = (cells.GridBuilder, "write_cells")
# File name: its writer, and the allocating function that must not be reached.
CASES = {
    "shared.xlsx": (write_shared_text, (excel, "CalamineWorkbook")),
    "merged.xlsx": (write_merged_text, WRITE_CELLS),
    "columns.h5ad": (lambda file: write_h5ad(file, 200, "a"), (anndata, "_read_frame")),
    "category.h5ad": (lambda file: write_h5ad(file, 1, LONG_TEXT), WRITE_CELLS),
    "dictionary.parquet": (lambda file: write_parquet(file, pa.string()), WRITE_CELLS),
    "fixed.parquet": (
        lambda file: write_parquet(file, pa.binary(len(LONG_TEXT))),
        (parquet.ParquetFile, "read"),
    ),
    "values.npz": (
        lambda file: np.savez_compressed(file, x=np.ones((500, 300), "int8")),
        (np, "load"),
    ),
    "text.npy": (lambda file: np.save(file, np.full((200, 100), "a")), WRITE_CELLS),
    "references.mat": (write_referencing_mat, (matlab, "read_mat")),
    "links.biom": (write_linked_biom, (pd, "Series")),
    "keys.biom": (write_json_biom, (pd.DataFrame, "items")),
}


@pytest.mark.parametrize("name", CASES)
def test_file_is_rejected_before_allocation(read, monkeypatch, name):
    write_file, allocator = CASES[name]
    content = serialize_file(write_file)
    assert len(content) < MAX_BYTES / 2
    monkeypatch.setattr(*allocator, None)  # a call would give a different error message
    with pytest.raises(InputError, match=f"{name}.*passes the limit"):
        read({name: content})


@pytest.mark.parametrize(
    ("suffix", "write_file", "is_first_rejected"),
    [
        ("npz", lambda file: sparse.save_npz(file, sparse.csr_array(np.ones((250, 200)))), True),
        ("mat", lambda file: savemat(file, {"x": np.ones((300, 250))}, do_compression=True), False),
    ],
)
def test_files_that_are_loaded_on_opening_share_the_budget(suffix, write_file, is_first_rejected):
    files = [InputFile(f"{stem}.{suffix}", serialize_file(write_file)) for stem in "abc"]
    results = [result for _, result in open_files(files, budget.MemoryBudget())]
    assert [isinstance(result, InputError) for result in results] == [is_first_rejected, True, True]


def test_dense_array_is_charged_once(read, rng):
    values = rng.normal(size=(300, 330))
    assert values.nbytes > 0.75 * MAX_BYTES
    read_result = read({"values.npz": serialize_file(lambda file: np.savez(file, x=values))})
    assert read_result.views["values"].shape == values.shape


def test_non_numeric_text_file_is_rejected_before_parsing(read, monkeypatch):
    monkeypatch.setattr(text, "parse_delimited_text", None)
    with pytest.raises(InputError, match=r"The text in calls\.csv"):
        read({"calls.csv": (b"id" + b",AG" * 200 + b"\n") * 200})
