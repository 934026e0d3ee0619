"""Autosave: what is stored, access control, quotas, expiry and recovery from failures."""

import os
import stat
import time
from pathlib import Path

import pytest

from grabmdm.persistence import project, storage_config
from grabmdm.state import sample_actions, undo_history
from grabmdm.state.analysis_state import FILES, AnalysisState
from grabmdm.state.file_actions import add_files, remove_file
from grabmdm_core import InputError
from grabmdm_core.io.formats.source import InputFile
from tests.grabmdm.helpers import add_group, analyse_state, open_session, truncate_file


def test_exclusions_trigger_a_save_but_settings_do_not(data_directory):
    analysis_session = open_session()
    analysis_session.apply_action("set", lambda state: state.with_settings(c=0.2))
    assert not list(data_directory.iterdir()) and "work" not in analysis_session.build_query()
    analysis_session.apply_action("exclude", sample_actions.exclude_samples, ["s1", "s2"])
    (entry,) = analysis_session.store.list_analyses()
    assert entry.title == analysis_session.state.title
    assert entry.details == ["2 exclusions", "changed: Scale factor (c)"]
    reloaded = open_session(analysis_session.build_query())
    reloaded.undo()
    reloaded.undo()
    assert reloaded.state == AnalysisState.create_initial()


@pytest.mark.skipif(
    os.name == "nt", reason="Windows restricts access to user directories by default."
)
def test_only_the_user_can_read_what_is_saved(analysis_session, data_directory):
    paths = list(data_directory.rglob("*"))
    assert len(paths) > 5 and not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths)


def test_removed_files_are_released_from_memory_and_restored_by_undo(analysis_session):
    expected_axes = analyse_state(analysis_session.state).axes
    for upload in analysis_session.state.files:
        analysis_session.apply_action("remove", remove_file, upload)
    uploads = [upload for step in analysis_session.history.steps for upload in step.state.uploads]
    assert uploads and all(isinstance(upload.source, Path) for upload in uploads)
    reloaded = open_session(analysis_session.build_query())
    for _ in range(3):
        reloaded.undo()
    assert (analyse_state(reloaded.state).axes == expected_axes).all()


def test_an_upload_is_deleted_with_the_last_step_that_references_it(analysis_session, monkeypatch):
    monkeypatch.setattr(undo_history, "MAX_STEPS", 3)
    removed_upload = analysis_session.state.files[-1]
    analysis_session.apply_action("remove", remove_file, removed_upload)
    for sample_id in "abc":
        analysis_session.apply_action("select", sample_actions.select_samples, [sample_id])
    assert not removed_upload.source.exists() and analysis_session.state.files[0].source.exists()


@pytest.mark.parametrize("failing_write", [0, 1, 2])
def test_a_failed_save_leaves_the_previous_revision_intact(
    analysis_session, monkeypatch, failing_write
):
    previous_state, write_indices = analysis_session.state, iter(range(9))

    def fail_fsync(_):
        if next(write_indices) == failing_write:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_fsync)
        analysis_session.apply_action("add", add_files, [InputFile("more.csv", b"id,x\nP001,1\n")])
    assert "No space left" in analysis_session.save_error and len(analysis_session.state.files) == 4
    assert analysis_session.store.load_analysis(previous_state.key).history.state == previous_state
    analysis_session.apply_action("select", sample_actions.select_samples, ["P001"])
    assert (
        not analysis_session.save_error
        and open_session(analysis_session.build_query()).state == analysis_session.state
    )


def test_exceeding_the_quota_deletes_nothing_and_keeps_the_state(
    analysis_session, files, monkeypatch
):
    monkeypatch.setenv("GRABMDM_SAVED_MB", "0.016")
    other_session = open_session({"data": "files"})
    other_session.apply_action("upload", add_files, files)
    assert (
        "limit of 16 kB" in other_session.save_error
        and len(analyse_state(other_session.state).data) == 60
    )
    assert [entry.key for entry in other_session.store.list_analyses()] == [
        analysis_session.state.key
    ]
    other_session.open_saved(
        analysis_session.state.key
    )  # opening another analysis retains the unsaved one
    other_session.delete_analysis(analysis_session.state.key)
    assert not other_session.save_error
    assert open_session(other_session.build_query()).state.files == other_session.state.files != ()


