"""The Compare page: GRAB-MDM against baseline methods, and checks of its theory."""

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.charts import show_chart
from grabmdm.app.runtime.display import show_collapsed_table, show_table
from grabmdm.app.runtime.page import open_page
from grabmdm.app.sections.baselines import show_baselines
from grabmdm.app.sections.paper_sweeps import show_rival_sweep, show_sketch_sweep
from grabmdm.app.widgets import bindings, sidebar
from grabmdm.app.widgets.selection import show_maps, show_selection_bar
from grabmdm.plotting import comparison
from grabmdm.plotting.method_steps import plot_method_steps
from grabmdm_core.baselines.registry import BASELINES
from grabmdm_core.studies import theory

TABS = {
    "methods": "Methods on this data",
    "steps": "Step by step",
    "sweep": "Noise sweep",
    "sketch": "Sketching",
    "robustness": "Robustness",
    "limit": "The limit",
}
DEFAULT_BASELINES = [
    "multi-view diffusion maps",
    "all-pairs alternating diffusion",
    "kernel CCA",
    "PCA",
    "diffusion maps",
]

with open_page("Compare"):
    tab = bindings.show_tabs("compare_part", TABS)
    if tab == "methods":
        with sidebar.open_sidebar():
            baseline_names = bindings.show_multiselect(
                "Rivals", "rivals", list(BASELINES), DEFAULT_BASELINES
            )
            sidebar.show_cluster_control()
            sidebar.show_role_controls("label", "batch")
            sidebar.show_noise_controls()
            with sidebar.open_advanced_settings():
                sidebar.show_bandwidth_controls()
        show_baselines(baseline_names)
    elif tab == "steps":
        with sidebar.open_sidebar():
            sidebar.show_cluster_control()
            sidebar.show_role_controls("label", "batch")
            sidebar.show_noise_controls()
        analysis = session.get_analysis()
        chart, table = plot_method_steps(analysis, session.get_state().selected)
        show_maps(chart, "steps")
        show_selection_bar(analysis)
        show_table(table, "method_steps")
    elif tab == "sweep":
        show_rival_sweep()
    elif tab == "sketch":
        show_sketch_sweep()
    elif tab == "robustness":
        with st.sidebar:
            percentile = bindings.show_slider(
                "Percentile (ω)", "theory_percentile", [0.05, 0.25, 0.5, 0.75, 0.95], 0.5
            )
            c = bindings.show_slider("Scale factor (c)", "theory_c", [0.1, 0.2, 0.5, 1, 2], 0.5)
        table = theory.run_robustness_study(percentile, c)
        show_chart(comparison.plot_robustness(table), tab)
        show_collapsed_table(table, "robustness")
    else:
        with st.sidebar:
            sample_count = bindings.show_slider(
                "Samples (n)", "limit_n", [50, 100, 200, 400, 800, 1600], 200
            )
            sensor_count = bindings.show_slider("Sensors (views)", "sensors", [2, 3, 4], 3)
            epsilon = bindings.show_slider(
                "Bandwidth (ε)", "limit_epsilon", [0.02, 0.05, 0.1, 0.2, 0.5], 0.1
            )
        table = theory.run_operator_limit_study(sensor_count, epsilon)
        show_chart(comparison.plot_operator_limit(table, sample_count), tab)
        show_collapsed_table(table, "operator_limit")
