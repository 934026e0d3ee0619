"""The memory that text and annotations take once decoded.

Binary formats store a repeated string once, but the reader copies it for each cell.
"""

from collections.abc import Iterable
from typing import Any

import pandas as pd

_TEXT_CELL_BYTES = 64  # the header of a Python string, and the pointers to it
_TEXT_COPY_COUNT = 4  # in the parser, the grid, and the annotations before and after the join
ANNOTATION_CELL_BYTES = 64  # the minimum: a numeric annotation peaks at about 60 bytes a cell


def estimate_text_size(cell_count: int, total_length: int) -> int:
    """Estimate the memory that decoded strings take.

    Parameters
    ----------
    cell_count : int
        The number of strings.
    total_length : int
        The sum of their lengths.

    Returns
    -------
    int
        In bytes.
    """
    return _TEXT_CELL_BYTES * cell_count + _TEXT_COPY_COUNT * total_length


def estimate_cells_size(cells: Iterable[Any]) -> int:
    """Estimate the memory that the strings among `cells` take, counting each occurrence.

    Parameters
    ----------
    cells : iterable

    Returns
    -------
    int
        In bytes.
    """
    lengths = [len(cell) for cell in cells if isinstance(cell, str | bytes)]
    return estimate_text_size(len(lengths), sum(lengths))


def estimate_annotations_size(annotations: pd.DataFrame) -> int:
    """Estimate the memory that annotations take once categorical columns are expanded.

    Parameters
    ----------
    annotations : DataFrame of shape (n_samples, n_annotations)

    Returns
    -------
    int
        In bytes.
    """
    size = 0
    for _, column in annotations.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            counts = column.value_counts()
            total_length = sum(len(str(name)) * count for name, count in counts.items())
            size += estimate_text_size(len(column), total_length)
        elif column.dtype.kind in "fiub":
            size += ANNOTATION_CELL_BYTES * len(column)
        else:
            size += max(estimate_cells_size(column), estimate_text_size(len(column), 0))
    return size