def test_saving_resumes_when_an_oversized_file_is_removed(analysis_session, monkeypatch):
    monkeypatch.setenv("GRABMDM_SAVED_MB", "0.03")
    limited_session, large_file = (
        open_session(analysis_session.build_query()),
        InputFile("large.csv", bytes(40_000)),
    )
    limited_session.apply_action("add", add_files, [large_file])
    assert "limit" in limited_session.save_error
    limited_session.apply_action("remove", remove_file, limited_session.state.files[-1])
    assert not limited_session.save_error
    assert (
        analysis_session.store.load_analysis(analysis_session.state.key).history.state
        == limited_session.state
    )
    limited_session.undo()
    assert limited_session.state.files[-1].read_file() == large_file


def test_saving_can_be_switched_off(files, data_directory, monkeypatch):
    monkeypatch.setenv("GRABMDM_SAVED_MB", "0")
    analysis_session = open_session({"data": "files"})
    analysis_session.apply_action("upload", add_files, files)
    analysis_session.apply_action("remove", remove_file, analysis_session.state.files[0])
    analysis_session.undo()
    assert len(analyse_state(analysis_session.state).data) == 60 and not list(
        data_directory.iterdir()
    )


def test_two_tabs_share_one_history_and_one_deletion(analysis_session, data_directory):
    other_session = open_session(analysis_session.build_query())
    other_session.apply_action("exclude", sample_actions.exclude_samples, ["P001"])
    analysis_session.apply_action("exclude", sample_actions.exclude_samples, ["P002"])
    assert (
        analysis_session.state.excluded == ("P001", "P002")
        and "another tab" in analysis_session.notices[0].text
    )
    other_session.delete_analysis(other_session.state.key)
    analysis_session.sync_with_store()
    assert not any(
        step.state.files for step in analysis_session.history.steps + other_session.history.steps
    )
    assert [path.name for path in data_directory.glob("*/*")] == ["lock"]


def test_a_project_opens_as_a_separate_analysis(analysis_session):
    previous_state = analysis_session.state
    analysis_session.open_file(
        InputFile("other.grabmdm", project.encode_project(AnalysisState.create_initial("rings")))
    )
    assert (
        analysis_session.state.data == "rings"
        and analysis_session.store.load_analysis(previous_state.key).history.state == previous_state
    )
    analysis_session.undo()
    assert analysis_session.state == previous_state


def test_a_wholly_damaged_analysis_gets_a_message_and_can_be_deleted(analysis_session):
    query, directory = (
        analysis_session.build_query(),
        analysis_session.store.directory / analysis_session.state.key,
    )
    for path in directory.glob("*.json"):
        truncate_file(path)
    assert "cannot be opened" in open_session(query).notices[0].text
    (entry,) = analysis_session.store.list_analyses()
    open_session().delete_analysis(entry.key)
    assert not directory.exists()


def test_an_open_tab_saves_a_wholly_damaged_analysis_again(analysis_session):
    expected = analysis_session.state
    for path in (analysis_session.store.directory / analysis_session.state.key).glob(
        "history*.json"
    ):
        truncate_file(path)
    analysis_session.sync_with_store()
    reloaded = open_session(analysis_session.build_query())
    assert reloaded.state == expected and len(analyse_state(reloaded.state).data) == 60


def test_damage_to_one_file_loses_only_its_step(analysis_session):
    add_group(analysis_session, "first", ["P001"])
    add_group(analysis_session, "second", ["P002"])
    query, directory = (
        analysis_session.build_query(),
        analysis_session.store.directory / analysis_session.state.key,
    )
    *earlier_steps, last_step = analysis_session.history.past[1:]
    for path in directory.glob("*.json"):
        content = path.read_bytes()
        truncate_file(path)
        loaded = analysis_session.store.load_analysis(analysis_session.state.key)
        if path.name == last_step.name:
            assert loaded.history.state == earlier_steps[-1].state
            assert "including the latest (“second”)" in loaded.damage_note
        else:
            assert loaded.history.state == analysis_session.state
            assert (loaded.damage_note is None) == path.name.startswith("history")
        path.write_bytes(content)
    (directory / earlier_steps[0].name).unlink()
    assert "current state is intact" in open_session(query).notices[0].text


def test_an_open_tab_rewrites_a_truncated_step(analysis_session):
    truncate_file(
        analysis_session.store.directory
        / analysis_session.state.key
        / analysis_session.history.past[-1].name
    )
    add_group(analysis_session, "first", ["P001"])
    assert not open_session(analysis_session.build_query()).notices


def test_a_truncated_upload_is_named_and_repaired_by_uploading_it_again(analysis_session, files):
    truncate_file(analysis_session.state.files[0].source)
    reloaded = open_session(analysis_session.build_query())
    with pytest.raises(InputError, match=r"saved copy of rna\.csv is damaged"):
        analyse_state(reloaded.state)
    reloaded.apply_action("upload", add_files, files[:1])
    assert (
        analyse_state(open_session(analysis_session.build_query()).state)
        .data.presence.to_numpy()
        .sum()
        == 120
    )


