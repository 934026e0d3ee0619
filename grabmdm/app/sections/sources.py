"""Select the data source (simulation, sample data or files), exclude samples, preview views."""

from dataclasses import replace

import pandas as pd
import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import escape_markdown, show_table
from grabmdm.app.widgets import bindings
from grabmdm.app.widgets.groups import show_group_list
from grabmdm.state.analysis_state import DATA_SETTINGS, FILES, AnalysisState, SampleIds
from grabmdm.state.sample_actions import include_samples, unmask_entries
from grabmdm_core import Dataset
from grabmdm_core.datasets.samples import SAMPLES
from grabmdm_core.datasets.simulators import SIMULATIONS
from grabmdm_core.errors import format_count, format_list

_SOURCE_KIND_LABELS = {"simulation": "Simulate", "sample": "Sample data", FILES: "Your files"}
_SIMULATION_SLIDER_STOPS = {
    "n": [60, 150, 300, 600, 1000, 2000, 3000, 5000, 10_000, 30_000, 100_000],
    "dimension": [2, 3, 5, 10, 20, 50, 100, 200, 500, 1000, 5000],
    "seed": list(range(21)),
}
_MAX_LISTED_SAMPLES = 2000
_MAX_LISTED_MASKED_SAMPLES = 200


def switch_source_kind(_: AnalysisState, kind: str) -> AnalysisState:
    """Return the latest state with this kind of source, or an initial one if there is none.

    Parameters
    ----------
    _ : AnalysisState
        The current state; unused.
    kind : {"simulation", "sample", "files"}

    Returns
    -------
    AnalysisState
    """
    return session.get_analysis_session().resume_source_kind(kind)


def show_source_controls() -> None:
    """Show the source and dataset menus, and a simulation's size and seed sliders."""
    state = session.get_state()
    with st.container(horizontal=True, vertical_alignment="center"):
        bindings.bind_widget(
            st.segmented_control,
            "Source",
            "kind",
            state.source_kind,
            switch_source_kind,
            options=list(_SOURCE_KIND_LABELS),
            format_func=lambda kind: _SOURCE_KIND_LABELS.get(kind, kind),
            required=True,
            label_visibility="collapsed",
        )
        if state.source_kind != FILES:
            catalogue = SIMULATIONS if state.source_kind == "simulation" else SAMPLES
            titles = {name: entry.title for name, entry in catalogue.items()}
            bindings.bind_widget(
                st.selectbox,
                "Data set",
                f"data:{state.source_kind}",
                state.data,
                lambda _, name: session.get_analysis_session().resume_dataset(name),
                options=list(titles),
                format_func=lambda name: titles.get(name, name),
                label_visibility="collapsed",
                width=320,
            )
    if state.source_kind == "sample":
        st.caption(SAMPLES[state.data].description)
    if state.source_kind == "simulation":
        for column, (name, stops) in zip(
            st.columns(3, gap="medium"), _SIMULATION_SLIDER_STOPS.items()
        ):
            min_value = SIMULATIONS[state.data].min_dimension if name == "dimension" else 0
            with column:
                bindings.show_declared_control(
                    DATA_SETTINGS[name],
                    name,
                    getattr(state, name),
                    bindings.make_field_update(name),
                    [stop for stop in stops if stop >= min_value],
                    disabled=not state.is_full_simulation,
                )


def show_exclusions(source: Dataset) -> None:
    """Show the editable list of excluded samples, the masked entries, and the group list.

    Parameters
    ----------
    source : Dataset
        The data before exclusions.
    """
    state = session.get_state()

    def apply_difference(current_state: AnalysisState, ids: list[str]) -> AnalysisState:
        """Apply only the changes, since another tab may have excluded further samples."""
        displayed_ids, chosen_ids = set(state.excluded), set(ids)
        remaining_ids = include_samples(current_state, displayed_ids - chosen_ids).excluded
        added_ids = (sample for sample in ids if sample not in displayed_ids)
        return replace(current_state, excluded=tuple(dict.fromkeys((*remaining_ids, *added_ids))))

    # A long list of ids would slow the page; any id can still be typed.
    ids = state.subset or source.ids
    options = list(dict.fromkeys([*state.excluded, *ids[:_MAX_LISTED_SAMPLES]]))
    bindings.bind_widget(
        st.multiselect,
        "Excluded samples",
        "excluded",
        list(state.excluded),
        apply_difference,
        options=options,
        accept_new_options=len(ids) > _MAX_LISTED_SAMPLES,
        select_all=False,
        placeholder="None. Choose ids here, or select samples on a map.",
    )
    for view, ids in state.masked.items():
        _show_masked_samples(view, ids)
    show_group_list()


def _show_masked_samples(view: str, ids: SampleIds) -> None:
    """Show the samples for which `view` is treated as missing, with controls that restore them."""

    def restore_removed(state: AnalysisState, remaining_ids: list[str]) -> AnalysisState:
        return unmask_entries(state, {view: set(ids) - set(remaining_ids)})

    label = f"{view} is treated as missing for {format_count(len(ids), 'sample')}"
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if len(ids) > _MAX_LISTED_MASKED_SAMPLES:
            st.markdown(escape_markdown(f"{label}: {format_list(ids)}."))
        else:
            bindings.bind_widget(
                st.multiselect,
                escape_markdown(label),
                f"masked:{view}",
                list(ids),
                restore_removed,
                options=list(ids),
                select_all=False,
            )
        st.button(
            "Restore all",
            key=f"restore:{view}",
            on_click=session.apply_action,
            args=(f"restore {view}", unmask_entries, {view: ids}),
        )


def show_view_tables(data: Dataset) -> None:
    """Show a summary table of the views, and the first rows of the chosen view.

    Parameters
    ----------
    data : Dataset
    """
    summary = pd.DataFrame(
        {"view": list(data.views), "features": [table.shape[1] for table in data.views.values()]}
    )
    if data.snr:
        summary["signal-to-noise ratio"] = list(data.snr.values())
    left, right = st.columns([2, 3])
    with left:
        show_table(summary, "views")
    with right:
        name = bindings.show_choice(
            st.selectbox, "First rows of", "preview", list(data.views), label_visibility="collapsed"
        )
        st.dataframe(data.views[name].head(50).iloc[:, :40], height=200, placeholder="missing")
        st.caption(escape_markdown(f"The first rows and columns of {name}."))
