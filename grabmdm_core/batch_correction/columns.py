"""Parsing of the `batch` argument into columns, and inference of each column's kind of effect."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from grabmdm_core.datasets.annotations import is_categorical
from grabmdm_core.errors import InputError, format_count, format_list
from grabmdm_core.validation.array_types import check_array_like
from grabmdm_core.validation.views import ValidatedViews

EffectKind = Literal["drift", "batches", "subjects"]

MAX_BATCHES = 200
MAX_SUBJECTS = 5000
# The scale and the class proportions of a smaller batch cannot be estimated.
MIN_MEDIAN_BATCH_SIZE = 3


def parse_batch_columns(views: ValidatedViews, batch: Any) -> pd.DataFrame:
    """Convert any form of the `batch` argument to a table.

    Parameters
    ----------
    views : ValidatedViews
    batch : str, list of str, array-like, DataFrame or None
        Annotation names, or values of shape (n_samples,) or (n_samples, n_columns).

    Returns
    -------
    DataFrame of shape (n_samples, n_columns)
        Indexed by sample id. It has no columns for None or an empty list.

    Raises
    ------
    InputError
        If an annotation is absent, a name is repeated, or the number of rows is wrong.
    """
    columns: list[Any]
    if batch is None:
        columns = []
    elif isinstance(batch, str):
        columns = [batch]
    elif _is_name_list(views, batch):
        columns = list(batch)
    elif isinstance(batch, pd.DataFrame):
        columns = [values.rename(str(name)) for name, values in batch.items()]
    else:
        check_array_like("batch", batch)
        columns = [batch]
        if np.ndim(batch) == 2 and len(batch) == len(views.ids):
            columns = [
                pd.Series(values, views.ids, name=f"batch {number}").infer_objects()
                for number, values in enumerate(np.asarray(batch, dtype=object).T, 1)
            ]
    table = pd.DataFrame(index=views.ids)
    for column in columns:
        values = views.align_to_samples("batch", column)
        if str(values.name) in table:
            raise InputError(f"batch has the column {values.name} more than once.")
        if isinstance(getattr(column, "dtype", None), pd.CategoricalDtype):
            values = values.astype("category")
        table[str(values.name)] = values.set_axis(views.ids)
    return table


def _is_name_list(views: ValidatedViews, batch: Any) -> bool:
    """Distinguish a list of annotation names from a list of one text code per sample."""
    if not isinstance(batch, list | tuple) or not all(isinstance(item, str) for item in batch):
        return False
    are_annotations = all(item in views.annotations.table for item in batch)
    is_unique = len(set(batch)) == len(batch)
    if len(batch) == len(views.ids):
        return is_unique and are_annotations
    return is_unique or are_annotations


def match_fitted_columns(table: pd.DataFrame, fitted_names: Sequence[str]) -> pd.DataFrame:
    """Match the batch columns of new samples to the fitted ones, by name or else by position.

    Parameters
    ----------
    table : DataFrame of shape (n_samples, n_columns)
    fitted_names : sequence of str

    Returns
    -------
    DataFrame
        With some or all of `fitted_names` as its columns.

    Raises
    ------
    InputError
        If neither the names nor the number of columns match.
    """
    if set(table) <= set(fitted_names):
        return table
    if table.shape[1] != len(fitted_names) or set(table) & set(fitted_names):
        raise InputError(
            f"batch has the columns {format_list(table)}, but the fit had "
            f"{format_list(fitted_names)}. Pass them by name, or all of them in that order."
        )
    return table.set_axis(list(fitted_names), axis=1)


def infer_effect_kind(values: pd.Series, is_subject: bool = False) -> EffectKind:
    """Infer the kind of effect from how a column's values repeat.

    Parameters
    ----------
    values : Series of shape (n_samples,)
        With at least two distinct values.
    is_subject : bool, default=False
        Whether the column is the declared subject, so that numbers in it are ids.

    Returns
    -------
    {"drift", "batches", "subjects"}
        "batches" for at most `MAX_BATCHES` values with a median of `MIN_MEDIAN_BATCH_SIZE` samples
        or more. Otherwise "drift" for numbers, unless they are integers of which most occur equally
        often and repeatedly, as subject ids do. Otherwise "subjects".

    Raises
    ------
    InputError
        If the values are not numbers and most samples have a unique one, or if there are more than
        `MAX_SUBJECTS` subjects.
    """
    sizes = np.bincount(pd.factorize(values.dropna())[0])
    if len(sizes) <= MAX_BATCHES and np.median(sizes) >= MIN_MEDIAN_BATCH_SIZE:
        return "batches"
    if not is_subject and not is_categorical(values):
        has_equal_repeats = np.bincount(sizes)[2:].max(initial=0) > len(sizes) / 2
        if not has_equal_repeats or (values.dropna() % 1 != 0).any():
            return "drift"
    if len(sizes) > MAX_SUBJECTS or np.sum(sizes == 1) > sizes.sum() / 2:
        raise InputError(
            f"{values.name} has {format_count(len(sizes), 'value')} among {len(values):,} "
            f"samples, so it cannot be taken as batches. There can be at most {MAX_SUBJECTS:,} "
            "values, and most samples must share theirs with another. A drift needs numbers."
        )
    return "subjects"
