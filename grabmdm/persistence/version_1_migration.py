"""Migration of projects and settings files from format version 1 (grabmdm 0.1)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import charset_normalizer
import pandas as pd

from grabmdm.state.analysis_state import FILES, SETTINGS, AnalysisState, SampleIds
from grabmdm.state.file_reading import read_uploads
from grabmdm_core.io.name_patterns import ID_NAME
from grabmdm_core.io.questions import Question
from grabmdm_core.io.reader import ReadResult
from grabmdm_core.io.table_results import TableReadResult
from grabmdm_core.io.table_schema import NAMES
from grabmdm_core.multiview.method_selection import selects_published_mode
from grabmdm_core.settings import PUBLISHED_ONLY

_ENCODINGS = [
    "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "cp932", "gb18030",
]  # fmt: skip
_VERSION_1_UNSUPPORTED_SUFFIXES = (".h5", ".mtx", ".biom", ".qza")
# Where the reader now raises a `Question`, version 1 assumed these, or else the first answer.
_VERSION_1_ANSWERS = ({"decimal": "."}, {"layout": "plain"}, {"orientation": "rows"})


def drop_ignored_settings(record: dict[str, Any]) -> dict[str, Any]:
    """Drop the settings of the other kind of bandwidth.

    Version 1 ignored them, whereas the current estimator rejects them.

    Parameters
    ----------
    record : dict[str, Any]
        A version 1 record.

    Returns
    -------
    dict[str, Any]
    """
    nested = record["settings"] if isinstance(record.get("settings"), dict) else {}
    non_default_settings = {
        name: value
        for name, value in (nested | record).items()
        if name in SETTINGS and value != SETTINGS[name].default
    }
    ignored_names = (
        ("neighbours",) if selects_published_mode(non_default_settings) else PUBLISHED_ONLY
    )

    def drop_ignored(values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name not in ignored_names}

    return drop_ignored(record) | ({"settings": drop_ignored(nested)} if nested else {})


def migrate_subject(record: dict[str, Any]) -> dict[str, Any]:
    """Set `subject` from `display["groups"]`, version 1's annotation for grouped regression folds.

    Parameters
    ----------
    record : dict[str, Any]
        A version 1 record.

    Returns
    -------
    dict[str, Any]
    """
    display = record.get("display")
    if isinstance(display, dict) and isinstance(name := display.get("groups"), str) and name:
        return record | {"subject": name}
    return record


def preserve_samples(state: AnalysisState) -> AnalysisState:
    """Update options and ids so that the state denotes the same samples as in version 1.

    Parameters
    ----------
    state : AnalysisState
        The state of a version 1 record, with its uploads.

    Returns
    -------
    AnalysisState
    """
    if not state.uploads:
        return state
    state = replace(
        state,
        options=_add_detected_encodings(state, "files", state.options),
        new_options=_add_detected_encodings(state, "new_files", state.new_options),
    )
    state, read_result = _apply_version_1_options(state)
    ids_by_row_number = _map_row_numbers_to_ids(read_result.table_results)

    def rename_ids(ids: SampleIds) -> SampleIds:
        return tuple(ids_by_row_number.get(name, name) for name in ids)

    groups = {name: rename_ids(ids) for name, ids in state.groups.items()}
    state = replace(
        state,
        excluded=rename_ids(state.excluded),
        selected=rename_ids(state.selected),
        groups=groups,
    )
    return _drop_incomplete_samples(state, read_result)


def _apply_version_1_options(state: AnalysisState) -> tuple[AnalysisState, ReadResult]:
    """Set the options that give the same tables as version 1, without a `Question`."""
    state = replace(state, match_near=bool(state.match_near))
    read_result = read_uploads(state)
    # Each read reports only the first `Question` per table, and stops at a `Question` on the join.
    while (option := _find_version_1_option(read_result, state.options)) is not None:
        table, values = option
        state = replace(
            state, options={**state.options, table: state.options.get(table, {}) | values}
        )
        read_result = read_uploads(state)
    return state, read_result


def _find_version_1_option(
    read_result: ReadResult, options: Mapping[str, Any]
) -> tuple[str, dict[str, Any]] | None:
    """Return a table and an option that is not yet set and brings it closer to version 1."""
    for table_result in read_result.table_results:
        if table_result.use == "off":
            continue
        answers = (
            list(table_result.error.answers.values())
            if isinstance(table_result.error, Question)
            else []
        )
        has_repeated_ids = any(
            ids is not None and not ids.is_unique for ids in _list_ids(table_result)
        )
        if has_repeated_ids or table_result.key.lower().endswith(_VERSION_1_UNSUPPORTED_SUFFIXES):
            return table_result.name, {"use": "off"}  # version 1 skipped this table
        for values in sorted(answers, key=lambda values: values not in _VERSION_1_ANSWERS)[:1]:
            if "roles" in values:
                values = {"roles": {**table_result.options.roles, **values["roles"]}}
            if not values.items() <= options.get(table_result.name, {}).items():
                return table_result.name, dict(values)
    return None


def _list_ids(table_result: TableReadResult) -> list[pd.Index | None]:
    return [samples.ids for samples in table_result.samples]


def _drop_incomplete_samples(state: AnalysisState, read_result: ReadResult) -> AnalysisState:
    """Version 1 kept only the ids that were in every view, even if their row there was blank."""
    if read_result.dataset is None:
        return state
    presence = read_result.dataset.presence
    is_listed = presence.copy()
    for table_result in read_result.table_results:
        for ids in _list_ids(table_result) if table_result.views else ():
            rows = slice(None) if ids is None else presence.index.isin(ids)
            is_listed.loc[rows, table_result.views] = True
    is_in_all_views = is_listed.all(axis=1)
    if is_in_all_views.all():
        return state
    if is_in_all_views.equals(presence.all(axis=1)):
        return replace(state, complete_only=True)
    return replace(
        state, excluded=tuple(dict.fromkeys((*state.excluded, *presence.index[~is_in_all_views])))
    )


def describe_changes(name: str, state: AnalysisState) -> tuple[str, ...]:
    """Return notes on why the results may differ from those of grabmdm 0.1.

    Parameters
    ----------
    name : str
        The file name, for the first note.
    state : AnalysisState

    Returns
    -------
    tuple of str
        Empty if no change applies.
    """
    changes = []
    if not state.is_published:
        changes.append("The automatic method is new, so the map and the clusters will differ.")
    elif state.get_setting("denoise") is True:
        changes.append("Denoising is new, so the map and the clusters will differ.")
    elif state.get_setting("n_clusters") == "auto":
        changes.append("The number of clusters is now chosen by another rule.")
    if state.data == FILES:
        changes.append("Files are read by new rules: check each table's card or note.")
    if state.complete_only:
        changes.append(
            "Samples that lack a view are left out, as they were. A switch on the Data page now "
            "keeps them."
        )
    return (f"{name} was saved by grabmdm 0.1.", *changes) if changes else ()


def _map_row_numbers_to_ids(table_results: list[TableReadResult]) -> dict[str, str]:
    """Map row numbers to ids where version 1 used row numbers.

    It did so for ids in a MATLAB vector, and for integer ids under an unrecognised heading.
    """
    table_result = next(
        (table_result for table_result in table_results if table_result.views), None
    )
    if not (
        table_result
        and table_result.preview
        and not table_result.has_samples_in_columns
        and (ids := table_result.samples[0].ids) is not None
    ):
        return {}
    columns = table_result.preview.columns
    heading = "".join(columns["column"][columns["role"] == NAMES])
    is_named = (
        heading == "column 1" or ID_NAME.fullmatch(heading) or heading in table_result.options.roles
    )
    if table_result.bundle or (not is_named and ids.str.fullmatch(r"[1-9]\d*").all()):
        return {str(row): name for row, name in enumerate(ids, 1)}
    return {}


def _add_detected_encodings(
    state: AnalysisState, field: str, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Add the encodings that version 1 detected, since its saved ids and names depend on them."""
    options = dict(options)
    for table_result in read_uploads(state, field).table_results:
        if table_result.text is None or (
            table_result.text.isascii() and b"\0" not in table_result.text
        ):
            continue
        detection = charset_normalizer.from_bytes(
            table_result.text, cp_isolation=_ENCODINGS, threshold=1
        ).best()
        if detection and not detection.bom:
            name = table_result.file_table
            options[name] = {"encoding": detection.encoding, **options.get(name, {})}
    return options
