"""The Embedding page: the layout, the diffusion axes, and each view's embedding."""

from functools import partial

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from grabmdm.analysis.results import Analysis
from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import escape_markdown, show_formulas, show_notes
from grabmdm.app.runtime.page import open_page, run_display_fragment
from grabmdm.app.sections.scores import show_scores, warn_of_batches, warn_of_read_errors
from grabmdm.app.sections.tree import show_tree
from grabmdm.app.widgets import bindings, sidebar
from grabmdm.app.widgets.colouring import show_colour_control
from grabmdm.app.widgets.selection import show_cautions, show_maps, show_selection_bar
from grabmdm.plotting import embedding
from grabmdm.plotting.animated_map import animate_map, list_animated_parameters
from grabmdm.plotting.animation import Animation
from grabmdm.plotting.chart import WindowFill
from grabmdm.plotting.maps import JITTER_AXIS, MapChart

FORMULAS = r"""
Each eigenvector $u_k$ of the walk has one block for each view. In view $\ell$, sample $j$ sits at
$(\eta_2^t\, u_2^\ell(j), \dots, \eta_{m+1}^t\, u_{m+1}^\ell(j))$.

The **averaged** embedding is their weighted mean over the views. The **joint** embedding sets them
side by side, and is drawn along its principal components. Distances in either are diffusion
distances.
"""

_AXIS_DISPLAY_KEYS = {"shown", "x_axis", "y_axis", "z_axis"}
# In pixels. The margin leaves room for the selection bar.
_WINDOW_FILL = WindowFill(min_height=440, bottom_margin=50)


def _get_figure_kind() -> str:
    """Return "map" or "axes": the stored choice, or else "axes" if a link sets axis options."""
    display = session.get_state().display
    if "picture" in display:
        return "axes" if display["picture"] == "axes" else "map"
    return "axes" if _AXIS_DISPLAY_KEYS & set(display) else "map"


def _show_axis_controls(analysis: Analysis) -> list[int]:
    """Show the dimension and axis menus, and return the zero-based indices of the chosen axes."""
    dimensions = {1: "1D", 2: "2D", 3: "3D"}
    axis_count = bindings.show_choice(st.segmented_control, "Dimensions", "shown", dimensions, 2)
    axis_labels = {axis: f"axis {axis + 1}" for axis in range(analysis.axes.shape[1])}
    return [
        bindings.show_choice(
            st.selectbox, letter, f"{letter}_axis", axis_labels, default_axis, width=118
        )
        for default_axis, letter in enumerate("xyz"[:axis_count])
    ]


def _show_figure_controls(
    analysis: Analysis, compares_bandwidths: bool, animated_parameter: str
) -> tuple[MapChart, Animation | None]:
    """Show the figure's controls, and return the chart and the animation that they select."""
    state, view_names, axes = session.get_state(), analysis.fit.view_names, [0, 1]
    colouring = show_colour_control(analysis)
    figure_kind = bindings.show_choice(
        st.segmented_control,
        "Picture",
        "picture",
        {"map": "Map", "axes": "Diffusion axes"},
        _get_figure_kind(),
        help="The map keeps each sample's neighbours in two dimensions. The diffusion axes are "
        "the walk's own coordinates, and only they depend on t and m.",
        disabled=compares_bandwidths or animated_parameter == "time",
    )
    if animated_parameter:
        return animate_map(
            animated_parameter,
            state,
            session.get_source_data(),
            analysis,
            colouring,
            figure_kind == "map",
        )
    if figure_kind == "axes" or compares_bandwidths:
        axes = _show_axis_controls(analysis)
    if compares_bandwidths:
        return embedding.plot_bandwidth_comparison(analysis, colouring, state.selected, axes), None
    is_single_view = figure_kind == "map"
    displayed_views = view_names
    max_views = 4 if len(axes) == 3 else 8
    if len(axes) == 2:
        mode_labels = {True: "alone", False: "in the walk"}
        is_single_view = bindings.show_choice(
            st.segmented_control, "Each view", "alone", mode_labels, is_single_view
        )
    if len(view_names) > max_views:
        displayed_views = bindings.show_multiselect(
            "Views shown", "views_shown", view_names, view_names[:max_views], width=300
        )[:max_views]
    if figure_kind == "axes":
        chart = embedding.plot_all_embeddings(
            analysis, colouring, state.selected, axes, displayed_views, is_single_view
        )
    else:
        chart = embedding.plot_layout(
            analysis, colouring, state.selected, displayed_views, is_single_view
        )
    return chart, None


