"""Pinned runs: the Pin button, their table, and any two side by side."""

import streamlit as st

from grabmdm.analysis.results import Analysis, analyse_variant
from grabmdm.analysis.summary import summarise_analysis
from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import escape_markdown, show_table
from grabmdm.app.widgets import bindings
from grabmdm.app.widgets.selection import show_maps, show_selection_bar
from grabmdm.export.pinned_runs import build_pin_table
from grabmdm.plotting.chart import WindowFill
from grabmdm.plotting.run_comparison import plot_side_by_side
from grabmdm.state import pin_actions, sample_actions
from grabmdm.state.analysis_state import AnalysisState, PinnedRun
from grabmdm_core import InputError

_CURRENT = "Current setting"
_TABLE_ROW_HEIGHT, _MAX_VISIBLE_ROWS = 35, 5


def show_pin_button() -> None:
    """Show the button that pins the current setting, if that gives a map."""
    state = session.get_state()
    try:
        results = summarise_analysis(session.get_analysis())
    except InputError:  # the tab reports it
        results = {}
    pinned_name = pin_actions.find_pin(state)
    pin = PinnedRun(
        pin_actions.record_choices(state), results, pin_actions.compute_source_digest(state)
    )
    st.button(
        escape_markdown(f"Pinned as {pinned_name}") if pinned_name else "Pin",
        key="pin",
        help="Keeps this setting and its scores under Pinned runs.",
        on_click=session.apply_action,
        args=("pin this run", pin_actions.pin_run, pin),
        icon=":material/keep:",
        disabled=bool(pinned_name) or not results,
    )


def open_choices(action: str, choices: dict) -> None:
    """Make recorded choices the current ones, and show their figures.

    Parameters
    ----------
    action : str
        The name of the undo step.
    choices : dict
        From `record_choices`.
    """
    session.apply_action(action, pin_actions.restore_choices, choices)
    session.begin_action().select_tab("explore_part", "figures")


def _show_run_menu(label: str, name: str, run_names: list[str], default: str) -> str:
    """Show the menu of one side, with the buttons that open and remove its run."""
    run_name = bindings.show_choice(st.selectbox, label, name, run_names, default, width=170)
    if pin := session.get_state().pins.get(run_name):
        arguments = f"open {run_name}", pin.choices
        st.button("Open", f"open:{name}", on_click=open_choices, args=arguments)
        st.button(
            "Remove",
            f"remove:{name}",
            on_click=session.apply_action,
            args=(f"remove {run_name}", pin_actions.remove_pins, [run_name]),
            type="tertiary",
        )
    return run_name


def _get_run(side: str, run_name: str) -> tuple[AnalysisState, Analysis]:
    state, source = session.get_state(), session.get_source_data()
    if run_name in state.pins:
        state = pin_actions.restore_choices(state, state.pins[run_name].choices)
    inputs = pin_actions.record_choices(state), pin_actions.compute_source_digest(state)
    try:
        return state, session.memoize_result(
            side, lambda: inputs, lambda: analyse_variant(state, source)
        )
    except InputError as error:
        raise InputError(f"{run_name} gives no map. {error}") from None


def show_pins() -> None:
    """Show the table of pinned runs, and two of them side by side."""
    state = session.get_state()
    if not state.pins:
        st.info(
            "Press **Pin** to keep the current setting, then change it. Any two runs can be shown "
            "here side by side.",
            icon=":material/keep:",
        )
        return
    height = _TABLE_ROW_HEIGHT * (1 + min(len(state.pins), _MAX_VISIBLE_ROWS)) + 3
    with st.container(gap=None):
        show_table(build_pin_table(state), "pinned_runs", height=height, placeholder="")
    pin_names = list(state.pins)
    run_names = [*pin_names, _CURRENT]
    default_names = pin_names[-2:] if len(pin_names) > 1 else run_names
    controls = st.container(key="explore_controls", horizontal=True, vertical_alignment="center")
    with controls:
        left_name = _show_run_menu("Left", "left_run", run_names, default_names[0])
        other_names = [name for name in run_names if name != left_name]
        right_default = default_names[default_names[1] != left_name]
        right_name = _show_run_menu("Right", "right_run", other_names, right_default)
    left_state, left = _get_run("left run", left_name)
    right_state, right = _get_run("right run", right_name)
    with controls:
        figure_kind = bindings.show_choice(
            st.segmented_control,
            "Picture",
            "runs_picture",
            {"axes": "Axes 1 and 2", "map": "Map"},
            "axes" if left_state.is_published and right_state.is_published else "map",
            label_visibility="collapsed",
        )
    has_same_samples = state.source_kind != "simulation" or (
        (left_state.n, left_state.seed) == (right_state.n, right_state.seed)
    )
    chart, changed_ids = plot_side_by_side(
        {left_name: left, right_name: right}, figure_kind == "map", has_same_samples, state.selected
    )
    chart.window_fill = WindowFill(min_height=300)
    show_maps(chart, "runs")
    if len(changed_ids):
        st.button(
            "Select the samples that change cluster",
            on_click=session.apply_action,
            args=("select the changed samples", sample_actions.select_samples, list(changed_ids)),
        )
    show_selection_bar(left)
