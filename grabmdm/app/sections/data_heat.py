"""Heat diffusion from one source sample, on a view of the user's data."""

from functools import partial

import pandas as pd
import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import show_collapsed_table
from grabmdm.app.widgets import bindings
from grabmdm.app.widgets.selection import get_selected_mask, show_maps
from grabmdm.app.widgets.sidebar import open_sidebar
from grabmdm.plotting.chart import ACCENT
from grabmdm.plotting.colouring import Colouring
from grabmdm.plotting.maps import MapChart, Panel
from grabmdm.state.analysis_state import AnalysisState
from grabmdm.state.sample_actions import select_samples
from grabmdm_core import Dataset, InputError
from grabmdm_core.multiview.method_selection import resolve_preparations
from grabmdm_core.studies.heat import compute_heat_on_view
from grabmdm_core.validation.views import validate_views

_MAX_LISTED_SAMPLES = 2000


def _select_source(ids: pd.Index, state: AnalysisState, sample_id: str) -> AnalysisState:
    if sample_id not in ids:
        raise InputError(f"There is no sample {sample_id}.")
    return select_samples(state, [sample_id])


def _get_source_id(data: Dataset) -> str:
    """Return the first selected sample, or else the first of those with the most views."""
    selected_mask = get_selected_mask(data.ids)
    scores = selected_mask if selected_mask.any() else data.presence.to_numpy().sum(axis=1)
    return data.ids[scores.argmax()]


def _plot_heat(table: pd.DataFrame, view: str, source_id: str) -> MapChart:
    """Plot the heat in `table`, or only its samples if `source_id` is not among them."""
    panel = Panel("", table[["x", "y"]].to_numpy(), table.index, ("PC 1", "PC 2"))
    if source_id not in table.index:
        return MapChart(
            f"No heat in {view}, which {source_id} lacks",
            "Click a sample to make it the source, or choose another view.",
            [panel],
        )
    # Clip to the second largest value: the source's heat would dominate the colour scale.
    clipped_heat = table["heat"].clip(upper=table["heat"].nlargest(2).iloc[-1])
    chart = MapChart(
        f"Heat from {source_id} in {view}",
        "Heat flows through similar samples, and evens out at 1. The cross is the source; click "
        f"any sample to move it. ε = {table['epsilon'].iloc[0]:.3g}.",
        [panel],
        Colouring(clipped_heat, is_continuous=True),
    )
    chart.add_trace(
        0,
        "scatter",
        x=table["x"].loc[[source_id]],
        y=table["y"].loc[[source_id]],
        mode="markers",
        marker={"symbol": "x", "size": 14, "color": ACCENT},
        hoverinfo="skip",
    )
    return chart


def show_heat_on_data() -> None:
    """Show the controls, map and table of heat diffusing from the selected sample."""
    data = session.get_data()
    source_id = _get_source_id(data)
    with open_sidebar():
        view = bindings.show_choice(st.selectbox, "View", "heat_view", list(data.views))
        bindings.bind_widget(
            st.selectbox,
            "Source sample",
            "heat_source",
            source_id,
            partial(_select_source, data.ids),
            options=list(dict.fromkeys([*data.ids[:_MAX_LISTED_SAMPLES], source_id])),
            accept_new_options=len(data) > _MAX_LISTED_SAMPLES,
            help="Choose one, type any id, or click the map.",
        )
        step_count = bindings.show_slider(
            "Steps (t / ε)", "heat_steps", [1, 2, 4, 8, 16, 32, 64], 4
        )
        relative_bandwidth = bindings.show_slider(
            "Bandwidth (ε), relative",
            "heat_width",
            [0.125, 0.25, 0.5, 1, 2, 4],
            1,
            help="At 1, a typical sample has about ten neighbours.",
        )
    data = data[data.presence[view].to_numpy()]
    if not len(data):
        raise InputError(f"No remaining sample has the view {view}. Choose another view.")
    views = resolve_preparations(validate_views(data), session.get_state().get_setting("kinds"))
    values, preparation = views.arrays[view], views.get_pending_preparation(view)
    has_source = source_id in data.ids
    # Without the source, only the coordinates are used, and any sample gives those.
    source_index = data.ids.get_loc(source_id) if has_source else 0
    table = compute_heat_on_view(
        values, source_index, relative_bandwidth, step_count, preparation
    ).set_axis(data.ids)
    show_maps(_plot_heat(table, view, source_id), "own heat")
    if has_source:
        show_collapsed_table(
            table["heat"].sort_values(ascending=False).rename_axis("sample").reset_index(), "heat"
        )
