"""Untidy files parse to the same data as clean ones, or raise an error that names the cause."""

import gzip
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from grabmdm_core import InputError, Question, cache, read_views
from grabmdm_core.datasets.samples import SAMPLE_DATA_DIRECTORY
from grabmdm_core.io.formats import delimited_parser
from grabmdm_core.io.formats.source import InputFile
from grabmdm_core.io.reader import read_files
from tests.grabmdm_core.io.conftest import assert_view_equals, serialize_file, simulate_table

IDS = ["007", "008", "é-9", "010", "011", "012", "013", "014"]
CLEAN_TABLE = pd.DataFrame(
    (np.random.default_rng(1).normal(size=(8, 4)) * [1, 10, 3000, 1]).round(2),
    pd.Index(IDS, name="sample_id"),
    ["alpha", "beta", "gamma", "delta"],
)
CLEAN_CSV = CLEAN_TABLE.to_csv(lineterminator="\n")
HEADER, *ROWS = CLEAN_CSV.splitlines(keepends=True)


def build_zip(members):
    def write_archive(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    return serialize_file(write_archive)


def assert_equals_clean_table(table):
    assert (list(table.index), list(table.columns)) == (IDS, list(CLEAN_TABLE.columns))
    np.testing.assert_allclose(table, CLEAN_TABLE)


FILE_VARIANTS = {
    "semicolons and decimal commas": ("a.csv", CLEAN_TABLE.to_csv(sep=";", decimal=",")),
    "quoted decimal commas": ("a.csv", CLEAN_TABLE.to_csv(decimal=",")),
    "thousands": ("a.csv", CLEAN_TABLE.to_csv(float_format="{:,.2f}".format)),
    "typographic minus": ("a.csv", CLEAN_CSV.replace(",-", ",−")),
    "tabs": ("a.tsv", CLEAN_TABLE.to_csv(sep="\t")),
    "aligned with spaces": ("a.txt", CLEAN_TABLE.reset_index().to_string(index=False)),
    "R": ("a.txt", CLEAN_TABLE.to_csv(sep=" ").removeprefix("sample_id ")),
    "unnamed ids": ("a.csv", CLEAN_CSV.removeprefix("sample_id")),
    "ids last": ("a.csv", CLEAN_TABLE.reset_index().iloc[:, [1, 2, 3, 4, 0]].to_csv(index=False)),
    "row numbers before the ids": ("a.csv", CLEAN_TABLE.reset_index().to_csv()),
    "Windows": ("a.CSV", CLEAN_CSV.replace("\n", "\r\n").encode("cp1252")),
    "UTF-16": ("a.csv", CLEAN_CSV.encode("utf-16")),
    "byte-order mark": ("a.csv", CLEAN_CSV.encode("utf-8-sig")),
    "titles": ("a.csv", "Run 4, plasma\nSamples,8\n\n" + CLEAN_CSV),
    "padded titles": ("a.csv", "Run 4,,,,\nSamples,8,,,\n,,,,\n" + CLEAN_CSV),
    "units": ("a.csv", HEADER + ",mg,mg,g,kg\n" + "".join(ROWS)),
    "a few units": ("a.csv", HEADER + ",mg,,,\n" + "".join(ROWS)),
    "decomposed accents": ("a.csv", CLEAN_CSV.replace("é", "e\u0301")),
    "dates as serial numbers": ("a.csv", CLEAN_TABLE.assign(date=45000.5 + np.arange(8)).to_csv()),
    "two-row header": ("a.csv", ",blood,blood,urine,urine\n" + CLEAN_CSV),
    "empty rows": ("a.csv", HEADER + "\n".join(ROWS) + ",,,,\n \n"),
    "total": ("a.csv", CLEAN_CSV + "Total,1,2,3,4\n"),
    "statistics": ("a.csv", CLEAN_CSV + "Mean,1,2,3,4\nSD,1,2,3,4\nn,8,8,8,8\n"),
    "two exports in one": ("a.csv", HEADER + "".join(ROWS[:4]) + HEADER + "".join(ROWS[4:])),
    "a section heading": ("a.csv", CLEAN_CSV.replace(ROWS[4], "Second group,,,,\n" + ROWS[4])),
    "footnote": ("a.csv", CLEAN_CSV + "\nExported by the instrument\n"),
    "trailing separators": ("a.csv", CLEAN_CSV.replace("\n", ",\n")),
    "spaces": ("a.csv", CLEAN_CSV.replace(",", " , ")),
    "text and label columns": (
        "a.csv",
        CLEAN_TABLE.assign(note="fine", batch=[1, 2] * 4, label=range(8)).to_csv(),
    ),
    "features in rows": ("a.csv", CLEAN_TABLE.T.to_csv(index_label="gene")),
    "descriptions beside features in rows": (
        "a.csv",
        CLEAN_TABLE.T.assign(Length=[900, 1200, 70, 8000], Total=1.5, note="x").to_csv(
            index_label="gene"
        ),
    ),
    "gzip": ("a.csv.gz", gzip.compress(CLEAN_CSV.encode())),
    "zip": (
        "all.zip",
        build_zip({"data/a.csv": CLEAN_CSV, "__MACOSX/._a.csv": "\0", "README.txt": "hello"}),
    ),
    "Excel": (
        "a.xlsx",
        serialize_file(lambda file: CLEAN_TABLE.to_excel(file, startrow=2, startcol=1)),
    ),
    "Parquet": ("a.parquet", serialize_file(CLEAN_TABLE.to_parquet)),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variants_give_the_clean_table(read, variant):
    assert_equals_clean_table(read(dict([FILE_VARIANTS[variant]])).views["a"])


@pytest.mark.parametrize("header", [None, [0, 1, 2, 3], [1100, 1102, 1104, 1106, 1108]])
def test_tables_without_ids(read, rng, header):
    values = rng.normal(size=(9, len(header or "abc"))).round(3)
    text = pd.DataFrame(values, columns=header).to_csv(header=bool(header), index=False)
    dataset = read({"a.csv": text, "b.csv": pd.DataFrame(values).add_prefix("x").to_csv()})
    np.testing.assert_allclose([dataset.views["a"], dataset.views["b"]], [values, values])
    assert "row order is assumed" in " ".join(dataset.notes)


def test_numpy_and_matlab_arrays(read, rng):
    dense_view = rng.normal(size=(20, 3))
    sparse_view = sparse.random(20, 7, 0.5, "csc", rng=rng)
    labels = np.arange(20) % 2
    cell_array = np.array([dense_view.T, None], object)
    cell_array[1] = sparse_view.T

    def write_matlab_73(file):
        with h5py.File(file, "w", userblock_size=512) as store:
            for name, values in (
                ("a", dense_view),
                ("b", sparse_view.toarray()),
                ("y", labels[:, None] * 1.0),
            ):
                store.create_dataset(name, data=values.T).attrs["MATLAB_class"] = np.bytes_(
                    "double"
                )
        file.seek(0)
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")

    for files in (
        {
            "a.npy": serialize_file(lambda file: np.save(file, dense_view)),
            "b.npz": serialize_file(lambda file: sparse.save_npz(file, sparse_view)),
            "y.npy": serialize_file(lambda file: np.save(file, labels)),
        },
        {
            "all.npz": serialize_file(
                lambda file: np.savez(file, a=dense_view, b=sparse_view.toarray(), y=labels)
            )
        },
        {"cells.mat": serialize_file(lambda file: savemat(file, {"X": cell_array, "Y": labels}))},
        {"new.mat": serialize_file(write_matlab_73)},
    ):
        first, second = (dataset := read(files)).views.values()
        np.testing.assert_allclose(
            np.hstack([first, second]), np.hstack([dense_view, sparse_view.toarray()])
        )
        np.testing.assert_array_equal(dataset.labels, labels)


def test_a_multi_variable_file_keeps_one_set_of_samples(read, rng):
    variables = {
        f"X{split}{view}": rng.normal(size=(12, 5))
        for split in ("train", "test")
        for view in (1, 2)
    }
    dataset = read(
        {
            "all.mat": serialize_file(
                lambda file: savemat(
                    file, {**variables, "ytest": rng.random(12), "ytrain": rng.random(12)}
                )
            )
        }
    )
    assert (list(dataset.views), list(dataset.metadata)) == (["Xtrain1", "Xtrain2"], ["ytrain"])


def test_sheets_are_views_and_samples_are_joined_by_id(read):
    def write_workbook(file):
        with pd.ExcelWriter(file) as writer:
            pd.Series(["Exported on Monday", "Ask the lab"]).to_excel(
                writer, sheet_name="Read me", index=False
            )
            CLEAN_TABLE.to_excel(writer, sheet_name="first")
            CLEAN_TABLE[:0:-1].rename(lambda name: name + " ").to_excel(writer, sheet_name="second")

    sheet = pd.DataFrame({"label": list("abababab")}, CLEAN_TABLE.index)[::-1].to_csv()
    dataset = read(
        {
            "book.xlsx": serialize_file(write_workbook),
            "transposed.csv": CLEAN_TABLE[:-1].T.to_csv(),
            "sheet.csv": sheet,
        },
        "sheet.csv",
    )
    for view in dataset.complete().views.values():
        np.testing.assert_allclose(view, CLEAN_TABLE[1:-1])
    assert dataset.labels.tolist() == list("abababab")
    assert {"second lacks 1 sample (007).", "transposed lacks 1 sample (014)."} < set(dataset.notes)


def test_missing_values_are_counted_and_never_zero_filled(read):
    table = (CLEAN_TABLE.abs() + 10).astype(object)
    table.iloc[:5, 0] = ["", "NA", "n.d.", "inf", "<LOD"]
    table.iloc[7, 1:] = np.nan
    dataset = read(table.to_csv())
    observed = table.iloc[5:, 0].astype(float)
    np.testing.assert_allclose(dataset.views["a"]["alpha"][:5], [np.nan] * 4 + [observed.min() / 2])
    assert (
        "7 missing values" in dataset.notes[0]
        and "1 value below a detection limit" in dataset.notes[0]
    )


def test_options_override_every_inference(read):
    roles = {"beta": "annotation", "gamma": "ignored"}
    dataset = read(
        CLEAN_CSV, options={"a": {"roles": roles, "parts": {"delta": "other"}}}, exclude=["008"]
    )
    assert {name: list(view) for name, view in dataset.views.items()} == {
        "a": ["alpha"],
        "other": ["delta"],
    }
    assert list(dataset.metadata) == ["beta"] and "008" not in dataset.ids
    assert list(read(CLEAN_CSV, options={"a": {"orientation": "columns"}}).ids) == list(
        CLEAN_TABLE.columns
    )
    wide = pd.concat(
        [CLEAN_TABLE.add_prefix("rna_"), CLEAN_TABLE.add_prefix("prot_")], axis=1
    ).to_csv()
    assert list(read(wide, options={"a": {"split": "prefix"}}).views) == ["rna", "prot"]
    assert list(
        read({"a.csv": CLEAN_CSV, "b.csv": CLEAN_CSV}, options={"a": {"use": "off"}}).views
    ) == ["b"]
    assert (
        "1 missing value"
        in read(CLEAN_CSV.replace("008,", "008,ca. "), options={"a": {"unreadable": "gap"}}).notes[
            0
        ]
    )


def test_transforms(read, rng):
    counts = pd.DataFrame(np.exp(2 * rng.normal(size=(50, 6))).round()).add_prefix("g")
    proportions = (counts + 1).div((counts + 1).sum(axis=1), axis=0)
    files = {"a.csv": counts.to_csv(), "b.csv": proportions.to_csv()}
    dataset = read(files, options={"a": {"transform": "log"}, "b": {"transform": "clr"}})
    np.testing.assert_allclose(dataset.views["a"], np.log1p(counts))
    np.testing.assert_allclose(
        dataset.views["b"],
        np.log(proportions).sub(np.log(proportions).mean(axis=1), axis=0),
        atol=1e-9,
    )
    with pytest.raises(InputError, match="no logarithm"):
        read(CLEAN_CSV, options={"a": {"transform": "log"}})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (CLEAN_CSV.replace("008,", "008,ca. "), "a.csv, row 3, column alpha"),
        (CLEAN_CSV.replace("008", "007"), r"id 007 more than once \(row 2 and row 3\)"),
        (CLEAN_CSV.replace("008", ""), "row 3: the sample has no id"),
        (CLEAN_CSV.replace("008,", "008,1,"), "Line 3 of a.csv has 6 values"),
        (CLEAN_CSV[: CLEAN_CSV.rindex(",")], "Line 9 of a.csv has 4 values"),
        ("id\tx\ty\na\t1,234\t5\nb\t2,345\t6\n", "set the decimal mark"),
        (CLEAN_CSV.replace(ROWS[1], "008,failed,failed,failed,failed\n"), "row 3, column alpha"),
        ("", "a.csv is empty"),
        (HEADER, "a.csv has a header but no rows"),
        (bytes(range(256)) * 9, "not a text table"),
        ({"a.xlsx": "hello"}, "a.xlsx cannot be read"),
        (
            {"a.npy": serialize_file(lambda file: np.save(file, np.array([{}], object)))},
            "allow_pickle=False",
        ),
        ({"a.zip": build_zip({"b.zip": build_zip({})})}, "inside an archive"),
        (
            {"a.csv": "1.5,2\n3,4.5\n5,6\n", "b.csv": "1.5,2\n3,4.5\n"},
            "a.csv has 3 and b.csv has 2",
        ),
    ],
)
def test_invalid_files_raise_specific_errors(read, files, message):
    with pytest.raises(InputError, match=message):
        read(files)


