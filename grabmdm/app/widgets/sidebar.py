"""Groups of sidebar controls, from which each page composes its sidebar."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import escape_markdown
from grabmdm.app.widgets import bindings
from grabmdm.state import setting_actions
from grabmdm.state.analysis_state import ROLES, SETTINGS, AnalysisState
from grabmdm_core import Dataset, InputError
from grabmdm_core.datasets.annotations import is_categorical
from grabmdm_core.datasets.simulators import SIMULATIONS
from grabmdm_core.errors import format_count, format_list
from grabmdm_core.multiview.steps import STEP_COUNT_LABELS

PERCENTILES = [step / 100 for step in range(5, 100, 5)]
SCALE_FACTORS = [float(f"{value:.2g}") for value in np.geomspace(0.001, 10, 49)]
_METHOD_LABELS = {"auto": "Automatic", "published": "Published (Algorithm 1)"}
_ROLE_HELP = {
    "label": "The known classes that scores and markers refer to. They play no part in the map.",
    "batch": "Removes the effect of each chosen column from every feature: the shift and scale of "
    "batches, a smooth drift along a number, or each subject's own level.",
}
_NEIGHBOUR_COUNTS = [3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150, 200]
_MAX_DIMENSION = 20
_VIEW_WEIGHTS = [0, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 4, 10]
_NOISE_MANTISSAS = [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9]


@contextmanager
def open_sidebar() -> Iterator[None]:
    """Show a summary of the dataset in the sidebar, and render the block below it."""
    with st.sidebar:
        if view_names := get_view_names():
            data, state = session.get_data(), session.get_state()
            excluded_count = len(state.subset or session.get_source_data()) - len(data)
            title = state.title if state.name or state.subset else data.name
            summary = f"**{escape_markdown(title)}**  \n{format_count(len(data), 'sample')}"
            if excluded_count:
                summary += f" ({excluded_count:,} left out)"
            summary += f", {format_count(len(view_names), 'view')}"
            if batch := session.get_state().batch_columns:
                summary += f", adjusted for {escape_markdown(format_list(batch))}"
            st.markdown(summary)
        yield


def get_view_names() -> list[str]:
    """Return the view names, or an empty list if the data raises `InputError`.

    The page body reports the error, so the sidebar controls remain available.
    """
    try:
        return list(session.get_data().views)
    except InputError:
        return []


def show_noise_controls() -> None:
    """Show each view's noise slider, and its unit multiplier if that is not 1."""
    state = session.get_state()
    for view_index, name in enumerate(get_view_names()[: len(state.units)]):
        if state.units[view_index] != 1:  # set by a lesson
            bindings.show_view_setting_control(
                "units",
                state.units,
                view_index,
                [1, 2, 3, 5, 10, 100],
                label=f"{name} is multiplied by",
            )
    if state.source_kind == "simulation":
        max_noise = SIMULATIONS[state.data].max_noise
        candidate_stops = (
            float(f"{mantissa * 10.0**exponent:.2g}")
            for exponent in range(-4, 3)
            for mantissa in _NOISE_MANTISSAS
        )
        stops = [0.0, *(stop for stop in candidate_stops if max_noise / 400 <= stop <= max_noise)]
        for view_index in range(len(state.noise)):
            label = f"Noise variance, view {view_index + 1}"
            bindings.show_view_setting_control("noise", state.noise, view_index, stops, label=label)
        return
    view_names = get_view_names()
    noise_levels = [*state.added_noise, *[0.0] * len(view_names)][: len(view_names)]
    with st.expander("Add noise", expanded=len(view_names) <= 3 and state.source_kind == "sample"):
        for view_index, name in enumerate(view_names):
            stops = [step / 10 for step in range(31)]
            bindings.show_view_setting_control(
                "added_noise", noise_levels, view_index, stops, label=f"Noise added to {name}"
            )


def show_role_controls(*roles: str) -> None:
    """Show the menus that assign annotations to the label and batch roles.

    Parameters
    ----------
    *roles : str
        "label" or "batch". Defaults to both.
    """
    state = session.get_state()
    try:
        source = session.get_source_data()
    except InputError:
        return
    repeating_columns = [
        str(name)
        for name, values in source.metadata.items()
        if 1 < values.nunique() < values.count()
    ]
    categorical_columns = [
        name for name in repeating_columns if is_categorical(source.metadata[name])
    ]
    grouping_columns = [
        name
        for name in repeating_columns
        if name in categorical_columns or not (source.metadata[name] % 1).any()
    ]
    for role in roles or ("label", "batch"):
        if role == "batch":
            _show_batch_control(source)
            continue
        column = getattr(state, role)
        column = (getattr(source, role, None) if column is None else column) or ""
        # Built-in datasets with a single annotation need no menu.
        if getattr(state, role) is not None or (
            categorical_columns and (len(grouping_columns) > 1 or state.source_kind == "files")
        ):
            bindings.bind_widget(
                st.selectbox,
                ROLES[role],
                f"role:{role}",
                column,
                bindings.make_field_update(role),
                options=list(dict.fromkeys(["", *categorical_columns, column])),
                format_func=lambda name: name or "none",
                help=_ROLE_HELP[role],
            )


