"""File uploaders. Streamlit drops uploads on a page switch, so they are moved into the state."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from grabmdm.app.runtime import session, visitor
from grabmdm.app.runtime.display import escape_markdown, show_download_button
from grabmdm.app.sections.file_list import show_file_list
from grabmdm.app.sections.recent import describe_storage, list_saved_analyses, show_recent_analyses
from grabmdm.export.bundle import encode_zip
from grabmdm.persistence.analysis_session import Notice
from grabmdm.state import file_actions
from grabmdm_core.datasets.samples import SAMPLE_DATA_DIRECTORY
from grabmdm_core.errors import format_list
from grabmdm_core.io.budget import MAX_FILE_BYTES
from grabmdm_core.io.formats.registry import EXTENSIONS, load_files
from grabmdm_core.io.formats.source import InputFile

_FORMATS_HELP = f"{', '.join(EXTENSIONS)}. Up to 1 GB a file, and 250 million values in all."


def show_uploader(
    label: str,
    name: str,
    on_upload: Callable[[list[InputFile]], None],
    help: str = _FORMATS_HELP,
    is_for_data: bool = True,
) -> None:
    """Show a file uploader that passes its files to a callback and then resets.

    Parameters
    ----------
    label : str
    name : str
        Distinguishes the widget key from those of other uploaders.
    on_upload : callable
        Called with the list of `InputFile`.
    help : str, optional
        The tooltip. Defaults to the supported formats and size limits.
    is_for_data : bool, default=True
        If True, accept several files of up to `MAX_FILE_BYTES` each. Otherwise accept one file, up
        to the server's limit.
    """
    key = f"upload:{name}:{st.session_state.get(f'uploads:{name}', 0)}"

    def handle_upload() -> None:
        uploads = st.session_state[key]
        if not is_for_data:
            uploads = [] if uploads is None else [uploads]
        if uploads:
            on_upload([InputFile(upload.name, upload.getvalue()) for upload in uploads])
        _release_uploads(uploads)
        # A new widget key yields an empty uploader.
        st.session_state[f"uploads:{name}"] = int(key.rpartition(":")[2]) + 1

    server_limit_mb = st.get_option("server.maxUploadSize")
    st.file_uploader(
        label,
        accept_multiple_files=is_for_data,
        key=key,
        on_change=handle_upload,
        help=help,
        max_upload_size=min(server_limit_mb, MAX_FILE_BYTES // 2**20)
        if is_for_data
        else server_limit_mb,
    )


def _release_uploads(uploads: list[Any]) -> None:
    """Free the uploads' bytes, which Streamlit would hold in memory until the browser closes."""
    context: Any = get_script_run_ctx()
    for upload in uploads:
        context.uploaded_file_mgr.remove_file(context.session_id, upload.file_id)


def add_files(files: list[InputFile], is_sheet: bool = False, field: str = "files") -> None:
    """Add files to the state, as an undoable action.

    Parameters
    ----------
    files : list[InputFile]
    is_sheet : bool, default=False
        Whether they are sample sheets.
    field : {"files", "new_files"}, default="files"
        The state field that holds the uploads.
    """
    files = [replace(file, is_sheet=is_sheet) for file in files]
    analysis_session, file_names = session.begin_action(), [file.name for file in files]
    replaced_names = [
        name
        for name in file_names
        if name in file_actions.get_removed_files(analysis_session.state, field)
    ]
    verb = "replace" if replaced_names == file_names else "add"
    analysis_session.apply_action(
        f"{verb} {format_list(file_names, 3)}", file_actions.add_files, files, field
    )
    if replaced_names and not analysis_session.notices:
        analysis_session.notices.append(
            Notice(
                f"The removed {format_list(replaced_names)} is replaced. Reading options, "
                "exclusions and groups carry over. For another study, undo this and press New "
                "analysis."
            )
        )


def _load_example_files() -> list[InputFile]:
    return load_files(sorted((SAMPLE_DATA_DIRECTORY / "untidy-lab").iterdir()))


def show_data_uploaders() -> None:
    """Show the view and sample sheet uploaders, and the file list or the example files."""
    views_column, sheet_column = st.columns([3, 2])
    with views_column:
        show_uploader("Measurements: a file or sheet for each view", "views", add_files)
    with sheet_column:
        show_uploader(
            "Sample sheet (optional)",
            "sheet",
            lambda files: add_files(files, is_sheet=True),
            "Labels, batches and other annotations, by sample id.",
        )
    if session.get_state().files or session.get_state().removed_files:
        show_file_list()
    if session.get_state().files:
        if visitor.is_visitor():
            st.caption(escape_markdown(describe_storage()))
        return
    st.caption(
        "Files go in as they are: CSV, text, Excel, NumPy, MATLAB, Parquet, AnnData, 10x, BIOM, "
        "the exports of omics pipelines and plate readers, or a zip of these. "
        + escape_markdown(describe_storage())
    )
    with st.container(horizontal=True):
        st.button(
            "Try untidy example files",
            on_click=lambda: add_files(_load_example_files()),
            icon=":material/science:",
        )
        show_download_button(
            "Download the examples",
            lambda: encode_zip({file.name: file.content for file in _load_example_files()}),
            "untidy-lab.zip",
            type="tertiary",
        )
    other_analyses = [
        summary for summary in list_saved_analyses() if summary.key != session.get_state().key
    ]
    show_recent_analyses(other_analyses, is_on_home=False)


def show_project_uploader() -> None:
    """Show the uploader for a project or a settings file."""
    show_uploader(
        "Open a project or a settings file",
        "project",
        lambda files: session.begin_action().open_file(files[0]),
        "From the Export page. A project (.grabmdm) opens as another analysis. A settings file "
        "(.json) changes this one's method.",
        is_for_data=False,
    )
