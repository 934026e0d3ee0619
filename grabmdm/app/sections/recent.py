"""The list of saved analyses, with controls to open, rename and delete them."""

import time

import streamlit as st

from grabmdm.app.runtime import session, visitor
from grabmdm.app.runtime.display import escape_markdown
from grabmdm.app.runtime.navigation import switch_page
from grabmdm.app.server import access
from grabmdm.persistence import storage_config
from grabmdm.persistence.store import AnalysisStore, AnalysisSummary, format_bytes
from grabmdm.state.analysis_state import MAX_NAME_LENGTH
from grabmdm_core.errors import format_count

_MAX_RECENT_ANALYSES = 6


def list_saved_analyses() -> list[AnalysisSummary]:
    """Return the summaries of this browser's saved analyses; empty if it has no store."""
    store = session.get_analysis_session().store
    return store.list_analyses() if store else []


def show_open_button(
    label: str, summary: AnalysisSummary, key: str, is_on_home: bool = True
) -> None:
    """Show a button that opens a saved analysis.

    Parameters
    ----------
    label : str
    summary : AnalysisSummary
    key : str
        The widget key.
    is_on_home : bool, default=True
        Whether this is the home page, where the button also switches to the analysis.
    """

    def open_analysis() -> None:
        session.begin_action().open_saved(summary.key)

    if not is_on_home:
        st.button(escape_markdown(label), key, on_click=open_analysis, icon=":material/history:")
    elif st.button(escape_markdown(label), key, icon=":material/history:"):
        open_analysis()
        state = session.get_state()
        needs_files = state.source_kind == "files" and not state.files
        switch_page("Data" if needs_files else "Embedding")


def show_recent_analyses(summaries: list[AnalysisSummary], is_on_home: bool = True) -> None:
    """List saved analyses, each with open, rename and delete buttons.

    Parameters
    ----------
    summaries : list[AnalysisSummary]
    is_on_home : bool, default=True
        Whether this is the home page, which also shows the storage location and usage.
    """
    store = session.get_analysis_session().store
    if not (store and summaries):
        if is_on_home and visitor.is_visitor():
            st.caption(escape_markdown(describe_storage()))
        return
    st.markdown("**Recent analyses**")
    shows_all = st.session_state.get("all analyses")
    for summary in summaries[: None if shows_all else _MAX_RECENT_ANALYSES]:
        with st.container(horizontal=True, vertical_alignment="center"):
            show_open_button(summary.title, summary, f"open:{summary.key}", is_on_home)
            is_open = summary.key == session.get_state().key
            details = [
                *summary.details,
                format_bytes(summary.size),
                "open now" if is_open else _format_age(summary),
            ]
            st.caption(escape_markdown(", ".join(details)), width="content")
            _show_rename_button(summary)
            _show_delete_button("Delete", [summary], f"delete:{summary.key}")
    with st.container(horizontal=True, vertical_alignment="center"):
        if len(summaries) > _MAX_RECENT_ANALYSES:
            st.toggle(f"Show all {len(summaries)}", key="all analyses")
        if len(summaries) > 1:
            _show_delete_button("Delete all", summaries, "delete all")
    if not is_on_home:
        return
    used_bytes = sum(summary.size for summary in summaries)
    usage = f"They take {format_bytes(used_bytes)} of {format_bytes(store.limit)}."
    st.caption(escape_markdown(f"{_describe_store(store)} {usage}"))


def describe_storage() -> str:
    """Return a note on where analyses are saved, or why they are not."""
    analysis_session = session.get_analysis_session()
    if analysis_session.store:
        return _describe_store(analysis_session.store)
    reason = analysis_session.storage_error or ""
    return f"Nothing is saved here: keep a project from the Export page. {reason}"


def _describe_store(store: AnalysisStore) -> str:
    if not visitor.is_visitor():
        return (
            f"Your analyses are saved on this computer, in {store.directory}, until you delete "
            "them."
        )
    text = (
        "Your analyses are saved on the server, where only this browser can open them. Each is "
        f"deleted {storage_config.read_retention_days():g} days after its last use."
    )
    if access.is_shared_server():
        return text
    return f"{text} If you started the app, the address in its terminal opens your own analyses."


def _show_rename_button(summary: AnalysisSummary) -> None:
    key = f"rename:{summary.key}"

    def rename_analysis() -> None:
        session.begin_action().rename_analysis(summary.key, st.session_state[key])

    st.session_state[key] = summary.title
    with st.popover("Rename", icon=":material/edit:", type="tertiary", key=f"{key}:asking"):
        st.text_input(
            "Name of the analysis",
            key=key,
            on_change=rename_analysis,
            max_chars=MAX_NAME_LENGTH,
            placeholder="Empty for the automatic name",
            width=340,
        )


def _show_delete_button(label: str, summaries: list[AnalysisSummary], key: str) -> None:
    def delete_analyses() -> None:
        for summary in summaries:
            session.begin_action().delete_analysis(summary.key)

    with st.popover(label, icon=":material/delete:", type="tertiary", key=f"{key}:asking"):
        st.markdown("The saved copies of the files go too. This cannot be undone.")
        description = "this analysis" if len(summaries) == 1 else f"these {len(summaries)} analyses"
        st.button(f"Delete {description}", key, on_click=delete_analyses, type="primary")


def _format_age(summary: AnalysisSummary) -> str:
    seconds = time.time() - summary.modified_time
    for unit_seconds, unit in ((86_400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= unit_seconds:
            return f"{format_count(int(seconds // unit_seconds), unit)} ago"
    return "just now"
