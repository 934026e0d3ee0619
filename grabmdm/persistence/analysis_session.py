"""The session of one browser tab: it applies actions, records them for undo, and autosaves."""

import secrets
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from grabmdm.persistence import checkouts, project
from grabmdm.persistence.checkouts import Checkout
from grabmdm.persistence.link import Link
from grabmdm.persistence.store import AnalysisStore, ConflictError
from grabmdm.state import subset_actions
from grabmdm.state.analysis_state import (
    FILE_LISTS,
    FILES,
    MAX_NAME_LENGTH,
    TRACKING_FIELDS,
    AnalysisState,
    RemovedFile,
)
from grabmdm.state.file_actions import adopt_as_replacement, drop_partial_replacements
from grabmdm.state.undo_history import HistoryStep, UndoHistory
from grabmdm.state.upload import Upload
from grabmdm_core import InputError
from grabmdm_core.cache import compute_digest
from grabmdm_core.errors import format_count, format_list
from grabmdm_core.io.formats.source import InputFile

Level = Literal["info", "warning", "error"]
_DEFAULT_DATA_BY_KIND = {"simulation": AnalysisState.data, "sample": "digits", FILES: FILES}


@dataclass(frozen=True)
class Notice:
    """A message that is shown above the page until the next action.

    Attributes
    ----------
    text : str
    level : {"info", "warning", "error"}
    offer : tuple of (str, callable) or None
        The label and callback of a button.
    """

    text: str
    level: Level = "info"
    offer: tuple[str, Callable[[], None]] | None = None


