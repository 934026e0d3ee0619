"""The Undo and Redo buttons, the save status, and the notices from the last action."""

from collections.abc import Callable

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import escape_markdown
from grabmdm.app.runtime.replacement_question import show_replacement_question
from grabmdm_core.errors import format_list

_ICONS = {"info": ":material/info:", "warning": ":material/warning:", "error": ":material/error:"}


def _move_in_history(direction: str) -> None:
    analysis_session = session.begin_action()
    if direction == "Undo":
        analysis_session.undo()
    else:
        analysis_session.redo()


def _accept_offer(action: Callable[[], None]) -> None:
    session.begin_action()
    action()


def show_undo_buttons() -> None:
    """Show the save status and the Undo and Redo buttons."""
    analysis_session = session.get_analysis_session()
    if analysis_session.undo_message:  # the step may have changed another page
        st.toast(escape_markdown(analysis_session.undo_message))
        analysis_session.undo_message = None
    if analysis_session.is_saved and not analysis_session.save_error:
        st.caption("Saved", width="content", help="Each change is saved. Home lists your analyses.")
    for direction, action, shortcut in (
        ("Undo", analysis_session.history.undo_action, "Mod+Z"),
        ("Redo", analysis_session.history.redo_action, "Mod+Shift+Z"),
    ):
        st.button(
            direction,
            key=direction.lower(),
            help=escape_markdown(f"{direction}: {action}") if action else None,
            on_click=_move_in_history,
            args=(direction,),
            icon=f":material/{direction.lower()}:",
            disabled=action is None,
            type="tertiary",
            shortcut=shortcut,
        )


def show_notices() -> None:
    """Show the notices, the file replacement prompt, and any save or link warning."""
    analysis_session = session.get_analysis_session()
    for notice in analysis_session.notices:
        getattr(st, notice.level)(escape_markdown(notice.text), icon=_ICONS[notice.level])
        if notice.offer:
            label, action = notice.offer
            st.button(label.capitalize(), on_click=_accept_offer, args=(action,))
    show_replacement_question()
    if analysis_session.save_error:
        st.warning(
            escape_markdown(
                f"This analysis is not being saved. {analysis_session.save_error} Until then, "
                "keep a project from the Export page."
            ),
            icon=_ICONS["warning"],
        )
    if (link := analysis_session.link).omitted_fields:
        consequence = "would see a different map" if link.changes_map else "would not receive that"
        st.caption(
            ":material/link_off: This page's address is too short for your "
            f"{format_list(link.omitted_field_labels)}, so others {consequence}. Send them "
            "the project, from the Export page."
        )