def test_an_invalid_file_does_not_affect_the_others():
    read_result = read_files(
        [
            InputFile("a.csv", CLEAN_CSV.encode()),
            InputFile("b.xlsx", b"no"),
            InputFile("c.csv", CLEAN_CSV.encode()),
        ],
        {},
    )
    assert list(read_result.dataset.views) == ["a", "c"]
    assert "b.xlsx" in str(read_result.table_results[1].error)


def test_the_untidy_lab_sample_data():
    dataset = read_views(sorted((SAMPLE_DATA_DIRECTORY / "untidy-lab").iterdir()))
    shapes = {name: view.shape for name, view in dataset.views.items()}
    assert shapes == {"expression": (48, 60), "metabolites": (48, 12), "physiology": (48, 5)}
    assert (
        dataset.label == "diet" and dataset.complete().views["metabolites"].isna().sum().sum() == 2
    )


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_corrupted_files_raise_only_input_errors(variant):
    name, content = FILE_VARIANTS[variant]
    content = content.encode() if isinstance(content, str) else content
    rng, outcomes = np.random.default_rng(len(content)), set()
    for _ in range(25):
        offset = rng.integers(len(content))
        insertion = rng.choice([b"", b'"', b"\n", b",", b";", b"\t", b"\xff", b"1e999", b"x"])
        deleted_count = rng.choice([0, 1, 20, 10**6])
        corrupted = content[:offset] + bytes(insertion) + content[offset + deleted_count :]
        try:
            dataset = read_files(
                [InputFile(name, corrupted), InputFile("b.csv", CLEAN_CSV.encode())], {}
            ).require_dataset()
        except InputError:
            outcomes.add("rejected")
        else:
            outcomes.add(
                not any(np.isinf(view.to_numpy()).any() for view in dataset.views.values())
            )
    assert False not in outcomes


