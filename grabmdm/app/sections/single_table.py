"""Options for data with a single table: split it into two views, or predict a column."""

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.navigation import switch_page
from grabmdm.app.sections.card_controls import set_table_options
from grabmdm_core import Dataset

_MAX_LISTED_COLUMNS = 2000


def show_single_table_options(data: Dataset) -> None:
    """Offer to split an uploaded table into two views, or to open the Predict page.

    Parameters
    ----------
    data : Dataset
        A dataset with one view.
    """
    read_result = session.get_read_result()
    if read_result is None:
        return
    table_result = next(
        table_result for table_result in read_result.table_results if table_result.views
    )
    columns = data.views[table_result.views[0]].columns.tolist()
    with st.container(border=True):
        st.markdown(
            "**This is one table, and a map needs two views.** Add another file, split this "
            "table, or predict a class or any of its columns from the others."
        )
        with st.container(horizontal=True, vertical_alignment="bottom"):
            if len(columns) > 1:
                split_candidates = columns[1:_MAX_LISTED_COLUMNS]
                split_column = st.selectbox(
                    "The second view starts at",
                    split_candidates,
                    index=min(len(columns) // 2, len(split_candidates)) - 1,
                    width=260,
                )
                second_view_parts = dict.fromkeys(
                    columns[columns.index(split_column) :], f"{table_result.name} 2"
                )
                st.button(
                    "Split into two views",
                    on_click=set_table_options,
                    args=("options", table_result, {"parts": second_view_parts}),
                    icon=":material/vertical_split:",
                )
            if st.button("Go to Predict", icon=":material/trending_up:"):
                switch_page("Predict")
