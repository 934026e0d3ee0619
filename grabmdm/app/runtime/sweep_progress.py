"""A sweep that advances over successive script runs, so that each can draw the finished runs."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd
import streamlit as st

from grabmdm.app.runtime.progress_bar import hide_progress_bar
from grabmdm.sweeps.execution import RunResult, iterate_results
from grabmdm.sweeps.plan import Run, SweepPlan
from grabmdm.sweeps.table import Comparisons, build_sweep_table

_REDRAW_SECONDS = 0.7


@dataclass
class SweepProgress:
    """A plan, and the results so far.

    Runs start only while a page calls `advance_sweep`, so leaving the page pauses the sweep.

    Attributes
    ----------
    plan : SweepPlan
    digest : str
        Identifies the plan's inputs.
    is_running : bool
    results : dict of Run to RunResult
    """

    plan: SweepPlan
    digest: str = ""
    is_running: bool = True
    results: dict[Run, RunResult] = field(default_factory=dict)
    _comparisons: Comparisons = field(default_factory=dict)
    _iterator: Iterator[RunResult] | None = None

    def build_table(self) -> pd.DataFrame:
        """Tabulate the finished runs."""
        return build_sweep_table(self.plan, list(self.results.values()), self._comparisons)

    def set_running(self, is_running: bool) -> None:
        """Stop or resume. Stopping cancels the unfinished runs.

        Parameters
        ----------
        is_running : bool
        """
        self.is_running, self._iterator = is_running, None

    def show_status(self) -> None:
        """Show a progress bar and a button that stops or resumes, unless all runs are done."""
        finished_count, run_count = len(self.results), len(self.plan.list_runs())
        if finished_count == run_count:
            return
        st.button(
            "Stop" if self.is_running else "Go on",
            key="stop_sweep" if self.is_running else "resume_sweep",
            on_click=self.set_running,
            args=(not self.is_running,),
            icon=":material/stop:" if self.is_running else ":material/play_arrow:",
        )
        st.progress(finished_count / run_count, f"{finished_count:,} of {run_count:,} runs")

    def advance_sweep(self) -> None:
        """Collect results for a moment and rerun the page, unless the sweep has ended."""
        pending_runs = [run for run in self.plan.list_runs() if run not in self.results]
        if not (self.is_running and pending_runs):
            return
        # The iterator is taken out, because an interrupted script run can overlap the next one.
        iterator, self._iterator = self._iterator or iterate_results(self.plan, pending_runs), None
        redraw_time = time.monotonic() + _REDRAW_SECONDS
        with hide_progress_bar():
            for result in iterator:
                self.results[result.run] = result
                if time.monotonic() > redraw_time:
                    self._iterator = iterator if self.is_running else None
                    break
        st.rerun()
