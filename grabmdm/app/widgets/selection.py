"""Select samples by click, lasso or id. All maps and tables share the selection."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from grabmdm.analysis.results import Analysis
from grabmdm.app.runtime import session
from grabmdm.app.runtime.charts import show_chart
from grabmdm.app.runtime.display import escape_markdown, show_download_button
from grabmdm.app.widgets.groups import MAX_GROUP_NAME_LENGTH, show_group_list
from grabmdm.export.tables import build_sample_table
from grabmdm.persistence.analysis_session import Notice
from grabmdm.plotting.animation import Animation
from grabmdm.plotting.maps import MapChart
from grabmdm.state import sample_actions
from grabmdm_core.errors import format_count, format_list
from grabmdm_core.io.csv_writer import encode_csv

_MAX_LISTED_TERMS = 50


def _is_inside_polygon(
    points: np.ndarray, vertex_x: Sequence[float], vertex_y: Sequence[float]
) -> np.ndarray:
    """Return a mask of the `points` inside the polygon, by ray casting (the even-odd rule)."""
    inside_mask = np.zeros(len(points), bool)
    x, y = points.T[:2]
    for x0, y0, x1, y1 in zip(vertex_x, vertex_y, np.roll(vertex_x, 1), np.roll(vertex_y, 1)):
        if y0 != y1:
            inside_mask ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return inside_mask


def show_maps(chart: MapChart, key: str, animation: Animation | None = None) -> None:
    """Render a map chart. In 2-D, a click or a lasso selects samples.

    Parameters
    ----------
    chart : MapChart
    key : str
        Identifies the figure across script runs.
    animation : Animation, optional
    """
    show_chart(chart, key, _handle_map_pick if chart.is_selectable else None, animation)


def _handle_map_pick(chart: Any, event: dict[str, Any]) -> None:
    """Select the clicked sample, or all inside the lasso, even those that a large map omits."""
    if "point" in event:
        ids = [chart.get_sample_id(*event["point"])]
    else:
        panel = chart.select_visible_samples(event["panel"], event["visible"])
        ids = panel.ids[_is_inside_polygon(panel.points, event["x"], event["y"])].tolist()
    if ids := [sample for sample in ids if sample is not None]:
        _select_samples(ids)


def get_selected_mask(ids: pd.Index) -> np.ndarray:
    """Return a boolean mask of the selected samples.

    Parameters
    ----------
    ids : Index of shape (n_samples,)

    Returns
    -------
    ndarray of shape (n_samples,)
    """
    return ids.isin(session.get_state().selected)


def _select_samples(ids: Collection[str]) -> None:
    session.apply_action(
        f"select {format_count(len(ids), 'sample')}", sample_actions.select_samples, ids
    )


def _exclude_samples(ids: Collection[str]) -> None:
    session.apply_action(
        f"exclude {format_count(len(ids), 'sample')}", sample_actions.exclude_samples, ids
    )


def _select_by_search(ids: pd.Index) -> None:
    """Select samples by comma-separated terms: exact ids, or else case-insensitive substrings."""
    search_terms = [term.strip() for term in st.session_state.find.split(",") if term.strip()]
    st.session_state.find = ""

    if not search_terms:
        return
    matching_ids, unmatched_terms = sample_actions.match_sample_ids(ids, search_terms)
    analysis_session = session.begin_action()
    analysis_session.notices = []
    if matching_ids:
        action = f"select {format_list(search_terms, 3)}"
        analysis_session.apply_action(action, sample_actions.select_samples, matching_ids)
    if unmatched_terms:
        text = f"No sample id contains {format_list(unmatched_terms, _MAX_LISTED_TERMS)}."
        if analysis_session.state.excluded or analysis_session.state.subset:
            text += " Only the samples on this map are searched."
        analysis_session.notices.append(Notice(text, "warning" if matching_ids else "error"))


def _open_subset(ids: list[str]) -> None:
    session.begin_action().open_subset(ids)


def _add_selection_to_group() -> None:
    name, st.session_state.group_name = st.session_state.group_name.strip(), ""
    if name:
        verb = "add to" if name in session.get_state().groups else "make"
        session.apply_action(f"{verb} the group {name}", sample_actions.add_to_group, name)


def show_selection_bar(analysis: Analysis) -> None:
    """Show the sample search, the group list, and the actions on the selected samples.

    Parameters
    ----------
    analysis : Analysis
    """
    state, ids = session.get_state(), analysis.data.ids
    selected_mask = get_selected_mask(ids)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.text_input(
            "Find samples by id",
            key="find",
            on_change=_select_by_search,
            args=(ids,),
            placeholder="Find samples by id",
            label_visibility="collapsed",
            width=170,
        )
        show_group_list()
        if selected_mask.any():
            count_text = f"**{selected_mask.sum():,} selected**"
            names = escape_markdown(format_list(ids[selected_mask], 8))
            if selected_mask.sum() <= 2:
                st.markdown(f"{count_text}: {names}", width="content")
            else:
                st.markdown(count_text, width="content", help=names)
            st.text_input(
                "Name as a group",
                key="group_name",
                on_change=_add_selection_to_group,
                placeholder="Name as a group",
                label_visibility="collapsed",
                max_chars=MAX_GROUP_NAME_LENGTH,
                width=150,
            )
            st.button(
                "Analyse these samples",
                help="Opens them as their own analysis, with their own map and clusters.",
                on_click=_open_subset,
                args=(ids[selected_mask].tolist(),),
                disabled=bool(selected_mask.all()),
            )
            st.button("Exclude", on_click=_exclude_samples, args=(state.selected,))
            show_download_button(
                "Download",
                lambda: encode_csv(build_sample_table(analysis, state.groups)[selected_mask]),
                "selection.csv",
            )
            st.button(
                "Clear",
                on_click=session.apply_action,
                args=("clear the selection", sample_actions.select_samples, ()),
            )
        else:
            st.caption("Lasso or click in a flat map to select samples.", width="content")


def show_cautions(analysis: Analysis, has_grid_controls: bool = False) -> None:
    """Show the model's warnings, with a button that excludes any outliers.

    Parameters
    ----------
    analysis : Analysis
    has_grid_controls : bool, default=False
        Whether to include the warning on the grid for c, which most published fits have.
    """
    omitted = [] if has_grid_controls else analysis.fit.search.list_cautions()
    cautions = [caution for caution in analysis.model.cautions_ if caution not in omitted]
    outlier_ids = analysis.model.outliers_["sample"].unique().tolist()
    for caution in cautions:
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            st.warning(escape_markdown(caution), icon=":material/warning:")
            if outlier_ids and caution == cautions[-1]:  # the outlier warning is the last
                if len(outlier_ids) < 3:
                    label = escape_markdown(f"Exclude {format_list(outlier_ids, 2)}")
                else:
                    label = f"Exclude these {len(outlier_ids)}"
                st.button(
                    label, on_click=_exclude_samples, args=(outlier_ids,), key="exclude outliers"
                )
