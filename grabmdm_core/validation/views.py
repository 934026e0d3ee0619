"""Validation of an estimator's views, and their conversion to aligned float arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from grabmdm_core.datasets.annotations import Annotations, format_class_name
from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.datasets.sparse_table import SparseTable
from grabmdm_core.errors import InputError, format_list
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.numerics.magnitudes import check_max_magnitude, check_min_range
from grabmdm_core.numerics.sparse_rows import ViewMatrix, is_large_sparse
from grabmdm_core.preprocessing.landmarks import compute_canonical_order
from grabmdm_core.preprocessing.preparation import (
    Preparation,
    PreparedView,
    TableTransform,
    infer_preparation,
    prepare_for_inspection,
)
from grabmdm_core.preprocessing.scaling import compute_column_ranges, find_present_rows
from grabmdm_core.validation.anndata_views import (
    is_annotated_data,
    join_annotated_views,
    split_annotated_data,
)
from grabmdm_core.validation.array_types import check_array_like
from grabmdm_core.validation.dataframes import are_frames_clean, parse_frames

_VIEW_TYPES = "an array, a sparse matrix, a DataFrame or an AnnData object"
_MAX_DETECTION_SAMPLES = 2000


@dataclass(frozen=True)
class ValidatedViews:
    """An estimator's input, as arrays with a common row order.

    Attributes
    ----------
    arrays : dict of str to ndarray or SparseRows
        Each of shape (n_samples, n_features). Rows are float64, with NaN for missing values.
    columns : dict of str to Index
        The feature names, for the views that have them.
    ids : Index of shape (n_samples,)
    transformed : frozenset of str
        The views that were log-transformed on the user's request.
    notes : tuple of str
        How DataFrames and MuData objects were parsed.
    full_feature_counts : dict of str to int
        The number of features in each large sparse view, before feature selection.
    annotations : Annotations
    applied_preparations : dict of str to Preparation
        For the views whose values have already had the transform of their kind, from batch
        correction or from `kind_transforms`.
    preparations : dict of str to Preparation
        The preparations that a fit or the user's `kinds` has resolved. Any other is inferred.
    literal_zeros : frozenset of str
        The views in which the user has declared 0 a measured value.
    kind_transforms : dict of str to TableTransform
        As in `Dataset`. `align_to_fitted_views` applies them to new samples.
    """

    arrays: dict[str, ViewMatrix]
    columns: dict[str, pd.Index]
    ids: pd.Index
    transformed: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    full_feature_counts: dict[str, int] = field(default_factory=dict)
    annotations: Annotations = field(default_factory=Annotations)
    applied_preparations: dict[str, Preparation] = field(default_factory=dict)
    preparations: dict[str, Preparation] = field(default_factory=dict)
    literal_zeros: frozenset[str] = frozenset()
    kind_transforms: dict[str, TableTransform] = field(default_factory=dict)

    def __post_init__(self) -> None:
        applied_preparations = self.applied_preparations | {
            name: transform.preparation for name, transform in self.kind_transforms.items()
        }
        object.__setattr__(self, "applied_preparations", applied_preparations)

    def drop_samples(self) -> "ValidatedViews":
        """Return a copy with zero rows, which keeps the columns that new samples must match."""
        empty_arrays: dict[str, ViewMatrix] = {
            name: np.empty((0, table.shape[1])) for name, table in self.arrays.items()
        }
        return replace(self, arrays=empty_arrays, ids=self.ids[:0], annotations=Annotations())

    def take(self, rows: np.ndarray) -> "ValidatedViews":
        """Return the samples at the indices `rows`.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,)

        Returns
        -------
        ValidatedViews
        """
        arrays: dict[str, ViewMatrix] = {name: table[rows] for name, table in self.arrays.items()}
        return replace(
            self, arrays=arrays, ids=self.ids[rows], annotations=self.annotations.take(rows)
        )

    def get_preparation(self, view: str) -> Preparation:
        """Return a view's resolved preparation, or else infer the default one.

        Parameters
        ----------
        view : str

        Returns
        -------
        Preparation

        Raises
        ------
        InputError
            If it must be inferred, and the view has no variation.
        """
        if preparation := self.preparations.get(view) or self.applied_preparations.get(view):
            return preparation
        table = self.arrays[view]
        rows = np.flatnonzero(find_present_rows(table))
        if len(rows) > _MAX_DETECTION_SAMPLES:
            order = compute_canonical_order([table])
            rows = order[np.isin(order, rows)]
            rows = rows[select_spaced_indices(len(rows), _MAX_DETECTION_SAMPLES)]
        return infer_preparation(
            table[rows],
            transformed=view in self.transformed,
            columns=self.columns.get(view),
            literal_zeros=view in self.literal_zeros,
        )

    def get_pending_preparation(
        self, view: str, preparation: Preparation | None = None
    ) -> Preparation:
        """Return the part of a preparation that has not been applied to `arrays[view]` yet.

        Parameters
        ----------
        view : str
        preparation : Preparation or None, default=None
            None means `get_preparation(view)`.

        Returns
        -------
        Preparation
        """
        preparation = preparation or self.get_preparation(view)
        return preparation.without_transform() if view in self.applied_preparations else preparation

    def prepare_view(self, view: str, rows: np.ndarray) -> PreparedView:
        """Fit a view's preparation on some rows, without using any other view.

        Parameters
        ----------
        view : str
        rows : ndarray
            Row indices, or a boolean mask of shape (n_samples,).

        Returns
        -------
        PreparedView

        Raises
        ------
        InputError
            If the rows do not vary, or do not suit the view's kind.
        """
        preparation = self.get_pending_preparation(view)
        try:
            return prepare_for_inspection(self.arrays[view][rows], preparation)
        except InputError as error:
            raise InputError(f"{view} cannot be prepared as {preparation.kind}: {error}") from None

    def align_to_samples(self, name: str, values: Any) -> pd.Series:
        """Return a per-sample argument, such as `y` or `batch`, as a Series indexed by `ids`.

        Parameters
        ----------
        name : str
            The parameter's name, for error messages and for unnamed values.
        values : str, Series or array-like of shape (n_samples,)
            The name of an annotation, a Series indexed by sample id, or values in row order.
            An integer index is ignored if it, or `ids`, merely counts the rows from 0.

        Returns
        -------
        Series of shape (n_samples,)
        """
        if isinstance(values, str):
            return self.annotations[values]
        check_array_like(name, values)
        series_name = getattr(values, "name", None) or name
        if isinstance(values, pd.Series):
            rows = _match_sample_ids(self.ids, values.index)
            if rows is not None:
                matched_values = values.reset_index(drop=True).reindex(rows)
                return matched_values.set_axis(self.ids).rename(series_name)
        if np.shape(values) != self.ids.shape:
            raise InputError(
                f"{name} has the shape {np.shape(values)}, but there are {len(self.ids):,} "
                "samples. Pass one value per sample, or the name of an annotation."
            )
        return pd.Series(np.asarray(values), self.ids, name=series_name)

    def count_features(self) -> int:
        """Return the number of features in all views, before feature selection in sparse views."""
        feature_counts = {name: view.shape[1] for name, view in self.arrays.items()}
        return sum((feature_counts | self.full_feature_counts).values())

    def get_column_names(self, view: str) -> pd.Index:
        """Return the feature names of a view, or the column indices if it has no names.

        Parameters
        ----------
        view : str

        Returns
        -------
        Index of shape (n_features,)
        """
        return self.columns.get(view, pd.RangeIndex(self.arrays[view].shape[1]))


def _match_sample_ids(ids: pd.Index, index: pd.Index) -> np.ndarray | None:
    """Return each id's position in `index` (−1 if absent), or None if `index` holds no ids."""
    if index.equals(ids) or not index.is_unique:
        return None
    if not pd.api.types.is_numeric_dtype(index) and ids.isin(index).any():
        return index.get_indexer(ids)
    # A default index says nothing about identity: the other side may come from a shuffled split.
    row_counter = pd.RangeIndex(len(ids))
    if ids.equals(row_counter) or index.equals(row_counter):
        return None
    # Files give ids as text, where pandas gives numbers.
    id_names, index_names = (
        pd.Index(list(map(format_class_name, labels)), dtype=object) for labels in (ids, index)
    )
    if not index_names.is_unique:
        return None
    rows = index_names.get_indexer(id_names)
    return rows if np.sum(rows >= 0) > min(len(ids), len(index)) / 2 else None


