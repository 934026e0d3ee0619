"""Controls to rename, select, edit, exclude and delete named groups of samples."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.state import sample_actions
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core.errors import format_count

MAX_GROUP_NAME_LENGTH = 60


def show_group_list() -> None:
    """Show a popover with the controls of each group, if there are any groups."""
    if not (groups := session.get_state().groups):
        return
    popover = st.popover(
        f"Groups ({len(groups)})", icon=":material/workspaces:", key="group list", on_change="rerun"
    )
    if popover.open:
        with popover:
            for name in groups:
                with st.container(horizontal=True, vertical_alignment="center", width=680):
                    _show_group_controls(session.get_state(), name)
            st.caption(
                "Type over a name to change it. Add and Take out use the samples that are selected."
            )


def _show_group_controls(state: AnalysisState, name: str) -> None:
    member_ids, key = state.groups[name], f"group:{name}"

    def rename_group() -> None:
        session.apply_action(
            f"rename the group {name}", sample_actions.rename_group, name, st.session_state[key]
        )

    def show_action_button(
        label: str,
        action: str,
        update_state: Callable[..., AnalysisState],
        argument: Any,
        is_enabled: bool = True,
    ) -> None:
        arguments = f"{action} the group {name}", update_state, argument
        st.button(
            label,
            f"{key}:{label}",
            on_click=session.apply_action,
            args=arguments,
            disabled=not is_enabled,
        )

    st.session_state[key] = name
    st.text_input(
        "Group's name", key=key, on_change=rename_group, label_visibility="collapsed", width=150
    )
    st.caption(format_count(len(member_ids), "sample"), width=85)
    show_action_button(
        "Select", "select", sample_actions.select_samples, member_ids, is_enabled=bool(member_ids)
    )
    selected_ids = set(state.selected)
    show_action_button(
        "Add",
        "add to",
        sample_actions.add_to_group,
        name,
        is_enabled=bool(selected_ids.difference(member_ids)),
    )
    show_action_button(
        "Take out",
        "take samples out of",
        sample_actions.remove_from_group,
        name,
        is_enabled=bool(selected_ids & set(member_ids)),
    )
    if member_ids and set(member_ids) <= set(state.excluded):
        show_action_button("Include", "bring back", sample_actions.include_samples, member_ids)
    else:
        show_action_button(
            "Exclude",
            "exclude",
            sample_actions.exclude_samples,
            member_ids,
            is_enabled=bool(member_ids),
        )
    show_action_button("Delete", "delete", sample_actions.delete_group, name)
