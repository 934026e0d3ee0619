import io

import numpy as np
import pandas as pd
import pytest

from grabmdm_core import read_views


@pytest.fixture
def read(tmp_path):
    """A function that writes {file name: text or bytes} to `tmp_path` and calls `read_views`.

    Bare content is written as a.csv. `labels` is the file name of the sample sheet.
    """

    def write_and_read(files, labels=None, **options):
        files = files if isinstance(files, dict) else {"a.csv": files}
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        view_paths = [tmp_path / name for name in files if name != labels]
        return read_views(view_paths, labels and tmp_path / labels, **options)

    return write_and_read


def serialize_file(write):
    """Return the bytes that `write` writes to a binary file object."""
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def build_workbook(**sheets):
    """Return an .xlsx file with one worksheet per keyword argument."""

    def write_sheets(file):
        with pd.ExcelWriter(file) as writer:
            for name, table in sheets.items():
                table.to_excel(writer, sheet_name=name)

    return serialize_file(write_sheets)


def simulate_table(ids, features, seed=0, name="sample_id"):
    """Return positive values with two decimals. They depend only on `seed` and the shape."""
    values = np.random.default_rng(seed).uniform(1, 99, (len(ids), len(features))).round(2)
    return pd.DataFrame(values, pd.Index(ids, name=name), list(features))


def assert_view_equals(view, table):
    """Assert that `view` has the feature names of `table`, and its values at the same ids."""
    assert list(view.columns) == list(table.columns)
    np.testing.assert_allclose(view.loc[table.index.astype(str)], table)