def validate_views(views: Any, fitted: ValidatedViews | None = None) -> ValidatedViews:
    """Validate an estimator's input, and convert it to arrays with a common row order.

    Parameters
    ----------
    views : Dataset, MuData, AnnData, DataFrame, list or dict
        A DataFrame has the view names as its first column level. A list or dict holds arrays,
        sparse matrices, DataFrames or AnnData objects, and None for a missing view. DataFrames are
        parsed like files: joined by id, without their counters and annotations.
    fitted : ValidatedViews or None, default=None
        The views of a fit, if `views` holds new samples.

    Returns
    -------
    ValidatedViews
    """
    if isinstance(views, ValidatedViews):
        return views
    if isinstance(views, Dataset):
        converted = _convert_tables(views.views, fitted)
        return replace(
            converted,
            transformed=frozenset(views.transformed),
            annotations=views.annotations,
            literal_zeros=views.literal_zeros,
            kind_transforms={
                name: transform
                for name, transform in views.kind_transforms.items()
                if name in views.views
            },
        )
    if is_annotated_data(views):
        annotated = split_annotated_data(views)
    else:
        tables, notes = _parse_frames(_collect_tables(views, fitted), fitted)
        if not any(map(is_annotated_data, tables.values())):
            return replace(_convert_tables(tables, fitted), notes=notes)
        annotated = replace(join_annotated_views(tables), notes=notes)
    converted = _convert_tables(annotated.tables, fitted)
    return replace(converted, notes=annotated.notes, annotations=Annotations(annotated.annotations))


