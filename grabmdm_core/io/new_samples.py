"""Matching of tables of new samples to the views of a fit, by feature name."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.errors import InputError, format_count, format_list
from grabmdm_core.io.inference.extraction import SampleBlock
from grabmdm_core.io.known_features import normalize_feature_names
from grabmdm_core.io.questions import Question
from grabmdm_core.io.table_results import TableEntry, TableReadResult


def match_fitted_views(
    fitted: Dataset, table_result: TableReadResult, samples: SampleBlock
) -> list[TableEntry]:
    """Split a table of new samples into the fitted views that it holds.

    A table holds a view if it has more than half of the view's features. The other features are
    NaN, or 0 in a sparse matrix.

    Parameters
    ----------
    fitted : Dataset
    table_result : TableReadResult
        Notes on the matches are appended to it.
    samples : SampleBlock

    Returns
    -------
    list of TableEntry
        One for each matched view, with that view's columns and log transform.

    Raises
    ------
    InputError
        If no view matches, or the values cannot be transformed as in the fit.
    Question
        If several views match the same columns equally well.
    """
    table_features = normalize_feature_names(samples.feature_names)
    first_occurrences = np.flatnonzero(~table_features.duplicated())
    unique_features = table_features[first_occurrences]
    # For each view, the table's column index of each fitted feature, or -1 if it is absent.
    indices_by_view = {
        view: np.append(first_occurrences, -1)[
            unique_features.get_indexer(normalize_feature_names(table.columns))
        ]
        for view, table in fitted.views.items()
    }
    candidates = {
        view: indices for view, indices in indices_by_view.items() if np.mean(indices >= 0) > 0.5
    }
    views = _select_views(table_result, samples, candidates)
    if not views:
        view, table = max(
            fitted.views.items(), key=lambda item: np.mean(indices_by_view[item[0]] >= 0)
        )
        raise InputError(
            f"{table_result.origin} has the columns of no view. For {view}, it lacks "
            f"{format_list(table.columns[indices_by_view[view] < 0])}."
        )
    entries = []
    for view in views:
        column_indices = indices_by_view[view]
        feature_names = fitted.views[view].columns.to_numpy(object)
        values = samples.values[:, np.maximum(column_indices, 0)]
        if sparse.issparse(values):  # it cannot hold NaN, so an absent feature has a count of 0
            values = sparse.csr_array(values.multiply(column_indices >= 0))
        else:
            values[:, column_indices < 0] = np.nan
        table_result.notes.append(f"new samples of {view}")
        if len(absent := feature_names[column_indices < 0]):
            table_result.notes.append(
                f"{format_count(len(absent), 'feature')} absent ({format_list(absent)})"
            )
        if transform := fitted.transformed.get(view):
            transform.check_values(table_result.origin, values, feature_names)
            composition_views = [
                name for name, other in fitted.transformed.items() if other == transform
            ]
            if transform.kind == "clr" and not set(composition_views) <= set(views):
                raise InputError(
                    f"{table_result.origin} needs all of {format_list(composition_views)}, whose "
                    "log ratios were taken together."
                )
        view_samples = replace(samples, values=values, feature_names=feature_names)
        entries.append(TableEntry(table_result, view_samples, transform=transform, key=view))
    return entries


def add_missing_views(new_data: Dataset, fitted: Dataset) -> Dataset:
    """Return new samples with every fitted view, in the fitted order.

    Parameters
    ----------
    new_data : Dataset
    fitted : Dataset

    Returns
    -------
    Dataset
        A view that `new_data` lacks is all NaN.
    """
    views = {
        name: new_data.views[name]
        if name in new_data.views
        else _build_missing_view(new_data.ids, table.columns)
        for name, table in fitted.views.items()
    }
    return replace(new_data, views=views)


def _build_missing_view(ids: pd.Index, columns: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(np.broadcast_to(np.nan, (len(ids), len(columns))), ids, columns, copy=False)


def _select_views(
    table_result: TableReadResult, samples: SampleBlock, indices_by_view: dict[str, np.ndarray]
) -> list[str]:
    """Choose among views that share columns: by the table's name, then by the Jaccard index."""
    if requested_view := table_result.options.view:
        return [requested_view] if requested_view in indices_by_view else []
    matched_columns = {
        view: set(indices[indices >= 0].tolist()) for view, indices in indices_by_view.items()
    }
    table_name = (samples.view or table_result.name).casefold()

    def score_view(view: str) -> tuple[int, float]:
        jaccard_index = len(matched_columns[view]) / (
            len(indices_by_view[view]) + len(samples.feature_names) - len(matched_columns[view])
        )
        name_match_length = len(view) if view.casefold() in table_name else 0
        return name_match_length, round(jaccard_index, 1)

    selected_views: list[str] = []
    for view in sorted(indices_by_view, key=score_view, reverse=True):
        overlapping_views = [
            other
            for other in selected_views
            if len(matched_columns[view] & matched_columns[other]) > len(matched_columns[view]) / 2
        ]
        if not overlapping_views:
            selected_views.append(view)
        elif score_view(view) == score_view(overlapping_views[0]):
            tied_views = [
                other for other in indices_by_view if score_view(other) == score_view(view)
            ]
            raise Question(
                f"{table_result.origin} has the columns of several views. Which is it?",
                table_result.name,
                {other: {"view": other} for other in tied_views},
            )
    return [view for view in indices_by_view if view in selected_views]
