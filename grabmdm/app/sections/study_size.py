"""Run a study at a reduced size or, on request, at the paper's size."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import streamlit as st

from grabmdm_core.cache import compute_digest
from grabmdm_core.studies.paper_sizes import PAPER_SIZES
from grabmdm_core.worker import make_cancellable


def _format_duration(seconds: float) -> str:
    amount, unit = next(
        (seconds / unit_seconds, unit)
        for unit_seconds, unit in ((3600, "hours"), (60, "minutes"), (1, "seconds"))
        if seconds >= 2 * unit_seconds or unit_seconds == 1
    )
    return f"{float(f'{max(amount, 2):.1g}'):g} {unit}"


def run_sized_study(
    study: str,
    run_study: Callable[..., pd.DataFrame],
    quick_arguments: dict[str, Any],
    is_slow: bool = False,
    **common_arguments: Any,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Show a toggle for the paper's size, and run the study at the chosen size.

    Only the toggle starts a long run: a link does not, and no other control restarts it.

    Parameters
    ----------
    study : str
        A key of `PAPER_SIZES`.
    run_study : callable
        Takes the size arguments and `common_arguments` as keywords, and returns a table.
    quick_arguments : dict[str, Any]
        The size arguments of the reduced run.
    is_slow : bool, default=False
        Whether even the reduced run needs a cancellable worker process.
    **common_arguments
        Passed to `run_study` at either size.

    Returns
    -------
    table : DataFrame
        The study's results.
    size_arguments : dict
        The size arguments that were used.
    """
    paper_size = PAPER_SIZES[study]
    key = f"paper:{study}"
    run_digest = compute_digest(study, common_arguments)
    cached_tables: dict[str, pd.DataFrame] = st.session_state.setdefault("paper-size results", {})
    enabled_digests: set[str] = st.session_state.setdefault("shown at paper size", set())
    is_requested = st.session_state.pop("asked for paper size", None) == run_digest

    def handle_toggle() -> None:
        enabled_digests.discard(run_digest)
        st.session_state["asked for paper size"] = run_digest if st.session_state[key] else None

    st.session_state[key] = is_requested or run_digest in enabled_digests
    duration = _format_duration(paper_size.estimated_seconds)
    label = f"Run at the paper's size: {paper_size.description}. Roughly {duration}."
    if not st.toggle(label, key=key, on_change=handle_toggle):
        table = make_cancellable(run_study, is_slow)(**quick_arguments, **common_arguments)
        return table, quick_arguments
    if run_digest not in cached_tables:
        cached_tables[run_digest] = make_cancellable(run_study)(
            **paper_size.arguments, **common_arguments
        )
    enabled_digests.add(run_digest)
    return cached_tables[run_digest], paper_size.arguments