def convert_to_dataset(views: Any) -> Dataset:
    """Return any input of `validate_views` as a `Dataset`.

    Parameters
    ----------
    views : Dataset, MuData, AnnData, DataFrame, list or dict
        A `Dataset` is returned unchanged.

    Returns
    -------
    Dataset
    """
    if isinstance(views, Dataset):
        return views
    converted = validate_views(views)
    ids, annotations = converted.ids, converted.annotations
    tables: dict[str, pd.DataFrame | SparseTable] = {}
    for name, values in converted.arrays.items():
        columns = converted.get_column_names(name)
        if isinstance(values, np.ndarray):
            tables[name] = pd.DataFrame(values, ids, columns, copy=False)
        else:
            tables[name] = SparseTable(
                matrix=values.matrix,
                present_mask=values.present_mask,
                index=ids,
                columns=columns,
                selected_features=np.arange(len(columns)),
            )
    metadata = annotations.table if annotations.table.shape[1] else pd.DataFrame(index=ids)
    return Dataset(
        tables,
        metadata,
        label=annotations.label,
        subject=annotations.subject,
        design_choices=annotations.choices,
        literal_zeros=converted.literal_zeros,
        kind_transforms=converted.kind_transforms,
    )


def _collect_tables(views: Any, fitted: ValidatedViews | None) -> dict[str, Any]:
    """Return the views that are not None by name, after checking their types."""
    names = list(fitted.arrays) if fitted else None
    if isinstance(views, pd.DataFrame) and views.columns.nlevels > 1:
        views = {name: views[name] for name in views.columns.unique(level=0)}
    if isinstance(views, Mapping):
        tables = {str(name): table for name, table in views.items()}
        if len(tables) < len(views):
            raise InputError(f"The view names must differ as text; got {list(views)}.")
    elif isinstance(views, list | tuple) or getattr(views, "ndim", None) == 3:
        if names is not None and len(views) != len(names):
            raise InputError(
                f"The model has {len(names)} views but got {len(views)}. Put None for a missing "
                "view, or pass a dict of the views that there are."
            )
        tables = dict(zip(names or [f"view {index + 1}" for index in range(len(views))], views))
    else:
        raise InputError(
            f"views has the type {type(views).__name__}, which does not define several views. Pass "
            "a list or dict of at least two views with samples in rows, a Dataset, a MuData "
            "object, or pd.concat({'rna': rna, 'protein': protein}, axis=1)."
        )
    tables = {name: table for name, table in tables.items() if table is not None}
    for name, table in tables.items():
        if not (isinstance(table, SparseTable) or is_annotated_data(table)):
            check_array_like(name, table, _VIEW_TYPES)
    return tables


