"""Each view's preprocessing controls and steps, and the samples with missing views."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from grabmdm.analysis.results import Analysis
from grabmdm.app.runtime import session
from grabmdm.app.runtime.charts import show_chart
from grabmdm.app.runtime.display import escape_markdown, show_collapsed_table
from grabmdm.app.widgets import bindings
from grabmdm.plotting.presence import plot_presence_patterns
from grabmdm.state.analysis_state import DATA_SETTINGS, SETTINGS
from grabmdm.state.setting_actions import get_view_entries, set_view_entry
from grabmdm_core import Dataset
from grabmdm_core.multiview.notes import list_preparation_steps

Placeholders = dict[str, DeltaGenerator]


def show_kind_controls(views: list[str]) -> Placeholders:
    """Show a menu for each view's data kind.

    The menus render before the fit, so a choice that makes it fail can be reverted.

    Parameters
    ----------
    views : list[str]
        The view names.

    Returns
    -------
    Placeholders
        A container for each view's preparation steps, by view name.
    """
    placeholders, source_views = {}, list(session.get_source_data().views)
    for view in views:
        with st.container(horizontal=True, vertical_alignment="center"):
            bindings.show_declared_control(
                SETTINGS["kinds"],
                f"kind:{view}",
                get_view_entries(session.get_state(), "kinds", source_views)[view],
                partial(set_view_entry, "kinds", source_views, view),
                label=f"Prepare {view} as",
                names={"auto": "automatic"},
                width=185,
            )
            placeholders[view] = st.container()
    return placeholders


def show_preparation_steps(placeholders: Placeholders, analysis: Analysis) -> None:
    """Write each view's preprocessing steps into its container.

    Parameters
    ----------
    placeholders : Placeholders
        From `show_kind_controls`.
    analysis : Analysis
    """
    views = analysis.views
    for name, view in zip(analysis.fit.view_names, analysis.fit.prepared_views):
        steps = "; ".join(list_preparation_steps(views, name, view))
        placeholders[name].caption(escape_markdown(f"{steps[0].upper()}{steps[1:]}."))


def show_missing_views(source: Dataset) -> None:
    """Show which samples lack which views, if any do, and the `complete_only` control.

    Parameters
    ----------
    source : Dataset
        The data before exclusions.
    """
    state = session.get_state()
    if (chart := plot_presence_patterns(source)) is None:
        return
    show_chart(chart, "presence")
    bindings.show_declared_control(
        DATA_SETTINGS["complete_only"],
        "complete_only",
        state.complete_only,
        bindings.make_field_update("complete_only"),
    )
    presence = source.presence
    show_collapsed_table(
        presence[~presence.all(axis=1)].reset_index(names="sample"), "missing_views"
    )
