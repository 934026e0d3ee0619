"""The table of pinned runs."""

from typing import Any

import pandas as pd

from grabmdm.analysis.summary import SCORE_LABELS, SELECTION_LABELS
from grabmdm.state.analysis_state import DATA_SETTINGS, SETTINGS, AnalysisState
from grabmdm.state.pin_actions import compute_source_digest, restore_choices
from grabmdm.state.setting_actions import list_changed_settings
from grabmdm.sweeps.parameters import format_parameter_value
from grabmdm_core.errors import format_count, format_list

_STALE_WARNING = "The files or the label have changed since this run was pinned."


def describe_choices(state: AnalysisState) -> str:
    """List the choices in which a state differs from the one that its data set opens with.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    str
    """
    initial_state = AnalysisState.create_initial(state.data)
    values = {
        name: getattr(state, name)
        for name in DATA_SETTINGS
        if name != "match_near" and getattr(state, name) != getattr(initial_state, name)
    } | {name: state.get_setting(name) for name in list_changed_settings(state)}
    phrases = [
        f"{(DATA_SETTINGS | SETTINGS)[name].label}: {format_parameter_value(name, value)}"
        for name, value in values.items()
    ]
    if state.batch_columns:
        phrases.append(f"Adjusted for {format_list(state.batch_columns)}")
    if state.excluded:
        phrases.append(f"{len(state.excluded):,} left out")
    if state.masked:
        phrases.append(format_count(len(state.masked_entries), "masked measurement"))
    return "; ".join(phrases) or "As opened"


def build_pin_table(state: AnalysisState) -> pd.DataFrame:
    """Tabulate the settings, chosen values, scores and warnings of each pinned run.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    DataFrame
    """
    labels, rows = SELECTION_LABELS | SCORE_LABELS, list[dict[str, Any]]()
    for name, pin in state.pins.items():
        results = {
            label: format_parameter_value(key, value) if isinstance(value, list) else value
            for key, label in labels.items()
            if (value := pin.results.get(key)) is not None
        }
        warnings = str(pin.results.get("warnings") or "")
        if pin.source_digest != compute_source_digest(state):
            warnings = f"{_STALE_WARNING} {warnings}".strip()
        settings = describe_choices(restore_choices(state, pin.choices))
        rows.append({"run": name, "settings": settings, **results, "warnings": warnings})
    table = pd.DataFrame(rows, columns=["run", "settings", *labels.values(), "warnings"])
    return table.dropna(axis=1, how="all")
