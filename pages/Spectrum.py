"""The Spectrum page: eigenvalues, eigenvectors, and the suggested dimension and cluster count."""

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.charts import show_chart
from grabmdm.app.runtime.display import show_collapsed_table, show_formulas
from grabmdm.app.runtime.page import open_page
from grabmdm.app.sections.tree import show_tree
from grabmdm.app.widgets import bindings, sidebar
from grabmdm.export.tables import build_eigenvalue_table
from grabmdm.plotting import clusters, spectrum
from grabmdm_core.errors import format_count

FORMULAS = r"""
The walk's matrix is $\mathcal{A} = \mathcal{D}^{-1}\mathcal{K}$. Block $(\ell, j)$ of $\mathcal{K}$
is $K^\ell K^j$, times the two views' weights, and its diagonal blocks are 0. The automatic method
adds the concatenated views as one more view, which keeps its diagonal block. The eigenvalues are
$1 = \eta_1 \ge \eta_2 \ge \dots$, and axis $i$ belongs to $\eta_{i+1}$.

With one bandwidth a view, $m$ is the first axis whose ratio $\eta_{m+1}/\eta_{m+2}$ reaches
$1 + e$, where $e$ is half of (the largest ratio − 1). With a bandwidth for each sample, an axis
lasts about $\eta / (1.1 - \eta)$ steps, and $m$ axes hold 90% of the sum of these times squared.
"""

with open_page("Spectrum"):
    with sidebar.open_sidebar():
        sidebar.show_bandwidth_controls()
        sidebar.show_dimension_control()
        sidebar.show_cluster_control()
        with sidebar.open_advanced_settings():
            sidebar.show_noise_controls()
    analysis = session.get_analysis()
    fit = analysis.fit
    tab = bindings.show_tabs(
        "spectrum_part",
        {"values": "Eigenvalues", "vectors": "Eigenvectors", "clusters": "Number of clusters"},
    )
    if tab == "values":
        suggested_dimension = fit.dimension_selection.dimension
        override_note = "" if fit.dimension == suggested_dimension else f" You set {fit.dimension}."
        st.markdown(
            f"The eigenvalues suggest **{format_count(suggested_dimension, 'dimension')}**."
            f"{override_note} Figures can always show more."
        )
        show_chart(spectrum.plot_scree(fit), "scree")
        show_collapsed_table(build_eigenvalue_table(analysis), "eigenvalues")
    elif tab == "vectors":
        axis_numbers = range(1, fit.vectors.shape[2] + 1)
        axis = bindings.show_choice(st.segmented_control, "Axis", "eigenvector", axis_numbers)
        show_chart(spectrum.plot_eigenvectors(analysis, axis - 1), "eigenvectors")
    else:
        suggestion = analysis.fit_clustering("auto")
        override_note = (
            ""
            if analysis.n_clusters in ("auto", suggestion.n_clusters_)
            else f" The number in use is set to {analysis.n_clusters}."
        )
        st.markdown(suggestion.reason_ + override_note)
        show_chart(
            clusters.plot_cluster_count_evidence(suggestion.evidence_, suggestion.n_clusters_),
            "evidence",
        )
        show_tree(analysis)
        show_collapsed_table(suggestion.evidence_, "cluster_evidence")
    show_formulas(FORMULAS)
