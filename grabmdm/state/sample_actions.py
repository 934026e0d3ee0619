"""Actions on samples: selecting, excluding, masking and grouping them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import pandas as pd

from grabmdm.state.analysis_state import AnalysisState, SampleIds
from grabmdm_core import InputError

GROUPS_ANNOTATION = "your groups"  # the name of the annotation that lists each sample's groups


def _merge_ids(*id_lists: Iterable[str]) -> SampleIds:
    return tuple(dict.fromkeys(sample_id for ids in id_lists for sample_id in ids))


def select_samples(state: AnalysisState, ids: Iterable[str]) -> AnalysisState:
    """Replace the selection by `ids`.

    Parameters
    ----------
    state : AnalysisState
    ids : Iterable[str]

    Returns
    -------
    AnalysisState
    """
    return replace(state, selected=_merge_ids(ids))


def match_sample_ids(ids: pd.Index, terms: Iterable[str]) -> tuple[SampleIds, list[str]]:
    """Match each search term as an exact id, or else as a case-insensitive substring.

    Parameters
    ----------
    ids : Index of shape (n_samples,)
    terms : Iterable[str]

    Returns
    -------
    matching_ids : tuple of str
    unmatched_terms : list of str
    """
    ids_by_term = {
        term: [term] if term in ids else list(ids[ids.str.contains(term, case=False, regex=False)])
        for term in terms
    }
    unmatched_terms = [term for term, matches in ids_by_term.items() if not matches]
    return _merge_ids(*ids_by_term.values()), unmatched_terms


def exclude_samples(state: AnalysisState, ids: Iterable[str]) -> AnalysisState:
    """Add `ids` to the exclusions, and clear the selection.

    Parameters
    ----------
    state : AnalysisState
    ids : Iterable[str]

    Returns
    -------
    AnalysisState
    """
    return replace(state, excluded=_merge_ids(state.excluded, ids), selected=())


def include_samples(state: AnalysisState, ids: Iterable[str]) -> AnalysisState:
    """Remove `ids` from the exclusions.

    Parameters
    ----------
    state : AnalysisState
    ids : Iterable[str]

    Returns
    -------
    AnalysisState
    """
    return replace(state, excluded=_subtract_ids(state.excluded, ids))


def mask_entries(state: AnalysisState, ids_by_view: Mapping[str, Iterable[str]]) -> AnalysisState:
    """Treat some samples' values in some views as missing.

    Parameters
    ----------
    state : AnalysisState
    ids_by_view : Mapping[str, Iterable[str]]
        Sample ids by view name, which are added to `state.masked`.

    Returns
    -------
    AnalysisState
    """
    changes = {
        view: _merge_ids(state.masked.get(view, ()), ids) for view, ids in ids_by_view.items()
    }
    return _update_masked(state, changes)


def unmask_entries(state: AnalysisState, ids_by_view: Mapping[str, Iterable[str]]) -> AnalysisState:
    """Restore values that are treated as missing.

    Parameters
    ----------
    state : AnalysisState
    ids_by_view : Mapping[str, Iterable[str]]
        Sample ids by view name, which are removed from `state.masked`.

    Returns
    -------
    AnalysisState
    """
    changes = {
        view: _subtract_ids(state.masked.get(view, ()), ids) for view, ids in ids_by_view.items()
    }
    return _update_masked(state, changes)


def _update_masked(state: AnalysisState, changes: Mapping[str, SampleIds]) -> AnalysisState:
    masked = {**state.masked, **changes}
    return replace(state, masked={view: ids for view, ids in masked.items() if ids})


def _subtract_ids(ids: SampleIds, removed_ids: Iterable[str]) -> SampleIds:
    removed_set = set(removed_ids)
    return tuple(sample_id for sample_id in ids if sample_id not in removed_set)


def add_to_group(state: AnalysisState, name: str) -> AnalysisState:
    """Add the selected samples to a group, clear the selection, and colour the map by group.

    Parameters
    ----------
    state : AnalysisState
    name : str
        The group, which is created if it does not exist.

    Returns
    -------
    AnalysisState
    """
    member_ids = _merge_ids(state.groups.get(name, ()), state.selected)
    state = replace(state, groups={**state.groups, name: member_ids}, selected=())
    return state.with_display(colour=f"annotation:{GROUPS_ANNOTATION}")


def remove_from_group(state: AnalysisState, name: str) -> AnalysisState:
    """Remove the selected samples from the group `name`, and clear the selection.

    Parameters
    ----------
    state : AnalysisState
    name : str

    Returns
    -------
    AnalysisState
    """
    member_ids = _subtract_ids(state.groups.get(name, ()), state.selected)
    return replace(state, groups={**state.groups, name: member_ids}, selected=())


def rename_group(state: AnalysisState, name: str, new_name: str) -> AnalysisState:
    """Rename the group `name`, preserving the order of the groups.

    Parameters
    ----------
    state : AnalysisState
    name : str
    new_name : str

    Returns
    -------
    AnalysisState

    Raises
    ------
    InputError
        If `new_name` is blank or in use.
    """
    new_name = new_name.strip()
    if not new_name:
        raise InputError("A group needs a name. To remove it, press Delete.")
    if new_name != name and new_name in state.groups:
        raise InputError(f"There is already a group called {new_name}. Choose another name.")
    return replace(
        state,
        groups={
            new_name if group_name == name else group_name: ids
            for group_name, ids in state.groups.items()
        },
    )


def delete_group(state: AnalysisState, name: str) -> AnalysisState:
    """Delete the group `name`.

    Parameters
    ----------
    state : AnalysisState
    name : str

    Returns
    -------
    AnalysisState
    """
    return replace(
        state,
        groups={group_name: ids for group_name, ids in state.groups.items() if group_name != name},
    )


def build_group_annotation(groups: Mapping[str, SampleIds], ids: pd.Index) -> pd.Series:
    """Build the annotation that lists each sample's groups.

    Parameters
    ----------
    groups : Mapping[str, SampleIds]
        The sample ids of each group.
    ids : Index of shape (n_samples,)

    Returns
    -------
    Series of shape (n_samples,)
        Group names joined by " + ", or NaN for a sample in no group.
    """
    labels: dict[str, str] = {}
    for name, member_ids in groups.items():
        labels |= {
            sample_id: f"{labels[sample_id]} + {name}" if sample_id in labels else name
            for sample_id in member_ids
        }
    return pd.Series(ids.map(labels), ids, name=GROUPS_ANNOTATION)
