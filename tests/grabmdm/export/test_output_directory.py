"""An output directory holds the old results or the new, after errors, signals and kills."""

import itertools
import os
import shutil
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from grabmdm.export.output_directory import LOCK_NAME, write_files_atomically
from grabmdm_core import InputError

OLD_FILES = {"a": b"old", "b": b"old", "notes": b"unrelated"}
UPDATE = {"a": b"new", "b": None, "c": b"new"}
NEW_FILES = {"a": b"new", "c": b"new", "notes": b"unrelated"}


def read_files(directory):
    """Raises if a staging directory remains."""
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.name != LOCK_NAME}


def intercept_calls(monkeypatch, targets, callback):
    """Run `callback` before each call of the functions in `targets`, given as (owner, name)."""

    def wrap_function(function):
        def call_function(*arguments, **options):
            callback()
            return function(*arguments, **options)

        return call_function

    for owner, name in targets:
        monkeypatch.setattr(owner, name, wrap_function(getattr(owner, name)))


@pytest.mark.parametrize("failure", ["error", "SIGINT"])
@pytest.mark.parametrize("call_index", range(7))
def test_a_failure_leaves_the_old_results_or_the_new(tmp_path, monkeypatch, failure, call_index):
    write_files_atomically(tmp_path, OLD_FILES)
    call_counter = itertools.count()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

    def inject_failure():
        if next(call_counter) == call_index:
            if failure == "error":
                raise OSError(28, "No space left on device")
            signal.raise_signal(signal.SIGINT)

    intercept_calls(monkeypatch, [(os, "fsync"), (Path, "rename")], inject_failure)
    with pytest.raises(InputError if failure == "error" else KeyboardInterrupt):
        write_files_atomically(tmp_path, UPDATE)
    assert read_files(tmp_path) == (OLD_FILES if failure == "error" else NEW_FILES)


def record_snapshots(output_directory, files, snapshot_directory):
    """Write `files`, and return a copy of each state in which a kill could leave the directory."""
    snapshots = []

    def take_snapshot():
        snapshots.append(
            shutil.copytree(output_directory, snapshot_directory / str(len(snapshots)))
        )

    with pytest.MonkeyPatch.context() as monkeypatch:
        targets = [(os, "fsync"), (Path, "rename"), (Path, "unlink"), (shutil, "rmtree")]
        intercept_calls(monkeypatch, targets, take_snapshot)
        write_files_atomically(output_directory, files)
    return snapshots


def test_the_next_run_recovers_from_a_kill_at_any_step(tmp_path):
    write_files_atomically(tmp_path / "output", OLD_FILES)
    outcomes = []
    for snapshot in record_snapshots(tmp_path / "output", UPDATE, tmp_path / "first"):
        recovery_snapshots = record_snapshots(snapshot, {}, tmp_path / "second" / snapshot.name)
        outcomes.append(read_files(snapshot))
        for recovery_snapshot in recovery_snapshots:  # the recovering run is killed too
            write_files_atomically(recovery_snapshot, {})
            assert read_files(recovery_snapshot) == outcomes[-1]
    assert [files for files, _ in itertools.groupby(outcomes)] == [OLD_FILES, NEW_FILES]


def test_concurrent_runs_all_succeed_and_do_not_mix(tmp_path):
    updates = [dict.fromkeys("abcdef", str(index).encode()) for index in range(8)]
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(write_files_atomically, itertools.repeat(tmp_path), updates))
    assert read_files(tmp_path) in updates


def test_files_are_staged_with_default_permissions(tmp_path, monkeypatch):
    """On Windows, a file keeps the access rights that it inherits from the staging directory."""
    (tmp_path / "reference").mkdir()
    modes = set()

    def record_modes():
        modes.update(stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob(".unfinished-*"))

    intercept_calls(monkeypatch, [(os, "fsync")], record_modes)
    write_files_atomically(tmp_path, UPDATE)
    assert modes == {stat.S_IMODE((tmp_path / "reference").stat().st_mode)}
