"""The list of uploaded files, with controls to remove them and to replace removed ones."""

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import escape_markdown
from grabmdm.state import file_actions
from grabmdm.state.analysis_state import FILES, AnalysisState, RemovedFile
from grabmdm_core.cache import compute_digest


def show_file_list(field: str = "files") -> None:
    """Show a remove button for each upload, and the removed files whose options are retained.

    Parameters
    ----------
    field : {"files", "new_files"}, default="files"
        The state field that holds the uploads.
    """
    state = session.get_state()
    with st.container(horizontal=True):
        for upload in getattr(state, field):
            st.button(
                escape_markdown(upload.name),
                # Keyed by identity, so that a repeated click cannot reach the next file.
                key=f"remove:{field}:{compute_digest(upload)}",
                icon=":material/close:",
                help="Remove this file. To correct it, upload it again.",
                on_click=session.apply_action,
                args=(f"remove {upload.name}", file_actions.remove_file, upload, field),
            )
        if field == "files":
            st.button(
                "New analysis",
                key="new analysis",
                icon=":material/add:",
                help="Start afresh with other files. This analysis stays on the Home page.",
                on_click=session.apply_action,
                args=("begin a new analysis", _start_new_analysis),
                type="tertiary",
            )
    for removed_file in file_actions.get_removed_files(state, field).values():
        if file_actions.has_retained_choices(state, removed_file):
            _show_removed_file(removed_file)


def _start_new_analysis(state: AnalysisState) -> AnalysisState:
    initial_state = AnalysisState.create_initial(FILES)
    return state if state == initial_state else initial_state


def _show_removed_file(removed_file: RemovedFile) -> None:
    field, key = (
        removed_file.file_list,
        f"removed:{removed_file.file_list}:{compute_digest(removed_file.name)}",
    )
    choices = "options, exclusions and groups" if removed_file.has_suspended_edits else "options"
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(
            escape_markdown(
                f"{removed_file.name} is removed. Its {choices} return if you upload it again."
            ),
            width="content",
        )
        candidates = [
            upload
            for upload in getattr(session.get_state(), field)
            if removed_file.is_sheet or not upload.is_sheet
        ]
        if candidates:
            with st.popover("It has a new name", type="tertiary", key=key):
                for upload in candidates:
                    st.button(
                        escape_markdown(f"{upload.name} replaces it"),
                        f"{key}:{compute_digest(upload)}",
                        on_click=lambda upload=upload: session.begin_action().adopt_file(
                            removed_file, upload
                        ),
                    )
        st.button(
            "Forget it",
            f"{key}:forget",
            on_click=session.apply_action,
            args=(f"forget {removed_file.name}", file_actions.discard_removed_file, removed_file),
            type="tertiary",
        )
