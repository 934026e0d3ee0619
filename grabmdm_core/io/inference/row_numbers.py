"""Decide whether row numbers are sample ids, and which blank rows are samples if there are no ids.

pandas and R write 0, 1, 2, … or 1, 2, 3, … beside any table. These are ids only if the ids of
another table are a subset of them, as after filtering or reordering.
"""

from dataclasses import replace

import numpy as np

from grabmdm_core.errors import format_list
from grabmdm_core.io.grid import EMPTY
from grabmdm_core.io.inference.id_candidates import ROW_NUMBERS, is_row_counter
from grabmdm_core.io.inference.orientation import OrientationCandidates
from grabmdm_core.io.inference.raw_table import RawTable
from grabmdm_core.io.questions import Question
from grabmdm_core.io.table_schema import DATA, IGNORED


def resolve_row_numbers(orientations: list[OrientationCandidates]) -> dict[str, Question]:
    """Ignore each selected id column that only numbers the rows, updating the schema in place.

    Parameters
    ----------
    orientations : list of OrientationCandidates
        All tables, with their ids selected.

    Returns
    -------
    dict of str to Question
        The question about each table whose row numbers are ambiguous, by table name.
    """
    numbered = [orientation for orientation in orientations if _has_row_number_ids(orientation)]
    with_ids = [
        orientation
        for orientation in orientations
        if orientation.selected and orientation not in numbered
    ]
    questions = {}
    for orientation in numbered:
        table = orientation.table
        if with_ids:
            are_ids = _compare_with_ids(orientation, with_ids)
        else:
            are_ids = _compare_with_row_numbers(orientation, numbered)
        if are_ids is None:
            questions[table.name] = _build_row_number_question(orientation, with_ids or numbered)
        elif not are_ids:
            schema = table.schema
            table.schema = (
                replace(schema, reasons=schema.reasons[:-1])
                .with_columns(schema.names_column, IGNORED)
                .add_reason("The first column only counts the rows, so it holds no ids.")
            )
        elif not with_ids and len(orientations) > 1:
            table.schema = table.schema.add_note(
                "its ids are only row numbers, so the same row order is assumed"
            )
    return questions


def _get_numeric_ids(orientation: OrientationCandidates) -> np.ndarray:
    if orientation.selected is None or orientation.has_samples_in_columns:
        return np.empty(0)
    table = orientation.table
    return table.grid.numbers[table.schema.body_rows, orientation.selected.index]


def _has_row_number_ids(orientation: OrientationCandidates) -> bool:
    return bool(
        orientation.selected
        and orientation.selected.score == ROW_NUMBERS
        and is_row_counter(_get_numeric_ids(orientation))
    )


def _compare_with_row_numbers(
    orientation: OrientationCandidates, numbered: list[OrientationCandidates]
) -> bool | None:
    """Return whether the numbers start like those of `numbered[0]`; None if row counts differ."""
    if len({len(_get_numeric_ids(other)) for other in numbered}) > 1:
        return None
    return _get_numeric_ids(orientation)[0] == _get_numeric_ids(numbered[0])[0]


def _compare_with_ids(
    orientation: OrientationCandidates, with_ids: list[OrientationCandidates]
) -> bool | None:
    """Return whether the tables `with_ids` use these row numbers as ids; None if ambiguous."""
    assert orientation.selected
    ids, verdicts = orientation.selected.ids, set[bool | None]()
    for other in with_ids:
        assert other.selected
        is_shared = other.selected.ids.str.lstrip("0").isin(ids.str.lstrip("0"))
        if is_shared.mean() < 0.5 or (
            len(is_shared) == len(ids) and is_row_counter(_get_numeric_ids(other))
        ):
            verdicts.add(bool(is_shared.all()))
        else:
            # Manually assigned numbers start at 1, so they would be off by one from pandas' index.
            has_same_base = (
                ids[0] == "1" or other.selected.score == ROW_NUMBERS or "0" in other.selected.ids
            )
            verdicts.add(True if is_shared.all() and has_same_base else None)
    if True in verdicts:
        return True
    if None in verdicts:
        return None
    return False


def _build_row_number_question(
    orientation: OrientationCandidates, others: list[OrientationCandidates]
) -> Question:
    table = orientation.table
    column_name = table.schema.get_column_names(table.grid)[table.schema.names_column]
    row_counts = format_list(
        f"{other.table.name} has {len(other.selected.ids):,}"
        for other in dict.fromkeys([orientation, *others])
        if other.selected
    )
    return Question(
        f"The rows of {table.name} are merely numbered, and the other tables have other ids or "
        f"different numbers of rows ({row_counts}). Are these numbers the sample ids?",
        table.name,
        {
            "Yes": {"roles": {column_name: "id"}},
            "No, match by order": {"roles": {column_name: "ignored"}},
        },
    )


def keep_blank_samples(tables: list[RawTable], keep_always: bool) -> None:
    """Mark blank rows of tables without ids as unmeasured samples, if the row counts then agree.

    Parameters
    ----------
    tables : list of RawTable
        Their schemas are replaced in place.
    keep_always : bool
        Whether to keep the blank rows before the last data row regardless of the row counts.
    """
    sample_counts = {len(table.orient_samples_in_rows()[1].body_rows) for table in tables}
    for table in tables:
        schema, body_rows = table.schema, table.schema.body_rows
        if schema.has_samples_in_columns or schema.names_column is not None or not len(body_rows):
            continue
        is_blank = (table.grid.kinds == EMPTY).all(axis=1)
        blank_rows = np.flatnonzero(is_blank & (schema.rows == IGNORED))
        blank_rows = blank_rows[blank_rows > (-1 if schema.header is None else schema.header)]
        explicit_rows = [int(line) - 1 for line in table.options.lines if line.isdigit()]
        blank_rows = np.setdiff1d(blank_rows, explicit_rows)
        interior_rows = blank_rows[blank_rows < body_rows[-1]]
        for rows in (blank_rows,) if table.is_binary else (interior_rows, blank_rows):
            if table.is_binary or keep_always or len(body_rows) + len(rows) == max(sample_counts):
                table.schema = schema.with_rows(rows.astype(int), DATA)
                break
