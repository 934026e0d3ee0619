"""The Regression page: the paper's kernel ridge regression studies."""

import streamlit as st

from grabmdm.app.runtime.charts import show_chart
from grabmdm.app.runtime.display import show_collapsed_table, show_formulas
from grabmdm.app.runtime.navigation import switch_page
from grabmdm.app.runtime.page import open_page
from grabmdm.app.sections.study_size import run_sized_study
from grabmdm.app.widgets import bindings
from grabmdm.plotting import regression
from grabmdm_core.diffusion.ridge_path import MAX_INLINE_SAMPLES
from grabmdm_core.studies import circles, semitorus
from grabmdm_core.studies.semitorus_surface import FAMILIES, FREQUENCIES

STUDIES = {
    "semicircle": "Semicircle",
    "boundary": "Near the ends",
    "circle": "Full circle",
    "subspaces": "Subspaces",
    "semitorus": "Semi-torus",
    "dimension": "Ambient dimension",
    "surface": "Tuning",
}
FORMULAS = r"""
The prediction is $\hat f(x) = \sum_i a_i\,k(x, x_i)$, where $(K + N\eta I)\,a = y$. The Gaussian
kernel is $e^{-\lVert x-y \rVert^2/4\epsilon}$. The diffusion kernel divides it by the density of
the samples at $x$ and at $y$, which falls near a boundary.
"""

with open_page("Regression"):
    study = bindings.show_tabs("study", STUDIES)
    with st.sidebar:
        if study != "boundary":
            noise = bindings.show_slider(
                "Label noise (standard deviation)",
                "label_noise",
                [0, 1e-9, 1e-6, 1e-4, 0.01, 0.1, 0.3],
                0,
            )
        if study in ("semicircle", "boundary", "subspaces"):
            sample_count = bindings.show_slider(
                "Training samples (N)", "semicircle_n", [32, 64, 128, 256, 512, 1024], 256
            )
        if study in ("semitorus", "surface"):
            family = bindings.show_choice(
                st.selectbox,
                "Target",
                "family",
                FAMILIES,
                help="Neumann targets are flat at the boundary, Dirichlet ones are 0 there, "
                "and ambient ones are plane waves.",
            )
            frequency = bindings.show_choice(
                st.select_slider, "Frequency", "frequency", FREQUENCIES, "low"
            )
        if study in ("semitorus", "dimension"):
            default = 1024 if study == "semitorus" else 512
            sample_count = bindings.show_slider(
                "Largest training set (N)", f"{study}_n", [512, 1024, 2048, 4096], default
            )
            sizes = (sample_count // 4, sample_count // 2, sample_count)
    if study == "semicircle":
        table, _ = run_sized_study(
            study, circles.run_semicircle_study, {"n": sample_count}, noise=noise
        )
        show_chart(regression.plot_semicircle_study(table), study)
    elif study == "boundary":
        table = circles.compute_semicircle_errors(sample_count)
        show_chart(regression.plot_semicircle_errors(table), study)
    elif study == "circle":
        table = circles.run_full_circle_study(noise=noise)
        show_chart(regression.plot_full_circle_study(table), study)
    elif study == "subspaces":
        semicircle_table, size_arguments = run_sized_study(
            "semicircle", circles.run_semicircle_study, {"n": sample_count}, noise=noise
        )
        models = circles.select_tuned_models(
            semicircle_table, circles.run_full_circle_study(noise=noise)
        )
        table = circles.compute_principal_angles(models, size_arguments["n"])
        show_chart(regression.plot_principal_angles(table), study)
        label_space = bindings.show_choice(
            st.segmented_control, "Labels", "label_space", list(circles.LABEL_SPACES)
        )
        show_chart(
            regression.plot_aligned_modes(
                circles.compute_aligned_modes(models, label_space, size_arguments["n"])
            ),
            "modes",
        )
    elif study == "semitorus":
        study_arguments = {"family": family, "frequency": frequency, "noise": noise}
        table, _ = run_sized_study(
            study,
            semitorus.run_semitorus_study,
            {"sizes": sizes},
            is_slow=sample_count > MAX_INLINE_SAMPLES,
            **study_arguments,
        )
        show_chart(
            regression.plot_semitorus_study(
                semitorus.compute_target_mesh(family, frequency), table
            ),
            study,
        )
    elif study == "dimension":
        study_arguments = {"family": "Dirichlet", "frequency": "medium", "noise": noise}
        study_arguments["dimensions"] = 3, 7, 11, 15
        table, _ = run_sized_study(
            study,
            semitorus.run_semitorus_study,
            {"sizes": sizes},
            is_slow=sample_count > MAX_INLINE_SAMPLES,
            **study_arguments,
        )
        show_chart(regression.plot_ambient_dimensions(table), study)
    else:
        study_arguments = {"family": family, "frequency": frequency, "noise": noise}
        table, _ = run_sized_study(
            study, semitorus.compute_validation_surface, {}, **study_arguments
        )
        show_chart(regression.plot_validation_surface(table), study)
    show_collapsed_table(table, f"regression_{study}")
    show_formulas(FORMULAS)
    if st.sidebar.button("Predict from your own data", icon=":material/trending_up:"):
        switch_page("Predict")
