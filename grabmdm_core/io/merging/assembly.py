"""Assemble a `Dataset` from the joined tables, with a summary note for each table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from grabmdm_core.datasets.annotations import MAX_CLASSES, is_categorical
from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.datasets.log_transforms import LOG_TRANSFORMS, LogTransform
from grabmdm_core.datasets.sparse_table import SparseTable
from grabmdm_core.errors import format_count, format_list
from grabmdm_core.io.budget import BYTES_PER_VALUE
from grabmdm_core.io.merging.join import TableJoin
from grabmdm_core.io.merging.splitting import split_features
from grabmdm_core.io.name_patterns import (
    DATE_OR_TIME,
    DESIGN_NAME,
    LABEL_NAME,
    SUBJECT_NAME,
    TECHNICAL_NAME,
)
from grabmdm_core.io.table_results import TableReadResult, make_unique_name
from grabmdm_core.preprocessing.scaling import find_present_rows

_MIN_UNITS_PER_CLASS = 3  # on average, for a nested column to be subjects and not subclasses


def assemble_dataset(table_results: list[TableReadResult], table_join: TableJoin) -> Dataset:
    """Build the views, metadata and notes of a data set from the joined tables.

    Parameters
    ----------
    table_results : list of TableReadResult
        Their `views` and `notes` are extended in place.
    table_join : TableJoin
        On which `join_tables` has been called.

    Returns
    -------
    Dataset
        With the requested log transforms applied.
    """
    views, transforms = dict[str, pd.DataFrame | SparseTable](), dict[str, LogTransform]()
    for entry, rows in table_join.views:
        table_result, samples, transform = entry.table_result, entry.samples, entry.transform
        columns_by_view = (
            {entry.name: slice(None)}
            if entry.key
            else split_features(entry.name, samples.feature_names, table_result.options)
        )
        for base_name, columns in columns_by_view.items():
            view_name = make_unique_name(base_name, views)
            views[view_name] = _build_view(
                view_name=view_name,
                values=samples.values,
                columns=columns,
                feature_names=pd.Index(samples.feature_names[columns], dtype=object),
                rows=rows,
                table_join=table_join,
            )
            table_result.views.append(view_name)
            if transform:
                transforms[view_name] = transform
        if sparse.issparse(samples.values):
            table_result.notes.append("kept sparse")
        else:
            table_result.notes += _describe_values(samples.values)
        if transform:
            table_result.notes.append(
                f"{LOG_TRANSFORMS[transform.kind]} taken after adding {transform.offset:g}"
            )
    for table_result in table_results:
        if len(table_result.views) > 1:
            table_result.notes.append(f"split into {format_list(table_result.views)}")
    metadata = _convert_class_codes(_merge_annotations(table_join))
    notes = [
        f"{table_result.name}: {table_result.summary}."
        for table_result in table_results
        if table_result.is_enabled or table_result.notes
    ]
    table_names = [table_result.name for table_result in table_results if table_result.views]
    subject = _find_subject_column(metadata)
    dataset = Dataset(
        views,
        metadata,
        notes=notes + table_join.notes,
        name=format_list(table_names, 3),
        label=_find_label_column(metadata.drop(columns=subject or [])),
        subject=subject,
        literal_zeros=frozenset(
            name
            for table_result in table_results
            if table_result.options.zeros == "value"
            for name in table_result.views
        ),
    )
    return dataset.with_transforms(transforms)


def _build_view(
    view_name: str,
    values: Any,
    columns: Any,
    feature_names: pd.Index,
    rows: np.ndarray,
    table_join: TableJoin,
) -> pd.DataFrame | SparseTable:
    """Select `rows` and `columns` of `values`, indexed by the ids of `table_join`."""
    values = values if len(feature_names) == values.shape[1] else values[:, columns]
    if sparse.issparse(values):
        sparse_table = SparseTable.from_matrix(view_name, values, feature_names)
        return replace(sparse_table.take(rows), index=table_join.ids)
    byte_count = BYTES_PER_VALUE * int(np.sum(rows < 0)) * len(feature_names)
    table_join.budget.reserve_bytes(view_name, byte_count)
    return pd.DataFrame(_take_rows(values, rows), table_join.ids, feature_names, copy=False)


def _take_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `values[rows]`, where the index −1 gives a row of NaN."""
    if np.array_equal(rows, np.arange(len(values))):
        return values
    selected_values = values[rows]
    selected_values[rows < 0] = np.nan
    return selected_values