def test_a_read_only_store_opens(analysis_session, monkeypatch):
    def refuse_write(*arguments, **keywords):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(os, "open", refuse_write)
    monkeypatch.setattr(os, "utime", refuse_write)
    reloaded = open_session(analysis_session.build_query())
    assert reloaded.state == analysis_session.state and "Permission denied" in reloaded.save_error


def test_an_unreadable_index_is_not_treated_as_a_deletion(analysis_session, monkeypatch):
    def refuse_read(path):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", refuse_read)
        add_group(analysis_session, "first", ["P001"])
        assert not analysis_session.notices and "Permission denied" in analysis_session.save_error
        assert "cannot be read" in open_session(analysis_session.build_query()).notices[0].text
    key = analysis_session.state.key
    add_group(analysis_session, "second", ["P002"])
    assert list(analysis_session.store.load_analysis(key).history.state.groups) == [
        "first",
        "second",
    ]


def test_steps_share_long_lists_of_ids_and_the_limit_holds(files, data_directory, monkeypatch):
    def measure_store():
        return sum(path.stat().st_size for path in data_directory.rglob("*") if path.is_file())

    monkeypatch.setenv("GRABMDM_SAVED_MB", "0.2")
    analysis_session = open_session({"data": "files"})
    analysis_session.apply_action("upload", add_files, files)
    ids = [f"AAACCTGAGCGT{index:06}-1" for index in range(20_000)]
    add_group(analysis_session, "T cells", ids)
    size = measure_store()
    for count in range(20):
        analysis_session.apply_action(
            "set", lambda state, count=count: state.with_settings(neighbours=5 + count)
        )
    assert not analysis_session.save_error and measure_store() - size < 20 * 2000
    assert (
        analysis_session.store.load_analysis(analysis_session.state.key).history.state
        == analysis_session.state
    )
    for start in range(1, 6):
        add_group(analysis_session, f"from {start}", ids[start:])
    assert "limit of 200 kB" in analysis_session.save_error and measure_store() <= 200_000


@pytest.mark.parametrize("value", ["10GB", "-1", "nan", "inf"])
def test_an_invalid_limit_names_its_variable(value, monkeypatch):
    monkeypatch.setenv("GRABMDM_SAVED_MB", value)
    with pytest.raises(InputError, match=f"GRABMDM_SAVED_MB .* got '{value}'"):
        storage_config.open_owner_store()


def test_visitor_analyses_are_isolated_and_expire(analysis_session, files):
    visitor_session = open_session({"data": "files"}, storage_config.open_visitor_store("a"))
    visitor_session.apply_action("upload", add_files, files)
    assert (
        open_session(visitor_session.build_query(), storage_config.open_visitor_store("a")).state
        == visitor_session.state
    )
    for key in (
        visitor_session.state.key,
        analysis_session.state.key,
        f"../{visitor_session.store.directory.name}/{visitor_session.state.key}",
    ):
        other_visitor_session = open_session(
            {"data": "files", "work": key}, storage_config.open_visitor_store("b")
        )
        assert (
            not other_visitor_session.state.files
            and "only their owner" in other_visitor_session.notices[0].text
        )
    for days, remaining_count in ((6.9, 1), (7.1, 0)):
        for session in (visitor_session, analysis_session):
            os.utime(
                session.store.directory / session.state.key, (time.time() - days * 86_400,) * 2
            )
        storage_config.expire_visitor_analyses()
        assert (
            len(visitor_session.store.list_analyses()),
            len(analysis_session.store.list_analyses()),
        ) == (remaining_count, 1)


def test_analyses_of_the_same_files_have_distinct_titles_and_can_be_renamed(
    analysis_session, files
):
    def get_titles():
        return {entry.key: entry.title for entry in analysis_session.store.list_analyses()}

    first = analysis_session.state
    analysis_session.apply_action("begin", lambda _: add_files(AnalysisState(FILES), files))
    second_key = analysis_session.state.key
    assert get_titles() == {first.key: first.title, second_key: f"{first.title} (2)"}
    analysis_session.rename_analysis(first.key, " pilot  study ")
    analysis_session.rename_analysis(second_key, "replicate")
    assert get_titles() == {first.key: "pilot study", second_key: "replicate"}
    analysis_session.undo()
    assert get_titles()[second_key] == first.title
    open_session().rename_analysis(first.key, "final")  # a tab that has not opened it
    analysis_session.open_saved(first.key)
    assert analysis_session.state.title == "final"