def test_quoted_line_breaks_and_late_long_rows(read):
    notes = ['two\nlines, "quoted"'] * 8
    dataset = read(
        {"a.csv": CLEAN_CSV, "labels.csv": CLEAN_TABLE[[]].assign(note=notes).to_csv()},
        "labels.csv",
    )
    assert list(dataset.metadata["note"]) == notes
    rows = [f"s{index},{index}.5,2.5\n" for index in range(3000)]
    rows[2800] = "s2800,2800.5,2.5,9\n"
    with pytest.raises(InputError, match=r"Line 2802 of a.csv has 4 values"):
        read("id,a,b\n" + "".join(rows))


@pytest.mark.parametrize(
    "last_line", ["", "Total,1,2,3\n", "999,n.d.,<0.1,b\n", '999,"1,234.5",2,"a\nb"\n']
)
@pytest.mark.parametrize("decimal", ".,")
def test_a_long_file_is_read_like_a_short_one(read, monkeypatch, last_line, decimal):
    table = simulate_table([f"{index:04}" for index in range(300)], "xy").assign(
        group=["a", "b"] * 150
    )
    table.iloc[200:, 0] = table.iloc[200:, 0].where(table["y"] > 20)
    text = table.to_csv(decimal=decimal) + (last_line if decimal == "." else "")
    single_pass = read(text)
    monkeypatch.setattr(delimited_parser, "_HEAD_BYTES", 1000)
    cache.clear_cache()
    chunked = read(text)
    assert_view_equals(chunked.views["a"], table[["x", "y"]])
    assert chunked.views["a"].equals(single_pass.views["a"]) and chunked.metadata.equals(
        single_pass.metadata
    )


