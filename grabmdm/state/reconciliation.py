"""Reconciliation of per-view settings and annotation roles with the current files.

A setting or role whose view or annotation is absent is suspended, and is restored when it is
present again.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from grabmdm.state.analysis_state import (
    DATA_SETTINGS,
    MULTIPLE_ROLES,
    SETTINGS,
    AnalysisState,
    pack_role,
    unpack_role,
)
from grabmdm.state.setting_actions import set_setting
from grabmdm_core.stats.study_design import ROW_ORDER

# Each per-view setting, with its default value for one view.
_VIEW_DEFAULTS: dict[str, Any] = {
    "kinds": "auto",
    "view_weights": "auto",
    "kernel": "gaussian",
    "percentiles": "auto",
    "added_noise": 0.0,
    "units": 1.0,
    "masked": (),
}


def reconcile_roles(state: AnalysisState, annotations: Collection[str]) -> AnalysisState:
    """Suspend the roles whose annotation is absent, and restore those whose annotation is present.

    Parameters
    ----------
    state : AnalysisState
    annotations : Collection[str]
        The names of the current annotations.

    Returns
    -------
    AnalysisState
    """
    changes: dict[str, Any] = {}
    suspended = dict(state.suspended)
    for role in ("label", "subject", "time_column"):
        annotation = getattr(state, role)
        if annotation and annotation not in (*annotations, ROW_ORDER):
            suspended[role], changes[role] = annotation, None
        elif role in suspended and suspended[role] in annotations:
            restored = suspended.pop(role)
            changes[role] = restored if annotation is None else annotation
    state = replace(state, suspended=suspended, **changes)
    for role in MULTIPLE_ROLES:
        state = _reconcile_role_columns(state, role, annotations)
    return state


def _reconcile_role_columns(
    state: AnalysisState, role: str, annotations: Collection[str]
) -> AnalysisState:
    """Suspend and restore each column of a role separately."""
    suspended = dict(state.suspended)
    names = (*unpack_role(getattr(state, role)), *unpack_role(suspended.pop(role, None)))
    if not names:
        return state
    if absent_names := pack_role(name for name in names if name not in annotations):
        suspended[role] = absent_names
    changes: dict[str, Any] = {role: pack_role(name for name in names if name in annotations)}
    return replace(state, suspended=suspended, **changes)


def reconcile_view_settings(
    state: AnalysisState, views: tuple[tuple[str, str], ...]
) -> AnalysisState:
    """Move per-view settings from the names and indices in `state.views` to those in `views`.

    Parameters
    ----------
    state : AnalysisState
    views : tuple of (key, name)
        The current views in order. A view's key does not depend on the other files.

    Returns
    -------
    AnalysisState
    """
    if state.views == views or not (state.views or state.suspended_view_settings):
        return replace(state, views=views)
    settings_by_key: dict[str, dict[str, Any]] = {
        key: dict(values) for key, values in state.suspended_view_settings.items()
    } | {key: {} for key, _ in state.views}
    for name, default in _VIEW_DEFAULTS.items():
        value = state.get_setting(name) if name in SETTINGS else getattr(state, name)
        if not isinstance(value, tuple | dict) and value != default:
            continue  # one value for all views
        for index, (key, view) in enumerate(state.views):
            if (entry := _get_view_entry(value, index, view, default)) != default:
                settings_by_key[key][name] = entry
        entries = {view: settings_by_key.get(key, {}).get(name, default) for key, view in views}
        state = _set_view_entries(state, name, entries)
    present_keys = dict(views)
    suspended = {
        key: values for key, values in settings_by_key.items() if values and key not in present_keys
    }
    return replace(state, views=views, suspended_view_settings=suspended)


def suspend_view_settings(state: AnalysisState) -> AnalysisState:
    """Store all per-view settings by view key, until `read_state_files` restores them.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    AnalysisState
    """
    return reconcile_view_settings(state, ())


def _get_view_entry(value: Any, index: int, view: str, default: Any) -> Any:
    if isinstance(value, dict):
        return value.get(view, default)
    return value[index] if isinstance(value, tuple) and index < len(value) else default


def _set_view_entries(state: AnalysisState, name: str, entries: dict[str, Any]) -> AnalysisState:
    changed = {view: entry for view, entry in entries.items() if entry != _VIEW_DEFAULTS[name]}
    if name == "masked":
        return replace(state, masked=changed)
    if name in DATA_SETTINGS:
        fields: dict[str, Any] = {name: tuple(entries.values()) if changed else ()}
        return replace(state, **fields)
    # Percentiles are automatic for all views or for none.
    if not changed or (name == "percentiles" and changed != entries):
        return set_setting(state, name, SETTINGS[name].default)
    return set_setting(
        state, name, changed if SETTINGS[name].allows_dict else tuple(entries.values())
    )
