"""The navigation of the Insight page: its parts, and the questions of the open part.

Only the question is stored, as the display value "question". The part follows from it.
"""

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.widgets import bindings
from grabmdm.presenters import INSIGHT_PAGE_PRESENTERS, PRESENTERS_BY_PART
from grabmdm.presenters.base import PARTS, InsightPresenter

_OVERVIEW = "all"
_PART_WIDGET_KEY = "insight_part"


def open_question(key: str) -> None:
    """Open a question, without an undo step.

    Parameters
    ----------
    key : str
        A presenter's key. Any other value opens the overview.
    """
    session.begin_action().select_tab("question", key)


def _open_chosen_part() -> None:
    part = st.session_state[_PART_WIDGET_KEY]
    open_question(PRESENTERS_BY_PART[part][0].key if part in PARTS else _OVERVIEW)


def show_part_tabs() -> type[InsightPresenter] | None:
    """Show the tabs, and return the presenter of the open question, or None for the overview."""
    presenter_class = INSIGHT_PAGE_PRESENTERS.get(str(session.get_state().display.get("question")))
    part = (presenter_class and presenter_class.part) or _OVERVIEW
    part_titles = {_OVERVIEW: "All verdicts", **PARTS}
    st.session_state[_PART_WIDGET_KEY] = part
    st.segmented_control(
        "Part",
        list(part_titles),
        default=part,
        required=True,
        format_func=lambda name: part_titles.get(name, name),
        key=_PART_WIDGET_KEY,
        on_change=_open_chosen_part,
        label_visibility="collapsed",
    )
    return presenter_class


def show_question_choice(part: str) -> None:
    """Show the questions of a part as radio buttons.

    Parameters
    ----------
    part : str
        A key of `PARTS`.
    """
    bindings.show_choice(
        st.radio,
        "Question",
        "question",
        {
            presenter_class.key: presenter_class.title
            for presenter_class in PRESENTERS_BY_PART[part]
        },
        is_undoable=False,
        horizontal=True,
        label_visibility="collapsed",
    )
