"""Conversion of a notebook's input, whether files or objects, to a `Dataset`."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import pandas as pd

from grabmdm_core import Dataset, read_views
from grabmdm_core.validation.anndata_views import is_annotated_data
from grabmdm_core.validation.views import convert_to_dataset, validate_views


def load_dataset(data: Any, like: Dataset | None = None) -> Dataset:
    """Read paths and DataFrames with the reader, and convert any other views.

    Parameters
    ----------
    data : paths, DataFrames, arrays, Dataset, AnnData or MuData
        Text columns of a DataFrame become annotations.
    like : Dataset or None, default=None
        The fitted data set, if `data` holds new samples.

    Returns
    -------
    Dataset
    """
    if isinstance(data, pd.DataFrame) and data.columns.nlevels > 1:
        data = {name: data[name] for name in data.columns.unique(level=0)}
    elif isinstance(data, list | tuple) and _are_instances(data, pd.DataFrame):
        data = {f"view {number}": frame for number, frame in enumerate(data, 1)}
    if isinstance(data, Mapping):
        is_readable = _are_instances(list(data.values()), pd.DataFrame)
    elif isinstance(data, list | tuple):
        is_readable = _are_instances(data, str | PathLike)
    else:
        is_readable = isinstance(data, str | PathLike | pd.DataFrame)
    if is_readable:
        return read_views(data, like=like)
    if like is not None and not (isinstance(data, Dataset) or is_annotated_data(data)):
        views = validate_views(data, validate_views(like))
        columns = {
            name: like.get_feature_names(name)
            for name, values in views.arrays.items()
            if name in like.views and values.shape[1] == len(like.get_feature_names(name))
        }
        data = replace(views, columns=columns | views.columns)
    return convert_to_dataset(data)


def _are_instances(items: list[Any] | tuple[Any, ...], item_type: Any) -> bool:
    return bool(items) and all(isinstance(item, item_type) for item in items)
