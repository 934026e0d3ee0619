"""Resolve duplicate sample ids: average the replicates, keep the first, or keep them separate."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from grabmdm_core.errors import format_count, format_list
from grabmdm_core.io import name_patterns
from grabmdm_core.io.grid import match_names
from grabmdm_core.io.inference.extraction import SampleBlock
from grabmdm_core.io.questions import Question
from grabmdm_core.io.table_results import TableReadResult

_REPLICATE_SUFFIX = re.compile(r".*[ _.-](tech|rep|techrep|inj|r)[ _.-]?\d+(\.\w+)*", re.IGNORECASE)


def resolve_duplicate_ids(
    table_result: TableReadResult,
    samples: SampleBlock,
    original_ids: pd.Index | None,
    view_ids: Sequence[pd.Index],
) -> SampleBlock:
    """Return `samples` with unique ids, according to the table's `repeats` option.

    Parameters
    ----------
    table_result : TableReadResult
    samples : SampleBlock
    original_ids : Index of shape (n_samples,) or None
        The ids as in the file, before they were matched to those of other tables.
    view_ids : sequence of Index
        The ids of each view that has no duplicates.

    Returns
    -------
    SampleBlock

    Raises
    ------
    Question
        If `repeats` is "auto" and the duplicates are not clearly technical replicates.
    """
    if samples.ids is None or samples.ids.is_unique:
        return samples
    id_codes, unique_ids = pd.factorize(samples.ids)
    original_ids = samples.ids if original_ids is None else original_ids
    varying_columns = _find_varying_columns(samples, id_codes)
    strategy = table_result.options.repeats
    is_mostly_duplicated = np.mean(np.bincount(id_codes) > 1) >= 0.5 and len(unique_ids) > 1
    if strategy == "auto":
        merges_distinct_ids = (
            len(original_ids.unique()) > len(unique_ids)
            and not match_names(original_ids.to_numpy(), _REPLICATE_SUFFIX).all()
        )
        is_consistent_sheet = table_result.use == "sheet" and not samples.annotations.groupby(
            id_codes
        ).nunique().gt(1).any(axis=None)
        if not is_consistent_sheet and (
            len(varying_columns.columns) or merges_distinct_ids or not is_mostly_duplicated
        ):
            raise _build_duplicate_question(table_result, samples, original_ids, varying_columns)
        strategy = "average"
    if strategy == "separate":
        # With only a few duplicates, renaming the other ids would undo their match to a view.
        keep_unique_ids = not is_mostly_duplicated and any(
            unique_ids.isin(ids).any() for ids in view_ids
        )
        return _separate_duplicates(samples, original_ids, varying_columns, keep_unique_ids)
    first_rows = np.unique(id_codes, return_index=True)[1]
    deduplicated = replace(
        samples, ids=samples.ids[first_rows], line_numbers=samples.line_numbers[first_rows]
    )
    count_text = format_count(np.count_nonzero(np.bincount(id_codes) > 1), "repeated id")
    if strategy == "first":
        annotations = samples.annotations.iloc[first_rows].reset_index(drop=True)
        deduplicated = replace(
            deduplicated, values=samples.values[first_rows], annotations=annotations
        )
        return deduplicated.add_note(f"the first of each of {count_text} kept")
    groups = samples.annotations.groupby(id_codes)
    annotations = groups.first().where(groups.nunique() == 1).dropna(axis=1, how="all")
    deduplicated = replace(
        deduplicated,
        values=_compute_group_means(samples.values, id_codes),
        annotations=annotations.reindex(range(len(unique_ids))),
    )
    return deduplicated.add_note(f"the replicates of {count_text} averaged")


def _compute_group_means(values: Any, id_codes: np.ndarray) -> Any:
    if not sparse.issparse(values):
        return pd.DataFrame(values).groupby(id_codes).mean().to_numpy(float, copy=True)
    weights = 1 / np.bincount(id_codes)[id_codes]
    return sparse.csr_array((weights, (id_codes, np.arange(len(id_codes))))) @ values


def _find_varying_columns(samples: SampleBlock, id_codes: np.ndarray) -> pd.DataFrame:
    """Return the time and group columns that vary among the rows of one id."""
    is_time = match_names(samples.feature_names, name_patterns.TIME_NAME)
    time_values = samples.values[:, is_time]
    times = pd.DataFrame(
        time_values.toarray() if sparse.issparse(time_values) else time_values,
        columns=samples.feature_names[is_time],
    )
    names = samples.annotations.columns.to_numpy(object)
    is_design_column = match_names(
        names, f"{name_patterns.TIME_NAME.pattern}|{name_patterns.SAMPLE_WORD.pattern}"
    )
    is_design_column &= ~match_names(names, "wells?")
    is_design_column |= ~match_names(names, name_patterns.REPEAT_NAME) & (
        samples.annotations.nunique() < len(id_codes)
    )
    design = pd.concat([samples.annotations.loc[:, is_design_column], times], axis=1)
    return design.loc[:, design.groupby(id_codes).nunique().gt(1).any().to_numpy(bool)]


def _separate_duplicates(
    samples: SampleBlock,
    original_ids: pd.Index,
    varying_columns: pd.DataFrame,
    keep_unique_ids: bool,
) -> SampleBlock:
    """Append `varying_columns` to the ids, so that tables of the same design still match."""
    assert samples.ids is not None
    ids = pd.Series(original_ids, dtype=object)
    if not original_ids.is_unique:
        for name, cells in varying_columns.items():
            texts = cells.map(lambda cell: f"{cell:g}" if isinstance(cell, float) else str(cell))
            ids = ids + f" {name} " + texts.astype(object)
        if keep_unique_ids:
            ids = ids.where(samples.ids.duplicated(keep=False), samples.ids.to_numpy())
    renamed = replace(samples, ids=_number_duplicates(ids))
    return renamed.add_note("rows with one id kept as separate samples")


def _number_duplicates(ids: pd.Series) -> pd.Index:
    """Append " (2)", " (3)" and so on to duplicates, skipping any id that is already in use."""
    unique_ids, used_ids, last_numbers = ids.tolist(), set(ids), dict[str, int]()
    for row_index in np.flatnonzero(ids.duplicated()):
        base_id = unique_ids[row_index]
        while unique_ids[row_index] in used_ids:
            last_numbers[base_id] = last_numbers.get(base_id, 1) + 1
            unique_ids[row_index] = f"{base_id} ({last_numbers[base_id]})"
        used_ids.add(unique_ids[row_index])
    return pd.Index(unique_ids, dtype=object, name="sample_id")


def _build_duplicate_question(
    table_result: TableReadResult,
    samples: SampleBlock,
    original_ids: pd.Index,
    varying_columns: pd.DataFrame,
) -> Question:
    assert samples.ids is not None
    duplicate_id = samples.ids[samples.ids.duplicated()][0]
    row_mask = samples.ids == duplicate_id
    axis_name = "column" if table_result.has_samples_in_columns else "row"
    occurrences = (
        original_ids[row_mask]
        if original_ids[row_mask].is_unique
        else [f"{axis_name} {line_number}" for line_number in samples.line_numbers[row_mask]]
    )
    differences = ""
    if len(varying_columns.columns):
        differences = f", which differ in {format_list(varying_columns)}"
    return Question(
        f"{table_result.origin} has the id {duplicate_id} more than once "
        f"({format_list(occurrences)}){differences}. What are the repeats? If an id is mistyped, "
        "correct it.",
        table_result.name,
        {
            "Replicates to average": {"repeats": "average"},
            "Separate samples": {"repeats": "separate"},
            "Keep the first": {"repeats": "first"},
        },
    )
