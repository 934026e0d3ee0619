"""CSV output: formula escaping, number formatting and encoding."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from grabmdm_core import write_csv
from grabmdm_core.io.csv_writer import format_csv


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, f"'{text}") for text in ("=1+1", " @SUM(A1)", "+/+", "-/-", "\r=2", "'=1")),
        *((text, text) for text in ("a\r=2+2", "a\nb", 'a"\r\n"b', "-1.5", "007", "'tis", "1.0")),
    ],
)
def test_text_stays_in_one_cell_and_is_not_a_formula(text, expected, dtype):
    table = pd.DataFrame({text: pd.Series([text, None], dtype=dtype), "value": [-0.5, 2.0]})
    rows = list(csv.reader(io.StringIO(format_csv(table), newline="")))
    assert rows == [[expected, "value"], [expected, "-0.5"], ["", "2.0"]]


@pytest.mark.parametrize("dtype", [float, "Float64", object, "category"])
def test_integers_with_a_missing_value_have_no_decimal_point(dtype):
    labels = pd.Series([1.0, np.nan, 20240115.0], dtype=dtype)
    table = pd.DataFrame({"id": list("abc"), "label": labels})
    assert format_csv(table) == "id,label\na,1\nb,\nc,20240115\n"


def test_repeated_names_and_extreme_numbers_are_preserved():
    table = pd.DataFrame([[1e300, np.inf, True], [1.0, 1.0, False]], [7, 7], ["x", "x", "flag"])
    assert format_csv(table) == "x,x,flag\n1e+300,inf,True\n1.0,1.0,False\n"
    assert format_csv(table[:0]) == "x,x,flag\n"


@pytest.mark.parametrize(("text", "encoding"), [("e", "ascii"), ("é", "utf-8-sig")])
def test_only_non_ascii_files_have_a_byte_order_mark(tmp_path, text, encoding):
    write_csv(pd.DataFrame({"id": [text]}), tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_bytes() == f"id\n{text}\n".encode(encoding)
