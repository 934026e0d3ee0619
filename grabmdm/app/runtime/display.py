"""Render text, tables and download buttons, escaping Markdown in user-supplied text."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd
import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.export.tables import choose_number_format
from grabmdm_core.io.csv_writer import encode_csv

_MAX_DISPLAYED_ROWS = 500


def escape_markdown(text: object) -> str:
    """Return Markdown that renders `text` literally, with whitespace collapsed.

    Parameters
    ----------
    text : object

    Returns
    -------
    str
    """
    escaped = re.sub(
        r"[\\`*\[\]<>$~|#&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(text).split())
    )
    # A word joiner keeps :name: from becoming an icon, and an address from becoming a link.
    return re.sub(r"(:|www|@)(?=\S)", "\\1\u2060", escaped)


def show_download_button(
    label: str, generate_content: Callable[[], bytes | str], file_name: str, **options: Any
) -> None:
    """Show a button that generates its file on demand.

    Parameters
    ----------
    label : str
    generate_content : callable
        Returns the file's bytes or text. It runs only on a click and outside the Streamlit session,
        so it must capture all of its inputs.
    file_name : str
    **options
        Passed to `st.download_button`.
    """
    st.download_button(
        label,
        generate_content,
        file_name,
        on_click="ignore",
        icon=":material/download:",
        key=f"download:{file_name}",
        **options,
    )


def show_table(table: pd.DataFrame, name: str, **options: Any) -> Any:
    """Show the first rows of a table, and a button that downloads all rows as CSV.

    Parameters
    ----------
    table : DataFrame
        If it has a "sample" column, selected samples are highlighted and listed first.
    name : str
        The stem of the CSV file name; also part of the widget key.
    **options
        Passed to `st.dataframe`.

    Returns
    -------
    Any
        The return value of `st.dataframe`.
    """
    displayed_table: Any = table[:_MAX_DISPLAYED_ROWS]
    if (
        "sample" in table
        and (selected_mask := table["sample"].isin(session.get_state().selected)).any()
    ):
        displayed_table = pd.concat([table[selected_mask], table[~selected_mask]])[
            :_MAX_DISPLAYED_ROWS
        ].reset_index(drop=True)
        highlighted_rows = displayed_table.index[: selected_mask.sum()]
        displayed_table = displayed_table.style.set_properties(
            (highlighted_rows, "sample"), **{"background-color": "#E69F0066"}
        )
    column_config = {
        str(column): st.column_config.NumberColumn(format=choose_number_format(values))
        for column, values in table[:_MAX_DISPLAYED_ROWS].select_dtypes("float").items()
    }
    event = st.dataframe(
        displayed_table,
        hide_index=True,
        column_config=column_config,
        key=f"table:{name}",
        **options,
    )
    label = f"CSV (all {len(table):,} rows)" if len(table) > _MAX_DISPLAYED_ROWS else "CSV"
    show_download_button(label, lambda: encode_csv(table), f"{name}.csv", type="tertiary")
    return event


def show_collapsed_table(table: pd.DataFrame, name: str) -> None:
    """Show a figure's data in an expander, rendering it only while that is open.

    Parameters
    ----------
    table : DataFrame
    name : str
        The stem of the CSV file name; also part of the widget key.
    """
    expander = st.expander("The numbers", key=f"numbers:{name}", on_change="rerun")
    if expander.open:
        with expander:
            show_table(table, name)


def show_notes(notes: Iterable[str]) -> None:
    """Show each note as a caption.

    Parameters
    ----------
    notes : Iterable[str]
        Plain text.
    """
    for note in notes:
        st.caption(escape_markdown(note))


def show_formulas(text: str) -> None:
    """Show formulas in an expander.

    Parameters
    ----------
    text : str
        Markdown with LaTeX.
    """
    expander = st.expander("Formulas", key="formulas", on_change="rerun")
    if expander.open:  # the browser loads its LaTeX renderer only when a formula is on the page
        expander.markdown(text)