def _parse_frames(
    tables: dict[str, Any], fitted: ValidatedViews | None
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return `tables` with the DataFrames parsed by the reader, and the reader's notes."""
    frames = {name: table for name, table in tables.items() if isinstance(table, pd.DataFrame)}
    if are_frames_clean(frames):
        return tables, ()
    frames, notes = parse_frames(frames, fitted.columns if fitted else {})
    return tables | frames, notes


def _convert_tables(tables: Mapping[str, Any], fitted: ValidatedViews | None) -> ValidatedViews:
    """Convert row-aligned tables to float64 arrays, or to `SparseRows` if large and sparse."""
    if not tables:
        raise InputError("There are no views. Pass tables with samples in rows.")
    frames = {name: table for name, table in tables.items() if isinstance(table, pd.DataFrame)}
    sparse_tables = {
        name: sparse_table
        for name in tables
        if (sparse_table := _select_sparse_features(name, tables[name], fitted))
    }
    arrays = {
        name: sparse_tables[name].selected_values
        if name in sparse_tables
        else _convert_to_float_array(name, table)
        for name, table in tables.items()
    }
    if len({len(values) for values in arrays.values()}) > 1:
        row_counts = format_list(
            (f"{name} has {len(values):,}" for name, values in arrays.items()), 12
        )
        raise InputError(
            f"The views have different numbers of rows: {row_counts}. Pass one row per sample, "
            "with NaN for a missing view, or DataFrames that are indexed by sample id."
        )
    sample_count = len(next(iter(arrays.values())))
    indexed_tables = (
        table for table in tables.values() if isinstance(table, pd.DataFrame | SparseTable)
    )
    ids = next((table.index for table in indexed_tables), pd.RangeIndex(sample_count))
    columns = {name: frame.columns for name, frame in frames.items()}
    columns |= {
        name: table.columns[table.selected_features] for name, table in sparse_tables.items()
    }
    feature_counts = {name: table.shape[1] for name, table in sparse_tables.items()}
    fitted_feature_counts = fitted.full_feature_counts if fitted else {}
    for name, feature_count in fitted_feature_counts.items():
        if name in arrays and name not in columns and arrays[name].shape[1] == feature_count:
            columns[name] = pd.RangeIndex(feature_count)
    for name, values in arrays.items():
        if isinstance(values, np.ndarray):
            check_max_magnitude(name, values)
            if fitted is None:
                check_min_range(name, *compute_column_ranges(values))
    return ValidatedViews(arrays, columns, ids, full_feature_counts=feature_counts)


def _select_sparse_features(
    name: str, table: Any, fitted: ValidatedViews | None
) -> SparseTable | None:
    """Return a large sparse view with its fitted or most variable features selected, else None."""
    if is_large_sparse(table):
        table = SparseTable.from_matrix(name, table)
    if not isinstance(table, SparseTable):
        return None
    if fitted is None or name not in fitted.arrays:
        return table
    expected_columns = fitted.columns.get(name, table.columns)
    if (
        isinstance(table.columns, pd.RangeIndex)
        and name not in fitted.full_feature_counts
        and len(expected_columns) == table.shape[1]
    ):
        table = replace(table, columns=expected_columns)
    column_indices = table.columns.get_indexer(expected_columns)
    return replace(table, selected_features=column_indices[column_indices >= 0])


def _convert_to_float_array(name: str, table: Any) -> np.ndarray:
    """Return `table` as a 2-D float64 array, with NaN for masked and infinite values."""
    if isinstance(table, pd.DataFrame):
        table = table.to_numpy(dtype=float)
    try:
        values = np.asarray(table.toarray() if sparse.issparse(table) else table)
        values = values.astype(
            float, casting="unsafe" if values.dtype == object else "same_kind", copy=False
        )
    except (TypeError, ValueError):
        raise InputError(f"{name} is not a table of real numbers.") from None
    if np.ma.is_masked(table):
        values = np.where(table.mask, np.nan, values)
    if values.ndim != 2 or not values.size:
        raise InputError(
            f"{name} has the shape {values.shape}. A view needs samples in rows and at least one "
            "column."
        )
    if np.isinf(values).any():
        values = np.where(np.isinf(values), np.nan, values)
    return values


def align_to_fitted_views(views: Any, fitted: ValidatedViews) -> ValidatedViews:
    """Validate new samples, and arrange their views and columns as in the fit.

    Parameters
    ----------
    views : Dataset, MuData, AnnData, DataFrame, list or dict
        As in `validate_views`.
    fitted : ValidatedViews

    Returns
    -------
    ValidatedViews
        An array for every fitted view, with the fitted `preparations`. That of a view that `views`
        lacks is all NaN.

    Raises
    ------
    InputError
        If a view was not fitted, or its columns do not match.
    """
    new_views = validate_views(views, fitted)
    if unknown_names := [name for name in new_views.arrays if name not in fitted.arrays]:
        raise InputError(
            f"The model has no view {format_list(unknown_names)}. "
            f"Its views are {format_list(fitted.arrays, 50)}."
        )
    arrays = {
        name: align_columns(name, new_views, fitted.columns.get(name), fitted_array.shape[1])
        if name in new_views.arrays
        else np.broadcast_to(np.nan, (len(new_views.ids), fitted_array.shape[1]))
        for name, fitted_array in fitted.arrays.items()
    }
    for name, transform in fitted.kind_transforms.items():
        if name not in new_views.applied_preparations:
            table = pd.DataFrame(arrays[name][:], columns=fitted.columns[name])
            arrays[name] = transform.transform_table(table).to_numpy()
    return replace(
        fitted,
        arrays=arrays,
        ids=new_views.ids,
        notes=new_views.notes,
        annotations=new_views.annotations,
    )


def align_columns(
    name: str, new_views: ValidatedViews, fitted_columns: pd.Index | None, feature_count: int
) -> ViewMatrix:
    """Return a view of new samples in the fitted column order, matching by name if possible.

    Parameters
    ----------
    name : str
        The view.
    new_views : ValidatedViews
    fitted_columns : Index of shape (feature_count,) or None
        None if the fitted view had no feature names.
    feature_count : int
        The number of fitted columns.

    Returns
    -------
    ndarray or SparseRows of shape (n_new_samples, feature_count)

    Raises
    ------
    InputError
        If columns are missing or duplicated, or if their number differs and they have no names.
    """
    values, columns = new_views.arrays[name], new_views.columns.get(name)
    if fitted_columns is None or columns is None or columns.equals(fitted_columns):
        if values.shape[1] != feature_count:
            raise InputError(
                f"{name} has {values.shape[1]} columns, but was fitted with {feature_count}."
            )
        return values
    if len(missing_columns := fitted_columns.difference(columns)):
        raise InputError(
            f"{name} lacks the fitted columns {format_list(missing_columns)}. Add them."
        )
    if not columns.is_unique:
        raise InputError(
            f"{name} repeats the columns {format_list(columns[columns.duplicated()])}."
        )
    return values[:][:, columns.get_indexer(fitted_columns)]
