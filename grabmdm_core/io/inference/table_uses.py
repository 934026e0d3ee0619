"""Classify tables as views, sample sheets, or unrelated tables to disable."""

import re
from collections import Counter

import numpy as np

from grabmdm_core.datasets.annotations import MAX_CLASSES
from grabmdm_core.io.grid import NUMBER, WORD, match_names
from grabmdm_core.io.inference.extraction import SampleBlock
from grabmdm_core.io.inference.raw_table import RawTable
from grabmdm_core.io.name_patterns import COVARIATE_NAME, MAYBE_SHEET_NAME, SHEET_NAME
from grabmdm_core.io.table_results import TableReadResult
from grabmdm_core.io.table_schema import DATA


def mark_named_sheets(tables: dict[TableReadResult, RawTable]) -> None:
    """Mark tables named like "labels" or "metadata", and vector variables, as sample sheets.

    None is marked if that would leave no view.

    Parameters
    ----------
    tables : dict of TableReadResult to RawTable
        `use` and `is_sheet` are updated in place.
    """
    sheets = [
        table_result
        for table_result, table in tables.items()
        if table_result.use == "auto"
        and (
            SHEET_NAME.fullmatch(table_result.name)
            or table.schema.is_sheet
            or (table_result.bundle and np.sum(table.schema.columns <= DATA) == 1)
        )
    ]
    if len(sheets) < sum(table_result.use != "sheet" for table_result in tables):
        for table_result in sheets:
            table_result.use = "sheet"
    for table_result, table in tables.items():
        table.is_sheet = table_result.use == "sheet"


def is_prose(table: RawTable) -> bool:
    """Return whether a file is running text: lines of varying length that are mostly words.

    Parameters
    ----------
    table : RawTable

    Returns
    -------
    bool
    """
    grid, rows = table.grid, table.schema.body_rows[:200]
    if grid.line_lengths is None or table.schema.name or len(rows) < 2:
        return False
    is_ragged = np.bincount(grid.line_lengths[rows]).max() < 0.6 * len(rows)
    return is_ragged and np.sum(grid.kinds[rows] == WORD) > 2 * np.sum(grid.kinds[rows] == NUMBER)


def is_annotation_table(table_name: str, samples: SampleBlock) -> bool:
    """Return whether the numeric columns are only class codes, or covariates among labels.

    Parameters
    ----------
    table_name : str
    samples : SampleBlock

    Returns
    -------
    bool
    """
    feature_count, annotation_count = len(samples.feature_names), samples.annotations.shape[1]
    if annotation_count and match_names(samples.feature_names, COVARIATE_NAME).all():
        return True
    if feature_count <= annotation_count and (
        MAYBE_SHEET_NAME.fullmatch(table_name) or feature_count < min(2, annotation_count)
    ):
        return True
    if feature_count > 1:
        return False
    unique_values = np.unique(samples.values[~np.isnan(samples.values)])
    max_class_count = min(MAX_CLASSES, len(samples) / 5)
    return not (unique_values % 1).any() and len(unique_values) <= max_class_count


def disable_comment_tables(table_results: list[TableReadResult]) -> None:
    """Disable inferred sample sheets, such as a read-me, that have no ids and fit no view's length.

    Parameters
    ----------
    table_results : list of TableReadResult
    """
    sample_counts = {
        len(block)
        for table_result in table_results
        if table_result.use == "view"
        for block in table_result.samples
    }
    for table_result in table_results:
        block = table_result.samples[0] if table_result.is_guessed_sheet else None
        if block is not None and block.ids is None and len(block) not in sample_counts:
            table_result.disable_table("it has no measurements and names no sample")


def disable_unrelated_variables(table_results: list[TableReadResult]) -> None:
    """Keep one set of samples from each multi-variable file, and disable the other variables.

    Such a file often holds both a training and a test set. The first group of numbered matrices
    (Xtrain1, Xtrain2) is kept, or else the matrices with the most common row count, along with the
    vectors of that length. Variables with ids stay enabled and are joined by id.

    Parameters
    ----------
    table_results : list of TableReadResult
    """
    for bundle in {table_result.bundle for table_result in table_results} - {None}:
        variables = [
            (table_result, len(block))
            for table_result in table_results
            if table_result.bundle == bundle and table_result.is_enabled
            for block in table_result.samples
            if block.ids is None
        ]
        matrices = [
            (variable, row_count) for variable, row_count in variables if variable.use == "view"
        ]
        if not matrices:
            continue
        stem_counts = Counter(re.sub(r"\d+$", "", matrix.name) for matrix, _ in matrices)
        group_stems = sorted(
            (stem for stem, count in stem_counts.items() if count > 1),
            key=lambda stem: "test" in stem.lower(),
        )
        explicit_views = [matrix for matrix, _ in matrices if matrix.options.use == "view"]
        selected_stem = group_stems[0] if len(group_stems) > 1 else ""
        if selected_stem and explicit_views:
            selected_stem = re.sub(r"\d+$", "", explicit_views[0].name)
        sample_count = Counter(
            row_count for matrix, row_count in matrices if matrix.name.startswith(selected_stem)
        ).most_common(1)[0][0]
        for variable, row_count in variables:
            # The first letter of a vector may differ: ytrain belongs to Xtrain.
            is_in_group = variable.name.startswith(selected_stem) or (
                variable.use == "sheet" and selected_stem[1:] in variable.name
            )
            if variable.options.use == "auto" and not (row_count == sample_count and is_in_group):
                variable.disable_table("it seems to describe other samples")