def _show_batch_control(source: Dataset) -> None:
    """Show the multiselect of the annotations whose effects are removed."""
    state = session.get_state()
    candidate_columns = [
        str(name)
        for name, values in source.metadata.items()
        if values.nunique() > 1
        and (values.nunique() < values.count() or not is_categorical(values))
    ]
    # Built-in datasets with a single annotation need no menu.
    min_candidate_count = 1 if state.source_kind == "files" else 2
    if state.batch_columns or len(candidate_columns) >= min_candidate_count:
        bindings.bind_widget(
            st.multiselect,
            ROLES["batch"],
            "role:batch",
            list(state.batch_columns),
            AnalysisState.with_batch_columns,
            options=list(dict.fromkeys([*candidate_columns, *state.batch_columns])),
            placeholder="none",
            select_all=False,
            help=_ROLE_HELP["batch"],
        )


def show_bandwidth_controls() -> None:
    """Show the choice of bandwidth method, and the chosen method's parameters."""
    is_published = session.get_state().is_published
    bindings.show_declared_control(
        replace(SETTINGS["bandwidth"], choices=tuple(_METHOD_LABELS)),
        "setting:bandwidth",
        "published" if is_published else "auto",
        setting_actions.choose_bandwidth,
        names=_METHOD_LABELS,
    )
    if session.get_state().get_setting("method_steps") != "auto":  # set by a run of a sweep
        step_counts = range(len(STEP_COUNT_LABELS))
        bindings.show_setting_control(
            "method_steps", step_counts, names=dict(enumerate(STEP_COUNT_LABELS))
        )
    if is_published:
        bindings.show_setting_control("percentiles", PERCENTILES)
        bindings.show_setting_control("c", SCALE_FACTORS)
        return
    max_neighbours = len(session.get_data()) / 2 if get_view_names() else np.inf
    neighbour_count = bindings.show_setting_control(
        "neighbours", [count for count in _NEIGHBOUR_COUNTS if count <= max_neighbours]
    )
    if neighbour_count != "auto" and neighbour_count > max_neighbours:
        st.caption(f"These samples allow {max_neighbours:g} neighbours, which are used.")


def show_view_weight_controls() -> None:
    """Show each view's slider for `view_weights`, in an expander."""
    view_names = get_view_names()
    weights = setting_actions.get_view_entries(session.get_state(), "view_weights", view_names)
    with st.expander("View weights"):
        for name, weight in weights.items():
            bindings.show_declared_control(
                SETTINGS["view_weights"],
                f"view_weight:{name}",
                weight,
                partial(setting_actions.set_view_entry, "view_weights", view_names, name),
                _VIEW_WEIGHTS,
                label=f"Weight of {name}",
            )


def show_cluster_control() -> None:
    """Show the slider for `n_clusters`."""
    bindings.show_setting_control("n_clusters", range(1, 21))


def show_time_and_dimension_controls() -> None:
    """Show the sliders for `diffusion_time` and `n_components`."""
    bindings.show_setting_control("diffusion_time", [0, 0.5, 1, 2, 3, 5, 8, 12, 20])
    show_dimension_control()


def show_dimension_control() -> None:
    """Show the slider for `n_components`, up to what the samples allow."""
    sample_count = len(session.get_data()) if get_view_names() else _MAX_DIMENSION + 1
    bindings.show_setting_control("n_components", range(1, min(sample_count, _MAX_DIMENSION + 1)))


@contextmanager
def open_advanced_settings() -> Iterator[None]:
    """Render the block in the "Advanced" expander, followed by the rarely used settings."""
    state = session.get_state()
    expander = st.expander("Advanced", key="advanced", on_change="rerun")
    with expander:
        yield
        if expander.open:
            _show_advanced_controls(state)
    # List the changed settings, since their controls may be on another page, or collapsed.
    if changed_labels := setting_actions.list_reset_labels(state):
        st.caption(escape_markdown(f"Changed: {format_list(changed_labels, 20)}."))
    st.button(
        "Reset the settings",
        on_click=session.apply_action,
        args=("reset the settings", setting_actions.reset_settings),
        type="tertiary",
        icon=":material/restart_alt:",
    )


def _show_advanced_controls(state: AnalysisState) -> None:
    bindings.show_setting_control("scaling")
    bindings.show_setting_control("denoise")
    view_names, kernel = get_view_names(), state.get_setting("kernel")
    if isinstance(kernel, tuple) and len(kernel) == len(view_names):
        kernels = kernel
    elif isinstance(kernel, str):
        kernels = (kernel,) * len(view_names)
    else:
        kernels = ("gaussian",) * len(view_names)
    for view_index, name in enumerate(view_names):
        bindings.show_view_setting_control("kernel", kernels, view_index, label=f"Kernel of {name}")
    if "polynomial" in kernels:
        bindings.show_setting_control("decay", [0.5, 1, 2, 4, 8, 16])
    if bindings.show_setting_control("sketch"):
        bindings.show_setting_control("sketch_size", [2, 4, 8, 12, 15, 20, 32, 64])
    for name in ("alpha_before", "alpha_after"):
        bindings.show_setting_control(name, [0, 0.25, 0.5, 0.75, 1])
    bindings.show_setting_control("lazy")
    bindings.show_setting_control("landmarks", [200, 500, 1000, 2000, 3000, 4000])
    bindings.show_setting_control("random_state", range(11), names={None: "none"})
    mirrored_axes = [int(axis) for axis in np.atleast_1d(state.get_setting("mirror"))]
    bindings.bind_widget(
        st.multiselect,
        SETTINGS["mirror"].label,
        "setting:mirror",
        mirrored_axes,
        lambda state, axes: setting_actions.set_setting(state, "mirror", tuple(sorted(axes))),
        options=sorted({*range(1, 9), *mirrored_axes}),
        help=SETTINGS["mirror"].help,
        select_all=False,
        placeholder="None",
    )
