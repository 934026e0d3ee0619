"""The first paper's two sweeps over the noise: against rivals, and with a Haar sketch."""

from typing import Any

import streamlit as st

from grabmdm.analysis.results import load_source_data
from grabmdm.app.runtime import session
from grabmdm.app.runtime.charts import show_chart
from grabmdm.app.runtime.display import show_collapsed_table
from grabmdm.app.runtime.sweep_progress import SweepProgress
from grabmdm.app.sections.sweep import show_failures
from grabmdm.app.widgets import bindings
from grabmdm.plotting.chart import GREY
from grabmdm.plotting.sweep import plot_sweep
from grabmdm.state.analysis_state import AnalysisState
from grabmdm.sweeps.parameters import ALGORITHM
from grabmdm.sweeps.plan import SweepPlan
from grabmdm_core.baselines.registry import BASELINES
from grabmdm_core.studies.cases import FIGURE_NOISE_VARIANCES, FIGURE_SIMULATION


def show_rival_sweep() -> None:
    """Show the accuracy of GRAB-MDM and of the chosen rivals as the noise grows."""
    with st.sidebar:
        names = bindings.show_multiselect(
            "Rivals", "sweep_rivals", list(BASELINES), ["PCA", "kernel CCA"]
        )
    algorithms = ["GRAB-MDM (published)", "GRAB-MDM (auto)", *names]
    _show_noise_sweep("Accuracy as the noise grows", ALGORITHM, algorithms)


def show_sketch_sweep() -> None:
    """Show the accuracy of the published algorithm with and without a sketch."""
    _show_noise_sweep("With and without a Haar sketch of 12 coefficients", "sketch", [False, True])


def _show_noise_sweep(title: str, parameter: str, values: list[Any]) -> None:
    with st.sidebar:
        seed_count = bindings.show_slider("Replications", "replications", [2, 3, 5, 10, 20], 2)
        sample_count = bindings.show_slider("Samples (n)", "sweep_n", [150, 240, 600], 240)

    def start_sweep() -> SweepProgress:
        state = AnalysisState.create_initial(FIGURE_SIMULATION, n=sample_count)
        grid = {"noise": tuple(FIGURE_NOISE_VARIANCES.values()), parameter: values}
        plan = SweepPlan.from_grid(state, load_source_data(state, None), grid, range(seed_count))
        return SweepProgress(plan)

    sweep = session.memoize_result(
        f"sweep:{parameter}", lambda: (values, seed_count, sample_count), start_sweep
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        sweep.show_status()
    table = sweep.build_table()
    chart = plot_sweep(sweep.plan, table, "accuracy", title)
    chart.caption += " The data is Setup 1, with the same noise in every view."
    chart.add_reference_line(0, "chance", y=1 / 3, colour=GREY)
    show_chart(chart, f"sweep:{parameter}")
    show_failures(table)
    show_collapsed_table(table, "noise_sweep")
    sweep.advance_sweep()
