"""The progress bar of a long computation, and its cancellation."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import streamlit as st

from grabmdm_core.progress import Cancelled, reporting

_INITIAL_DELAY_SECONDS = 0.6  # before the bar appears
_REDRAW_INTERVAL_SECONDS = 0.2
_MIN_DISPLAYED_FRACTION = 0.02


def _request_stop() -> None:
    st.session_state.stopping = True


def _abort_if_superseded() -> None:
    """Access `st.session_state`, which is where Streamlit aborts a superseded script run."""
    st.session_state.get("workspace")


def hide_progress_bar() -> AbstractContextManager[None]:
    """Return a context in which progress reports draw nothing but still allow interruption.

    Use it in a fragment, which must not write into the page's progress bar.
    """
    return reporting(lambda *_: _abort_if_superseded())


@contextmanager
def show_progress_bar() -> Iterator[None]:
    """Show a progress bar and a Stop button while the block runs.

    Any user action interrupts the block. After Stop, the next script run is cancelled at the point
    where the bar would appear.
    """
    placeholder = st.container(key="progress").empty()
    is_stopping = st.session_state.pop("stopping", False)
    start_time = time.monotonic()
    next_redraw_time = start_time + _INITIAL_DELAY_SECONDS
    bar = None
    fraction_by_task: dict[str, float] = {}

    def update_progress(task: str, fraction: float) -> None:
        nonlocal next_redraw_time, bar, fraction_by_task
        _abort_if_superseded()
        if (now := time.monotonic()) < next_redraw_time:
            return
        if is_stopping:
            raise Cancelled
        if bar is None:
            panel = placeholder.container(horizontal=True, vertical_alignment="center")
            bar = panel.container().empty()
            panel.button("Stop", key="stop", on_click=_request_stop, icon=":material/stop:")
        next_redraw_time = now + _REDRAW_INTERVAL_SECONDS
        # Within a task, the fraction never decreases.
        fraction_by_task = {
            task: max(fraction, fraction_by_task.get(task, _MIN_DISPLAYED_FRACTION))
        }
        bar.progress(min(fraction_by_task[task], 1.0), f"{task}… {now - start_time:.0f} s")

    try:
        with reporting(update_progress):
            yield
    except Cancelled:
        st.info("Stopped. Change a setting, press Undo, or go on.", icon=":material/stop_circle:")
        st.button("Go on", icon=":material/play_arrow:")
    placeholder.empty()
