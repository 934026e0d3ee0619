"""Compare GRAB-MDM with baseline methods, rendering each result as it finishes."""

from html import escape

import pandas as pd
import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import escape_markdown, show_table
from grabmdm.app.sections.answers import show_next_steps
from grabmdm.app.widgets import bindings
from grabmdm.app.widgets.selection import show_maps, show_selection_bar
from grabmdm.plotting.chart import get_palette_colour
from grabmdm.plotting.colouring import (
    Colouring,
    build_cluster_colouring,
    get_ground_truth_colouring,
)
from grabmdm.plotting.rival_maps import plot_method_map
from grabmdm.presenters.labels import suggest_matching_cluster_count
from grabmdm_core.baselines.registry import BASELINES
from grabmdm_core.errors import format_count
from grabmdm_core.progress import map_sequential
from grabmdm_core.studies.comparison import evaluate_method
from grabmdm_core.worker import make_cancellable

_COLUMN_COUNT = 3


def _show_legend(colouring: Colouring) -> None:
    if not colouring.is_continuous:
        entries = (
            f'<span><b style="color: {get_palette_colour(class_index)}">●</b> '
            f"{escape(name)}</span> "
            for class_index, name in enumerate(colouring.encode_classes()[1])
        )
        name = escape(str(colouring.values.name))
        st.html(f'<div class="key"><span>{name}:</span>{"".join(entries)}</div>')


def show_baselines(baseline_names: list[str]) -> None:
    """Run GRAB-MDM and the baselines on the current data, and show their maps and scores.

    Parameters
    ----------
    baseline_names : list[str]
        Keys of `BASELINES`.
    """
    analysis, methods = session.get_analysis(), ["GRAB-MDM", *baseline_names]
    data, cluster_count = analysis.data, analysis.clustering.n_clusters_
    colouring = get_ground_truth_colouring(data)
    with st.container(horizontal=True, vertical_alignment="center"):
        if colouring and bindings.show_toggle("Colour by each method's clusters", "rival_clusters"):
            colouring = None
        show_next_steps(suggest_matching_cluster_count(analysis))
    caption = (
        "Every method gets the same prepared data, and makes "
        f"{format_count(cluster_count, 'cluster')}"
    )
    caption += f", scored against {data.label}." if data.label else "."
    if colouring is None and cluster_count > 1:
        caption += (
            " Each map shows its own, in the colours of the most similar ones of GRAB-MDM; their "
            "agreement is the adjusted Rand index (1: the same clusters, 0: chance)."
        )
    if not analysis.model.layout_is_axes_:
        caption += " GRAB-MDM's map is a t-SNE layout; the rivals' maps are their own axes."
    st.caption(escape_markdown(caption))
    _show_legend(colouring or build_cluster_colouring(analysis.clustering.labels_, data.ids))
    columns = [
        column
        for _ in range(0, len(methods), _COLUMN_COUNT)
        for column in st.columns(_COLUMN_COUNT)
    ]

    def run_method(method_index: int) -> dict[str, object]:
        method = methods[method_index]
        is_slow = method in BASELINES and BASELINES[method].is_slow(len(data))
        result = make_cancellable(evaluate_method, is_slow)(
            method, data, analysis.settings, None, cluster_count, analysis.views
        )
        scores: dict[str, float] = {}
        with columns[method_index]:
            if result.embedding is None:
                st.warning(f"**{method}** gave no map. {escape_markdown(result.error)}")
            else:
                chart, scores = plot_method_map(
                    analysis, result, colouring, session.get_state().selected
                )
                show_maps(chart, f"rival:{method}")
        variant = BASELINES[method].variant if method in BASELINES else analysis.model.reason_
        axis_count: int | None
        if method_index == 0:  # GRAB-MDM
            axis_count = analysis.clustering.n_axes_
        elif result.embedding is None:
            axis_count = None
        else:
            axis_count = result.embedding.shape[1]
        return {
            "method": method,
            **scores,
            "clusters": cluster_count,
            "axes": axis_count,
            "seconds": result.seconds or None,
            "variant": variant,
        }

    rows = map_sequential(run_method, range(len(methods)), "Running the methods")
    show_selection_bar(analysis)
    table = pd.DataFrame(rows)
    last_columns = ["clusters", "axes", "seconds", "variant"]
    show_table(table[[*table.columns.drop(last_columns), *last_columns]], "comparison")
    st.caption(
        "The clusters come from the listed number of axes. Seconds cover the embedding and the "
        "clusters, without a layout."
    )
