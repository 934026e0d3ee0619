"""Binary file formats, and the memory budget that all decoded files share."""

import gzip
import io
import json
import time
import tracemalloc

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite, savemat

from grabmdm.paths import APP_DIRECTORY
from grabmdm_core import InputError, read_views
from grabmdm_core.io import budget
from grabmdm_core.io.formats import matlab
from tests.grabmdm_core.io.conftest import (
    assert_view_equals,
    build_workbook,
    serialize_file,
    simulate_table,
)

FIXTURE_DIRECTORY = APP_DIRECTORY / "tests" / "saved"  # written by anndata 0.12 and mudata 0.3
COUNTS = np.arange(32.0).reshape(8, 4) % 7
IDS = [f"cell{index}" for index in range(8)]
TABLE = pd.DataFrame(COUNTS, IDS, list("ABCD"))


def serialize_hdf5(datasets):
    def write_file(file):
        with h5py.File(file, "w") as store:
            store.update(datasets)

    return serialize_file(write_file)


def build_csr_datasets(group):
    matrix = sparse.csr_array(COUNTS)
    return {f"{group}/{part}": getattr(matrix, part) for part in ("data", "indices", "indptr")}


def test_anndata_annotations_are_read_and_layers_can_be_enabled():
    read_result = read_views(FIXTURE_DIRECTORY / "cells.h5ad")
    assert_view_equals(read_result.views["cells"], np.log1p(TABLE))
    assert (
        list(read_result.views) == ["cells"]
        and read_result.metadata["sample_id"].tolist() == ["a", "b"] * 4
    )
    assert read_result.metadata["leiden"].tolist() == list("00112201")
    assert read_result.metadata["kept"].isna().tolist() == [False, True] + [False] * 6
    options = {f"cells {name}": {"use": "view"} for name in ("counts", "raw", "X_pca")}
    views = read_views(FIXTURE_DIRECTORY / "cells.h5ad", options=options).views
    assert_view_equals(views["cells counts"], TABLE)
    assert_view_equals(views["cells raw"], TABLE[list("ABC")])
    np.testing.assert_array_equal(views["cells X_pca"], COUNTS[:, :2])


def test_mudata_modality_without_matrix_is_disabled():
    read_result = read_views(FIXTURE_DIRECTORY / "cells.h5mu")
    assert list(read_result.views) == ["rna", "prot"] and read_result.presence["prot"].sum() == 7
    np.testing.assert_array_equal(read_result.views["prot"][1:], COUNTS[1:, :2])
    assert read_result.metadata["donor"].tolist() == list("xxxxyyyy")
    assert "atac: switched off, because it has no X." in read_result.notes


def test_cell_ranger_matrix_is_split_by_feature_type(read, tmp_path):
    feature_types = ["Gene Expression"] * 3 + ["Antibody Capture"]
    features = {"id": ["e1", "e2", "e3", "e4"], "name": list("ABCD"), "feature_type": feature_types}
    mtx_files = {
        "run_matrix.mtx.gz": gzip.compress(
            serialize_file(lambda file: mmwrite(file, sparse.coo_array(COUNTS.T)))
        ),
        "run_barcodes.tsv": "\n".join(IDS),
        "run_features.tsv": pd.DataFrame(features).to_csv(sep="\t", header=False, index=False),
    }
    datasets = {f"matrix/features/{key}": np.array(values, "S") for key, values in features.items()}
    datasets |= {"matrix/barcodes": np.array(IDS, "S"), "matrix/shape": [4, 8]}
    hdf5_files = {"filtered.h5": serialize_hdf5(datasets | build_csr_datasets("matrix"))}
    for read_result in (read(mtx_files), read_views(tmp_path), read(hdf5_files)):
        assert_view_equals(read_result.views["Gene Expression"], TABLE[list("ABC")])
        assert_view_equals(read_result.views["Antibody Capture"], TABLE[["D"]])
    with pytest.raises(InputError, match="needs its barcodes"):
        read_views(tmp_path / "run_matrix.mtx.gz")


def test_biom_is_read_from_hdf5_and_json(read):
    lineages = [["k__Bacteria", f"g__{name}"] for name in "abcd"]
    hdf5_biom = {
        "sample/ids": np.array(IDS, "S"),
        "sample/metadata/site": np.array(["gut", "skin"] * 4, "S"),
        "observation/ids": np.array(list("ABCD"), "S"),
        "observation/metadata/taxonomy": np.array(lineages, "S"),
    }
    json_biom = {
        "matrix_type": "sparse",
        "shape": [4, 8],
        "data": [
            [int(feature), int(sample), COUNTS[sample, feature]]
            for sample, feature in np.argwhere(COUNTS)
        ],
        "rows": [
            {"id": feature_id, "metadata": {"taxonomy": lineage}}
            for feature_id, lineage in zip("ABCD", lineages)
        ],
        "columns": [
            {"id": sample_id, "metadata": {"site": site}}
            for sample_id, site in zip(IDS, ["gut", "skin"] * 4)
        ],
    }
    for content in (
        serialize_hdf5(hdf5_biom | build_csr_datasets("sample/matrix")),
        json.dumps(json_biom),
    ):
        read_result = read({"a.biom": content})
        assert_view_equals(
            read_result.views["a"], TABLE.rename(columns=lambda name: f"g__{name.lower()} ({name})")
        )
        assert read_result.labels.tolist() == ["gut", "skin"] * 4


