"""The Data page: select, upload and inspect the data."""

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.navigation import switch_page
from grabmdm.app.runtime.page import open_page, show_input_errors
from grabmdm.app.sections import cards, preparation, single_table, sources, uploads
from grabmdm.app.sections.design import show_design
from grabmdm.app.sections.scores import show_scores
from grabmdm.app.widgets import sidebar
from grabmdm.app.widgets.selection import show_cautions, show_maps
from grabmdm.plotting.embedding import plot_raw_views

with open_page("Data"):
    sources.show_source_controls()
    state = session.get_state()
    if state.source_kind == "files":
        uploads.show_data_uploaders()
    with sidebar.open_sidebar():
        sidebar.show_role_controls()
        sidebar.show_noise_controls()
        uploads.show_project_uploader()
    read_result = session.get_read_result()
    placeholders = cards.show_cards(read_result) if read_result else {}
    if state.source_kind != "files" or (read_result and read_result.dataset is not None):
        source = session.get_source_data()
        if len(source.views) == 1:
            single_table.show_single_table_options(source)
        summary_container = st.container(horizontal=True, vertical_alignment="center")
        design_container = st.container()
        with show_input_errors():
            show_maps(
                plot_raw_views(session.get_data(), state.selected, state.get_setting("kinds")),
                "raw views",
            )
        preparation.show_missing_views(source)
        if state.source_kind != "files":
            placeholders = preparation.show_kind_controls(list(source.views))
        with show_input_errors():
            sources.show_view_tables(session.get_data())
        sources.show_exclusions(source)
        analysis = None
        if len(source.views) > 1:
            with summary_container:
                if st.button("See the embedding", type="primary", icon=":material/scatter_plot:"):
                    switch_page("Embedding")
                with show_input_errors():
                    analysis = session.get_analysis()
                    show_scores(analysis)
        if analysis:
            with design_container:
                show_design(analysis.design)
            show_cautions(analysis)
            preparation.show_preparation_steps(placeholders, analysis)
