"""The overview of the Insight page: one line for each question, shown as soon as it is answered."""

import html

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from grabmdm.analysis.results import Analysis
from grabmdm.app.sections.question_tabs import open_question
from grabmdm.presenters import PRESENTERS_BY_PART
from grabmdm.presenters.base import PARTS, InsightPresenter
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core import InputError
from grabmdm_core.insight.answer import build_unchecked_answer

# A "yes" is good news for some questions and a problem for others, so no colour judges it.
_BADGE_COLOURS = {"yes": "blue", "no": "gray", "inconclusive": "orange", "not checked": "gray"}


def show_verdicts(analysis: Analysis, state: AnalysisState) -> None:
    """Show each part's questions as buttons that open them, with their verdicts and sentences.

    Parameters
    ----------
    analysis : Analysis
    state : AnalysisState
    """
    rows = []
    with st.container(key="verdicts"):
        for part, presenter_classes in PRESENTERS_BY_PART.items():
            heading, body = st.container(key=f"verdict_part_{part}").columns([1, 9.5], gap="xsmall")
            heading.html(f'<div class="part-title">{PARTS[part]}</div>')
            for presenter_class in presenter_classes:
                presenter = presenter_class(analysis, state)
                with body:
                    rows.append((presenter, *_create_row(presenter)))
    st.caption("Click a question for its figures and next steps, or a sentence to read all of it.")
    for presenter, badge, sentence in sorted(rows, key=lambda row: row[0].refits_map):
        try:
            answer = presenter.answer
        except InputError as error:
            answer = build_unchecked_answer(str(error).removesuffix("."))
        badge.markdown(f":{_BADGE_COLOURS[answer.verdict]}-badge[{answer.verdict}]")
        sentence.html(_format_sentence(answer.sentence))


def _create_row(presenter: InsightPresenter) -> tuple[DeltaGenerator, DeltaGenerator]:
    """Show a question's button, and return the placeholders of its verdict and its sentence."""
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.container(width=200).button(
            f"**{presenter.title}**",
            key=f"open:{presenter.key}",
            on_click=open_question,
            args=(presenter.key,),
            type="tertiary",
        )
        badge, sentence = st.container(width=88).empty(), st.container().empty()
    sentence.html(_format_sentence("Checking…"))
    return badge, sentence


def _format_sentence(sentence: str) -> str:
    """Return HTML that shows one line of `sentence`, and all of it on a click or as a tooltip."""
    text = html.escape(sentence)
    return f'<details class="verdict-sentence"><summary title="{text}">{text}</summary></details>'
