"""The Bandwidth page: the kernel bandwidths, and how they were selected."""

from typing import Any

import streamlit as st

from grabmdm.analysis.results import Analysis
from grabmdm.app.runtime import session
from grabmdm.app.runtime.charts import show_chart
from grabmdm.app.runtime.display import escape_markdown, show_collapsed_table, show_formulas
from grabmdm.app.runtime.page import open_page
from grabmdm.app.sections.scan_controls import (
    fit_scan_analysis,
    show_grid_controls,
    show_percentile_controls,
)
from grabmdm.app.widgets import bindings, sidebar
from grabmdm.export.tables import build_bandwidth_table
from grabmdm.plotting import bandwidth
from grabmdm.plotting.chart import Chart
from grabmdm.plotting.scale_factor_picker import plot_scale_factor_picker
from grabmdm.state.analysis_state import SETTINGS
from grabmdm.state.setting_actions import set_setting
from grabmdm_core import InputError

GLOBAL_BANDWIDTH_FORMULAS = r"""
Two samples' similarity in view $\ell$ is $K(\lVert y_i - y_j \rVert^2 / \epsilon_\ell)$, with
$\epsilon_\ell = c\,h_\ell$. The scale $h_\ell$ is the $\omega_\ell$-quantile of the view's squared
distances.

In the published algorithm, grid points $i$ and $j$ are a spectral distance
$d_{ij} = \sum_{k=1}^n (\lambda_k(i) - \lambda_k(j))^2$ apart, and
$S(i) = \{j \ne i : d_{ij} < \delta\}$. The chosen $c$ is the largest with the largest $|S(i)|$.
"""
LOCAL_BANDWIDTH_FORMULAS = r"""
Sample $i$ gives sample $j$ the weight $P_{ij} \propto K((d_{ij}^2 - \rho_i)_+ / \epsilon_i)$, where
$\rho_i$ is the squared distance to its nearest neighbour, and $\epsilon_i$ fixes the row's
perplexity, down to a minimum. A view's kernel is $(P + P^\top)/2$, on its own distances. The
concatenated views get such a kernel too, and enter the walk as one more view.
"""


def _apply_picked_scale_factor(_: Chart, event: dict[str, Any]) -> None:
    c = SETTINGS["c"].validate_value("c", event.get("value"))
    session.apply_action(f"use c = {c}", set_setting, "c", c)


def _show_bandwidth_scan(analysis: Analysis, settings: dict[str, Any]) -> None:
    chart = plot_scale_factor_picker(analysis, settings)
    chart.caption += " Click the curve or a map to use that c."
    show_chart(chart, "strip", _apply_picked_scale_factor)
    show_chart(bandwidth.plot_stability(analysis.fit, settings), "stability")


def _show_bandwidth_selection(analysis: Analysis) -> None:
    fit = analysis.fit
    st.markdown(escape_markdown(analysis.model.reason_))
    for caution in fit.kernel.list_cautions(fit.spectrum.eigenvalues, len(fit.rows), fit.search):
        st.warning(escape_markdown(caution), icon=":material/warning:")
    percentiles = fit.kernel.percentiles
    tabs = {"scales": "Local scales", "distances": "Distances"}
    if percentiles:
        tabs = {
            "stability": "Scale factor (c)",
            "distances": "Distances",
            "percentiles": "Percentiles (ω)",
        }
    tab = bindings.show_tabs("bandwidth_part", tabs)
    if tab == "stability":
        _show_bandwidth_scan(analysis, analysis.settings)
    else:
        plot_functions = {
            "scales": bandwidth.plot_local_bandwidths,
            "distances": bandwidth.plot_distances,
            "percentiles": bandwidth.plot_percentile_search,
        }
        show_chart(plot_functions[tab](fit), tab)
    if percentiles and tab != "stability":
        show_percentile_controls(fit.view_names, percentiles)
    show_collapsed_table(build_bandwidth_table(analysis), "bandwidths")
    show_formulas(GLOBAL_BANDWIDTH_FORMULAS if percentiles else LOCAL_BANDWIDTH_FORMULAS)


with open_page("Bandwidth"):
    with sidebar.open_sidebar():
        sidebar.show_bandwidth_controls()
        if session.get_state().is_published:
            show_grid_controls()
        with sidebar.open_advanced_settings():
            sidebar.show_noise_controls()
    try:
        analysis = session.get_analysis()
    except InputError as error:
        if not ({"c", "c_grid"} & session.get_state().settings.keys() and sidebar.get_view_names()):
            raise
        # The scan shows which values of c are usable, so show it even when the fit fails.
        st.error(escape_markdown(error), icon=":material/error:")
        state = session.get_state()
        _show_bandwidth_scan(fit_scan_analysis(state), state.embedding_settings)
    else:
        _show_bandwidth_selection(analysis)
