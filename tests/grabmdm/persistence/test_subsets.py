"""A selection as its own analysis: its map, its persistence, and the return to its parent."""

import runpy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from grabmdm.analysis.results import apply_data_edits, load_source_data
from grabmdm.export.python_script import format_python_script
from grabmdm.persistence import project
from grabmdm.persistence.analysis_session import AnalysisSession
from grabmdm.persistence.link import Link
from grabmdm.state import pin_actions, sample_actions, setting_actions
from grabmdm.state.analysis_state import AnalysisState
from grabmdm.state.subset_actions import create_subset, rebuild_parent
from grabmdm.sweeps.plan import SweepPlan
from grabmdm.sweeps.table import list_measures
from grabmdm_core import InputError
from grabmdm_core.io.formats.source import InputFile
from tests.grabmdm.helpers import add_group, analyse_state, open_session

FILE_IDS = [f"P{number:03}" for number in range(1, 31)]
SIMULATED_IDS = [f"s{number}" for number in range(1, 41)]


def test_nested_subsets_return_to_each_parent_after_a_reload(analysis_session):
    analysis_session.apply_action("set", setting_actions.set_setting, "n_clusters", 4)
    analysis_session.apply_action("exclude", sample_actions.exclude_samples, ["P040"])
    add_group(analysis_session, "first", FILE_IDS)
    root = analysis_session.state
    analysis_session.open_subset(FILE_IDS)
    child = analysis_session.state
    assert child.title.startswith("first of rna.csv") and child.files == root.files
    assert (child.get_setting("n_clusters"), child.excluded, child.groups) == ("auto", (), {})
    analysis_session.open_subset(FILE_IDS[:12])
    analysis_session.undo()
    assert analysis_session.state == child
    analysis_session.redo()
    add_group(analysis_session, "rare", FILE_IDS[:3])
    assert len(analysis_session.store.list_analyses()) == 3

    reloaded = open_session(analysis_session.build_query())
    assert reloaded.state == analysis_session.state and reloaded.find_parent_title() == child.title
    reloaded.open_parent(copies_groups=True)
    assert reloaded.state.groups == {"rare": tuple(FILE_IDS[:3])}
    reloaded.open_parent()
    assert (reloaded.state, reloaded.state.key) == (root, root.key)
    reloaded.open_subset(FILE_IDS)  # resumes the earlier analysis
    assert reloaded.state.key == child.key and "rare" in reloaded.state.groups


def test_a_link_and_a_project_hold_the_subset_and_its_parent():
    sender = open_session({"n": "90", "c_grid": "[0.1,0.5,1]", "excluded": '["s90"]'})
    parent = sender.state
    sender.open_subset(SIMULATED_IDS)
    assert open_session(sender.build_query()).notices == []
    by_link, by_project = AnalysisSession(None), AnalysisSession(None)
    by_link.follow_link(sender.build_query())
    by_project.open_file(InputFile("subset.grabmdm", project.encode_project(sender.state)))
    for receiver in (by_link, by_project):
        assert receiver.state == sender.state
        receiver.open_parent()
        assert receiver.state == parent


def test_a_link_that_is_too_long_for_the_subset_says_so_and_reloads_for_its_owner(rng):
    sender = open_session()
    sender.open_subset([rng.bytes(8).hex() for _ in range(1000)])
    assert sender.link.changes_map and open_session(sender.build_query()).state == sender.state
    receiver = AnalysisSession(None)
    receiver.follow_link(sender.build_query())
    assert "subset of samples, so your map differs" in receiver.notices[0].text
    assert receiver.state.title == receiver.state.source_title


def test_a_deleted_parent_is_rebuilt_from_the_subset(analysis_session):
    add_group(analysis_session, "pair", ["P001", "P050"])
    parent = analysis_session.state
    analysis_session.open_subset(FILE_IDS)
    assert analysis_session.state.groups == {"pair": ("P001",)}
    analysis_session.delete_analysis(parent.key)
    analysis_session.open_parent()
    assert analysis_session.state == parent and len(analyse_state(analysis_session.state).data) > 30


def test_too_few_samples_and_an_invalid_parent_are_refused(analysis_session):
    analysis_session.open_subset(FILE_IDS[:9])
    assert "at least 10 samples" in analysis_session.notices[0].text
    assert not analysis_session.state.subset
    with pytest.raises(InputError, match="parents is not valid"):
        Link.from_query({"parents": '[{"key": "no key", "choices": {}}]'})
    state = AnalysisState.create_initial(n=60, subset=("absent",))
    assert not rebuild_parent(state).subset
    with pytest.raises(InputError, match="none of the samples"):
        analyse_state(state)


def test_the_app_the_library_and_the_script_give_one_map(analysis_session, tmp_path, monkeypatch):
    parent = replace(analysis_session.state, added_noise=(0.5, 0.0)).with_settings(n_clusters=5)
    state = create_subset(parent, FILE_IDS)
    expected, parent_analysis = analyse_state(state), analyse_state(parent)
    analysis = parent_analysis.subset_samples(FILE_IDS[::-1])
    np.testing.assert_array_equal(analysis.axes, expected.axes)
    assert analysis.n_clusters == "auto" and list(analysis.data.ids) == FILE_IDS
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reproduce.py").write_text(format_python_script(state))
    runpy.run_path("reproduce.py")
    table = pd.read_csv("reproduced.csv")
    np.testing.assert_allclose(table[["layout 1", "layout 2"]], expected.model.layout_, atol=1e-5)
    for ids, message in [
        ([*FILE_IDS, "Q7"], "no sample Q7"),
        ("P001", "has 1 sample"),
        ([True] * 30, "boolean mask"),
    ]:
        with pytest.raises(InputError, match=message):
            parent_analysis.subset_samples(ids)


def test_sweeps_pins_and_reset_stay_within_the_subset():
    parent = AnalysisState.create_initial(n=90, seed=3)
    state, source = create_subset(parent, SIMULATED_IDS), load_source_data(parent, None)
    plan = SweepPlan.from_grid(state, source, {"n": [20]}, [0, 1])
    run_states = [plan.apply_run(plan.state, run) for run in plan.list_runs()]
    first, second = (set(apply_data_edits(run_state, source).ids) for run_state in run_states)
    assert len(first) == 20 and first != second and first | second <= set(SIMULATED_IDS)
    assert {(run_state.n, run_state.seed) for run_state in run_states} == {(90, 3)}
    with pytest.raises(InputError, match="40"):
        SweepPlan.from_grid(state, source, {"n": [41]}, [0])
    assert pin_actions.restore_choices(state, pin_actions.record_choices(state)) == state
    assert pin_actions.compute_source_digest(state) != pin_actions.compute_source_digest(parent)
    assert setting_actions.reset_settings(state) == state


def test_a_subset_of_one_class_is_not_scored_against_the_label():
    parent = AnalysisState.create_initial(n=90)
    source = load_source_data(parent, None)
    state = create_subset(parent, source.ids[source.labels == "A"])
    assert "accuracy" not in analyse_state(state).compute_metrics()
    assert "accuracy" not in list_measures(SweepPlan.from_grid(state, source, {"c": [1]}, [0]))
