"""The layout and error handling shared by all pages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.components import get_plotly_url, mount_component, read_asset
from grabmdm.app.runtime.display import escape_markdown
from grabmdm.app.runtime.navigation import build_navigation
from grabmdm.app.runtime.progress_bar import hide_progress_bar, show_progress_bar
from grabmdm.app.runtime.status_bar import show_notices, show_undo_buttons
from grabmdm_core import InputError
from grabmdm_core.progress import limit_blas_threads

_FONT_SIZE, _LARGE_FONT_SIZE = 16, 20  # pixels


def get_root_font_size() -> int:
    """Return the pixels in one CSS rem, which depend on the "Large type" toggle."""
    return _LARGE_FONT_SIZE if session.get_state().display.get("large_type") is True else _FONT_SIZE


@contextmanager
def show_input_errors() -> Iterator[None]:
    """Catch an `InputError` raised in the block, show its message, and continue the page."""
    try:
        yield
    except InputError as error:
        st.error(escape_markdown(str(error)), icon=":material/error:")


@st.fragment(run_every=86_400)
def _enable_rerun_on_reconnect() -> None:
    """Register a timer: Streamlit's frontend reruns on reconnection only if the page has one.

    After a restart or a long sleep the server has a new session. Without the rerun it would know
    none of the page's widgets, and would drop the user's first action.
    """


@contextmanager
def open_page(title: str, heading: str | None = None, has_fragment: bool = False) -> Iterator[None]:
    """Wrap a page body with URL synchronisation, undo, notices, progress and error handling.

    Parameters
    ----------
    title : str
        The page name, shown in the browser tab.
    heading : str, optional
        Defaults to `title`. An empty string omits the heading.
    has_fragment : bool, default=False
        Whether the body may call `run_display_fragment`.
    """
    st.set_page_config(f"{title} · grabmdm", layout="wide", initial_sidebar_state=270)
    # A server's first request for a page does not run app.py.
    if "has_navigation" not in st.session_state:
        build_navigation()
        st.rerun()  # through app.py, where widgets have other ids: a first click would be lost
    session.follow_url(title)
    session.write_url()
    with st.container(key="assets"):
        css = read_asset("page.css")
        if (font_size := get_root_font_size()) != _FONT_SIZE:
            css += f"html {{ font-size: {font_size}px !important; }}"
        st.html(f"<style>{css}</style>")
        mount_component("page", "page.js", key="page script", data={"plotly": get_plotly_url()})
        _enable_rerun_on_reconnect()
    st.session_state.undo_container = st.container(
        key="history", horizontal=True, vertical_alignment="center", width="content"
    )
    if not has_fragment:  # a fragment renders the buttons itself, since its actions change them
        _show_pending_undo_buttons()
    if heading != "":
        st.subheader(heading or title, anchor=False)
    notice_container = st.container(key="notices")
    with show_progress_bar(), limit_blas_threads(), show_input_errors():
        yield
    _show_pending_undo_buttons()
    with notice_container:  # rendered last, since the page body can add notices
        show_notices()
    session.write_url()


def _show_pending_undo_buttons() -> None:
    """Render the Undo and Redo buttons, unless this script run has already done so."""
    if undo_container := st.session_state.pop("undo_container", None):
        with undo_container:
            show_undo_buttons()


def run_display_fragment(render_body: Callable[[], None]) -> None:
    """Run a page section as a fragment, which reruns alone after a display-only change.

    A change to `session.compute_page_digest` reruns the whole page.

    Parameters
    ----------
    render_body : callable
        Renders the section. It has no progress bar, so precompute slow results.
    """
    undo_container = st.session_state.undo_container
    page_digest = session.compute_page_digest()

    @st.fragment
    def render_fragment() -> None:
        is_fragment_rerun = st.session_state.pop("undo_container", None) is None
        if is_fragment_rerun and session.compute_page_digest() != page_digest:
            st.rerun()
        st.session_state.pop("has_acted", None)
        with undo_container:
            show_undo_buttons()
        with (
            st.container(key="quick"),
            hide_progress_bar(),
            limit_blas_threads(),
            show_input_errors(),
        ):
            render_body()
        session.write_url()

    render_fragment()
