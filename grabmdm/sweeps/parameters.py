"""The parameters that a sweep can vary: their declarations, and their effect on a state."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from grabmdm.analysis.results import list_included_ids
from grabmdm.state.analysis_state import ADDED_NOISE, DATA_SETTINGS, SETTINGS, AnalysisState
from grabmdm.state.setting_actions import (
    MANUAL_BANDWIDTH_SETTINGS,
    get_view_entries,
    set_setting,
)
from grabmdm_core import Dataset, InputError
from grabmdm_core.baselines.registry import BASELINES
from grabmdm_core.datasets.simulators import SIMULATIONS
from grabmdm_core.errors import format_list
from grabmdm_core.multiview.pipeline import MIN_SAMPLES
from grabmdm_core.multiview.steps import STEP_COUNT_LABELS
from grabmdm_core.settings import PUBLISHED_ONLY, Setting
from grabmdm_core.studies.comparison import GRABMDM_VARIANTS

ALGORITHM = "algorithm"
VIEW_WEIGHT_PREFIX = "view_weights:"
VALUE_SYNTAX = "Write values as 0.1, 0.3, 1, or a range as START:STOP:COUNT with an optional :log."
_MAX_RANGE_LENGTH = 100_000


def find_simulation(name: str) -> str | None:
    """Return `name` if it denotes a simulation, and None if it is an existing path.

    Parameters
    ----------
    name : str

    Returns
    -------
    str or None

    Raises
    ------
    InputError
        If it is neither.
    """
    if Path(name).exists():
        return None
    if name not in SIMULATIONS:
        raise InputError(
            f"{name} is neither a file nor a simulation. The simulations are "
            f"{format_list(SIMULATIONS, len(SIMULATIONS))}."
        )
    return name


def declare_parameters(state: AnalysisState, source: Dataset) -> dict[str, Setting]:
    """Return the declaration of every parameter that a sweep of this data can vary.

    Parameters
    ----------
    state : AnalysisState
    source : Dataset
        The data of `state`, before its edits.

    Returns
    -------
    dict of str to Setting
    """
    if state.is_full_simulation:
        declarations = {name: DATA_SETTINGS[name] for name in ("noise", "n", "dimension")}
    else:
        limits = (MIN_SAMPLES, len(list_included_ids(state, source)))
        noise = DATA_SETTINGS["noise"] if state.source_kind == "simulation" else ADDED_NOISE
        declarations = {"noise": noise, "n": replace(DATA_SETTINGS["n"], limits=limits)}
    weight = replace(SETTINGS["view_weights"], allows_list=False, allows_dict=False)
    algorithms = (*GRABMDM_VARIANTS, *BASELINES)
    return {
        **declarations,
        **SETTINGS,
        **{
            VIEW_WEIGHT_PREFIX + view: replace(weight, label=f"Weight of {view}")
            for view in source.views
        },
        ALGORITHM: Setting("Algorithm", "GRAB-MDM or a rival.", algorithms[0], algorithms),
    }


def are_compatible(names: list[str]) -> bool:
    """Test whether one fit can have all of these parameters.

    Parameters
    ----------
    names : list of str

    Returns
    -------
    bool
    """
    return "neighbours" not in names or set(names).isdisjoint(PUBLISHED_ONLY)


def select_compatible_method(state: AnalysisState, names: list[str]) -> AnalysisState:
    """Reset the bandwidth settings of `state` that would override or contradict the parameters.

    Parameters
    ----------
    state : AnalysisState
    names : list of str
        The parameters that are about to be set.

    Returns
    -------
    AnalysisState
    """
    if "method_steps" in names:
        reset_names = ["bandwidth", "scaling", *MANUAL_BANDWIDTH_SETTINGS]
    elif "bandwidth" in names or ("neighbours" in names and state.is_published):
        reset_names = ["bandwidth", *MANUAL_BANDWIDTH_SETTINGS]
    elif set(names) & set(PUBLISHED_ONLY) and not state.is_published:
        return state.with_settings(bandwidth="published", neighbours="auto", method_steps="auto")
    elif {"c_grid", "delta"} & set(names):  # they only select an automatic c
        reset_names = ["c"]
    else:
        return state
    return state.with_settings(**{name: SETTINGS[name].default for name in reset_names})


def set_parameter(
    state: AnalysisState, source: Dataset, name: str, value: Any, seed: int
) -> AnalysisState:
    """Return `state` with one validated parameter value.

    Parameters
    ----------
    state : AnalysisState
    source : Dataset
    name : str
        A key of `declare_parameters`. A state has no `ALGORITHM`, so that changes nothing.
    value : object
    seed : int
        Selects the subsample if `name` is "n" and the samples cannot be drawn again.

    Returns
    -------
    AnalysisState
    """
    is_simulated, views = state.source_kind == "simulation", list(source.views)
    if name == "noise":
        levels = value if isinstance(value, tuple) else (value,) * len(views)
        return replace(state, noise=levels) if is_simulated else replace(state, added_noise=levels)
    if name == "n" and not state.is_full_simulation:
        ids = list_included_ids(state, source)
        # One permutation for all sizes, so that a smaller subsample lies within a larger one.
        dropped_rows = np.sort(np.random.default_rng(seed).permutation(len(ids))[value:])
        return replace(state, excluded=(*state.excluded, *ids[dropped_rows]))
    if name in DATA_SETTINGS:
        return replace(state, **{name: value})
    if name.startswith(VIEW_WEIGHT_PREFIX):
        weights = get_view_entries(state, "view_weights", views)
        weights[name.removeprefix(VIEW_WEIGHT_PREFIX)] = value
        return state.with_settings(view_weights=weights)
    if name in PUBLISHED_ONLY:
        return set_setting(state, name, value)
    return state if name == ALGORITHM else state.with_settings(**{name: value})


def get_parameter_label(state: AnalysisState, name: str) -> str:
    """Return a parameter's name for a menu or an axis, starting in lower case.

    Parameters
    ----------
    state : AnalysisState
    name : str
        A key of `declare_parameters`.

    Returns
    -------
    str
    """
    if name.startswith(VIEW_WEIGHT_PREFIX):
        return f"weight of {name.removeprefix(VIEW_WEIGHT_PREFIX)}"
    if name == "noise":
        return "noise variance" if state.source_kind == "simulation" else "added noise"
    if name == ALGORITHM:
        return name
    label = (DATA_SETTINGS | SETTINGS)[name].label
    return label if name == "sketch" else label[0].lower() + label[1:]


def format_parameter_value(name: str, value: Any) -> str:
    """Return a short text for the value of a parameter or a setting.

    Parameters
    ----------
    name : str
    value : object

    Returns
    -------
    str
    """
    if name == "method_steps" and value != "auto":
        return STEP_COUNT_LABELS[value]
    if name == "c_grid" and isinstance(value, tuple):
        return f"{len(value)} values from {min(value, default=0):g} to {max(value, default=0):g}"
    if isinstance(value, dict):
        return ", ".join(
            f"{view} {format_parameter_value(name, item)}" for view, item in value.items()
        )
    if isinstance(value, tuple | list):
        return ", ".join(format_parameter_value(name, item) for item in value)
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def parse_values(name: str, text: str) -> list[Any]:
    """Convert a typed list or range to its values; see `VALUE_SYNTAX`.

    Parameters
    ----------
    name : str
        The parameter. If it takes whole numbers, a range is rounded to them.
    text : str

    Returns
    -------
    list
        Floats, booleans and strings. Numbers alone are sorted.

    Raises
    ------
    InputError
        If a range is malformed or too long.
    """
    if ":" not in text:
        entries = [_parse_value(entry.strip()) for entry in text.split(",") if entry.strip()]
        return sorted(entries) if all(type(entry) is float for entry in entries) else entries
    generate_values = np.geomspace if text.strip().endswith(":log") else np.linspace
    try:
        start, stop, count = text.strip().removesuffix(":log").split(":")
        with np.errstate(invalid="ignore"):  # the declarations refuse the NaN of a negative range
            values = generate_values(float(start), float(stop), min(int(count), _MAX_RANGE_LENGTH))
    except ValueError:
        raise InputError(f"{text:.60} is not a range. {VALUE_SYNTAX}") from None
    if len(values) < int(count):
        raise InputError(f"{text:.60} has more than {_MAX_RANGE_LENGTH:,} values.")
    if (declaration := (DATA_SETTINGS | SETTINGS).get(name)) and declaration.is_integer:
        return sorted(values.round().tolist())
    return sorted(float(f"{value:.6g}") for value in values)


def _parse_value(text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return float(text)
    except ValueError:
        return text
