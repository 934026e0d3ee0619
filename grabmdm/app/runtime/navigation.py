"""The page registry and navigation between pages."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from grabmdm.paths import APP_DIRECTORY

PAGE_GROUPS = {
    "Analyse": ("Data", "Embedding", "Insight", "Predict", "Export"),
    "Tune": ("Explore", "Bandwidth", "Spectrum", "Compare"),
    "Learn": ("Lessons", "Heat_kernel", "Regression"),
}
PAGES = tuple(name for names in PAGE_GROUPS.values() for name in names)


def _build_page(name: str) -> st.Page:
    return st.Page(
        APP_DIRECTORY / "pages" / f"{name}.py", title=name.replace("_", " "), url_path=name
    )


def build_navigation(home: Callable[[], None] | Path = APP_DIRECTORY / "app.py") -> st.Page:
    """Register all pages in the top navigation bar.

    Parameters
    ----------
    home : callable or Path, optional
        The function or script that renders the home page.

    Returns
    -------
    st.Page
        The page that the URL requests.
    """
    st.session_state.has_navigation = True
    pages = {"": [st.Page(home, title="Home", url_path="home", default=True)]}
    pages |= {group: list(map(_build_page, names)) for group, names in PAGE_GROUPS.items()}
    return st.navigation(pages, position="top")


def switch_page(name: str) -> None:
    """End this script run and open another page.

    Parameters
    ----------
    name : str
        One of `PAGES`.
    """
    st.switch_page(_build_page(name))
