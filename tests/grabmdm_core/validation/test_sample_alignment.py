"""Matching of per-sample Series to the samples."""

import numpy as np
import pandas as pd
import pytest

from grabmdm_core.validation.views import ValidatedViews


@pytest.mark.parametrize(
    ("ids", "index", "expected"),
    [
        ([1001, 1002, 1003], [1003, 1001, 1002], "bca"),
        (["1001", "1002", "1003"], [1003, 1001, 1002], "bca"),
        ([1001, 1002, 1003], ["1003", "1001", "1002"], "bca"),
        ([1003, 1001], [1001, 1002, 1003], "ca"),
        ([1001, 1002, 1004], [1002, 1001, 1003], "ba-"),
        ([2, 0], [0, 1, 2], "ca"),  # a split of the views, with all labels
        ([0, 1, 2], [2, 0, 1], "abc"),  # arrays, shuffled with their labels
        ([2, 0, 1], [0, 1, 2], "abc"),  # labels with a default index
        ([1001, 1002, 1003], [7, 8, 9], "abc"),
    ],
)
def test_series_is_matched_by_id_unless_an_index_is_default(ids, index, expected):
    views = ValidatedViews({"a": np.zeros((len(ids), 1))}, {}, pd.Index(ids))
    aligned = views.align_to_samples("y", pd.Series(list("abc"), index))
    assert "".join(aligned.fillna("-")) == expected and aligned.index.tolist() == ids
