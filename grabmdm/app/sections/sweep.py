"""The Sweep tab of the Explore page: its menus, and its figure as the runs finish."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.charts import show_chart
from grabmdm.app.runtime.display import escape_markdown, show_collapsed_table
from grabmdm.app.runtime.page import show_input_errors
from grabmdm.app.runtime.sweep_progress import SweepProgress
from grabmdm.app.sections.pins import open_choices
from grabmdm.app.widgets import bindings
from grabmdm.plotting.chart import Chart, WindowFill
from grabmdm.plotting.sweep import plot_sweep
from grabmdm.state.analysis_state import AnalysisState
from grabmdm.state.pin_actions import compute_source_digest, record_choices
from grabmdm.sweeps import parameters
from grabmdm.sweeps.plan import Run, SweepPlan
from grabmdm.sweeps.table import list_measures
from grabmdm_core import Dataset, InputError
from grabmdm_core.cache import compute_digest
from grabmdm_core.datasets.simulators import SIMULATIONS
from grabmdm_core.errors import format_count, format_list
from grabmdm_core.multiview.pipeline import MIN_SAMPLES
from grabmdm_core.multiview.steps import STEP_COUNT_LABELS

MAX_PAGE_RUNS = 500
_SEED_COUNTS = (1, 2, 3, 5, 10, 20)
_MAX_LISTED_VIEWS = 12


def _list_default_values(state: AnalysisState, data: Dataset) -> dict[str, list[float]]:
    """Return the parameters that the page offers, each with its initial values."""
    noise_levels, sizes = [0, 0.5, 1, 1.5, 2, 3], np.array([0.15, 0.3, 0.5, 0.75, 1]) * len(data)
    if state.source_kind == "simulation":
        levels = SIMULATIONS[state.data].max_noise * np.geomspace(0.01, 1, 7)
        noise_levels = [float(f"{level:.2g}") for level in levels]
    if state.is_full_simulation:
        sizes = np.array([60, 120, 300, 600, 1200])
    return {
        "noise": noise_levels,
        "n": sorted({max(int(size), min(MIN_SAMPLES, len(data))) for size in sizes}),
        "percentiles": [0.1, 0.3, 0.5, 0.7, 0.9],
        "c": [0.03, 0.1, 0.2, 0.3, 0.5, 1, 2],
        "neighbours": [count for count in (3, 5, 10, 20, 50, 100) if count <= len(data) / 2],
        **{
            parameters.VIEW_WEIGHT_PREFIX + view: [0, 0.25, 0.5, 1, 2, 4]
            for view in list(data.views)[:_MAX_LISTED_VIEWS]
        },
        "method_steps": list(range(len(STEP_COUNT_LABELS))),
    }


def _show_grid_controls(state: AnalysisState) -> dict[str, str]:
    """Show a menu and a text box for each of two parameters, and return the values as typed."""
    default_values, texts = _list_default_values(state, session.get_data()), dict[str, str]()
    for label, key in (("Vary", "sweep_first"), ("And", "sweep_second")):
        options = {"": "nothing else"} if texts else {}
        options |= {
            name: parameters.get_parameter_label(state, name)
            for name in default_values
            if name not in texts and parameters.are_compatible([*texts, name])
        }
        default = "" if texts else "c" if state.is_published else "neighbours"
        if name := bindings.show_choice(st.selectbox, label, key, options, default, width=150):
            texts[name] = bindings.show_text_input(
                "Values",
                f"sweep_values:{name}",
                ", ".join(f"{value:g}" for value in default_values[name]),
                help=parameters.VALUE_SYNTAX,
            )
    return texts


def _compute_plan_digest(plan: SweepPlan, state: AnalysisState) -> str:
    """Return a digest that does not change when `state` moves to another run of the plan."""
    choices = record_choices(plan.apply_run(plan.state, plan.list_runs()[0]))
    return compute_digest(plan.grid, plan.seeds, choices, compute_source_digest(state))


def _start_sweep(grid: dict[str, tuple], seeds: tuple[int, ...]) -> None:
    # Streamlit retains a callback's arguments, so they exclude the plan, which holds the data.
    state = session.get_state()
    with suppress(InputError):  # the page reports it
        plan = SweepPlan.from_grid(state, session.get_source_data(), grid, seeds, MAX_PAGE_RUNS)
        sweep = SweepProgress(plan, _compute_plan_digest(plan, state))
        session.get_cached_results()["sweep"] = compute_source_digest(state), sweep


def _show_plan_controls() -> str:
    """Show the sweep's menus and its Run button, and return the digest of their plan."""
    state = session.get_state()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        texts = _show_grid_controls(state)
        is_random = state.is_full_simulation or bool({"noise", "n"} & set(texts))
        seed_count = bindings.show_choice(
            st.selectbox,
            "Seeds",
            "sweep_seeds",
            _SEED_COUNTS,
            3 if is_random or any(state.added_noise) else 1,
            width=75,
            help="Each seed draws the simulation (but not a subset of one), the added noise and "
            "any subsample again.",
        )
        button_placeholder = st.container(width="content")
    first_seed = state.seed if state.is_full_simulation else 0
    plan = SweepPlan.from_grid(
        state,
        session.get_source_data(),
        {name: parameters.parse_values(name, text) for name, text in texts.items()},
        range(first_seed, first_seed + seed_count),
        MAX_PAGE_RUNS,
    )
    digest = _compute_plan_digest(plan, state)
    button_placeholder.button(
        f"Run {len(plan.list_runs()):,}",
        "run_sweep",
        on_click=_start_sweep,
        args=(plan.grid, plan.seeds),
        type="primary",
    )
    return digest


