"""The per-tab analysis session, its synchronisation with the URL, and its memoized results."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import streamlit as st

from grabmdm.analysis.results import Analysis, apply_data_edits, load_source_data
from grabmdm.app.runtime import visitor
from grabmdm.persistence.analysis_session import AnalysisSession, Notice
from grabmdm.state.analysis_state import ROLES, SETTINGS, AnalysisState, unpack_role
from grabmdm.state.file_reading import read_state_files
from grabmdm.state.reconciliation import reconcile_roles
from grabmdm.state.setting_actions import drop_mismatched_view_settings
from grabmdm_core import Dataset
from grabmdm_core.cache import compute_digest
from grabmdm_core.errors import format_list
from grabmdm_core.io.reader import ReadResult
from grabmdm_core.stats.study_design import ROW_ORDER

Result = TypeVar("Result")


def get_analysis_session() -> AnalysisSession:
    """Return this browser tab's analysis session, creating it on first use."""
    if "workspace" not in st.session_state:
        st.session_state.workspace = visitor.create_analysis_session()
    return st.session_state.workspace


def get_state() -> AnalysisState:
    """Return the current analysis state."""
    return get_analysis_session().state


def begin_action() -> AnalysisSession:
    """Return the analysis session for a widget callback, and mark this run's URL as stale."""
    st.session_state.has_acted = True
    return get_analysis_session()


def apply_action(action: str, update_state: Callable[..., AnalysisState], *arguments: Any) -> None:
    """Apply a state update as one step of the undo history.

    Parameters
    ----------
    action : str
        The description on the Undo button.
    update_state : callable
        ``update_state(state, *arguments)`` returns the next state.
    *arguments
    """
    begin_action().apply_action(action, update_state, *arguments)


def follow_url(page: str) -> None:
    """Load the state from a URL that this tab did not write: a link, a reload, or Back.

    Also synchronise with the store, and clear the result cache if the uploads have changed.

    Parameters
    ----------
    page : str
        The current page's title. A page switch without an action clears the notices.
    """
    query = st.query_params.to_dict()
    analysis_session = get_analysis_session()
    has_acted = st.session_state.pop("has_acted", False)
    if st.session_state.get("page") != page and not has_acted:
        analysis_session.notices = []
    st.session_state.page = page
    # A page switch empties the query.
    if query and not has_acted and query != st.session_state.get("query"):
        st.session_state.query = query
        analysis_session.follow_link(query)
    analysis_session.sync_with_store()
    if st.session_state.get("uploads") != (uploads_digest := compute_digest(get_state().uploads)):
        st.session_state.uploads, st.session_state.results = uploads_digest, {}


def write_url() -> None:
    """Write the current state to the URL's query string."""
    st.session_state.query = query = get_analysis_session().build_query()
    if query != st.query_params.to_dict():
        st.query_params.from_dict(query)


def compute_page_digest() -> str:
    """Return a digest of the page's inputs, except the selection and figure display options."""
    state = get_state()
    sidebar_values = [state.display.get(name) for name in ("played", "both", "large_type")]
    notices = [notice.text for notice in get_analysis_session().notices]
    return compute_digest(
        replace(state, display={}, selected=()),
        sidebar_values,
        notices,
        get_analysis_session().save_error,
        get_analysis_session().link.omitted_fields,
    )


def get_cached_results() -> dict[str, Any]:
    """Return the latest result for each name. The cache is cleared when the uploads change."""
    return st.session_state.setdefault("results", {})


def memoize_result(
    name: str, get_inputs: Callable[[], Any], compute: Callable[[], Result]
) -> Result:
    """Return the result cached under `name`, recomputing it if its inputs have changed.

    Parameters
    ----------
    name : str
    get_inputs : callable
        Returns the values that the result depends on. It is called again after `compute`, which may
        amend the state.
    compute : callable
        Returns the result.

    Returns
    -------
    Result
    """
    results = get_cached_results()
    if name not in results or results[name][0] != compute_digest(get_inputs()):
        result = compute()
        results[name] = compute_digest(get_inputs()), result
    return results[name][1]


