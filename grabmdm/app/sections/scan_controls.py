"""Controls for the published algorithm's bandwidth scan: the grid of c and the percentiles."""

from collections.abc import Callable

import numpy as np
import streamlit as st

from grabmdm.analysis.results import Analysis
from grabmdm.app.runtime import session
from grabmdm.app.widgets import bindings
from grabmdm.app.widgets.sidebar import PERCENTILES, SCALE_FACTORS
from grabmdm.state.analysis_state import SETTINGS, AnalysisState
from grabmdm.state.setting_actions import list_changed_settings, set_grid, set_setting
from grabmdm_core.embedding.bandwidth_scan import DEFAULT_GRID, CollapsedGridError

_SPACINGS: dict[str, Callable[..., np.ndarray]] = {"logarithmic": np.geomspace, "even": np.linspace}


def fit_scan_analysis(state: AnalysisState) -> Analysis:
    """Fit a state whose c or grid gives no map, so that its scan can still be plotted.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    Analysis
        With the automatic c, on the grid of `state` if that has a usable c.
    """
    state = set_setting(state, "c", "auto")
    try:
        return Analysis.from_state(state, session.get_data())
    except CollapsedGridError:
        return Analysis.from_state(set_setting(state, "c_grid", None), session.get_data())


def _get_grid(state: AnalysisState) -> np.ndarray:
    return np.unique(state.get_setting("c_grid") or DEFAULT_GRID)


def _separate_ends(
    ends: tuple[float, float], previous_ends: tuple[float, float], stops: list[float]
) -> tuple[float, float]:
    """If both `ends` are on one stop, move the handle that arrived there back by one stop."""
    if ends[0] != ends[1]:
        return ends
    index = stops.index(ends[0])
    has_lower_end_moved = ends[0] > previous_ends[0]
    if has_lower_end_moved or index == len(stops) - 1:
        return stops[index - 1], stops[index]
    return stops[index], stops[index + 1]


def show_grid_controls() -> None:
    """Show the controls for the range, size and spacing of `c_grid`, and for `delta`."""
    state = session.get_state()
    grid = _get_grid(state)
    initial_grid = _get_grid(AnalysisState.create_initial(state.data))
    # Rounded as in `set_grid`, so that a stop does not appear twice.
    lower_end, upper_end, *initial_ends = (
        float(f"{c:.6g}") for c in (*grid[[0, -1]], *initial_grid[[0, -1]])
    )
    ends = lower_end, upper_end
    stops = sorted({*SCALE_FACTORS, *ends, *initial_ends})
    matching_spacings = (
        name
        for name, generate_grid in _SPACINGS.items()
        if np.allclose(grid, generate_grid(*ends, len(grid)), rtol=1e-4, atol=0)
    )
    grid_parameters = {
        "ends": ends,
        "size": len(grid),
        "spacing": next(matching_spacings, "as given"),
    }

    def make_grid_update(name: str) -> bindings.StateUpdate:
        def update_grid(state: AnalysisState, value: object) -> AnalysisState:
            new_parameters: dict = {**grid_parameters, name: value}
            generate_grid = _SPACINGS.get(new_parameters["spacing"], np.geomspace)
            new_ends = _separate_ends(new_parameters["ends"], ends, stops)
            size = new_parameters["size"] if new_parameters["size"] > 1 else len(initial_grid)
            return set_grid(state, generate_grid(*new_ends, size))

        return update_grid

    bindings.bind_widget(
        st.select_slider,
        "Range of the grid for c",
        "grid:ends",
        grid_parameters["ends"],
        make_grid_update("ends"),
        options=stops,
        format_func="{:g}".format,
        help=SETTINGS["c_grid"].help,
    )
    bindings.bind_widget(
        st.slider,
        "Grid points",
        "grid:size",
        grid_parameters["size"],
        make_grid_update("size"),
        min_value=min(2, len(grid)),
        max_value=max(60, len(grid)),
    )
    bindings.bind_widget(
        st.segmented_control,
        "Spacing",
        "grid:spacing",
        grid_parameters["spacing"],
        make_grid_update("spacing"),
        options=list(dict.fromkeys([*_SPACINGS, grid_parameters["spacing"]])),
        required=True,
    )
    if "c_grid" in list_changed_settings(state):
        st.button(
            "Reset the grid",
            on_click=session.apply_action,
            args=("reset the grid", set_grid, initial_grid),
            type="tertiary",
            icon=":material/restart_alt:",
        )
    bindings.show_setting_control(
        "delta", [float(f"{value:.1g}") for value in np.logspace(-6, 2, 17)]
    )


def show_percentile_controls(view_names: list[str], percentiles: tuple[float, ...]) -> None:
    """Show a percentile slider for each view, four to a row.

    Parameters
    ----------
    view_names : list[str]
    percentiles : tuple of float, of length n_views
        The current values.
    """
    for row_start in range(0, len(view_names), 4):
        for column, view_index in zip(
            st.columns(min(4, len(view_names)), gap="medium"), range(row_start, len(view_names))
        ):
            with column:
                bindings.show_view_setting_control(
                    "percentiles",
                    percentiles,
                    view_index,
                    PERCENTILES,
                    label=f"Percentile (ω) of {view_names[view_index]}",
                )
