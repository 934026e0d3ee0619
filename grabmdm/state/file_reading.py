"""Reading the uploads of an analysis, and binding its reading options to their tables."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from grabmdm.state.analysis_state import TRACKING_FIELDS, AnalysisState
from grabmdm.state.reconciliation import reconcile_view_settings
from grabmdm.state.upload import Upload
from grabmdm_core import Dataset
from grabmdm_core.io.reader import ReadResult, add_single_table_split, read_files

OPTIONS_FIELDS = {"files": "options", "new_files": "new_options"}


def is_key_of_file(table_key: str, file_name: str) -> bool:
    """Return whether `table_key` denotes the file, or a sheet, variable or member in it.

    Parameters
    ----------
    table_key : str
    file_name : str

    Returns
    -------
    bool
    """
    return table_key == file_name or table_key.startswith(f"{file_name}/")


def select_options(options: Mapping[str, Any], uploads: Iterable[Upload]) -> dict[str, Any]:
    """Return the options that are bound to one of `uploads`.

    Parameters
    ----------
    options : Mapping[str, Any]
        Reader options by table key.
    uploads : Iterable[Upload]

    Returns
    -------
    dict[str, Any]
    """
    file_names = [upload.name for upload in uploads]
    return {
        key: values
        for key, values in options.items()
        if any(is_key_of_file(key, file_name) for file_name in file_names)
    }


def read_uploads(
    state: AnalysisState, field: str = "files", like: Dataset | None = None
) -> ReadResult:
    """Read one file list of `state` with its reader options.

    Parameters
    ----------
    state : AnalysisState
    field : {"files", "new_files"}, default="files"
    like : Dataset, optional
        The fitted data set, whose views and features the new samples are matched to.

    Returns
    -------
    ReadResult
    """
    files = [upload.read_file() for upload in getattr(state, field)]
    return read_files(files, getattr(state, OPTIONS_FIELDS[field]), state.match_near, like)


def bind_options(options: Mapping[str, Any], read_result: ReadResult) -> dict[str, Any]:
    """Re-key options from table names, which depend on the other files, to table keys.

    Parameters
    ----------
    options : Mapping[str, Any]
        Reader options by table name or key.
    read_result : ReadResult

    Returns
    -------
    dict[str, Any]
    """
    table_keys = {name: key for name, key in read_result.table_keys.items() if name != key}
    bound_options = {table: values for table, values in options.items() if table not in table_keys}
    for name, key in table_keys.items():
        if name in options:
            bound_options[key] = {**bound_options.get(key, {}), **options[name]}
    return bound_options


def read_state_files(state: AnalysisState) -> tuple[AnalysisState, ReadResult]:
    """Read `state.files`, and bind the options and per-view settings to the tables.

    A single table whose columns have prefixes is split into views, and the split is stored in the
    options.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    tuple of (AnalysisState, ReadResult)
        The updated state and the result of reading its files.
    """
    read_result = read_uploads(state)
    state = replace(state, options=bind_options(state.options, read_result))
    if (options := add_single_table_split(read_result, state.options)) != state.options:
        state = replace(state, options=options)
        read_result = read_uploads(state)
    if read_result.dataset is None:
        return state, read_result
    view_keys = {
        view: table_result.key if len(table_result.views) == 1 else f"{table_result.key}/{view}"
        for table_result in read_result.table_results
        for view in table_result.views
    }
    views = tuple((view_keys[view], view) for view in read_result.dataset.views)
    return reconcile_view_settings(state, views), read_result


def prepare_for_export(state: AnalysisState, read_result: ReadResult | None) -> AnalysisState:
    """Return the state for scripts and settings files, which do not track uploads.

    Options are keyed by table name, unreadable tables are switched off, and absent tables are
    omitted.

    Parameters
    ----------
    state : AnalysisState
    read_result : ReadResult or None
        The result of reading `state.files`, if there are any.

    Returns
    -------
    AnalysisState
    """
    default_state = AnalysisState()
    changes = {name: getattr(default_state, name) for name in (*TRACKING_FIELDS, "parents")}
    if read_result and state.files:
        bound_options = bind_options(state.options, read_result)
        options = {name: bound_options.get(key) for name, key in read_result.table_keys.items()}
        if read_result.dataset is not None:
            options |= {
                table_result.name: {"use": "off"}
                for table_result in read_result.table_results
                if table_result.error
            }
        changes["options"] = {name: values for name, values in options.items() if values}
    removed_names = [file.name for file in state.removed_files if file.file_list == "new_files"]
    changes["new_options"] = {
        key: values
        for key, values in state.new_options.items()
        if not any(is_key_of_file(key, name) for name in removed_names)
    }
    return replace(state, **changes)
