"""A card for each table, with how it was parsed and why; and the reader's questions."""

from dataclasses import replace

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import escape_markdown
from grabmdm.app.sections import card_controls
from grabmdm.app.sections.file_preview import show_preview
from grabmdm.app.sections.preparation import Placeholders, show_kind_controls
from grabmdm.app.widgets import bindings
from grabmdm.state import file_actions
from grabmdm.state.analysis_state import DATA_SETTINGS, AnalysisState
from grabmdm.state.file_reading import select_options
from grabmdm_core import InputError, Question
from grabmdm_core.errors import format_list
from grabmdm_core.io.reader import ReadResult
from grabmdm_core.io.table_results import TableReadResult


def show_cards(read_result: ReadResult, field: str = "options") -> Placeholders:
    """Show the reader's question or error, a card for each table, and the notes on id matching.

    Parameters
    ----------
    read_result : ReadResult
    field : {"options", "new_options"}, default="options"
        The state field that holds the reader options.

    Returns
    -------
    Placeholders
        A container for each view's preparation steps, by view name.
    """
    placeholders = Placeholders()
    if isinstance(read_result.error, Question):
        _show_question(read_result.error, read_result.table_keys, field)
    elif read_result.error and any(
        table_result.is_enabled for table_result in read_result.table_results
    ):
        _show_error(read_result.error)
    # An open card needs the whole width for its preview.
    free_column = None  # the unused second column of the last row
    for table_result in read_result.table_results:
        if st.session_state.get(f"{field}:{table_result.key}:open"):
            container, free_column = st.container(), None
        elif free_column:
            container, free_column = free_column, None
        else:
            container, free_column = st.columns(2)
        with container:
            _show_card(table_result, field, placeholders)
    _show_unmatched_options(read_result, field)
    if read_result.notes:
        st.info("  \n".join(map(escape_markdown, read_result.notes)), icon=":material/join_inner:")
    if read_result.near_matches and session.get_state().match_near is not None:
        examples = format_list(
            (
                f"{first_id} ≈ {second_id}"
                for first_id, second_id in read_result.near_matches.items()
            ),
            3,
        )
        bindings.show_declared_control(
            DATA_SETTINGS["match_near"],
            "match_near",
            session.get_state().match_near,
            bindings.make_field_update("match_near"),
            label=f"Ids that nearly match: {examples}",
            names={None: "ask me", True: "are the same samples", False: "are different samples"},
        )
    return placeholders


def _show_unmatched_options(read_result: ReadResult, field: str) -> None:
    """List options that match no table, as when a replacement file lacks a sheet."""
    state = session.get_state()
    options = select_options(
        getattr(state, field), getattr(state, field.replace("options", "files"))
    )
    if unmatched_keys := [key for key in options if key not in read_result.table_keys.values()]:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(
                escape_markdown(
                    f"Reading options for {format_list(unmatched_keys)} are not used: "
                    "no table matches."
                ),
                width="content",
            )
            st.button(
                "Forget them",
                f"{field}:forget unmatched",
                on_click=session.apply_action,
                args=(
                    "forget unused reading options",
                    file_actions.discard_options,
                    field,
                    *unmatched_keys,
                ),
                type="tertiary",
            )


def _show_error(error: InputError, suffix: str = "") -> None:
    st.error(escape_markdown(error) + suffix, icon=":material/error:")


def _show_question(question: Question, table_keys: dict[str, str], field: str) -> None:
    def apply_answer(state: AnalysisState, label: str) -> AnalysisState:
        overrides = dict(question.answers[label])
        if question.table is None:
            return replace(state, match_near=overrides["match_near"])
        table_key = table_keys[question.table]
        if "roles" in overrides:
            previous_options = getattr(state, field).get(table_key, {})
            overrides["roles"] = {**previous_options.get("roles", {}), **overrides["roles"]}
        return file_actions.set_options(state, field, table_key, overrides)

    with st.container(border=True):
        st.warning(escape_markdown(question.text), icon=":material/help:")
        with st.container(horizontal=True):
            for label in question.answers:
                st.button(
                    escape_markdown(label),
                    f"{field}:answer:{label}",
                    on_click=session.apply_action,
                    args=(f"answer “{label}”", apply_answer, label),
                )


def _show_card(table_result: TableReadResult, field: str, placeholders: Placeholders) -> None:
    title = f"**{escape_markdown(table_result.name)}**"
    if (
        not table_result.key.startswith(f"{table_result.name}.")
        and table_result.key != table_result.name
    ):
        title += f" ({escape_markdown(table_result.origin)})"
    with st.container(border=True, gap="xsmall"):
        if isinstance(table_result.error, Question) and table_result.use != "off":
            st.markdown(f"{title}: waits for your answer.")
        elif table_result.error and table_result.use != "off":
            _show_error(table_result.error, " It is left out for now.")
        else:
            st.markdown(f"{title}: {escape_markdown(table_result.summary)}.")
        if field == "options":
            placeholders |= show_kind_controls(table_result.views)
        expander = st.expander(
            "Check or change how it is read",
            key=f"{field}:{table_result.key}:open",
            on_change="rerun",
            type="compact",
        )
        if expander.open:
            with expander:
                _show_details(table_result, field)


def _show_details(table_result: TableReadResult, field: str) -> None:
    show_preview(table_result)
    reasons = list(table_result.schema.reasons if table_result.schema else ())
    if table_result.encoding:
        reasons.append(
            f"The text is read as {card_controls.format_encoding(table_result.encoding)}."
        )
    st.caption(escape_markdown(" ".join(reasons)))
    card_controls.show_option_controls(table_result, field)
    card_controls.show_role_editors(table_result, field)
    if {table_result.key, table_result.file_key} & set(getattr(session.get_state(), field)):
        st.button(
            "Forget my changes",
            f"{field}:{table_result.key}:forget",
            on_click=session.apply_action,
            args=(
                f"forget the changes to {table_result.name}",
                file_actions.discard_options,
                field,
                table_result.key,
                table_result.file_key,
            ),
            icon=":material/undo:",
            type="tertiary",
        )
