"""One user's analyses on disk, each with its history.

An analysis is a directory with an immutable file for each upload, step and blob. Its index,
`history.json`, lists the steps and is replaced last, so a save is atomic. The digest of the index
is the analysis's revision, and a save is refused unless it names the current one.
"""

import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock

from grabmdm.persistence.private_files import write_private_file
from grabmdm.persistence.step_files import StepReader, encode_step
from grabmdm.state.analysis_state import FILE_LISTS, KEY_PATTERN, AnalysisState
from grabmdm.state.setting_actions import list_reset_labels
from grabmdm.state.undo_history import HistoryStep, UndoHistory
from grabmdm_core import InputError
from grabmdm_core.cache import compute_digest
from grabmdm_core.errors import format_count, format_list

_INDEX_NAME, _INDEX_BACKUP_NAME = "history.json", "history.backup.json"
_KEY_PATTERN = re.compile(KEY_PATTERN)
_DAMAGED_REVISION = "damaged"
_LOCK_TIMEOUT_SECONDS = 120


class _Index(msgspec.Struct):
    title: str
    details: list[str]
    past: list[tuple[str, str]]  # an action, and the name of the step that it led to
    future: list[tuple[str, str]]
    step_files: dict[str, dict[str, int]] = {}  # for each step, the sizes of its files by name
    created_time: float = 0.0


@dataclass(frozen=True)
class AnalysisSummary:
    """An entry in the list of saved analyses.

    Attributes
    ----------
    key : str
    title : str
    details : list[str]
        Formatted counts of the groups, exclusions and new files.
    modified_time : float
        The time of last use, in seconds since the Unix epoch.
    size : int
        In bytes.
    """

    key: str
    title: str
    details: list[str]
    modified_time: float
    size: int


@dataclass(frozen=True)
class StoredAnalysis:
    """The history of an analysis at one stored revision.

    Attributes
    ----------
    history : UndoHistory
    revision : str
        The digest of the index.
    damage_note : str or None
        Which steps could not be read.
    """

    history: UndoHistory
    revision: str
    damage_note: str | None = None


class QuotaExceededError(OSError):
    """The save would exceed the storage limit."""


class ConflictError(Exception):
    """The analysis has changed since the revision that the save builds on."""


def format_bytes(size: float) -> str:
    """Format a size in kB, MB or GB, to 3 significant digits.

    Parameters
    ----------
    size : float
        In bytes.

    Returns
    -------
    str
    """
    if size >= 1e9:
        return f"{size / 1e9:.3g} GB"
    if size >= 1e6:
        return f"{size / 1e6:.3g} MB"
    return f"{size / 1e3:.3g} kB"