def _score_figure(analysis: Analysis, chart: MapChart, has_variants: bool) -> dict[str, float]:
    """Score the chart's main panel. A chart of several fits states their trustworthiness itself."""
    panel = chart.panels[0]
    scores = embedding.score_points(analysis, panel.points[:, np.array(panel.axes) != JITTER_AXIS])
    if has_variants:
        scores.pop("trustworthiness", None)
    return scores


def _show_figure(
    score_container: DeltaGenerator, compares_bandwidths: bool = False, animated_parameter: str = ""
) -> None:
    analysis = session.get_analysis()
    with st.container(key="map_controls", horizontal=True, vertical_alignment="center"):
        chart, animation = _show_figure_controls(analysis, compares_bandwidths, animated_parameter)
    with score_container:
        show_scores(
            analysis, _score_figure(analysis, chart, compares_bandwidths or bool(animation))
        )
    chart.window_fill = _WINDOW_FILL
    show_maps(chart, "embedding", animation)
    with st.container(key="sticky_bar" if session.get_state().selected else None):
        show_selection_bar(analysis)


def _show_figure_fragment(page_figure_kind: str, score_container: DeltaGenerator) -> None:
    if _get_figure_kind() != page_figure_kind:
        st.rerun()  # the sidebar offers t and m only beside the diffusion axes
    _show_figure(score_container)


def _show_notes(analysis: Analysis) -> None:
    """Show the notes on the map, the clusters and the preparation, in one expander."""
    model = analysis.model
    with st.expander("Notes on this map"):
        if _get_figure_kind() == "map":
            st.markdown(escape_markdown(model.layout_reason_))
        st.markdown(escape_markdown(analysis.clustering.reason_))
        if analysis.data.label:
            st.markdown(escape_markdown(f"Scored: {analysis.describe_metrics()}."))
        show_notes(analysis.fit.search.list_cautions())
        show_notes(note for note in model.notes_ if note not in model.cautions_)


with open_page("Embedding", heading="", has_fragment=True):
    with sidebar.open_sidebar():
        animated_parameter = bindings.show_choice(
            st.selectbox,
            "Play the map along",
            "played",
            {"": "nothing", **list_animated_parameters(session.get_state())},
            help="Puts a slider under the map. Its points glide as you drag it or press Play.",
        )
        sidebar.show_noise_controls()
        sidebar.show_bandwidth_controls()
        compares_bandwidths = bindings.show_toggle(
            "Published beside automatic", "both", disabled=bool(animated_parameter)
        )
        sidebar.show_view_weight_controls()
        sidebar.show_cluster_control()
        sidebar.show_role_controls("label", "batch")
        with sidebar.open_advanced_settings():
            if _get_figure_kind() == "axes" or compares_bandwidths or animated_parameter == "time":
                sidebar.show_time_and_dimension_controls()
    with st.container(key="map_header", horizontal=True, vertical_alignment="center"):
        st.subheader("Embedding", anchor=False, width="content")
        score_container = st.container()
    analysis = session.get_analysis()
    with st.container(key="warnings"):
        warn_of_read_errors(analysis)
        show_cautions(analysis)
        warn_of_batches(analysis)
    if compares_bandwidths or animated_parameter:
        _show_figure(
            score_container, compares_bandwidths and not animated_parameter, animated_parameter
        )
    else:
        if _get_figure_kind() == "map":
            embedding.precompute_layout(analysis)
        run_display_fragment(partial(_show_figure_fragment, _get_figure_kind(), score_container))
    _show_notes(analysis)
    expander = st.expander("The tree of clusters", key="tree", on_change="rerun")
    if expander.open:
        with expander:
            show_tree(analysis)
    show_formulas(FORMULAS)
