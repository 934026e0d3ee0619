"""The Heat kernel page: estimated against exact heat kernels, and heat on the user's data."""

from functools import partial

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.charts import show_chart
from grabmdm.app.runtime.display import show_collapsed_table, show_formulas
from grabmdm.app.runtime.page import open_page
from grabmdm.app.sections.data_heat import show_heat_on_data
from grabmdm.app.sections.study_size import run_sized_study
from grabmdm.app.widgets import bindings
from grabmdm.plotting import heat
from grabmdm.plotting.animation import Animation
from grabmdm.plotting.chart import WindowFill
from grabmdm_core.studies import heat as study
from grabmdm_core.studies.manifolds import MANIFOLDS, SAMPLINGS

TABS = {
    "estimate": "Estimate and truth",
    "spreading": "As time runs",
    "convergence": "Convergence",
    "eigenvalues": "Eigenvalues",
    "own": "Your data",
}
TIMES = [0.01, 0.02, 0.04, 0.08, 0.16, 0.32]
STEP_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
FORMULAS = r"""
With $g = e^{-\lVert x-y \rVert^2/4\epsilon}$ and means over the $N$ samples:
$q(x) = \operatorname{mean} g(x,\cdot)$, $\hat k = g/(q\,q)$,
$\hat q(x) = \operatorname{mean} \hat k(x,\cdot)$ and $k = \hat k/\sqrt{\hat q\,\hat q}$.

After $p = t/\epsilon$ steps the heat is $H(x,y) = k(x,X)\,K^{p-2}\,k(X,y)/N^{p-1}$. For uniform
samples it tends to the manifold's volume times its heat kernel.
"""

with open_page("Heat kernel"):
    tab = bindings.show_tabs("heat_part", TABS)
    if tab == "own":
        show_heat_on_data()
    else:
        with st.sidebar:
            manifold_name = bindings.show_choice(
                st.selectbox,
                "Manifold",
                "manifold",
                {key: manifold.title for key, manifold in MANIFOLDS.items()},
            )
            sampling = bindings.show_choice(
                st.selectbox,
                "Sampling",
                "sampling",
                SAMPLINGS,
                help="The theory assumes uniform samples. Uneven ones show it fail.",
            )
            sample_count = bindings.show_slider(
                "Samples (N)",
                "N",
                [2**power for power in range(6, 15)],
                4096,
                help="In the convergence study, the largest of four sizes.",
            )
            if tab in ("estimate", "convergence"):
                time = bindings.show_slider(
                    "Time (t)",
                    "time",
                    TIMES,
                    0.16 if manifold_name == "torus" and tab == "estimate" else 0.04,
                )
            if tab == "convergence":
                trial_count = bindings.show_slider("Trials", "trials", [1, 2, 3, 5, 8], 2)
            else:
                epsilon = bindings.show_slider(
                    "Bandwidth (ε)",
                    "epsilon",
                    [0.00125, 0.0025, 0.005, *TIMES[:-1]],
                    0.04 if manifold_name == "torus" else 0.01,
                )
            if tab in ("estimate", "spreading"):
                angle = bindings.show_slider(
                    "Source: angle (degrees)", "angle", range(0, 360, 15), 180
                )
                source = [angle / 360]
                if manifold_name == "torus":
                    second_angle = bindings.show_slider(
                        "Source: second angle", "second_angle", range(0, 360, 15), 180
                    )
                    source.append(second_angle / 360)
                elif manifold_name == "disk":
                    radius = bindings.show_slider(
                        "Source: radius", "radius", [step / 10 for step in range(11)], 0.4
                    )
                    source.append(radius**2)
        if tab == "estimate":
            if epsilon > time:
                st.caption(f"One step lasts ε, so the time is taken as {epsilon:g}.")
            chart, table = heat.plot_heat_from_source(
                manifold_name, sample_count, epsilon, max(time, epsilon), source, sampling
            )
            show_chart(chart, tab)
        elif tab == "spreading":
            stored_step_count = session.get_state().display.get("heat_frame")
            step_count = next((count for count in STEP_COUNTS if count == stored_step_count), 1)
            plot_heat_at_time = partial(
                heat.plot_heat_from_source,
                manifold_name,
                sample_count,
                epsilon,
                source=source,
                sampling=sampling,
            )
            chart, table = plot_heat_at_time(step_count * epsilon)
            animation = Animation(
                label="Time (t)",
                stops={f"{count * epsilon:.3g} (step {count})": count for count in STEP_COUNTS},
                value=step_count,
                build_frame=lambda count: plot_heat_at_time(count * epsilon)[0],
                update_state=lambda state, count: state.with_display(heat_frame=count),
                inputs=(manifold_name, sample_count, epsilon, source, sampling),
            )
            chart.window_fill = WindowFill(min_height=260)
            show_chart(chart, tab, animation=animation)
        elif tab == "convergence":
            quick_arguments = {
                "sizes": (sample_count // 8, sample_count // 4, sample_count // 2, sample_count),
                "trials": trial_count,
            }
            table, _ = run_sized_study(
                "heat",
                study.run_heat_convergence_study,
                quick_arguments,
                manifold=manifold_name,
                time=time,
                sampling=sampling,
            )
            show_chart(heat.plot_heat_convergence(table, sampling), tab)
        else:
            table = study.compare_heat_eigenvalues(manifold_name, sample_count, epsilon, sampling)
            show_chart(heat.plot_heat_eigenvalues(table), tab)
        show_collapsed_table(table, f"heat_{tab}")
    show_formulas(FORMULAS)