@dataclass(frozen=True)
class AnalysisStore:
    """The saved analyses of one user.

    Attributes
    ----------
    directory : Path
        It has one subdirectory per analysis key.
    limit : int
        The quota of this store, in bytes.
    shared_limit : int or None
        The joint quota of `directory` and its sibling directories, in bytes.
    """

    directory: Path
    limit: int
    shared_limit: int | None = None

    def read_revision(self, key: str) -> str | None:
        """Return the current revision of an analysis, or None if it is absent.

        Parameters
        ----------
        key : str

        Returns
        -------
        str or None

        Raises
        ------
        OSError
            If the index exists but cannot be read.
        """
        return self._read_index(key)[1]

    def save_history(self, history: UndoHistory, base_revision: str | None) -> StoredAnalysis:
        """Save the history of one analysis, and return it with its uploads on disk.

        Parameters
        ----------
        history : UndoHistory
            Steps that all have the same key.
        base_revision : str or None
            The revision that `history` builds on, or None for a new analysis.

        Returns
        -------
        StoredAnalysis

        Raises
        ------
        ConflictError
            If `base_revision` is not the current revision.
        OSError
            If the quota is exceeded or a write fails. The current revision stays intact.
        """
        state = history.state
        directory = self._get_directory(state.key)
        with self._acquire_lock():
            previous_index, revision = self._read_index(state.key)
            if revision != base_revision:
                raise ConflictError(state.key)
            sizes = _read_file_sizes(directory)
            step_files, contents = _encode_new_steps(history, previous_index, sizes)
            uploads = _read_new_uploads(history, directory)
            past, future = (
                [(step.action, step.name) for step in steps]
                for steps in (history.past, history.future)
            )
            index = msgspec.json.encode(
                _Index(
                    title=state.title,
                    details=_describe_contents(state),
                    past=past,
                    future=future,
                    step_files=step_files,
                    created_time=previous_index.created_time if previous_index else time.time(),
                )
            )
            referenced_names = {_INDEX_NAME, _INDEX_BACKUP_NAME}.union(
                *step_files.values(),
                (upload.fingerprint for step in history.steps for upload in step.state.uploads),
            )
            new_sizes = sizes | dict.fromkeys((_INDEX_NAME, _INDEX_BACKUP_NAME), len(index))
            new_sizes |= {name: len(content) for name, content in (uploads | contents).items()}
            added_bytes = sum(new_sizes.get(name, 0) for name in referenced_names) - sum(
                sizes.values()
            )
            # Uploads that only Undo or Redo can reach stay in memory if they do not fit.
            unsaved_fingerprints: set[str] = set()
            try:
                self._check_quota(added_bytes)
            except QuotaExceededError:
                unsaved_fingerprints = (
                    uploads.keys() - sizes.keys() - {upload.fingerprint for upload in state.uploads}
                )
                self._check_quota(
                    added_bytes - sum(len(uploads.pop(name)) for name in unsaved_fingerprints)
                )
            directory.mkdir(0o700, exist_ok=True)
            for name, content in (uploads | contents | {_INDEX_NAME: index}).items():
                write_private_file(directory / name, content)
            with suppress(OSError):  # the save is complete, and the next one repeats these steps
                (directory / _INDEX_BACKUP_NAME).unlink(missing_ok=True)
                write_private_file(directory / _INDEX_BACKUP_NAME, index)
                for name in sizes.keys() - referenced_names:
                    (directory / name).unlink(missing_ok=True)
        stored = history.map_steps(
            lambda step: _link_saved_uploads(step, directory, unsaved_fingerprints)
        )
        return StoredAnalysis(stored, compute_digest(index))

    def load_analysis(self, key: str) -> StoredAnalysis | None:
        """Return the intact steps of an analysis, or None if it is absent.

        Parameters
        ----------
        key : str

        Returns
        -------
        StoredAnalysis or None

        Raises
        ------
        InputError
            If no step is intact, or a later release saved it.
        OSError
            If a file exists but cannot be read, which may be temporary.
        """
        if self.read_revision(key) is None:
            return None
        reader = StepReader(self._get_directory(key))
        with ExitStack() as stack:
            with suppress(OSError):  # a read-only store cannot be locked
                stack.enter_context(self._acquire_lock())
                os.utime(reader.directory)  # opening it counts as use
            index, revision = self._read_index(key)
            if revision is None:
                return None
            entries = [*index.past, *index.future] if index else []
            steps = [reader.read_step(action, name) for action, name in entries]
        if not (index and any(steps)):
            raise InputError("The analysis cannot be opened. Its saved files are damaged.")
        intact = tuple(filter(None, steps))
        past_count = max(1, sum(map(bool, steps[: len(index.past)])))
        history = UndoHistory(intact[:past_count], intact[past_count:])
        return StoredAnalysis(history, revision, _describe_damage(index, steps))

    def list_analyses(self) -> list[AnalysisSummary]:
        """List the analyses, latest first. Damaged ones are included so they can be deleted.

        Equal titles are numbered in order of creation.
        """
        entries = []
        for directory in _list_analysis_directories(self.directory):
            index = None
            with suppress(OSError):
                index = self._read_index(directory.name)[0]
            index = index or _Index(
                title="An analysis that cannot be read", details=[], past=[], future=[]
            )
            with suppress(OSError):
                modified_time, size = directory.stat().st_mtime, _measure_analysis(directory)
                summary = AnalysisSummary(
                    key=directory.name,
                    title=index.title,
                    details=index.details,
                    modified_time=modified_time,
                    size=size,
                )
                entries.append((index.created_time, summary))
        summaries: list[AnalysisSummary] = []
        title_counts: Counter[str] = Counter()
        for _, summary in sorted(entries, key=lambda entry: (entry[0], entry[1].key)):
            title_counts[summary.title] += 1
            if (number := title_counts[summary.title]) > 1:
                summary = replace(summary, title=f"{summary.title} ({number})")
            summaries.append(summary)
        return sorted(summaries, key=lambda summary: -summary.modified_time)

    def read_title(self, key: str) -> str | None:
        """Return the title of an analysis, or None if it is absent or unreadable.

        Parameters
        ----------
        key : str

        Returns
        -------
        str or None
        """
        with suppress(OSError):
            if index := self._read_index(key)[0]:
                return index.title
        return None

    def delete_analysis(self, key: str) -> None:
        """Delete the directory of an analysis, if it exists.

        Parameters
        ----------
        key : str

        Raises
        ------
        InputError
            If the deletion fails.
        """
        try:
            with self._acquire_lock(), suppress(FileNotFoundError):
                shutil.rmtree(self._get_directory(key))
        except OSError as error:
            raise InputError(f"The analysis could not be deleted: {error.strerror}.") from None

    def expire_analyses(self, max_age_seconds: float) -> None:
        """Delete the analyses that have not been used for `max_age_seconds`.

        Parameters
        ----------
        max_age_seconds : float
        """
        for directory in _list_analysis_directories(self.directory):
            with suppress(OSError, InputError):
                if directory.stat().st_mtime < time.time() - max_age_seconds:
                    self.delete_analysis(directory.name)

    def _get_directory(self, key: str) -> Path:
        if not _KEY_PATTERN.fullmatch(key):  # it may come from a link
            raise FileNotFoundError(key)
        return self.directory / key

    def _read_index(self, key: str) -> tuple[_Index | None, str | None]:
        """Return the first intact copy of the index, and the revision."""
        revision = None
        for name in (_INDEX_NAME, _INDEX_BACKUP_NAME):
            try:
                content = (self._get_directory(key) / name).read_bytes()
                return msgspec.json.decode(content, type=_Index), compute_digest(content)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except (msgspec.MsgspecError, UnicodeError):
                revision = _DAMAGED_REVISION
        return None, revision

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        """Serialise access across tabs and server processes."""
        for directory in (self.directory.parent, self.directory):
            directory.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(self.directory / "lock", _LOCK_TIMEOUT_SECONDS, mode=0o600):
            yield

    def _check_quota(self, added_bytes: int) -> None:
        if added_bytes <= 0:
            return
        if _measure_stores([self.directory]) + added_bytes > self.limit:
            raise QuotaExceededError(
                f"Your saved analyses would exceed the limit of {format_bytes(self.limit)}. Delete "
                "some on the Home page, or remove a large file"
            )
        if self.shared_limit and (
            _measure_stores(list(self.directory.parent.iterdir())) + added_bytes > self.shared_limit
        ):
            raise QuotaExceededError("This server's storage for visitors' analyses is full")