def test_matlab_structs_are_named_and_joined_by_id(read):
    rna, prot = simulate_table(IDS, "ABC"), simulate_table(IDS[::-1], "DE", seed=1)
    labels = np.array(["a", "", *"ababab"], object)
    variables = {
        "rna": {
            "data": rna.to_numpy(),
            "ids": np.array(IDS, object),
            "genes": np.array([*"ABC"], object),
        },
        "prot": {"data": prot.to_numpy().T, "ids": np.array(IDS[::-1], object), "group": labels},
    }
    read_result = read(
        {"a.mat": serialize_file(lambda file: savemat(file, variables, do_compression=True))}
    )
    assert_view_equals(read_result.views["rna"], rna)
    np.testing.assert_allclose(read_result.views["prot"].loc[prot.index], prot)
    assert read_result.labels[IDS[::-1]].fillna("").tolist() == labels.tolist()


def test_matlab_string_is_reported_as_unreadable(read, monkeypatch):
    # Only MATLAB writes its string type. pymatreader returns None for it.
    monkeypatch.setattr(matlab, "_read_variables", lambda _: {"x": COUNTS, "labels": None})
    assert "labels: switched off, because it is a MATLAB string" in read({"a.mat": b""}).notes[0]


def test_workbook_with_hidden_sheet_merged_cells_and_formatted_empty_cell(read):
    ids = list(range(1, 13))
    sheet = pd.DataFrame(
        {"group": ["a"] * 6 + ["b"] * 6, "batch": [1, 2] * 6}, pd.Index(ids, name="sample_id")
    )
    content = build_workbook(
        first=simulate_table(ids, "abc"),
        old=simulate_table(ids, "abc", 1),
        Samples=sheet.assign(weight=20.5),
    )
    workbook = openpyxl.load_workbook(io.BytesIO(content))
    workbook["old"].sheet_state = "hidden"
    workbook["Samples"].merge_cells("B2:B7")
    workbook["first"]["XFD900000"].number_format = "0.00"
    zero_padded_table = simulate_table([f"{number:03}" for number in ids[::-1]], "de", 2)
    read_result = read(
        {"book.xlsx": serialize_file(workbook.save), "b.csv": zero_padded_table.to_csv()}
    )
    assert list(read_result.views) == ["first", "b"] and list(read_result.ids) == sorted(
        zero_padded_table.index
    )
    assert (
        read_result.labels.tolist() == sheet["group"].tolist() and "weight" in read_result.metadata
    )
    assert_view_equals(read_result.views["b"], zero_padded_table)


def build_workbook_with_distant_cell():
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD6001"] = 1, 2
    return serialize_file(workbook.save)


OVERSIZED_FILE_BUILDERS = {
    "a.mat": lambda: serialize_file(
        lambda file: savemat(
            file,
            {f"x{index}": sparse.csc_array((10_000, 10_000)) for index in range(12)},
            do_compression=True,
        )
    ),
    "a.npz": lambda: serialize_file(
        lambda file: sparse.save_npz(file, sparse.csr_array((200_000, 200_000)))
    ),
    "a.parquet": lambda: serialize_file(
        pd.DataFrame(
            {"text": pd.Categorical.from_codes(np.zeros(400_000, int), ["x" * 10_000])}
        ).to_parquet
    ),
    "a.xlsx": build_workbook_with_distant_cell,
    "wide.csv": lambda: b"1," * 1_000_001 + b"1\n",
    "padded.csv": lambda: b"1," * 500_000 + b"\n" * 10_000,
}


@pytest.mark.parametrize("name", OVERSIZED_FILE_BUILDERS)
def test_oversized_table_is_rejected_with_bounded_peak_memory(read, name):
    content = OVERSIZED_FILE_BUILDERS[name]()
    tracemalloc.start()
    with pytest.raises(InputError, match="limit"):
        read({name: content})
    peak_bytes = tracemalloc.get_traced_memory()[1]
    time.sleep(0.2)  # Python can crash if tracing stops while one of Arrow's threads still runs
    tracemalloc.stop()
    assert peak_bytes < 100e6


def test_budget_is_shared_by_all_files(read, monkeypatch):
    monkeypatch.setattr(budget, "MAX_DECODED_BYTES", 50_000)
    text = simulate_table([f"s{index}" for index in range(1000)], "abc").to_csv()
    for _ in range(2):  # the second iteration reads from the cache
        assert len(read(text)) == 1000
        for files in ({"a.csv": text, "b.csv": text}, {"a.csv.gz": gzip.compress(b"1" * 60_000)}):
            with pytest.raises(InputError, match="limit"):
                read(files)
