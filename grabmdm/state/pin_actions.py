"""Actions on pinned runs: keeping a setting, returning to it, and removing it."""

import json
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import Any

from grabmdm.state.analysis_state import AnalysisState, PinnedRun
from grabmdm_core import InputError
from grabmdm_core.cache import compute_digest

MAX_PINS = 50
# With the files and their reading options, these fields determine the map.
CHOICE_FIELDS = (
    "n", "dimension", "seed", "noise", "added_noise", "units", "complete_only", "batch", "excluded",
    "masked", "settings",
)  # fmt: skip


def record_choices(state: AnalysisState) -> dict[str, Any]:
    """Return the fields of `state` that determine its map, as JSON types.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    dict of str to object
    """
    return json.loads(json.dumps({name: getattr(state, name) for name in CHOICE_FIELDS}))


def restore_choices(state: AnalysisState, choices: dict[str, Any]) -> AnalysisState:
    """Return `state` with recorded choices.

    Parameters
    ----------
    state : AnalysisState
    choices : dict of str to object
        From `record_choices`.

    Returns
    -------
    AnalysisState

    Raises
    ------
    InputError
        If a recorded value is invalid.
    """
    restored = AnalysisState.from_record({**choices, "data": state.data})
    return replace(state, **{name: getattr(restored, name) for name in CHOICE_FIELDS})


def compute_source_digest(state: AnalysisState) -> str:
    """Return a digest of what a run's results depend on, apart from its choices.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    str
    """
    fingerprints = sorted(upload.fingerprint for upload in state.files)
    inputs = [state.data, fingerprints, state.options, state.match_near, state.label, state.subset]
    return compute_digest(json.dumps(inputs, sort_keys=True))


def find_pin(state: AnalysisState) -> str | None:
    """Return the name of the pinned run that equals the current setting and data, or None.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    str or None
    """
    if not state.pins:
        return None
    current = record_choices(state), compute_source_digest(state)
    names = (
        name for name, pin in state.pins.items() if (pin.choices, pin.source_digest) == current
    )
    return next(names, None)


def pin_run(state: AnalysisState, pin: PinnedRun) -> AnalysisState:
    """Add a pinned run under the first unused name.

    Parameters
    ----------
    state : AnalysisState
    pin : PinnedRun

    Returns
    -------
    AnalysisState

    Raises
    ------
    InputError
        If there are `MAX_PINS` already.
    """
    if pin in state.pins.values():
        return state
    if len(state.pins) >= MAX_PINS:
        raise InputError(f"An analysis holds at most {MAX_PINS} pinned runs. Remove some first.")
    names = (f"Run {number}" for number in count(len(state.pins) + 1))
    name = next(name for name in names if name not in state.pins)
    return replace(state, pins={**state.pins, name: pin})


def remove_pins(state: AnalysisState, names: Iterable[str]) -> AnalysisState:
    """Remove pinned runs.

    Parameters
    ----------
    state : AnalysisState
    names : iterable of str

    Returns
    -------
    AnalysisState
    """
    removed_names = set(names)
    return replace(
        state, pins={name: pin for name, pin in state.pins.items() if name not in removed_names}
    )