@pytest.mark.parametrize("name", ["Ré-003", "µ0", "TNF-α", "37 °C"])
def test_a_single_accent_is_read_as_it_was_written(read, name):
    encodings = ["utf-8", "utf-16"]
    if "α" not in name:
        encodings.append("cp1252")
    for encoding in encodings:
        assert name in read(CLEAN_CSV.replace("é-9", name).encode(encoding)).ids


def test_other_code_pages_are_an_option(read):
    content = CLEAN_CSV.replace("é-9", "печень").encode("cp1251")
    assert "печень" in read(content, options={"a": {"encoding": "cp1251"}}).ids
    with pytest.raises(InputError, match="no encoding 'rot13'"):
        read(content, options={"a": {"encoding": "rot13"}})


@pytest.mark.parametrize("diet", ["SD", "Average", "total"])
@pytest.mark.parametrize("has_ids", [True, False])
def test_a_class_that_is_named_like_a_statistic_is_no_footer(read, diet, has_ids):
    table = simulate_table([f"m{index}" for index in range(12)], "abc").assign(
        diet=["HFD"] * 8 + [diet] * 4
    )
    assert read(table.to_csv(index=has_ids)).metadata["diet"].tolist() == table["diet"].tolist()


def test_none_among_numeric_doses_is_a_class(read):
    dataset = read(CLEAN_TABLE.assign(treatment=["none", 10, 50, "none"] * 2).to_csv())
    assert dataset.labels.tolist() == ["none", "10", "50", "none"] * 2


