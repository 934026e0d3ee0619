"""Actions on the method's settings. No action retains a setting whose control would be hidden."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from grabmdm.state.analysis_state import DATA_SETTINGS, SETTINGS, AnalysisState
from grabmdm_core.embedding.bandwidth_scan import DEFAULT_GRID
from grabmdm_core.settings import PUBLISHED_ONLY

# Each of these applies to only one kind of bandwidth.
MANUAL_BANDWIDTH_SETTINGS = (*PUBLISHED_ONLY, "neighbours", "method_steps")
# The per-view fields that Reset restores, each with the value that an omitted entry has.
_NEUTRAL_VALUES = {"noise": 0.0, "added_noise": 0.0, "units": 1.0}
_PER_VIEW_SETTINGS = ("percentiles", "kernel", "kinds", "view_weights")


def set_setting(state: AnalysisState, name: str, value: Any) -> AnalysisState:
    """Set one setting. Resetting `c` to "auto" does not deselect the published algorithm.

    Parameters
    ----------
    state : AnalysisState
    name : str
        A key of `SETTINGS`.
    value : Any

    Returns
    -------
    AnalysisState
    """
    new_state = state.with_settings(**{name: value})
    if state.is_published and not new_state.is_published:
        return new_state.with_settings(bandwidth="published")
    return new_state


def choose_bandwidth(state: AnalysisState, kind: str) -> AnalysisState:
    """Select a kind of bandwidth, and reset the manual values that would override it.

    Parameters
    ----------
    state : AnalysisState
    kind : str
        A value of the `bandwidth` setting.

    Returns
    -------
    AnalysisState
    """
    initial_state = AnalysisState.create_initial(state.data if kind == "published" else "files")
    return state.with_settings(
        **{name: initial_state.get_setting(name) for name in MANUAL_BANDWIDTH_SETTINGS},
        bandwidth=kind,
    )


def set_grid(state: AnalysisState, grid: np.ndarray) -> AnalysisState:
    """Set `c_grid`, rounded to 6 significant digits to keep links short.

    Parameters
    ----------
    state : AnalysisState
    grid : ndarray of shape (n_grid_points,)
        If it is close to the data set's initial grid, that grid is restored exactly.

    Returns
    -------
    AnalysisState
    """
    initial_grid = AnalysisState.create_initial(state.data).get_setting("c_grid")
    if len(grid) == len(initial_grid or DEFAULT_GRID) and np.allclose(
        grid, initial_grid or DEFAULT_GRID
    ):
        return set_setting(state, "c_grid", initial_grid)
    return set_setting(state, "c_grid", tuple(float(f"{c:.6g}") for c in grid))


def _create_default_state(state: AnalysisState) -> AnalysisState:
    """Return the data set's initial state. Its cluster count does not apply to a subset."""
    initial_state = AnalysisState.create_initial(state.data)
    return initial_state.with_settings(n_clusters="auto") if state.subset else initial_state


def reset_settings(state: AnalysisState) -> AnalysisState:
    """Restore the data set's initial settings, noise, added noise and units.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    AnalysisState
    """
    default_state = _create_default_state(state)
    return replace(
        state, **{name: getattr(default_state, name) for name in ("settings", *_NEUTRAL_VALUES)}
    )


def list_changed_settings(state: AnalysisState) -> list[str]:
    """Return the names of the settings that differ from the data set's initial ones.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    list[str]
    """
    default_state = _create_default_state(state)
    return [name for name in SETTINGS if state.get_setting(name) != default_state.get_setting(name)]


def list_reset_labels(state: AnalysisState) -> list[str]:
    """Return the label of each value that `reset_settings` would change.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    list of str
    """
    default_state = _create_default_state(state)
    changed_fields = [
        name
        for name, neutral_value in _NEUTRAL_VALUES.items()
        if any(
            value != default_value
            for value, default_value in zip_longest(
                getattr(state, name), getattr(default_state, name), fillvalue=neutral_value
            )
        )
    ]
    return [
        (DATA_SETTINGS | SETTINGS)[name].label
        for name in (*changed_fields, *list_changed_settings(state))
    ]


def drop_mismatched_view_settings(state: AnalysisState, views: Sequence[str]) -> AnalysisState:
    """Drop the per-view settings whose names or length do not match `views`.

    Parameters
    ----------
    state : AnalysisState
    views : Sequence[str]
        The names of the current views.

    Returns
    -------
    AnalysisState
    """
    for name in _PER_VIEW_SETTINGS:
        value = state.get_setting(name)
        if isinstance(value, dict):
            present_entries = {view: choice for view, choice in value.items() if view in views}
            state = set_setting(state, name, present_entries or SETTINGS[name].default)
        elif isinstance(value, tuple) and len(value) != len(views):
            state = set_setting(state, name, SETTINGS[name].default)
    return state


def get_view_entries(state: AnalysisState, name: str, views: Sequence[str]) -> dict[str, Any]:
    """Return a per-view setting whose default is "auto" as a dict by view.

    Parameters
    ----------
    state : AnalysisState
    name : {"kinds", "view_weights"}
    views : sequence of str

    Returns
    -------
    dict of str to object
        One entry for each of `views`.
    """
    value = state.get_setting(name)
    if not isinstance(value, dict):
        value = dict(zip(views, value if isinstance(value, tuple) else [value] * len(views)))
    return {view: value.get(view, "auto") for view in views}


def set_view_entry(
    name: str, views: Sequence[str], view: str, state: AnalysisState, value: Any
) -> AnalysisState:
    """Set one view's entry of a per-view setting whose default is "auto".

    Parameters
    ----------
    name : {"kinds", "view_weights"}
    views : sequence of str
    view : str
    state : AnalysisState
    value : object

    Returns
    -------
    AnalysisState
    """
    entries = get_view_entries(state, name, views) | {view: value}
    overrides = {key: entry for key, entry in entries.items() if entry != "auto"}
    return state.with_settings(**{name: overrides or "auto"})
