"""Concatenate the tables of one view, such as one file per sample or per batch."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from grabmdm_core.errors import format_count
from grabmdm_core.io.budget import BYTES_PER_VALUE, MemoryBudget
from grabmdm_core.io.inference.extraction import SampleBlock
from grabmdm_core.io.table_results import TableEntry, TableReadResult


def stack_by_view_name(entries: list[TableEntry], budget: MemoryBudget) -> list[TableEntry]:
    """Stack the tables that are assigned to one view, and single-sample tables of one format.

    Parameters
    ----------
    entries : list of TableEntry
    budget : MemoryBudget

    Returns
    -------
    list of TableEntry
        One per group, in order of first appearance.
    """
    groups: dict[object, list[TableEntry]] = {}
    for entry in entries:
        schema, key = entry.table_result.schema, entry.table_result.options.view or entry.key
        if key is None and schema and schema.name and len(entry.samples) == 1:
            entry = replace(entry, samples=replace(entry.samples, view=schema.name))
            key = schema.name
        groups.setdefault(key or id(entry), []).append(entry)
    return [_stack_entries(group, budget) for group in groups.values()]


def stack_batches(
    views: list[TableEntry], sheets: list[TableEntry], budget: MemoryBudget
) -> list[TableEntry]:
    """Stack tables with the same features and disjoint ids, if other tables share their ids.

    Parameters
    ----------
    views : list of TableEntry
    sheets : list of TableEntry
        Used only as evidence of shared ids.
    budget : MemoryBudget

    Returns
    -------
    list of TableEntry
        One per view, in order of first appearance.
    """

    def is_stackable(entry: TableEntry) -> bool:
        shares_ids = any(
            entry.shares_ids(other) for other in (*views, *sheets) if other is not entry
        )
        return shares_ids and not entry.table_result.options.view

    groups: list[list[TableEntry]] = []
    for entry in views:
        for group in groups:
            if (
                _have_same_features(entry, group[0])
                and not any(entry.shares_ids(other) for other in group)
                and is_stackable(entry)
                and is_stackable(group[0])
            ):
                group.append(entry)
                break
        else:
            groups.append([entry])
    return [_stack_entries(group, budget) for group in groups]


def _have_same_features(first: TableEntry, second: TableEntry) -> bool:
    first_names, second_names = (pd.Index(entry.samples.feature_names) for entry in (first, second))
    min_shared_count = 0.9 * max(len(first_names), len(second_names))
    return first.key is None and first_names.isin(second_names).sum() >= min_shared_count


def _stack_values(
    blocks: list[SampleBlock],
    feature_names: pd.Index,
    table_result: TableReadResult,
    budget: MemoryBudget,
) -> Any:
    """Concatenate the rows of `blocks`, with their columns aligned to `feature_names`."""
    if any(sparse.issparse(block.values) for block in blocks):
        aligned_matrices = []
        for block in blocks:
            matrix = sparse.csr_array(block.values)
            columns = feature_names.get_indexer(block.feature_names)[matrix.indices]
            shape = len(block), len(feature_names)
            aligned_matrices.append(sparse.csr_array((matrix.data, columns, matrix.indptr), shape))
        return sparse.vstack(aligned_matrices, "csr")
    byte_count = BYTES_PER_VALUE * len(feature_names) * sum(map(len, blocks))
    budget.check_size(table_result.origin, byte_count)
    # A single-sample profile lists only the features that were detected, so the others are 0.
    fill_value = 0 if table_result.schema and table_result.schema.is_one_sample else np.nan
    frames = (pd.DataFrame(block.values, columns=block.feature_names) for block in blocks)
    return np.vstack(
        [frame.reindex(columns=feature_names, fill_value=fill_value) for frame in frames]
    )


def _get_or_generate_ids(entry: TableEntry) -> list[str]:
    """Return the ids of `entry`, or else ids made of its table name and line numbers."""
    if entry.samples.ids is not None:
        return entry.samples.ids.tolist()
    return [f"{entry.table_result.name} {number}" for number in entry.samples.line_numbers]


def _stack_entries(entries: list[TableEntry], budget: MemoryBudget) -> TableEntry:
    if len(entries) == 1:
        return entries[0]
    blocks, first_entry = [entry.samples for entry in entries], entries[0]
    all_names = np.concatenate([block.feature_names for block in blocks])
    feature_names = pd.Index(all_names, dtype=object).unique()
    values = _stack_values(blocks, feature_names, first_entry.table_result, budget)
    ids = None
    if any(block.ids is not None for block in blocks):
        all_ids = [sample_id for entry in entries for sample_id in _get_or_generate_ids(entry)]
        ids = pd.Index(all_ids, dtype=object, name="sample_id")
    samples = SampleBlock(
        ids=ids,
        values=values,
        feature_names=feature_names.to_numpy(),
        annotations=pd.concat([block.annotations for block in blocks], ignore_index=True),
        line_numbers=np.concatenate([block.line_numbers for block in blocks]),
        view=first_entry.name,
    )
    for entry in entries:
        entry.table_result.notes.append(
            f"one of {format_count(len(entries), 'table')} stacked as {first_entry.name}"
        )
    return replace(first_entry, samples=samples)
