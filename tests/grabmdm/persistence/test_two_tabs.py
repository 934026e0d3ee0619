"""Two tabs on one analysis never lose each other's changes, even with I/O errors."""

import errno
import os
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from grabmdm.persistence import checkouts
from grabmdm.persistence.store import AnalysisStore, ConflictError
from grabmdm.state import sample_actions
from grabmdm.state.analysis_state import FILES
from grabmdm.state.file_actions import add_files
from grabmdm_core import InputError
from grabmdm_core.io.formats.source import InputFile
from tests.grabmdm.helpers import add_group, open_session, truncate_file

LIPIDS = InputFile("lipids.csv", b"id,x\nP001,1.5\nP002,2.5\n")


def switch_source(analysis_session, kind):
    analysis_session.apply_action(
        f"show {kind}", lambda _: analysis_session.resume_source_kind(kind)
    )


@pytest.mark.parametrize(
    "return_to_files",
    [
        lambda analysis_session: analysis_session.undo(),
        lambda analysis_session: switch_source(analysis_session, FILES),
    ],
    ids=["undo", "source control"],
)
def test_a_stale_tab_returns_to_the_latest_state(analysis_session, return_to_files):
    other_session = open_session(analysis_session.build_query())
    switch_source(analysis_session, "simulation")
    other_session.apply_action("upload", add_files, [LIPIDS])
    add_group(other_session, "responders", ["P001"])
    return_to_files(analysis_session)
    other_session.sync_with_store()
    assert analysis_session.state == other_session.state and list(other_session.state.groups) == [
        "responders"
    ]
    assert other_session.state.files[-1].read_file() == LIPIDS


def test_a_stale_tab_does_not_undo_a_step_that_it_has_not_shown(analysis_session):
    add_group(open_session(analysis_session.build_query()), "responders", ["P001"])
    analysis_session.undo()
    assert (
        list(analysis_session.state.groups) == ["responders"]
        and analysis_session.undo_message is None
    )
    analysis_session.undo()
    assert (
        not analysis_session.state.groups and analysis_session.undo_message == "Undone: responders."
    )


def test_a_save_on_an_earlier_revision_is_refused(analysis_session):
    stale = analysis_session.store.load_analysis(analysis_session.state.key)
    add_group(analysis_session, "responders", ["P001"])
    for base_revision in (stale.revision, None):
        with pytest.raises(ConflictError):
            analysis_session.store.save_history(stale.history, base_revision)


def test_simultaneous_actions_give_two_analyses(analysis_session):
    other_session = open_session(analysis_session.build_query())

    def exclude_during_other_save(state):
        add_group(other_session, "responders", ["P001"])
        return sample_actions.exclude_samples(state, ["P002"])

    analysis_session.apply_action("exclude", exclude_during_other_save)
    assert "separate analysis" in analysis_session.notices[0].text
    assert list(open_session(other_session.build_query()).state.groups) == ["responders"]
    assert open_session(analysis_session.build_query()).state.excluded == ("P002",)


def test_unsaved_steps_survive_a_reload_and_another_tabs_action(analysis_session):
    store = AnalysisStore(analysis_session.store.directory, 30_000)
    first = open_session(analysis_session.build_query(), store)
    second = open_session(analysis_session.build_query(), store)
    first.apply_action("upload", add_files, [InputFile("large.csv", bytes(40_000))])
    add_group(first, "mine", ["P001"])
    assert open_session(first.build_query(), store).state == first.state
    second.apply_action("select", sample_actions.select_samples, ["P005"])
    first.sync_with_store()
    assert first.state == second.state and list(first.state.groups) == ["mine"]
    assert "limit" in first.save_error and "limit" in second.save_error


def test_unsaved_steps_survive_a_save_by_another_server(analysis_session):
    limited_session = open_session(
        analysis_session.build_query(), AnalysisStore(analysis_session.store.directory, 1)
    )
    add_group(limited_session, "mine", ["P001"])
    stored = analysis_session.store.load_analysis(analysis_session.state.key)
    edited = stored.history.push_state(
        "exclude", sample_actions.exclude_samples(stored.history.state, ["P002"])
    )
    analysis_session.store.save_history(edited, stored.revision)
    limited_session.sync_with_store()
    assert (
        list(limited_session.state.groups) == ["mine"]
        and limited_session.state.key != analysis_session.state.key
    )
    assert open_session(analysis_session.build_query()).state.excluded == ("P002",)


