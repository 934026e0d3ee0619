"""The undo history: an immutable stack of analysis states, with undo and redo."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from grabmdm.state.analysis_state import AnalysisState

MAX_STEPS = 200  # per analysis


@dataclass(frozen=True)
class HistoryStep:
    """One state in the undo history.

    Attributes
    ----------
    action : str
        The action that produced the state, as a phrase that can follow "Undo".
    state : AnalysisState
    name : str
        The unique file name under which the step is saved.
    """

    action: str
    state: AnalysisState
    name: str = field(default_factory=lambda: f"{secrets.token_hex(8)}.json", compare=False)


@dataclass(frozen=True)
class UndoHistory:
    """The undo and redo stacks, which may hold steps of several analyses.

    Attributes
    ----------
    past : tuple of HistoryStep
        Oldest first. The last is the current step.
    future : tuple of HistoryStep
        The undone steps. The first is the next to redo.
    """

    past: tuple[HistoryStep, ...]
    future: tuple[HistoryStep, ...] = ()

    @classmethod
    def from_state(cls, state: AnalysisState) -> "UndoHistory":
        """Create a history whose only step opens `state`.

        Parameters
        ----------
        state : AnalysisState

        Returns
        -------
        UndoHistory
        """
        return cls((HistoryStep(f"open {state.title}", state),))

    @property
    def steps(self) -> tuple[HistoryStep, ...]:
        """All steps in order, including the undone ones."""
        return self.past + self.future

    @property
    def state(self) -> AnalysisState:
        """The current state."""
        return self.past[-1].state

    @property
    def undo_action(self) -> str | None:
        """The action that Undo would revert, or None."""
        return self.past[-1].action if len(self.past) > 1 else None

    @property
    def redo_action(self) -> str | None:
        """The action that Redo would repeat, or None."""
        return self.future[0].action if self.future else None

    def push_state(self, action: str, state: AnalysisState) -> "UndoHistory":
        """Append a step and clear the redo stack, unless `state` equals the current state.

        If the analysis then has more than `MAX_STEPS` steps, its oldest is dropped.

        Parameters
        ----------
        action : str
            A phrase that can follow "Undo".
        state : AnalysisState

        Returns
        -------
        UndoHistory
        """
        if state == self.state and state.key == self.state.key:
            # Equal uploads can differ in their source: a new upload repairs a damaged saved copy.
            return replace(self, past=(*self.past[:-1], replace(self.past[-1], state=state)))
        past = [*self.past, HistoryStep(action, state)]
        step_indices = [index for index, step in enumerate(past) if step.state.key == state.key]
        if len(step_indices) > MAX_STEPS:
            del past[step_indices[0]]
        return UndoHistory(tuple(past))

    def amend_state(self, state: AnalysisState) -> "UndoHistory":
        """Replace the current state without adding an undo step.

        Parameters
        ----------
        state : AnalysisState

        Returns
        -------
        UndoHistory
        """
        if state == self.state:
            return self
        return replace(self, past=(*self.past[:-1], HistoryStep(self.past[-1].action, state)))

    def undo_step(self) -> "UndoHistory":
        """Return the history moved back by one step, or unchanged at the first step."""
        if not self.undo_action:
            return self
        return UndoHistory(self.past[:-1], (self.past[-1], *self.future))

    def redo_step(self) -> "UndoHistory":
        """Return the history moved forward by one step, or unchanged at the last step."""
        return UndoHistory((*self.past, self.future[0]), self.future[1:]) if self.future else self

    def find_latest(self, predicate: Callable[[AnalysisState], bool]) -> AnalysisState | None:
        """Return the last matching state in `past`, or else the last in `future`, or None.

        Parameters
        ----------
        predicate : Callable[[AnalysisState], bool]

        Returns
        -------
        AnalysisState or None
        """
        steps = (*reversed(self.past), *reversed(self.future))
        return next((step.state for step in steps if predicate(step.state)), None)

    def map_steps(self, transform: Callable[[HistoryStep], HistoryStep | None]) -> "UndoHistory":
        """Apply `transform` to each step, and drop the steps for which it returns None.

        Parameters
        ----------
        transform : Callable[[HistoryStep], HistoryStep or None]

        Returns
        -------
        UndoHistory
        """
        past, future = (
            tuple(filter(None, map(transform, steps))) for steps in (self.past, self.future)
        )
        return UndoHistory(past, future)
