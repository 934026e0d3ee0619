"""Excel export of tables that exceed the limits on rows, columns and cell length."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from grabmdm.export import workbook


def read_sheets(tables):
    book = openpyxl.load_workbook(io.BytesIO(workbook.encode_workbook(tables)))
    return {sheet.title: list(sheet.values) for sheet in book}


def test_tables_within_the_limits_have_one_sheet_and_no_notes():
    table = pd.DataFrame({"id": ["a", "b" * 32_767], "label": [1, np.nan]})
    assert read_sheets({"full": table, "empty": table[["id"]][:0]}) == {
        "full": [("id", "label"), ("a", 1), ("b" * 32_767, None)],
        "empty": [("id",)],
    }


def test_rows_beyond_the_limit_continue_on_further_sheets(monkeypatch):
    monkeypatch.setattr(workbook, "MAX_SHEET_ROWS", 3)
    name = "n" * 31
    sheets = read_sheets({name: pd.DataFrame({"id": list("abcd"), "value": range(4)})})
    assert sheets[name] == [("id", "value"), ("a", 0), ("b", 1)]
    assert sheets[f"{name[:27]} (2)"] == [("id", "value"), ("c", 2), ("d", 3)]
    assert len(sheets) == 3 and "rows 3 to 4" in sheets["notes"][2][1]


def test_columns_beyond_the_limit_continue_beside_the_ids():
    sheets = read_sheets({"wide": pd.DataFrame([range(16_385)]).add_prefix("c")})
    assert sheets["wide"][1] == tuple(range(16_384))
    assert sheets["wide (2)"] == [("c0", "c16384"), (0, 16_384)]


@pytest.mark.parametrize("text", ["A" * 40_000, "🧬" * 20_000], ids=["ASCII", "surrogate pairs"])
def test_truncated_text_is_marked_and_listed(text):
    sheets = read_sheets({"long": pd.DataFrame({text: ["short", text]})})
    cell = sheets["long"][2][0]
    assert len(cell.encode("utf-16-le")) <= 2 * 32_767 and cell.endswith("'notes']")
    header_note, cell_note = (note for _, note in sheets["notes"][1:])
    assert "cell A1" in header_note and f"cell A3 has {len(text):,} characters" in cell_note
