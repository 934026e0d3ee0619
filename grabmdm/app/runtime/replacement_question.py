"""The prompt, shown on every page, for an upload that has the name of an existing file."""

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import escape_markdown
from grabmdm.state import file_actions
from grabmdm.state.file_reading import OPTIONS_FIELDS
from grabmdm_core.errors import format_list


def show_replacement_question() -> None:
    """Ask whether pending uploads replace the existing files, are added, or are discarded."""
    for field in OPTIONS_FIELDS:
        if pending_uploads := file_actions.get_pending_uploads(session.get_state(), field):
            _show_question(field, format_list((upload.name for upload in pending_uploads), 3))


def _show_question(field: str, file_names: str) -> None:
    st.warning(
        escape_markdown(
            f"You uploaded another version of {file_names}, which is not used yet. Replacing "
            "keeps the reading options, exclusions, groups and new samples."
        ),
        icon=":material/help:",
    )
    with st.container(horizontal=True):
        for label, action, update_state in (
            (f"Replace {file_names}", f"replace {file_names}", file_actions.replace_with_pending),
            ("Keep both", f"add {file_names}", file_actions.add_pending_as_copies),
            (
                "Discard the upload",
                f"discard the upload of {file_names}",
                file_actions.discard_pending,
            ),
        ):
            st.button(
                escape_markdown(label),
                f"{field}:{update_state.__name__}",
                on_click=session.apply_action,
                args=(action, update_state, field),
                type="primary"
                if update_state is file_actions.replace_with_pending
                else "secondary",
            )
