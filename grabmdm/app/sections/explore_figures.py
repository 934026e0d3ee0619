"""The first tab of the Explore page: four linked figures that fill the window."""

from typing import Any

import numpy as np
import streamlit as st

from grabmdm.analysis.results import Analysis
from grabmdm.app.runtime import session
from grabmdm.app.runtime.charts import show_chart
from grabmdm.app.runtime.display import escape_markdown
from grabmdm.app.sections.scan_controls import fit_scan_analysis
from grabmdm.app.sections.scores import warn_of_read_errors
from grabmdm.app.widgets import bindings
from grabmdm.app.widgets.colouring import show_colour_control
from grabmdm.app.widgets.selection import show_cautions, show_maps, show_selection_bar
from grabmdm.plotting import explore
from grabmdm.plotting.chart import Chart, WindowFill
from grabmdm.plotting.embedding import score_points
from grabmdm.state.analysis_state import SETTINGS, AnalysisState
from grabmdm.state.setting_actions import set_setting
from grabmdm_core import InputError
from grabmdm_core.clustering.metrics import METRIC_DESCRIPTIONS

_AXIS_KEY = "explore_axis"
_COLUMN_WIDTHS = [2, 3]


def _apply_picked_bandwidth(_: Chart, event: dict[str, Any]) -> None:
    name = "c" if session.get_state().is_published else "neighbours"
    value = SETTINGS[name].validate_value(name, event.get("value"))
    session.apply_action(f"set {name} to {value:.3g}", set_setting, name, value)


def _apply_picked_dimension(_: Chart, event: dict[str, Any]) -> None:
    dimension = SETTINGS["n_components"].validate_value("n_components", event.get("value"))

    def set_dimension(state: AnalysisState) -> AnalysisState:
        state = set_setting(state, "n_components", dimension)
        return state.with_display(**{_AXIS_KEY: max(dimension - 1, 1)})

    session.apply_action(f"set m to {dimension}", set_dimension)


def _show_scores(analysis: Analysis, points: np.ndarray) -> None:
    scores = score_points(analysis, points)
    scores.pop("Rand index", None)
    phrases = [f"{name} **{value:.2f}**" for name, value in scores.items()]
    st.markdown(
        " · ".join([f"clusters **{analysis.clustering.n_clusters_}**", *phrases]),
        help="\n\n".join(f"**{name}**: {METRIC_DESCRIPTIONS[name]}" for name in scores) or None,
        width="content",
    )


def _show_recovery_curve(error: InputError) -> None:
    """Show the error of a c that gives no map, and the curve on which to pick another."""
    state = session.get_state()
    if not {"c", "c_grid"} & state.settings.keys():
        raise error
    analysis = fit_scan_analysis(state)
    st.error(escape_markdown(error), icon=":material/error:")
    chart = explore.plot_stability_curve(analysis, state.embedding_settings)
    show_chart(chart, "stability", _apply_picked_bandwidth)


def show_figures() -> None:
    """Show the scores, the stability curve, the scree plot and the embeddings."""
    try:
        analysis = session.get_analysis()
    except InputError as error:
        _show_recovery_curve(error)
        return
    with st.container(key="explore_controls", horizontal=True, vertical_alignment="center"):
        colouring = show_colour_control(analysis)
        pictures = {axis: f"axes 1 and {axis + 1}" for axis in range(1, analysis.axes.shape[1])}
        # The automatic method's first two axes often show only the most distinct groups.
        default_picture = 1 if session.get_state().is_published else 0
        picture = bindings.show_choice(
            st.selectbox, "Show", _AXIS_KEY, {0: "the map", **pictures}, default_picture, width=175
        )
        y_axis = picture or None
        _show_scores(analysis, analysis.axes[:, [0, y_axis]] if y_axis else analysis.model.layout_)
    with st.container(key="warnings"):
        warn_of_read_errors(analysis)
        show_cautions(analysis, has_grid_controls=True)
    # All figures are computed before any is sent, so that they change together.
    stability, ratios = (
        explore.plot_stability_curve(analysis),
        explore.plot_eigen_ratios(analysis.fit),
    )
    embeddings = explore.plot_embeddings(analysis, colouring, session.get_state().selected, y_axis)
    stability.window_fill = ratios.window_fill = WindowFill(min_height=165, fraction=0.5)
    embeddings.window_fill = WindowFill(min_height=380)
    curve_column, map_column = st.columns(_COLUMN_WIDTHS)
    with map_column:
        show_maps(embeddings, "explore")
    with curve_column, st.container(gap=None):
        show_chart(stability, "stability", _apply_picked_bandwidth)
        show_chart(ratios, "ratios", _apply_picked_dimension)
    show_selection_bar(analysis)
