"""The reader's choice of the label among a sample sheet's columns."""

import numpy as np
import pandas as pd
import pytest

from grabmdm_core import read_views

ROWS = np.arange(96)
SEX = np.array(["F", "M"])[ROWS % 2]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"sex": SEX, "label": [f"type{row // 3}" for row in ROWS]}, "label"),
        ({"sex": SEX, "label": ROWS // 3 + 1}, "label"),
        ({"sex": SEX, "label": np.sin(ROWS)}, None),
        ({"x": np.cos(ROWS), "y": np.sin(ROWS), "tissue": SEX}, "tissue"),
        ({"rat": [f"R{row // 8}" for row in ROWS], "arm": np.where(ROWS < 48, "a", "b")}, "arm"),
        ({"plate": np.where(ROWS < 48, "a", "b"), "line": [f"L{r // 8}" for r in ROWS]}, "line"),
    ],
)
def test_label_column_is_chosen(rng, columns, expected):
    ids = pd.Index([f"S{row}" for row in ROWS], name="sample_id")
    tables = {name: pd.DataFrame(rng.normal(size=(96, 5)), ids).add_prefix(name) for name in "ab"}
    assert read_views(tables | {"metadata": pd.DataFrame(columns, ids)}).label == expected
