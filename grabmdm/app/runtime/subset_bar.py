"""The row above every page of a subset's analysis, which returns to its parent."""

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import escape_markdown
from grabmdm_core.errors import format_count, truncate_name


def _open_parent(copies_groups: bool) -> None:
    session.begin_action().open_parent(copies_groups)


def show_subset_bar() -> None:
    """Show the buttons that open the parent analysis, if the current one has a `subset`."""
    state = session.get_state()
    if not state.subset:
        return
    parent_title = session.get_analysis_session().find_parent_title()
    # No tooltips: they would cover the navigation bar.
    st.button(
        escape_markdown(f"Back to {truncate_name(parent_title, 50)}"),
        key="open parent",
        on_click=_open_parent,
        args=(False,),
        icon=":material/arrow_back:",
    )
    if state.groups:
        st.button(
            f"Back, and copy {format_count(len(state.groups), 'group')} there",
            key="open parent with groups",
            on_click=_open_parent,
            args=(True,),
            icon=":material/workspaces:",
        )
