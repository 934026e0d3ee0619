"""The study design in one sentence, with the controls that change it."""

from dataclasses import replace

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import escape_markdown
from grabmdm.app.widgets import bindings
from grabmdm.state.analysis_state import ROLES, AnalysisState, pack_role
from grabmdm_core.stats.study_design import ROW_ORDER, StudyDesign

_DESIGN_ROLES = ("subject", "time_column", "covariates")
_HELP = {
    "subject": "The column that names the person, animal or site that was sampled repeatedly. Its "
    "samples stay together in tests and folds.",
    "time_column": "With a subject, the time of each visit. Without one, the order of a series, "
    "whose neighbouring samples are not independent.",
    "covariates": "Batches and covariates. Tests count only what these columns do not explain. "
    "The map does not change.",
}


def show_design(design: StudyDesign) -> None:
    """Show the sentence that describes `design`, and a popover of its controls.

    Parameters
    ----------
    design : StudyDesign
    """
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**Study design:** {escape_markdown(design.describe())}", width="content")
        with st.popover("Change", type="tertiary", key="design"):
            _show_design_controls(design)


def _show_design_controls(design: StudyDesign) -> None:
    metadata = session.get_data().metadata
    varying_columns = [str(name) for name, values in metadata.items() if values.nunique() > 1]
    repeating_columns = [
        str(name) for name, values in metadata.items() if 1 < values.nunique() < values.count()
    ]
    for role, column, candidates in (
        ("subject", design.subject, repeating_columns),
        ("time_column", design.time, [ROW_ORDER, *varying_columns]),
    ):
        bindings.bind_widget(
            st.selectbox,
            ROLES[role],
            f"role:{role}",
            column or "",
            bindings.make_field_update(role),
            options=list(dict.fromkeys(["", *candidates, column or ""])),
            format_func=lambda name: name or "none",
            help=_HELP[role],
        )
    state = session.get_state()
    # A column that the map is adjusted for is always allowed for.
    adjustments = [name for name in design.select_adjustments() if name not in state.batch_columns]
    bindings.bind_widget(
        st.multiselect,
        ROLES["covariates"],
        "role:covariates",
        adjustments,
        lambda state, names: replace(state, covariates=pack_role(names) or ""),
        options=list(dict.fromkeys([*varying_columns, *adjustments])),
        placeholder="nothing",
        select_all=False,
        help=_HELP["covariates"],
    )
    if any(getattr(state, role) is not None for role in _DESIGN_ROLES):
        st.button(
            "Infer it again",
            on_click=session.apply_action,
            args=("infer the design", _clear_design),
        )
    else:
        st.caption("Inferred from which columns nest in which, and which samples are alike.")


def _clear_design(state: AnalysisState) -> AnalysisState:
    return replace(state, subject=None, time_column=None, covariates=None)