def test_a_comma_is_not_a_thousands_separator_without_evidence(read):
    table = simulate_table(IDS, "ab").map(lambda value: f"{value + 0.001:.3f}".replace(".", ","))
    for files in (table.to_csv(), {"a.xlsx": serialize_file(table.to_excel)}):
        with pytest.raises(Question, match="decimal mark"):
            read(files)
        dataset = read(files, options={"a": {"decimal": ","}})
        assert_view_equals(dataset.views["a"], simulate_table(IDS, "ab") + 0.001)
    with pytest.raises(InputError, match="row 3, column a: “3,512”"):
        read(simulate_table(IDS, "ab").assign(a=[1.5, "3,512", *[2.25] * 6]).to_csv())
    counts = read(simulate_table(IDS, "ab").assign(a=[987, "3,512", *[20] * 6]).to_csv())
    assert counts.views["a"]["a"].tolist()[:2] == [987, 3512]


def test_the_lines_option_assigns_row_roles(read):
    text = "id,x,y,z,w\n" + CLEAN_CSV + "Total,1,2,3,4\n"
    lines = {"2": "header", "3-4": "skipped", 11: "data"}
    dataset = read(text, options={"a": {"lines": lines}})
    assert list(dataset.ids) == [*IDS[2:], "Total"] and list(dataset.views["a"]) == list(
        CLEAN_TABLE
    )


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_every_line_has_a_role_in_the_preview(variant):
    name, content = FILE_VARIANTS[variant]
    content = content.encode() if isinstance(content, str) else content
    (table_result,) = read_files([InputFile(name, content)], {}).table_results
    assert table_result.schema.rows.all() and table_result.schema.columns.all()  # 0 is undecided
    assert "alpha" in table_result.preview.cells.to_numpy()