@contextmanager
def inject_io_errors(rng, probability):
    """Make each read, flush, rename and removal fail with this probability."""

    def wrap_function(function, code):
        def call_or_fail(*arguments, **keywords):
            if rng.random() < probability:
                raise OSError(code, os.strerror(code))
            return function(*arguments, **keywords)

        return call_or_fail

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", wrap_function(lambda descriptor: None, errno.ENOSPC))
        for name in ("read_bytes", "replace", "unlink"):
            patch.setattr(Path, name, wrap_function(getattr(Path, name), errno.EACCES))
        yield


def list_current_states(tabs):
    """Return the latest state of each analysis that Home or an open tab leads to."""
    store = tabs[0].store
    states = [
        checkout.history.state
        for analysis_session in tabs
        for checkout in analysis_session._checkouts.values()
        if checkout.has_unsaved_steps
    ]
    keys = {entry.key for entry in store.list_analyses()}
    for key in keys | {
        step.state.key for analysis_session in tabs for step in analysis_session.history.steps
    }:
        try:
            checkout = checkouts.check_out(store, key)
        except InputError:
            continue
        if checkout:
            states.append(checkout.history.state)
    return states


def list_markers(state):
    return {*state.groups, *(upload.name for upload in state.uploads)}


def perform_random_action(tabs, index, marker, bookmarks, rng):
    """Return the marker of the group or file that the action added, if any."""
    analysis_session = tabs[index]
    match rng.integers(10):
        case 0 | 1 | 2 if analysis_session.state.source_kind == FILES:
            add_group(
                analysis_session, marker, [f"{marker} {row}" for row in range(rng.choice([1, 300]))]
            )
            return marker
        case 3 if analysis_session.state.source_kind == FILES:
            analysis_session.apply_action(
                marker, add_files, [InputFile(marker, marker.encode() * 9)], "new_files"
            )
            return marker
        case 4:
            analysis_session.undo()
        case 5:
            analysis_session.redo()
        case 6:
            switch_source(analysis_session, "simulation")
        case 7:
            tabs.append(analysis_session)  # the server retains a closed session for a while
            tabs[index] = open_session(analysis_session.build_query())
        case 8:
            analysis_session.follow_link(bookmarks[rng.integers(len(bookmarks))])
        case _:
            switch_source(analysis_session, FILES)
    return None


@pytest.mark.parametrize("seed", range(int(os.environ.get("GRABMDM_FUZZ_SEEDS", 12))))
def test_random_actions_with_disk_faults_cause_no_silent_data_loss(seed, analysis_session):
    rng = np.random.default_rng(seed)
    tabs = [analysis_session, open_session(analysis_session.build_query())]
    bookmarks = [analysis_session.build_query()]
    expected = set()
    has_truncation = False
    for step_index in range(60):
        index = rng.integers(2)
        with inject_io_errors(rng, rng.choice([0, 0, 0.3])):
            marker = perform_random_action(tabs, index, f"m{step_index}", bookmarks, rng)
        analysis_session = tabs[index]
        bookmarks.append(analysis_session.build_query())
        if marker:
            assert marker in list_markers(analysis_session.state)
            expected.add(marker)
        if analysis_session.undo_message:
            verb, action = analysis_session.undo_message.removesuffix(".").split(": ")
            if verb == "Undone":
                expected.discard(action)
            analysis_session.undo_message = None
        notices = " ".join(notice.text for notice in analysis_session.notices)
        assert "deleted in another tab" not in notices
        if seed % 2 and rng.random() < 0.1:
            paths = sorted(
                analysis_session.store.directory.glob("*/*"), key=lambda path: path.stat().st_size
            )
            truncate_file(paths[rng.integers(len(paths))])
            has_truncation = True
        states = list_current_states(tabs)
        lost = expected.difference(*map(list_markers, states))
        assert not lost or (has_truncation and is_damage_reported(analysis_session.store))
        expected -= lost
        for upload in (upload for state in states for upload in state.new_files):
            try:
                assert upload.read_file().content == upload.name.encode() * 9
            except InputError as error:
                assert has_truncation and upload.name in str(error)


def is_damage_reported(store):
    try:
        stored = [store.load_analysis(entry.key) for entry in store.list_analyses()]
    except InputError:
        return True
    return any(analysis and analysis.damage_note for analysis in stored)