def _open_picked_run(plan: SweepPlan, _: Chart, event: dict[str, Any]) -> None:
    run = Run(tuple(event.get("value") or ()), plan.seeds[0])
    if run in plan.list_runs():
        open_choices("open a run of the sweep", record_choices(plan.apply_run(plan.state, run)))


def show_failures(table: pd.DataFrame) -> None:
    """Warn once for each reason why runs of a sweep gave no map.

    Parameters
    ----------
    table : DataFrame
        From `build_sweep_table`.
    """
    failed_runs = table[table["error"] != ""]
    for error in failed_runs["error"].value_counts().index[:3]:
        runs = failed_runs[failed_runs["error"] == error]
        subject = format_count(len(runs), "run")
        if parameters.ALGORITHM in runs:
            subject += f" of {format_list(runs[parameters.ALGORITHM].unique())}"
        st.warning(escape_markdown(f"{subject} gave no map. {error}"), icon=":material/warning:")


def show_sweep() -> None:
    """Show the sweep's controls and its latest results, and advance it."""
    digest = None
    with show_input_errors():
        digest = _show_plan_controls()
    source_digest, sweep = session.get_cached_results().get("sweep", (None, None))
    if source_digest != compute_source_digest(session.get_state()):
        st.caption(
            "Fits the map for each of these values, with the sidebar's other settings, and scores "
            "it: against the truth if there is one, or else against the adjacent settings."
        )
        return
    with st.container(key="explore_controls", horizontal=True, vertical_alignment="center"):
        measure = bindings.show_choice(
            st.selectbox, "Score", "sweep_score", list_measures(sweep.plan), width=240
        )
        sweep.show_status()
        if digest != sweep.digest:
            st.caption("The settings have changed since this sweep.", width="content")
    table = sweep.build_table()
    chart = plot_sweep(sweep.plan, table, measure)
    chart.caption += " Click to open a run" + (
        ", at its first seed." if len(sweep.plan.seeds) > 1 else "."
    )
    chart.window_fill = WindowFill(min_height=280, bottom_margin=60)
    show_chart(chart, "sweep", partial(_open_picked_run, sweep.plan))
    show_failures(table)
    show_collapsed_table(table, "sweep")
    sweep.advance_sweep()