def _list_analysis_directories(store_directory: Path) -> list[Path]:
    return [path for path in store_directory.glob("*") if _KEY_PATTERN.fullmatch(path.name)]


def _read_file_sizes(directory: Path) -> dict[str, int]:
    try:
        with os.scandir(directory) as entries:
            return {entry.name: entry.stat().st_size for entry in entries}
    except FileNotFoundError:
        return {}


@lru_cache(maxsize=10_000)
def _sum_file_sizes(directory: Path, modified_time_ns: int) -> int:
    """Files are only created, renamed and removed, which changes `modified_time_ns`."""
    return sum(_read_file_sizes(directory).values())


def _measure_analysis(directory: Path) -> int:
    return _sum_file_sizes(directory, directory.stat().st_mtime_ns)


def _measure_stores(store_directories: list[Path]) -> int:
    total = 0
    for store_directory in store_directories:
        for directory in _list_analysis_directories(store_directory):
            with suppress(FileNotFoundError):  # another session has just deleted it
                total += _measure_analysis(directory)
    return total


def _encode_new_steps(
    history: UndoHistory, index: _Index | None, sizes: dict[str, int]
) -> tuple[dict[str, dict[str, int]], dict[str, bytes]]:
    """Return each step's file sizes, and the contents of the files that are absent or truncated."""
    step_files: dict[str, dict[str, int]] = {}
    contents: dict[str, bytes] = {}
    for step in history.steps:
        recorded = index.step_files.get(step.name) if index else None
        if not (recorded and recorded.items() <= sizes.items()):
            files = encode_step(step)
            recorded = {name: len(content) for name, content in files.items()}
            contents |= {name: files[name] for name in files if sizes.get(name) != recorded[name]}
        step_files[step.name] = recorded
    return step_files, contents


def _read_new_uploads(history: UndoHistory, directory: Path) -> dict[str, bytes]:
    """Return the contents of the uploads that are in memory or in another analysis's directory."""
    contents = {}
    for upload in (upload for step in history.steps for upload in step.state.uploads):
        if isinstance(upload.source, bytes):
            contents[upload.fingerprint] = upload.source
        elif upload.source.parent != directory and upload.fingerprint not in contents:
            with suppress(FileNotFoundError):  # `Upload.read_file` reports it
                contents[upload.fingerprint] = upload.source.read_bytes()
    return contents


def _link_saved_uploads(
    step: HistoryStep, directory: Path, unsaved_fingerprints: set[str]
) -> HistoryStep:
    """Return `step` with the `source` of each saved upload set to its path in `directory`."""
    file_lists: dict[str, Any] = {
        name: tuple(
            upload
            if upload.fingerprint in unsaved_fingerprints
            else replace(upload, source=directory / upload.fingerprint)
            for upload in getattr(step.state, name)
        )
        for name in FILE_LISTS
    }
    return replace(step, state=replace(step.state, **file_lists))


def _describe_damage(index: _Index, steps: list[HistoryStep | None]) -> str | None:
    actions = [action for (action, _), step in zip(index.past + index.future, steps) if not step]
    if not actions:
        return None
    note = f"{format_count(len(actions), 'saved step')} of this analysis could not be read"
    if steps[len(index.past) - 1]:
        return f"{note} (such as “{actions[0]}”). The current state is intact."
    return (
        f"{note}, including the latest (“{index.past[-1][0]}”). It opens at the nearest intact one."
    )


def _describe_contents(state: AnalysisState) -> list[str]:
    items_by_noun = {
        "group": state.groups,
        "exclusion": state.excluded,
        "masked measurement": state.masked_entries,
        "new file": state.new_files,
        "pinned run": state.pins,
    }
    details = [format_count(len(items), noun) for noun, items in items_by_noun.items() if items]
    if state.subset and state.name:  # the automatic title has this count
        details.insert(0, f"subset of {format_count(len(state.subset), 'sample')}")
    if state.batch_columns:
        details.append(f"adjusted for {format_list(state.batch_columns, 2)}")
    if changed_labels := list_reset_labels(state):
        details.append(f"changed: {format_list(changed_labels, 2)}")
    return details
