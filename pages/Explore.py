"""The Explore page: stability curve, scree plot and embeddings, with pins and sweeps."""

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.page import open_page
from grabmdm.app.sections.explore_figures import show_figures
from grabmdm.app.sections.pins import show_pin_button, show_pins
from grabmdm.app.sections.scan_controls import show_grid_controls
from grabmdm.app.sections.sweep import show_sweep
from grabmdm.app.widgets import bindings, sidebar

with open_page("Explore", heading=""):
    with sidebar.open_sidebar():
        sidebar.show_noise_controls()
        sidebar.show_bandwidth_controls()
        sidebar.show_dimension_control()
        if session.get_state().is_published:
            show_grid_controls()
        sidebar.show_cluster_control()
        sidebar.show_view_weight_controls()
        sidebar.show_role_controls()
        with sidebar.open_advanced_settings():
            pass
    with st.container(key="explore_header", horizontal=True, vertical_alignment="center"):
        st.subheader("Explore", anchor=False, width="content")
        tabs = {"figures": "Figures", "pins": "Pinned runs", "sweep": "Sweep"}
        tab = bindings.show_tabs("explore_part", tabs)
        if tab != "sweep":
            show_pin_button()
    {"figures": show_figures, "pins": show_pins, "sweep": show_sweep}[tab]()
