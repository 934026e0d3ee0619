"""The Insight page: all verdicts at once, and the questions of each part."""

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.page import open_page
from grabmdm.app.sections.answers import show_answer
from grabmdm.app.sections.design import show_design
from grabmdm.app.sections.question_tabs import show_part_tabs, show_question_choice
from grabmdm.app.sections.verdicts import show_verdicts
from grabmdm.app.widgets import sidebar

with open_page("Insight"):
    with sidebar.open_sidebar():
        sidebar.show_cluster_control()
        sidebar.show_role_controls()
        sidebar.show_noise_controls()
        with sidebar.open_advanced_settings():
            sidebar.show_bandwidth_controls()
    presenter_class = show_part_tabs()
    with st.container(horizontal=True, vertical_alignment="center", key="questions"):
        if presenter_class and presenter_class.part:
            show_question_choice(presenter_class.part)
        analysis, state = session.get_analysis(), session.get_state()
        with st.container(width="content"):
            show_design(analysis.design)
    if presenter_class is None:
        show_verdicts(analysis, state)
    else:
        show_answer(presenter_class(analysis, state), analysis.design)
