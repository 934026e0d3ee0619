"""Actions on uploads: adding, removing and replacing files, and setting their reader options.

A replacement takes two actions, an upload and a removal, in either order. An upload whose name is
in use is pending until the user decides. A removal leaves a `RemovedFile`, and the file's options
are retained for its replacement.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from grabmdm.state.analysis_state import AnalysisState, RemovedFile
from grabmdm.state.file_reading import (
    OPTIONS_FIELDS,
    bind_options,
    is_key_of_file,
    read_state_files,
    read_uploads,
    select_options,
)
from grabmdm.state.reconciliation import suspend_view_settings
from grabmdm.state.undo_history import UndoHistory
from grabmdm.state.upload import MAX_UPLOAD_BYTES, Upload
from grabmdm_core import InputError
from grabmdm_core.io.formats.source import InputFile
from grabmdm_core.io.table_results import make_unique_name

_SAMPLE_EDIT_FIELDS = ("excluded", "groups")


def get_pending_uploads(state: AnalysisState, field: str) -> tuple[Upload, ...]:
    """Return the uploads that await confirmation to replace a file of the same name.

    Parameters
    ----------
    state : AnalysisState
    field : {"files", "new_files"}

    Returns
    -------
    tuple of Upload
    """
    return getattr(state, f"pending_{field}")


def get_removed_files(state: AnalysisState, field: str) -> dict[str, RemovedFile]:
    """Return the removed files of one file list, by name.

    Parameters
    ----------
    state : AnalysisState
    field : {"files", "new_files"}

    Returns
    -------
    dict[str, RemovedFile]
    """
    return {file.name: file for file in state.removed_files if file.file_list == field}


def add_files(
    state: AnalysisState, files: Iterable[InputFile], field: str = "files"
) -> AnalysisState:
    """Add files as uploads.

    A file with the name of a removed file replaces it. A file whose name is in use becomes pending.

    Parameters
    ----------
    state : AnalysisState
    files : Iterable[InputFile]
    field : {"files", "new_files"}, default="files"

    Returns
    -------
    AnalysisState

    Raises
    ------
    InputError
        If the total size of the uploads would exceed `MAX_UPLOAD_BYTES`.
    """
    state, added_names = _bind_to_tables(state, field), set()
    for upload in map(Upload.from_file, files):
        uploads = getattr(state, field)
        existing = next((other for other in uploads if other.name == upload.name), None)
        if existing and existing.fingerprint == upload.fingerprint:
            state = _substitute_upload(state, field, upload)
        elif upload.name in added_names:  # two files of one selection
            state = _append_numbered_upload(state, field, upload)
        elif existing:
            state = _discard_pending_upload(state, field, upload.name)
            state = _replace_fields(
                state, {f"pending_{field}": (*get_pending_uploads(state, field), upload)}
            )
        elif removed := get_removed_files(state, field).get(upload.name):
            state = _restore_removed_file(state, removed, upload)
        else:
            state = _replace_fields(state, {field: (*uploads, upload)})
        added_names.add(upload.name)
    if (size := sum(upload.size for upload in state.uploads)) > MAX_UPLOAD_BYTES:
        raise InputError(
            f"The files would come to {size / 1e9:.3g} GB, and one analysis holds "
            f"{MAX_UPLOAD_BYTES / 1e9:g} GB. Remove a file, or keep fewer samples or features."
        )
    return state


def replace_with_pending(state: AnalysisState, field: str) -> AnalysisState:
    """Replace each file by the pending upload of the same name.

    Parameters
    ----------
    state : AnalysisState
    field : {"files", "new_files"}

    Returns
    -------
    AnalysisState
    """
    for upload in get_pending_uploads(state, field):
        state = _substitute_upload(state, field, upload)
    return state


def add_pending_as_copies(state: AnalysisState, field: str) -> AnalysisState:
    """Add each pending upload as a separate file, under a numbered name.

    Parameters
    ----------
    state : AnalysisState
    field : {"files", "new_files"}

    Returns
    -------
    AnalysisState
    """
    for upload in get_pending_uploads(state, field):
        state = _append_numbered_upload(state, field, upload)
    return discard_pending(state, field)


def discard_pending(state: AnalysisState, field: str) -> AnalysisState:
    """Discard the pending uploads of one file list.

    Parameters
    ----------
    state : AnalysisState
    field : {"files", "new_files"}

    Returns
    -------
    AnalysisState
    """
    return _replace_fields(state, {f"pending_{field}": ()})


def remove_file(state: AnalysisState, upload: Upload, field: str = "files") -> AnalysisState:
    """Remove a file, or replace it if an upload of the same name is pending.

    Removing the last measurement file suspends the exclusions and groups.

    Parameters
    ----------
    state : AnalysisState
    upload : Upload
    field : {"files", "new_files"}, default="files"

    Returns
    -------
    AnalysisState
    """
    if upload not in getattr(state, field):  # another tab has removed or replaced it
        return state
    for pending in get_pending_uploads(state, field):
        if pending.name == upload.name:
            return _substitute_upload(state, field, pending)
    state = _bind_to_tables(state, field)
    index = _list_ordered_names(state, field).index(upload.name)
    removed = RemovedFile(upload.name, upload.is_sheet, field, index)
    remaining = tuple(other for other in getattr(state, field) if other != upload)
    is_last_measurement = (
        field == "files" and not upload.is_sheet and set(_list_measurement_files(state)) <= {upload}
    )
    state = _replace_fields(
        state, {field: remaining, "removed_files": (*state.removed_files, removed)}
    )
    return _suspend_sample_edits(state) if is_last_measurement else state


def _list_measurement_files(state: AnalysisState) -> list[Upload]:
    """Return the uploads that are neither declared nor inferred to be sample sheets."""
    uploads = [upload for upload in state.files if not upload.is_sheet]
    with suppress(InputError):
        keys = [result.key for result in read_uploads(state).table_results if result.use == "view"]
        return [
            upload for upload in uploads if any(is_key_of_file(key, upload.name) for key in keys)
        ]
    return uploads


def adopt_as_replacement(
    state: AnalysisState, removed: RemovedFile, upload: Upload
) -> AnalysisState:
    """Give `upload` the index, options and settings of a removed file of another name.

    Parameters
    ----------
    state : AnalysisState
    removed : RemovedFile
    upload : Upload

    Returns
    -------
    AnalysisState
        Unchanged if `removed` or `upload` is no longer in `state`.
    """
    field = removed.file_list
    if removed not in state.removed_files or upload not in getattr(state, field):
        return state

    def rename_keys(values_by_key: Mapping[str, Any]) -> dict[str, Any]:
        renamed = _omit_file(values_by_key, removed.name)
        for key, values in values_by_key.items():
            if is_key_of_file(key, removed.name):
                new_key = upload.name + key.removeprefix(removed.name)
                renamed[new_key] = {**values, **renamed.get(new_key, {})}
        return renamed

    ordered_names = [name for name in _list_ordered_names(state, field) if name != upload.name]
    state = _replace_fields(
        state, {field: tuple(other for other in getattr(state, field) if other != upload)}
    )
    state = _reindex_removed_files(state, field, ordered_names)
    state = _replace_fields(
        state, {OPTIONS_FIELDS[field]: rename_keys(getattr(state, OPTIONS_FIELDS[field]))}
    )
    if field == "files":
        state = suspend_view_settings(state)
        state = replace(state, suspended_view_settings=rename_keys(state.suspended_view_settings))
    return _restore_removed_file(state, get_removed_files(state, field)[removed.name], upload)


def discard_removed_file(state: AnalysisState, removed: RemovedFile) -> AnalysisState:
    """Discard the options of a removed file, so that a later file of its name gets the defaults.

    Parameters
    ----------
    state : AnalysisState
    removed : RemovedFile

    Returns
    -------
    AnalysisState
    """
    field = removed.file_list
    others = tuple(file for file in state.removed_files if file != removed)
    ordered_names = [name for name in _list_ordered_names(state, field) if name != removed.name]
    options = _omit_file(getattr(state, OPTIONS_FIELDS[field]), removed.name)
    state = _replace_fields(state, {"removed_files": others, OPTIONS_FIELDS[field]: options})
    if field == "files":
        state = suspend_view_settings(state)
        state = replace(
            state, suspended_view_settings=_omit_file(state.suspended_view_settings, removed.name)
        )
    if not any(file.has_suspended_edits for file in others):
        suspended = {
            name: value
            for name, value in state.suspended.items()
            if name not in _SAMPLE_EDIT_FIELDS
        }
        state = replace(state, suspended=suspended)
    return _reindex_removed_files(state, field, ordered_names)


def has_retained_choices(state: AnalysisState, removed: RemovedFile) -> bool:
    """Return whether a replacement of `removed` would inherit options, settings or sample edits.

    Parameters
    ----------
    state : AnalysisState
    removed : RemovedFile

    Returns
    -------
    bool
    """
    keys = [*getattr(state, OPTIONS_FIELDS[removed.file_list])]
    if removed.file_list == "files":
        keys += suspend_view_settings(state).suspended_view_settings
    return removed.has_suspended_edits or any(is_key_of_file(key, removed.name) for key in keys)


def drop_partial_replacements(
    history: UndoHistory, state: AnalysisState, adopted: Upload | None = None
) -> UndoHistory:
    """Drop the trailing steps that only started replacements which `state` completes.

    One Undo then restores the previous files.

    Parameters
    ----------
    history : UndoHistory
    state : AnalysisState
        The state that is about to be pushed.
    adopted : Upload, optional
        A replacement under a new name. The step that uploaded it is dropped too.

    Returns
    -------
    UndoHistory
    """
    completed = _list_partial_replacements(history.state) - _list_partial_replacements(state)
    if not completed or (adopted is None and state.uploads == history.state.uploads):
        return history
    past = history.past
    while len(past) > 1 and past[-2].state.key == state.key:
        before, after = past[-2].state, past[-1].state
        started = _list_partial_replacements(after) - _list_partial_replacements(before)
        is_adopted_upload = set(after.uploads) - set(before.uploads) == {adopted}
        if not (is_adopted_upload or (started and started <= completed)):
            break
        past = past[:-1]
    return history if past is history.past else UndoHistory(past)


def set_options(
    state: AnalysisState, field: str, table: str, values: Mapping[str, Any]
) -> AnalysisState:
    """Update the reader options of one table.

    Parameters
    ----------
    state : AnalysisState
    field : {"options", "new_options"}
    table : str
        The table's key or name.
    values : Mapping[str, Any]
        The options to merge into the existing ones.

    Returns
    -------
    AnalysisState
    """
    options = getattr(state, field)
    return _replace_fields(state, {field: {**options, table: {**options.get(table, {}), **values}}})


def discard_options(state: AnalysisState, field: str, *tables: str) -> AnalysisState:
    """Discard the reader options of `tables`.

    Parameters
    ----------
    state : AnalysisState
    field : {"options", "new_options"}
    *tables : str
        Table keys or names.

    Returns
    -------
    AnalysisState
    """
    options = {
        table: values for table, values in getattr(state, field).items() if table not in tables
    }
    return _replace_fields(state, {field: options})


def _list_partial_replacements(state: AnalysisState) -> set[tuple[str, str]]:
    return {
        (field, name)
        for field in OPTIONS_FIELDS
        for name in (
            *get_removed_files(state, field),
            *(upload.name for upload in get_pending_uploads(state, field)),
        )
    }


def _bind_to_tables(state: AnalysisState, field: str) -> AnalysisState:
    """Re-key options and settings by table key, before a file change alters names and indices."""
    uploads, options = getattr(state, field), getattr(state, OPTIONS_FIELDS[field])
    with suppress(InputError):  # a damaged copy must remain removable and replaceable
        if field == "files" and uploads and not state.views:
            return read_state_files(state)[0]
        if uploads and options != select_options(options, uploads):
            bound = bind_options(options, read_uploads(state, field))
            return _replace_fields(state, {OPTIONS_FIELDS[field]: bound})
    return state


def _list_ordered_names(state: AnalysisState, field: str) -> list[str]:
    """Return the names of the present and the removed files, in their order."""
    names = [upload.name for upload in getattr(state, field)]
    for removed in sorted(get_removed_files(state, field).values(), key=lambda file: file.index):
        names.insert(removed.index, removed.name)
    return names


def _reindex_removed_files(
    state: AnalysisState, field: str, ordered_names: list[str]
) -> AnalysisState:
    removed_files = tuple(
        replace(file, index=ordered_names.index(file.name)) if file.file_list == field else file
        for file in state.removed_files
    )
    return replace(state, removed_files=removed_files)


def _restore_removed_file(
    state: AnalysisState, removed: RemovedFile, upload: Upload
) -> AnalysisState:
    field, ordered_names = removed.file_list, _list_ordered_names(state, removed.file_list)
    uploads_by_name = {other.name: other for other in getattr(state, field)}
    uploads_by_name[removed.name] = replace(upload, is_sheet=upload.is_sheet or removed.is_sheet)
    state = _replace_fields(
        state,
        {
            field: tuple(
                uploads_by_name[name] for name in ordered_names if name in uploads_by_name
            ),
            "removed_files": tuple(file for file in state.removed_files if file != removed),
        },
    )
    return _restore_sample_edits(state) if removed.has_suspended_edits else state


def _substitute_upload(state: AnalysisState, field: str, upload: Upload) -> AnalysisState:
    """Replace the file of the same name by `upload`, preserving its index and `is_sheet`."""
    uploads = tuple(
        replace(upload, is_sheet=upload.is_sheet or other.is_sheet)
        if other.name == upload.name
        else other
        for other in getattr(state, field)
    )
    return _discard_pending_upload(_replace_fields(state, {field: uploads}), field, upload.name)


def _append_numbered_upload(state: AnalysisState, field: str, upload: Upload) -> AnalysisState:
    stem, dot, extension = upload.name.partition(".")
    suffix = dot + extension
    stems = [
        name.removesuffix(suffix)
        for name in _list_ordered_names(state, field)
        if name.endswith(suffix)
    ]
    numbered = replace(upload, name=make_unique_name(stem, stems) + suffix)
    return _replace_fields(state, {field: (*getattr(state, field), numbered)})


def _discard_pending_upload(state: AnalysisState, field: str, name: str) -> AnalysisState:
    others = tuple(upload for upload in get_pending_uploads(state, field) if upload.name != name)
    return _replace_fields(state, {f"pending_{field}": others})


def _suspend_sample_edits(state: AnalysisState) -> AnalysisState:
    """Suspend the exclusions and groups, because another study's files may reuse the ids."""
    edits = {name: getattr(state, name) for name in _SAMPLE_EDIT_FIELDS if getattr(state, name)}
    if not edits:
        return replace(state, selected=())
    for name, removed in get_removed_files(state, "files").items():
        if removed.has_suspended_edits:  # an earlier study's edits; only Undo can restore them
            state = discard_removed_file(state, get_removed_files(state, "files")[name])
    removed_files = tuple(
        replace(file, has_suspended_edits=file.file_list == "files" and not file.is_sheet)
        for file in state.removed_files
    )
    return replace(
        state,
        excluded=(),
        groups={},
        selected=(),
        suspended={**state.suspended, **edits},
        removed_files=removed_files,
    )


def _restore_sample_edits(state: AnalysisState) -> AnalysisState:
    suspended = dict(state.suspended)
    return replace(
        state,
        excluded=tuple(dict.fromkeys((*suspended.pop("excluded", ()), *state.excluded))),
        groups={**suspended.pop("groups", {}), **state.groups},
        suspended=suspended,
        removed_files=tuple(
            replace(file, has_suspended_edits=False) for file in state.removed_files
        ),
    )


def _omit_file(values: Mapping[str, Any], file_name: str) -> dict[str, Any]:
    return {key: value for key, value in values.items() if not is_key_of_file(key, file_name)}


def _replace_fields(state: AnalysisState, changes: dict[str, Any]) -> AnalysisState:
    """Call `replace` with computed field names, which mypy accepts only with `Any` values."""
    return replace(state, **changes)