def _merge_annotations(table_join: TableJoin) -> pd.DataFrame:
    """Merge the annotations of all tables, those of the sample sheets first.

    Columns with the same name are coalesced if they agree wherever both have a value.
    """
    columns: dict[str, pd.Series] = {}
    for entry, rows in (*table_join.sheets, *table_join.views):
        annotations = entry.samples.annotations
        for name, column in annotations.reindex(rows).set_axis(table_join.ids).items():
            name = entry.name if list(annotations) == ["column 1"] else name
            existing = columns.get(name, column)
            overlap = existing.notna() & column.notna()
            if (
                existing is not column
                and (existing[overlap].astype(object) == column[overlap].astype(object)).all()
            ):
                columns[name] = (
                    existing if column.isna().all() else existing.where(existing.notna(), column)
                )
            else:
                columns[make_unique_name(name, columns)] = column
    return pd.DataFrame(columns, table_join.ids)


def _describe_values(values: np.ndarray) -> list[str]:
    """Return notes that count the blank samples, missing values and duplicate rows."""
    notes = []
    if missing_count := np.count_nonzero(np.isnan(values)):
        is_present = find_present_rows(values)
        if blank_count := np.count_nonzero(~is_present):
            notes.append(f"{format_count(blank_count, 'sample')} wholly blank")
            values = values[is_present]
            missing_count -= blank_count * values.shape[1]
        if missing_count:
            missing_fraction = missing_count / max(values.size, 1)
            notes.append(f"{format_count(missing_count, 'missing value')} ({missing_fraction:.1%})")
    zero_filled = np.nan_to_num(values) if missing_count else values
    row_hashes = np.einsum("ij,j->i", zero_filled, np.cos(np.arange(values.shape[1])))
    if duplicate_count := len(values) - len(np.unique(row_hashes)):
        notes.append(format_count(duplicate_count, "repeated row"))
    return notes


def _convert_class_codes(metadata: pd.DataFrame) -> pd.DataFrame:
    """Make categorical the label-like columns that number more than `MAX_CLASSES` classes.

    Class codes are the consecutive integers from 0 or 1, each of them repeated.
    """
    dtypes = {}
    for name, values in metadata.items():
        if LABEL_NAME.fullmatch(str(name)) and not is_categorical(values):
            counts = values.value_counts().sort_index()
            offsets = np.unique(counts.index - np.arange(len(counts))).tolist()
            if offsets in ([0], [1]) and counts.min() > 1:
                dtypes[name] = "category"
    return metadata.astype(dtypes) if dtypes else metadata


def _find_label_column(metadata: pd.DataFrame) -> str | None:
    """Return the name of the annotation that is most likely to hold class labels.

    If only a continuous column is named like a label, it is the target and there are no classes.
    """
    columns = {
        str(name): values
        for name, values in metadata.items()
        if values.nunique() >= 2 and not DATE_OR_TIME.fullmatch(str(values.iloc[0]))
    }
    class_names = [
        name
        for name, values in columns.items()
        if is_categorical(values) and values.nunique() <= len(values) / 2
    ]
    if hinted_names := [name for name in class_names if LABEL_NAME.fullmatch(name)]:
        return min(
            hinted_names,
            key=lambda name: (name.lower() != "label", columns[name].nunique() > MAX_CLASSES),
        )
    is_spatial = {"x", "y"} <= set(map(str.lower, columns))
    if any(
        LABEL_NAME.fullmatch(name)
        and not is_categorical(values)
        and not (is_spatial and name.lower() == "y")
        for name, values in columns.items()
    ):
        return None
    class_names = [name for name in class_names if columns[name].nunique() <= MAX_CLASSES]
    coarse_columns = [columns[name] for name in class_names if not TECHNICAL_NAME.fullmatch(name)]
    return min(
        class_names,
        key=lambda name: (
            any(_is_replicate_unit(columns[name], coarse) for coarse in coarse_columns),
            bool(DESIGN_NAME.fullmatch(name) or TECHNICAL_NAME.fullmatch(name)),
        ),
        default=None,
    )


def _is_replicate_unit(values: pd.Series, coarse_values: pd.Series) -> bool:
    """Test whether `values` nests in `coarse_values`, with several of its groups in each class."""
    return (
        values.nunique() >= _MIN_UNITS_PER_CLASS * coarse_values.nunique()
        and coarse_values.groupby(values.to_numpy()).nunique().max() == 1
    )


def _find_subject_column(metadata: pd.DataFrame) -> str | None:
    """Return the name of the first annotation that is named like a subject and has duplicates."""
    return next(
        (
            str(name)
            for name, values in metadata.items()
            if SUBJECT_NAME.fullmatch(str(name)) and 1 < values.nunique() < values.count()
        ),
        None,
    )