class AnalysisSession:
    """The undo history of one browser tab, synchronised with the store.

    Parameters
    ----------
    store : AnalysisStore or None
        Where analyses are saved. With None, they are only in memory.
    storage_error : str, optional
        Why `store` is None, unless saving is disabled by configuration.

    Attributes
    ----------
    history : UndoHistory
    notices : list of Notice
        The messages of the last action.
    undo_message : str or None
        The result of the last Undo or Redo, until it is shown.
    """

    def __init__(self, store: AnalysisStore | None, storage_error: str | None = None) -> None:
        self.store, self.storage_error = store, storage_error
        self.history = UndoHistory.from_state(AnalysisState.create_initial())
        self.notices: list[Notice] = []
        self.undo_message: str | None = None
        self._checkouts: dict[str, Checkout] = {}  # by analysis key
        self._keys_by_query: dict[str, str] = {}  # analysis keys, by `build_query` digest
        self._tab_keys: set[str] = set()  # the `display` keys that Undo and Redo preserve
        self._is_new = True
        # A link whose state is shown, but not saved before the user's first action on it
        self._previewed_link: Link | None = None
        self._lock = threading.RLock()  # a script run can overlap the one that it replaces

    @property
    def state(self) -> AnalysisState:
        """The current state."""
        return self.history.state

    @property
    def is_saved(self) -> bool:
        """Whether the current analysis has a checkout. Its last save may have failed."""
        return self.state.key in self._checkouts

    @property
    def save_error(self) -> str | None:
        """Why the current analysis could not be saved, or None."""
        if checkout := self._checkouts.get(self.state.key):
            return checkout.save_error
        return self.storage_error if self.storage_error and self._needs_saving() else None

    @property
    def link(self) -> Link:
        """The link to the current state."""
        link = Link.from_state(self.state, self.is_saved)
        return replace(link, key=self._previewed_key or link.key)

    @property
    def _previewed_key(self) -> str | None:
        return self._previewed_link.key if self._previewed_link else None

    def build_query(self) -> dict[str, str]:
        """Return the URL query, and record it so that Back returns to this analysis if unsaved."""
        query = self.link.to_query()
        if not self._previewed_key:
            self._keys_by_query[compute_digest(sorted(query.items()))] = self.state.key
        return query

    def apply_action(
        self, action: str, edit: Callable[..., AnalysisState], *arguments: Any
    ) -> None:
        """Apply an edit as one undo step, and save the result.

        Parameters
        ----------
        action : str
            A description that can follow "Undo".
        edit : callable
            `edit(state, *arguments)` returns the next state. An `InputError` becomes a notice.
        *arguments : Any
        """
        with self._run_transaction():
            state = edit(self.state, *arguments)
            self.history = drop_partial_replacements(self.history, state).push_state(action, state)

    def adopt_file(self, removed: RemovedFile, upload: Upload) -> None:
        """Make `upload` the replacement of a removed file of another name, as one undo step.

        Parameters
        ----------
        removed : RemovedFile
        upload : Upload
        """
        with self._run_transaction():
            state = adopt_as_replacement(self.state, removed, upload)
            history = drop_partial_replacements(self.history, state, upload)
            self.history = history.push_state(f"replace {removed.name} by {upload.name}", state)

    def amend_state(self, edit: Callable[..., AnalysisState], *arguments: Any) -> None:
        """Apply an edit without adding an undo step, such as one that the data implies.

        Parameters
        ----------
        edit : callable
            `edit(state, *arguments)` returns the amended state.
        *arguments : Any
        """
        with self._lock:
            self.sync_with_store()
            previous = self.history
            self.history = previous.amend_state(edit(self.state, *arguments))
            if self.history is not previous:
                try:
                    self._save_if_needed()
                except ConflictError:  # the next run amends the other tab's state instead
                    self.history = previous

    def select_tab(self, name: str, value: Any) -> None:
        """Select a tab within a page. Like page navigation, this is not affected by Undo.

        Parameters
        ----------
        name : str
            The key in `state.display`.
        value : Any
            The tab to show.
        """
        self._tab_keys.add(name)
        self.amend_state(lambda state: state.with_display(**{name: value}))

    def undo(self) -> None:
        """Revert the last step, unless another browser tab has just changed the history."""
        self._move_in_history(UndoHistory.undo_step, lambda history: history.undo_action, "Undone")

    def redo(self) -> None:
        """Repeat the last undone step, unless another browser tab has just changed the history."""
        self._move_in_history(UndoHistory.redo_step, lambda history: history.redo_action, "Redone")

    def _move_in_history(
        self,
        move: Callable[[UndoHistory], UndoHistory],
        get_action: Callable[[UndoHistory], str | None],
        verb: str,
    ) -> None:
        displayed = self.history
        with self._run_transaction():
            action = get_action(self.history)
            is_stale = get_action(displayed) != action or len(displayed.past) != len(
                self.history.past
            )
            if is_stale:  # another tab changed the history after it was displayed
                self._add_notice(
                    [f"Nothing was {verb.lower()}. Press the button again if you mean to."]
                )
            if action is None or is_stale:
                return
            selected_tabs = {
                name: value for name, value in self.state.display.items() if name in self._tab_keys
            }
            moved = move(self.history)
            self.history = moved.amend_state(moved.state.with_display(**selected_tabs))
            self.undo_message = f"{verb}: {action}."

    def resume_dataset(self, data: str) -> AnalysisState:
        """Return the latest state of a data set in the history, or else its initial state.

        Parameters
        ----------
        data : str
            The name of a simulation or sample data set, or `FILES`.

        Returns
        -------
        AnalysisState
        """
        latest = self.history.find_latest(lambda state: state.data == data)
        return latest or AnalysisState.create_initial(data)

    def resume_source_kind(self, kind: str) -> AnalysisState:
        """Return the latest state with this kind of source, or else the kind's default state.

        Parameters
        ----------
        kind : {"simulation", "sample", "files"}

        Returns
        -------
        AnalysisState
        """
        latest = self.history.find_latest(lambda state: state.source_kind == kind)
        return latest or AnalysisState.create_initial(_DEFAULT_DATA_BY_KIND[kind])

    def open_file(self, file: InputFile) -> None:
        """Open a project as a new analysis, or apply a settings file to the current one.

        Parameters
        ----------
        file : InputFile
            A settings file if its name ends in ".json", and otherwise a project. If the current
            state has user content, a settings file changes only `settings`.
        """
        with self._run_transaction():
            is_project = not file.name.lower().endswith(".json")
            open_content = project.open_project if is_project else project.open_settings
            saved = open_content(file.name, file.content)
            state = saved.state if is_project else self._apply_settings_file(saved.state, file.name)
            self.history = self.history.push_state(f"open {file.name}", state)
            self._add_notice(saved.notes, "warning")

    def _apply_settings_file(self, saved: AnalysisState, file_name: str) -> AnalysisState:
        current = self.state
        # The whole file applies if no user content would be lost and there is data to show.
        if not current.has_user_content and (saved.data != FILES or current.data == FILES):
            return _apply_whole_settings(current, saved)
        text = (
            f"The method is now that of {file_name}. "
            "Your data, exclusions and groups are unchanged."
        )
        offer = None
        if other_changes := _describe_other_changes(saved, current):
            text += f" The file also holds {format_list(other_changes)}."
            action = "use the whole file"
            offer = action, partial(self.apply_action, action, _apply_whole_settings, saved)
        self.notices.append(Notice(text, offer=offer))
        return replace(current, settings=saved.settings)

    def open_saved(self, key: str) -> None:
        """Open the latest state of a saved analysis.

        Parameters
        ----------
        key : str
            The analysis key.
        """
        with self._run_transaction():
            if (state := self._find_analysis(key)) is None:
                raise InputError("That analysis has been deleted.")
            self.history = self.history.push_state(f"open {state.title}", state)

    def open_subset(self, ids: Sequence[str]) -> None:
        """Open some samples as their own analysis, or resume the one that this tab has of them.

        Parameters
        ----------
        ids : sequence of str
            Samples of the current map. Too few give an error notice.
        """
        with self._run_transaction():
            state = subset_actions.create_subset(self.state, ids)
            if self.store and not self.is_saved:  # the subset's URL does not hold all of it
                self._commit_analysis(self.state.key)
            earlier = self.history.find_latest(partial(subset_actions.is_same_subset, state))
            state = (earlier and self._find_analysis(earlier.key)) or state
            action = f"analyse {format_count(len(state.subset), 'sample')}"
            self.history = self.history.push_state(action, state)

    def open_parent(self, copies_groups: bool = False) -> None:
        """Open the analysis from which the current subset was opened.

        Parameters
        ----------
        copies_groups : bool, default=False
            Whether to add the current groups to the parent's, as a second undo step.
        """
        with self._run_transaction():
            child = self.state
            if not child.subset:  # a repeated click
                return
            parent = self._find_analysis(child.parent_key) if child.parent_key else None
            parent = parent or subset_actions.rebuild_parent(child)
            self.history = self.history.push_state(f"go back to {parent.title}", parent)
            if copies_groups:
                self.sync_with_store()
                self.history = self.history.push_state(
                    f"copy the groups of {child.title}",
                    subset_actions.merge_groups(self.state, child.groups),
                )

    def find_parent_title(self) -> str:
        """Return the title of the analysis that `open_parent` opens, without loading it."""
        if key := self.state.parent_key:
            if self.store and (title := self.store.read_title(key)):
                return title
            if parent := self.history.find_latest(lambda state: state.key == key):
                return parent.title
        with suppress(InputError):  # `open_parent` reports it
            return subset_actions.rebuild_parent(self.state).title
        return self.state.source_title

    def rename_analysis(self, key: str, name: str) -> None:
        """Rename a saved analysis, without opening it. Only the current one gains an undo step.

        Parameters
        ----------
        key : str
            The analysis key.
        name : str
            Blank for the automatic title.
        """
        name = " ".join(name.split())[:MAX_NAME_LENGTH]

        def rename_step(step: HistoryStep) -> HistoryStep:
            if step.state.key != key:
                return step
            return HistoryStep(step.action, replace(step.state, name=name))

        with self._run_transaction():
            if key == self.state.key:
                state = replace(self.state, name=name)
                self.history = self.history.push_state("rename the analysis", state)
                return
            try:
                if key in self._checkouts and self._is_current(key):
                    self.history = self.history.map_steps(rename_step)
                    self._commit_analysis(key)
                    checkout = self._checkouts[key]
                elif self.store and (base := checkouts.check_out(self.store, key)):
                    history = base.history.map_steps(rename_step)
                    checkout = checkouts.commit_history(self.store, history, base)
                else:
                    raise InputError("That analysis has been deleted.")
            except (ConflictError, OSError):
                raise InputError("The analysis could not be renamed. Try again.") from None
            if checkout.save_error:
                raise InputError(f"The new name could not be saved. {checkout.save_error}")

    def delete_analysis(self, key: str) -> None:
        """Delete an analysis from the store and from the history.

        Parameters
        ----------
        key : str
            The analysis key.
        """
        with self._run_transaction():
            if self.store:
                checkouts.delete_analysis(self.store, key)
            self._discard_analysis(key)

    def follow_link(self, query: Mapping[str, str]) -> None:
        """Restore the state of a URL after a link, a reload or Back.

        Parameters
        ----------
        query : Mapping[str, str]
            The URL's query parameters. An invalid query gives an error notice.
        """
        with self._run_transaction():
            try:
                link = Link.from_query(query)
            except InputError as error:
                raise InputError(f"The link could not be followed. {error}") from None
            query_digest = compute_digest(sorted(query.items()))
            key = link.key or self._keys_by_query.get(query_digest)
            latest = self._find_analysis(key) if key else None
            if key is None and link.state.data == FILES:
                latest = self.history.find_latest(lambda state: state.data == FILES)
            if latest is None or latest.data != link.state.data:
                state, latest, self._previewed_link = link.state, None, replace(link, key=None)
                self._add_notice(_describe_link_omissions(link), "warning")
            elif latest.data == FILES:
                state = latest.with_display(**link.state.display)
            elif query_digest in self._keys_by_query:  # Back, with no change by another tab since
                state = link.apply_to(latest)
            else:
                state = self._restore_linked_state(link, latest)
                self._previewed_link = link if state != latest else None
            if self._is_new and latest is None:
                self.history = UndoHistory.from_state(state)
            else:
                self.history = self.history.push_state("go back, or follow a link", state)

    def _restore_linked_state(self, link: Link, latest: AnalysisState) -> AnalysisState:
        """Return the state in `link`, under a new key if the analysis has changed since."""
        if link.matches_state(latest):
            return replace(latest, display=link.state.display)
        self.notices.append(
            Notice(
                "This link is to an earlier state of a saved analysis, whose later work is "
                "unchanged. Changes from here are saved as a separate analysis.",
                offer=("open the latest state", partial(self.open_saved, latest.key)),
            )
        )
        earlier = self.history.find_latest(
            lambda state: state.key == latest.key and link.matches_state(state)
        )
        if earlier is None:
            self._add_notice(_describe_link_omissions(link), "warning")
        return replace(earlier or link.state, display=link.state.display, key=link.state.key)

    def sync_with_store(self) -> None:
        """Load another tab's changes to the current analysis, or fork it if they conflict."""
        with self._lock, suppress(OSError):  # if it cannot be read now, the next run tries again
            key = self.state.key
            if not self.is_saved or self._is_current(key):
                return
            if not self._checkouts[key].has_unsaved_steps:
                with suppress(InputError):  # the saved copy is damaged, so this tab's is kept
                    self._reload_analysis(key)
                    return
            self._fork_analysis(key)

    def _reload_analysis(self, key: str) -> None:
        if self._load_analysis(key):
            self._add_notice(["This analysis was changed in another tab, and is up to date."])
            return
        self._add_notice(["That analysis was deleted in another tab, or has expired."], "warning")
        self._discard_analysis(key)
        self.sync_with_store()

    @contextmanager
    def _run_transaction(self) -> Iterator[None]:
        """Lock and synchronise, turn an `InputError` of the body into a notice, then save."""
        with self._lock:
            self.notices, self._previewed_link = [], None
            self.sync_with_store()
            previous_key = self.state.key
            try:
                yield
            except InputError as error:
                self._add_notice([str(error)], "error")
            self._is_new = False
            if self.state.key != previous_key:  # this tab's steps of that analysis may be stale
                self.sync_with_store()
            try:
                self._save_if_needed()
            except ConflictError:
                self._fork_analysis(self.state.key)

    def _add_notice(self, sentences: Sequence[str], level: Level = "info") -> None:
        if sentences:
            self.notices.append(Notice(" ".join(sentences), level))

    def _is_current(self, key: str) -> bool:
        assert self.store
        return checkouts.is_current(self.store, self._checkouts[key])

    def _find_analysis(self, key: str) -> AnalysisState | None:
        """Return the latest state of an analysis. Loading it from disk also loads its history."""
        cached_state = self.history.find_latest(lambda state: state.key == key)
        try:
            if cached_state and (key not in self._checkouts or self._is_current(key)):
                return cached_state
            if cached_state and self._checkouts[key].has_unsaved_steps:
                self._fork_analysis(key)
            return self.state if self._load_analysis(key) else None
        except OSError as error:
            raise InputError(
                f"The analysis cannot be read ({error.strerror}). Try to open it again from the "
                "Home page."
            ) from None

    def _load_analysis(self, key: str) -> bool:
        """Replace this tab's steps of an analysis by the stored ones. False if it is absent."""
        if not (self.store and (checkout := checkouts.check_out(self.store, key))):
            return False
        self._checkouts[key] = checkout
        self._discard_queries(key)
        others = self.history.map_steps(
            lambda step: None if self._is_new or step.state.key == key else step
        )
        self.history = UndoHistory(
            others.past + checkout.history.past, checkout.history.future + others.future
        )
        if checkout.damage_note:
            self._add_notice([checkout.damage_note], "warning")
        return True

    def _fork_analysis(self, key: str) -> None:
        """Move this tab's steps of an analysis to a new key, leaving the stored one unchanged."""
        new_key = secrets.token_hex(6)

        def rekey_step(step: HistoryStep) -> HistoryStep:
            if step.state.key != key:
                return step
            return replace(step, state=replace(step.state, key=new_key))

        self._checkouts.pop(key, None)
        self._discard_queries(key)
        self.history = self.history.map_steps(rekey_step)
        self._commit_analysis(new_key)
        self._add_notice(
            [
                "The saved analysis no longer matches this tab, so this tab's work continues as a "
                "separate analysis. The other one is on the Home page."
            ],
            "warning",
        )

    def _discard_analysis(self, key: str) -> None:
        self._checkouts.pop(key, None)
        remaining = self.history.map_steps(lambda step: None if step.state.key == key else step)
        self.history = (
            remaining if remaining.past else UndoHistory.from_state(AnalysisState.create_initial())
        )

    def _discard_queries(self, key: str) -> None:
        self._keys_by_query = {
            query_digest: other_key
            for query_digest, other_key in self._keys_by_query.items()
            if other_key != key
        }

    def _needs_saving(self) -> bool:
        """Return False for a previewed link, or an unsaved state that the URL holds entirely."""
        if self._previewed_link:
            return False
        return self.is_saved or self.state.has_user_content or bool(self.link.omitted_fields)

    def _save_if_needed(self) -> None:
        if self.store and self._needs_saving():
            self._commit_analysis(self.state.key)

    def _commit_analysis(self, key: str) -> None:
        assert self.store
        steps = self.history.map_steps(lambda step: step if step.state.key == key else None)
        if not steps.past:  # all of its steps are undone
            steps = steps.redo_step()
        checkout = checkouts.commit_history(self.store, steps, self._checkouts.get(key))
        self._checkouts[key] = checkout
        stored = {step.name: step for step in checkout.history.steps}
        self.history = self.history.map_steps(
            lambda step: stored[step.name] if step.state.key == key else step
        )


