"""Replacing a set of files in a directory as one transaction.

A transaction holds the directory's lock and works in a staging directory, in four steps:

1. Write each new file to the staging directory.
2. Move each old file there, as a backup.
3. Write a journal with the names of the new files.
4. Move the new files to the output directory. The last move commits the transaction.

The staging directory's content shows which step was reached, so `_finalize_transaction` serves the
process that started the transaction and, if that process was killed, the next one.
"""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from grabmdm_core import InputError

LOCK_NAME = ".grabmdm-lock"
_STAGING_PREFIX = ".unfinished-"
_STAGING_SUFFIX_LENGTH = 8
_NEW_PREFIX, _BACKUP_PREFIX = "new ", "old "
_JOURNAL_NAME = "journal"


def write_files_atomically(output_directory: Path, files: Mapping[str, bytes | None]) -> None:
    """Write all of `files` or none, after rolling back any transaction of a killed process.

    Concurrent calls on one directory run one after another.

    Parameters
    ----------
    output_directory : Path
        Created if it is missing. Files that `files` does not name are left unchanged.
    files : mapping of str to bytes or None
        The content by file name. None deletes the file.

    Raises
    ------
    InputError
        If a name in `files` is a directory, or if writing fails.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    for name in files:
        if (output_directory / name).is_dir():
            raise InputError(
                f"{output_directory / name} is a directory. Choose another output directory."
            )
    try:
        # The mode lets every account that can write the directory take its lock.
        with FileLock(output_directory / LOCK_NAME, mode=0o666), _defer_signals():
            for path in list(output_directory.glob(_STAGING_PREFIX + "?" * _STAGING_SUFFIX_LENGTH)):
                if path.is_dir() and not path.is_symlink():
                    _finalize_transaction(output_directory, path)
            # Not mkdtemp: on Windows, files inherit its owner-only ACL and keep it when moved.
            suffix = secrets.token_hex(_STAGING_SUFFIX_LENGTH // 2)
            staging_directory = output_directory / f"{_STAGING_PREFIX}{suffix}"
            staging_directory.mkdir()
            try:
                _run_transaction(output_directory, staging_directory, files)
            finally:
                _finalize_transaction(output_directory, staging_directory)
    except OSError as error:
        raise InputError(
            f"The results could not be written to {output_directory}: {error.strerror or error}. "
            "Earlier results are preserved."
        ) from None


def _run_transaction(
    output_directory: Path, staging_directory: Path, files: Mapping[str, bytes | None]
) -> None:
    new_files = {name: content for name, content in files.items() if content is not None}
    for name, content in new_files.items():
        _write_durably(staging_directory / f"{_NEW_PREFIX}{name}", content)
    for name in files:
        if os.path.lexists(output_directory / name):
            (output_directory / name).rename(staging_directory / f"{_BACKUP_PREFIX}{name}")
    _write_durably(staging_directory / _JOURNAL_NAME, "\n".join(new_files).encode())
    for name in new_files:
        (staging_directory / f"{_NEW_PREFIX}{name}").rename(output_directory / name)


def _finalize_transaction(output_directory: Path, staging_directory: Path) -> None:
    """Roll the transaction back unless it is committed, then delete `staging_directory`.

    If this function is interrupted, calling it again gives the same result.
    """
    journal_path = staging_directory / _JOURNAL_NAME
    has_journal = os.path.lexists(journal_path)
    backup_paths = list(staging_directory.glob(f"{_BACKUP_PREFIX}*"))
    is_committed = has_journal and not any(staging_directory.glob(f"{_NEW_PREFIX}*"))
    if is_committed:
        # Backups go before the journal, without which they would be restored. A failure here must
        # not fail a committed transaction; the next call tries again.
        with suppress(OSError):
            for backup_path in backup_paths:
                backup_path.unlink()
            shutil.rmtree(staging_directory)
        return
    if has_journal:
        new_names = journal_path.read_text("utf-8").splitlines()
        for path in list(output_directory.iterdir()):
            staged_path = staging_directory / f"{_NEW_PREFIX}{path.name}"
            if path.name in new_names and not staged_path.exists():
                path.rename(staged_path)
        journal_path.unlink()
    for backup_path in backup_paths:
        original_path = output_directory / backup_path.name.removeprefix(_BACKUP_PREFIX)
        if not os.path.lexists(original_path):
            backup_path.rename(original_path)
    shutil.rmtree(staging_directory, ignore_errors=True)


def _write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _defer_signals() -> Iterator[None]:
    """Defer SIGINT, SIGTERM and SIGHUP until the block exits."""
    received_signals: list[int] = []
    # Only the main thread receives signals and may set their handlers.
    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_names = {"SIGINT", "SIGTERM", "SIGHUP"} if is_main_thread else set()
    previous_handlers = {
        deferred_signal: signal.signal(
            deferred_signal, lambda number, _: received_signals.append(number)
        )
        for deferred_signal in signal.Signals
        if deferred_signal.name in signal_names
    }
    try:
        yield
    finally:
        for deferred_signal, handler in previous_handlers.items():
            signal.signal(deferred_signal, handler)
        for number in received_signals:
            signal.raise_signal(number)
