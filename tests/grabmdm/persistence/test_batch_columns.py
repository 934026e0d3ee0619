"""Several batch columns in links, settings files and reconciliation."""

import pytest

from grabmdm.persistence.link import Link
from grabmdm.persistence.project import encode_settings, open_settings
from grabmdm.state.analysis_state import AnalysisState
from grabmdm.state.reconciliation import reconcile_roles
from grabmdm_core import InputError


@pytest.mark.parametrize("columns", [(), ("day",), ("day", "run, order")])
def test_batch_columns_survive_links_and_settings_files(columns):
    state = AnalysisState.create_initial().with_batch_columns(columns)
    assert state.batch_columns == columns
    assert Link.from_query(Link.from_state(state).to_query()).state == state
    assert open_settings("settings.json", encode_settings(state).encode()).state == state


def test_released_single_name_opens_and_invalid_list_raises():
    state = open_settings("settings.json", b'{"version": 2, "batch": "day"}').state
    assert (state.batch, state.batch_columns) == ("day", ("day",))
    with pytest.raises(InputError, match="batch must list annotation names"):
        AnalysisState.from_record({"batch": ["day", 1]})


def test_only_absent_columns_are_suspended():
    state = AnalysisState().with_batch_columns(["day", "order"])
    reduced = reconcile_roles(state, ["day"])
    assert reduced.batch == "day"
    assert reconcile_roles(reduced, ["day", "order"]) == state
    assert reconcile_roles(reconcile_roles(state, []), ["day", "order"]) == state