def _apply_whole_settings(current: AnalysisState, saved: AnalysisState) -> AnalysisState:
    """Return the state in a settings file, with the current uploads if it is for the same data."""
    if saved.data != current.data:
        return saved
    retained_fields = ["key", "name", *FILE_LISTS, *TRACKING_FIELDS]
    if saved.subset == current.subset:
        retained_fields.append("parents")
    return replace(saved, **{name: getattr(current, name) for name in retained_fields})


def _describe_other_changes(saved: AnalysisState, current: AnalysisState) -> list[str]:
    """Describe what `saved` would change in `current`, apart from `settings`."""
    descriptions = {
        "excluded": format_count(len(saved.excluded), "exclusion"),
        "masked": format_count(len(saved.masked_entries), "masked measurement"),
        "groups": format_count(len(saved.groups), "group"),
        "pins": format_count(len(saved.pins), "pinned run"),
        "subset": f"a subset of {format_count(len(saved.subset), 'sample')}",
        "options": "reading options",
        "data": "another data set",
    }
    differing = (
        descriptions.get(name, "other choices")
        for name, value in saved.to_record().items()
        if name not in ("settings", "name") and value and value != getattr(current, name)
    )
    return list(dict.fromkeys(differing))


def _describe_link_omissions(link: Link) -> list[str]:
    """Return warnings about what `link` cannot restore without the saved analysis."""
    if link.state.data == FILES and link.key:
        return [
            "This link is to uploaded files, which only their owner can open, and only until they "
            "are deleted or expire. To share an analysis, send its project from the Export page."
        ]
    if link.omitted_fields:
        consequence = ", so your map differs from theirs" if link.changes_map else ""
        return [
            f"This link was too long to hold its sender's {format_list(link.omitted_field_labels)}"
            f"{consequence}. Ask them for the project, from the Export page."
        ]
    return []