def _get_source_inputs() -> Any:
    state = get_state()
    simulation = state.n, state.dimension, state.seed, state.noise
    return state.data, simulation, state.files, state.options, state.match_near


def _get_data_inputs() -> Any:
    return (
        _get_source_inputs(),
        get_state().subset,
        get_state().excluded,
        get_state().masked,
        get_state().complete_only,
        get_state().added_noise,
        any(get_state().added_noise)
        and (
            get_state().get_setting("kinds"),
            get_state().is_published,
            get_state().get_setting("method_steps"),
        ),
        get_state().units,
        get_state().label,
        get_state().subject,
        get_state().time_column,
        get_state().covariates,
    )


def amend_displayed(displayed: AnalysisState, amended: AnalysisState) -> None:
    """Amend the state without an undo step, unless it has changed since it was displayed.

    Parameters
    ----------
    displayed : AnalysisState
        The state that this script run read.
    amended : AnalysisState
        The replacement, derived from `displayed`.
    """
    if amended != displayed:
        get_analysis_session().amend_state(
            lambda current_state: (
                amended
                if (current_state, current_state.key) == (displayed, displayed.key)
                else current_state
            )
        )


def get_read_result() -> ReadResult | None:
    """Return the result of reading the uploaded files, or None if there are none."""

    def read_files() -> ReadResult:
        displayed = get_state()
        amended, result = read_state_files(displayed)
        amend_displayed(displayed, amended)
        _report_dropped_settings(displayed, amended)
        return result

    if not get_state().files:
        return None
    # `views` is among the inputs because an action empties it to have its settings rebound.
    return memoize_result(
        "read_result", lambda: (_get_source_inputs(), get_state().views), read_files
    )


def _report_dropped_settings(before: AnalysisState, after: AnalysisState) -> None:
    dropped_labels = [
        setting.label
        for name, setting in SETTINGS.items()
        if before.get_setting(name) != after.get_setting(name) == setting.default
    ]
    if dropped_labels:
        text = (
            "Settings that were made for other views do not apply to these: "
            f"{format_list(dropped_labels)}."
        )
        get_analysis_session().notices.append(Notice(text))


def get_source_data() -> Dataset:
    """Return the dataset as simulated or loaded, before exclusions and other edits."""
    read_result = get_read_result()
    return memoize_result(
        "source", _get_source_inputs, lambda: load_source_data(get_state(), read_result)
    )


def get_data() -> Dataset:
    """Return the dataset with the state's edits applied, reconciling roles and view settings."""
    annotations, displayed = list(get_source_data().metadata), get_state()
    amended = reconcile_roles(displayed, annotations)
    amend_displayed(displayed, amended)
    if absent_annotations := [
        name
        for role in ROLES
        for name in unpack_role(getattr(displayed, role))
        if name not in (*annotations, ROW_ORDER)
    ]:
        text = (
            "Annotations that this data lacks are not used until they return: "
            f"{format_list(absent_annotations)}."
        )
        get_analysis_session().notices.append(Notice(text))
    edited_data = memoize_result(
        "edited", _get_data_inputs, lambda: apply_data_edits(get_state(), get_source_data())
    )
    displayed = get_state()
    amended = drop_mismatched_view_settings(displayed, list(edited_data.views))
    amend_displayed(displayed, amended)
    _report_dropped_settings(displayed, amended)
    return edited_data


def get_analysis() -> Analysis:
    """Return the fitted analysis for the current data and settings."""
    data = get_data()
    return memoize_result(
        "analysis",
        lambda: (
            _get_data_inputs(),
            get_state().embedding_settings,
            get_state().get_setting("n_clusters"),
            get_state().batch_columns,
        ),
        lambda: Analysis.from_state(get_state(), data),
    )
