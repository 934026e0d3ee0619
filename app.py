"""The home page. Start it with `streamlit run app.py`."""

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.navigation import build_navigation, switch_page
from grabmdm.app.runtime.page import open_page, show_input_errors
from grabmdm.app.sections import recent
from grabmdm.app.sections.scores import show_scores
from grabmdm.app.sections.sources import switch_source_kind
from grabmdm.app.server.cookies import MIDDLEWARE
from grabmdm.app.server.lifespan import check_environment, run_server_tasks
from grabmdm.app.widgets import sidebar
from grabmdm.app.widgets.selection import show_maps
from grabmdm.plotting.embedding import plot_views_and_map


def show_home_page() -> None:
    """Show the introduction, the current map and the saved analyses."""
    with open_page("Home", "See what several noisy tables have in common"):
        with sidebar.open_sidebar():
            sidebar.show_noise_controls()
        st.markdown(
            "Each *view* is a table of measurements on the same samples. A random walk that hops "
            "between the views keeps what they share, and loses the noise of each."
        )
        with st.container(horizontal=True):
            if st.button("Take a lesson", icon=":material/school:"):
                switch_page("Lessons")
            for label, kind, icon in (
                ("Explore a simulation", "simulation", "tune"),
                ("Use your own files", "files", "upload"),
            ):
                if st.button(label, icon=f":material/{icon}:"):
                    session.apply_action(label.lower(), switch_source_kind, kind)
                    switch_page("Data" if kind == "files" else "Explore")
            saved_analyses = recent.list_saved_analyses()
            if saved_analyses and not session.get_analysis_session().is_saved:
                recent.show_open_button(
                    f"Go on with {saved_analyses[0].title}", saved_analyses[0], "go on"
                )
        figure_container = st.container()
        recent.show_recent_analyses(saved_analyses)
        with figure_container, show_input_errors():
            analysis = session.get_analysis()
            show_maps(plot_views_and_map(analysis, session.get_state().selected), "home")
            show_scores(analysis)


if __name__ == "__main__":  # Streamlit runs the file for each page view
    build_navigation(show_home_page).run()
else:  # `streamlit run` finds this assignment, and imports the file once to serve it
    check_environment()
    app = st.App(__file__, lifespan=run_server_tasks, middleware=MIDDLEWARE)
