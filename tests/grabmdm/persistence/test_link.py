from dataclasses import replace
from urllib.parse import urlencode

import pytest

from grabmdm.persistence.link import Link
from grabmdm.persistence.storage_config import open_visitor_store
from grabmdm.state import sample_actions
from grabmdm.state.analysis_state import AnalysisState
from grabmdm.state.file_actions import add_files
from grabmdm_core import load_sample
from tests.grabmdm.helpers import add_group, open_session


@pytest.mark.parametrize(
    "state",
    [
        AnalysisState.create_initial("rings"),
        AnalysisState.create_initial(
            "rings",
            n=90,
            noise=(0.1, 0.0),
            settings={"c": 0.25, "kernel": ("gaussian", "polynomial")},
            display={
                "feature": "12",
                "shown": 3,
                "groups": "batch",
                "paper_title": "packed.é" * 30,
            },
        ),
        AnalysisState.create_initial(
            "digits", added_noise=(0.5,), excluded=("digit0001",), selected=("digit0002",)
        ),
    ],
)
def test_a_link_restores_the_state(state):
    assert Link.from_query(Link.from_state(state).to_query()).state == state


def test_hundreds_of_exclusions_and_a_group_fit_in_a_link(rng):
    ids = tuple(rng.permutation(load_sample("digits").ids))
    state = AnalysisState.create_initial("digits", excluded=ids[:898], groups={"mine": ids[900:]})
    assert open_session(Link.from_state(state).to_query()).state == state


def test_omitted_fields_are_reported_to_sender_and_recipient(rng):
    sender = open_session({"n": "30000"})
    sender.apply_action(
        "exclude", sample_actions.exclude_samples, [f"s{row}" for row in rng.choice(30_000, 9000)]
    )
    query = sender.build_query()
    assert len(urlencode(query)) < 6000 and sender.link.omitted_field_labels == ["exclusions"]
    assert "sender's exclusions" in open_session(query, open_visitor_store("other")).notices[0].text
    assert open_session(query).state == sender.state and not open_session(query).notices


def test_a_link_holds_nothing_of_the_users_files(analysis_session):
    analysis_session.apply_action("exclude", sample_actions.exclude_samples, ["P001"])
    analysis_session.apply_action(
        "set", lambda state: replace(state, display={"feature": "rna0"}).with_settings(c=1)
    )
    assert analysis_session.build_query() == {"data": "files", "work": analysis_session.state.key}


def test_going_back_keeps_the_groups_that_were_made_since():
    analysis_session = open_session({"data": "digits"})
    initial_query = analysis_session.build_query()
    analysis_session.apply_action(
        "group",
        lambda state: sample_actions.add_to_group(
            sample_actions.select_samples(state, ["a"]), "mine"
        ),
    )
    analysis_session.apply_action("look elsewhere", lambda _: AnalysisState.create_initial("rings"))
    analysis_session.follow_link(initial_query)
    assert (analysis_session.state.data, analysis_session.state.groups) == (
        "digits",
        {"mine": ("a",)},
    )


def test_an_older_link_restores_its_state_and_preserves_later_steps(files):
    analysis_session = open_session({"data": "digits"})
    analysis_session.apply_action("exclude", sample_actions.exclude_samples, ["digit0001"])
    analysis_session.apply_action("add", add_files, files[:1], "new_files")
    bookmark, expected = analysis_session.build_query(), analysis_session.state
    add_group(analysis_session, "later", ["digit0002"])
    analysis_session.apply_action("exclude", sample_actions.exclude_samples, ["digit0003"])
    revision = analysis_session.store.read_revision(analysis_session.state.key)
    opened_session = open_session(open_session(bookmark).build_query())  # a reload keeps it
    assert opened_session.state == expected and len(analysis_session.store.list_analyses()) == 1
    open_latest = opened_session.notices[0].offer[1]
    add_group(opened_session, "other", ["digit0004"])
    assert analysis_session.store.read_revision(analysis_session.state.key) == revision
    analysis_session.delete_analysis(analysis_session.state.key)
    copy = open_session(opened_session.build_query()).state
    assert list(copy.groups) == ["other"] and copy.new_files[0].read_file() == files[0]
    open_latest()
    assert "deleted" in opened_session.notices[0].text


def test_back_does_not_overwrite_another_tabs_changes():
    analysis_session = open_session({"data": "digits"})
    analysis_session.apply_action("exclude", sample_actions.exclude_samples, ["digit0001"])
    earlier_query = analysis_session.build_query()
    other_session = open_session(earlier_query)
    other_session.apply_action("exclude", sample_actions.exclude_samples, ["digit0002"])
    analysis_session.follow_link(earlier_query)
    assert analysis_session.state.excluded == ("digit0001",)
    assert open_session(other_session.build_query()).state == other_session.state
    analysis_session.notices[-1].offer[1]()
    assert analysis_session.state == other_session.state


@pytest.mark.parametrize(
    "query",
    [
        {"c": "1" + "0" * 400},
        {"n": "-" + "9" * 401},
        {"seed": "9" * 5000},
        {"excluded": "packed.eJyLVipW"},
        {"colour": '"\\ud800"'},
        {"named_groups": "[" * 3000},
    ],
)
def test_an_invalid_link_gives_a_short_error(query):
    (notice,) = open_session(query).notices
    assert notice.level == "error" and len(notice.text) < 200
