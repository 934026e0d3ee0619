"""A tab's copy of a saved analysis, and the revision that it builds on.

If a save fails, its checkout stays the latest state of the analysis for as long as a session holds
it. Other tabs of this server and a reload then continue from it instead of from the disk.
"""

from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from grabmdm.persistence.store import AnalysisStore, ConflictError
from grabmdm.state.undo_history import UndoHistory


@dataclass(eq=False)
class Checkout:
    """A session's working copy of one saved analysis.

    Attributes
    ----------
    history : UndoHistory
        The steps of the analysis.
    revision : str or None
        The stored revision that `history` equals or extends. None if there is none.
    save_error : str or None
        Why `history` is only in memory.
    damage_note : str or None
        Which saved steps could not be read.
    successor : Checkout or None
        The checkout that took over the unsaved steps.
    is_deleted : bool
    """

    history: UndoHistory
    revision: str | None
    save_error: str | None = None
    damage_note: str | None = None
    successor: "Checkout | None" = None
    is_deleted: bool = False

    @property
    def has_unsaved_steps(self) -> bool:
        """Whether it holds steps that are in no other copy."""
        return self.save_error is not None and not (self.successor or self.is_deleted)


_unsaved_checkouts: WeakValueDictionary[tuple[Path, str], Checkout] = WeakValueDictionary()


def _get_unsaved_checkout(store: AnalysisStore, key: str, revision: str | None) -> Checkout | None:
    checkout = _unsaved_checkouts.get((store.directory, key))
    is_valid = checkout and checkout.has_unsaved_steps and checkout.revision == revision
    return checkout if is_valid else None


def is_current(store: AnalysisStore, checkout: Checkout) -> bool:
    """Return whether no other tab has changed or deleted the analysis of `checkout`.

    Parameters
    ----------
    store : AnalysisStore
    checkout : Checkout

    Returns
    -------
    bool

    Raises
    ------
    OSError
        If the stored revision cannot be read.
    """
    key = checkout.history.state.key
    revision = store.read_revision(key)
    if checkout.revision != revision or checkout.successor or checkout.is_deleted:
        return False
    return _get_unsaved_checkout(store, key, revision) in (None, checkout)


def check_out(store: AnalysisStore, key: str) -> Checkout | None:
    """Return the latest state of an analysis, or None if it is absent.

    Parameters
    ----------
    store : AnalysisStore
    key : str

    Returns
    -------
    Checkout or None

    Raises
    ------
    InputError, OSError
        As `AnalysisStore.load_analysis`.
    """
    if checkout := _get_unsaved_checkout(store, key, store.read_revision(key)):
        return checkout
    stored = store.load_analysis(key)
    if stored is None:
        return None
    return Checkout(stored.history, stored.revision, damage_note=stored.damage_note)


def commit_history(store: AnalysisStore, history: UndoHistory, base: Checkout | None) -> Checkout:
    """Save `history` as the successor of `base`, or keep it in memory if the save fails.

    Parameters
    ----------
    store : AnalysisStore
    history : UndoHistory
        Steps that all have the same key.
    base : Checkout or None
        None for a new analysis.

    Returns
    -------
    Checkout
        Its `save_error` is set if the save failed.

    Raises
    ------
    ConflictError
        If `base` is not the latest state of the analysis.
    """
    key, revision = history.state.key, base.revision if base else None
    if _get_unsaved_checkout(store, key, revision) not in (None, base):
        raise ConflictError(key)
    try:
        stored = store.save_history(history, revision)
        checkout = Checkout(stored.history, stored.revision)
    except OSError as error:
        checkout = Checkout(history, revision, save_error=f"{error.strerror or error}.")
        _unsaved_checkouts[store.directory, key] = checkout
    if base and base.save_error:
        base.successor = checkout
    return checkout


def delete_analysis(store: AnalysisStore, key: str) -> None:
    """Delete an analysis from the disk, and discard its unsaved steps.

    Parameters
    ----------
    store : AnalysisStore
    key : str
    """
    store.delete_analysis(key)
    if checkout := _unsaved_checkouts.pop((store.directory, key), None):
        checkout.is_deleted = True
