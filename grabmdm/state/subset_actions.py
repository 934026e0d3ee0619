"""Actions between an analysis and the analysis of a subset of its samples.

A subset's state is complete in itself. Its `parents` serve only to return: by key if the parent is
in the history or the store, and otherwise from the recorded choices.
"""

import json
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import replace

from grabmdm.state.analysis_state import ROLES, AnalysisState, ParentAnalysis, SampleIds
from grabmdm.state.pin_actions import CHOICE_FIELDS
from grabmdm.state.sample_actions import add_to_group, select_samples
from grabmdm_core import InputError
from grabmdm_core.errors import format_count
from grabmdm_core.multiview.pipeline import MIN_SAMPLES

_RECORDED_FIELDS = (*CHOICE_FIELDS, *ROLES, "name", "subset", "groups")


def check_subset_size(sample_count: int) -> None:
    """Raise `InputError` if `sample_count` is below `MIN_SAMPLES`.

    Parameters
    ----------
    sample_count : int
    """
    if sample_count < MIN_SAMPLES:
        raise InputError(
            f"A map needs at least {MIN_SAMPLES} samples, and this selection has "
            f"{format_count(sample_count, 'sample')}. Select more."
        )


def create_subset(state: AnalysisState, ids: Iterable[str]) -> AnalysisState:
    """Return a new analysis of some samples, with an automatic number of clusters.

    It has the files, roles, batch adjustment and other settings of `state`, and the groups that
    divide its samples. If `ids` are exactly one group, it is named after that group.

    Parameters
    ----------
    state : AnalysisState
    ids : Iterable[str]
        Samples of the map of `state`.

    Returns
    -------
    AnalysisState
        It has a new key.

    Raises
    ------
    InputError
        If there are too few `ids` for a map.
    """
    subset = tuple(dict.fromkeys(ids))
    check_subset_size(len(subset))
    groups = _restrict_ids(state.groups, subset)
    group_names = (
        f"{name} of {state.source_title}"
        for name, member_ids in state.groups.items()
        if set(member_ids).difference(state.excluded) == set(subset)
    )
    choices = json.loads(json.dumps({name: getattr(state, name) for name in _RECORDED_FIELDS}))
    return replace(
        state.with_settings(n_clusters="auto"),
        name=next(group_names, ""),
        subset=subset,
        parents=(*state.parents, ParentAnalysis(state.key, choices)),
        excluded=(),
        selected=(),
        masked=_restrict_ids(state.masked, subset),
        groups={name: ids for name, ids in groups.items() if len(ids) < len(subset)},
        pins={},
        key=secrets.token_hex(6),
    )


def _restrict_ids(ids_by_name: Mapping[str, SampleIds], subset: SampleIds) -> dict[str, SampleIds]:
    """Intersect each entry with `subset`, and drop the entries that become empty."""
    subset_ids = set(subset)
    restricted = {
        name: tuple(sample_id for sample_id in ids if sample_id in subset_ids)
        for name, ids in ids_by_name.items()
    }
    return {name: ids for name, ids in restricted.items() if ids}


def is_same_subset(first: AnalysisState, second: AnalysisState) -> bool:
    """Return whether two states have one parent, and equal samples, files, roles and settings.

    Parameters
    ----------
    first, second : AnalysisState

    Returns
    -------
    bool
    """
    return first.parent_key == second.parent_key and first == replace(
        second, name=first.name, parents=first.parents, groups=first.groups, display=first.display
    )


def rebuild_parent(state: AnalysisState) -> AnalysisState:
    """Return the parent of a subset from its recorded choices and the subset's files.

    Parameters
    ----------
    state : AnalysisState
        If it records no parent, as after a settings file, the result has all samples.

    Returns
    -------
    AnalysisState

    Raises
    ------
    InputError
        If the recorded choices are invalid.
    """
    state = replace(state, name="", subset=(), selected=(), pins={})
    if not state.parents:
        return replace(state, key=secrets.token_hex(6))
    parent = state.parents[-1]
    recorded = AnalysisState.from_record({**parent.choices, "data": state.data})
    return replace(
        state,
        parents=state.parents[:-1],
        key=parent.key,
        **{name: getattr(recorded, name) for name in _RECORDED_FIELDS},
    )


def merge_groups(state: AnalysisState, groups: Mapping[str, SampleIds]) -> AnalysisState:
    """Add the members of each group to the group of that name, and colour the map by group.

    Parameters
    ----------
    state : AnalysisState
    groups : Mapping[str, SampleIds]

    Returns
    -------
    AnalysisState
    """
    for name, member_ids in groups.items():
        state = add_to_group(select_samples(state, member_ids), name)
    return state
