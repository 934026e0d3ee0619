"""Run the steps of schema inference on all loaded tables."""

from dataclasses import replace

import pandas as pd

from grabmdm_core.errors import InputError
from grabmdm_core.io.budget import MemoryBudget
from grabmdm_core.io.inference import table_uses
from grabmdm_core.io.inference.extraction import SampleBlock, extract_samples
from grabmdm_core.io.inference.orientation import OrientationResolver
from grabmdm_core.io.inference.raw_table import RawTable
from grabmdm_core.io.inference.reshaping import extract_plate_samples, pivot_long_table
from grabmdm_core.io.inference.roles import infer_roles
from grabmdm_core.io.inference.row_numbers import keep_blank_samples, resolve_row_numbers
from grabmdm_core.io.known_features import KnownFeatures
from grabmdm_core.io.preview import TablePreview
from grabmdm_core.io.table_results import TableReadResult
from grabmdm_core.io.table_schema import ANNOTATION, DATA


def infer_schemas(
    tables: dict[TableReadResult, RawTable], features: KnownFeatures, budget: MemoryBudget
) -> None:
    """Set the schema, use, preview and samples (or error) of each table result, in place.

    Parameters
    ----------
    tables : dict of TableReadResult to RawTable
    features : KnownFeatures
        The fitted features, if the tables hold new samples.
    budget : MemoryBudget
    """
    for table_result, table in tables.items():
        if table_result.use == "auto" and len(tables) > 1 and table_uses.is_prose(table):
            table_result.disable_table("it is text, not a table")
    tables = {
        table_result: table for table_result, table in tables.items() if table_result.use != "off"
    }
    table_uses.mark_named_sheets(tables)
    resolver = OrientationResolver(list(tables.values()), features)
    resolver.resolve_orientations()
    questions = resolver.questions or resolve_row_numbers(resolver.orientations)
    # One answer usually resolves the other tables too, so only the first question is asked.
    questions = dict(list(questions.items())[:1])
    keep_blank_samples(list(tables.values()), keep_always=bool(features))
    id_columns = [
        orientation.selected
        for orientation in resolver.orientations
        if orientation.selected and not orientation.has_samples_in_columns
    ]
    for (table_result, table), orientation in zip(tables.items(), resolver.orientations):
        known_ids = []
        if orientation.has_samples_in_columns:
            known_ids = [sample_id for id_column in id_columns for sample_id in id_column.ids]
        table.schema = infer_roles(table, pd.Index(known_ids, dtype=object), features)
        table_result.schema = table.schema
        table_result.error = questions.get(table_result.name)
        if table_result.error is None:
            with table_result.record_errors():
                table_result.samples = _extract_sample_blocks(table, budget)
    _resolve_table_uses(tables, features)
    for table_result, table in tables.items():
        table_result.preview = TablePreview.from_grid(table.grid, table.schema)


def _extract_sample_blocks(table: RawTable, budget: MemoryBudget) -> list[SampleBlock]:
    if table.schema.is_long:
        return pivot_long_table(table, budget)
    return [extract_plate_samples(table) if table.schema.is_plate_map else extract_samples(table)]


def _resolve_table_uses(tables: dict[TableReadResult, RawTable], features: KnownFeatures) -> None:
    """Replace each `use` of "auto" with "view", "sheet" or "off"."""

    def has_no_measurements(table_result: TableReadResult) -> bool:
        blocks = table_result.samples
        if features and any(features.match_features(block.feature_names).any() for block in blocks):
            return False
        return all(table_uses.is_annotation_table(table_result.name, block) for block in blocks)

    inferred_sheets = [
        table_result
        for table_result in tables
        if table_result.use == "auto" and table_result.samples and has_no_measurements(table_result)
    ]
    has_view = any(
        table_result.use != "sheet" and table_result not in inferred_sheets
        for table_result in tables
    )
    for table_result, table in tables.items():
        if table_result in inferred_sheets and has_view:
            table_result.use, table_result.is_guessed_sheet = "sheet", True
        elif table_result.use == "auto":
            table_result.use = "view"
        if not table_result.samples:
            continue
        feature_count = len(table_result.samples[0].feature_names)
        if table_result.use == "sheet" and feature_count:
            _convert_features_to_annotations(table_result, table)
        if table_result.use == "view" and not feature_count:
            table_result.error = InputError(
                f"{table_result.origin} has no column of measurements. If it is a sample sheet, "
                "give it with the views."
            )
    table_uses.disable_unrelated_variables(list(tables))
    table_uses.disable_comment_tables(list(tables))


def _convert_features_to_annotations(table_result: TableReadResult, table: RawTable) -> None:
    if table.schema.is_long or table.schema.is_plate_map:
        block = table_result.samples[0]
        feature_frame = pd.DataFrame(block.values, columns=block.feature_names)
        annotations = pd.concat([block.annotations, feature_frame], axis=1)
        table_result.samples = [replace(block, annotations=annotations)]
        return
    schema = table.orient_samples_in_rows()[1]
    schema = schema.with_columns(schema.columns == DATA, ANNOTATION)
    table.schema = schema.transpose() if schema.has_samples_in_columns else schema
    table_result.schema = table.schema
    table_result.samples = [extract_samples(table)]
