"""Render an `InsightPresenter`: its menus, answer, next steps, figures and tables."""

from functools import partial

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.charts import show_chart
from grabmdm.app.runtime.display import escape_markdown, show_notes, show_table
from grabmdm.app.widgets import bindings
from grabmdm.app.widgets.colouring import colour_by_feature, show_colour_control
from grabmdm.app.widgets.selection import show_maps, show_selection_bar
from grabmdm.plotting.chart import Chart
from grabmdm.plotting.maps import MapChart
from grabmdm.presenters.base import InsightPresenter, NextStep, ResultTable
from grabmdm_core.stats.study_design import StudyDesign


def _apply_next_step(step: NextStep) -> None:
    if step.update_state:
        session.apply_action(step.label[0].lower() + step.label[1:], step.update_state)
    for name, tab in step.navigation.items():
        session.begin_action().select_tab(name, tab)


def show_next_steps(steps: list[NextStep]) -> None:
    """Show a button for each suggested next step.

    Parameters
    ----------
    steps : list[NextStep]
    """
    for step in steps:
        st.button(
            escape_markdown(step.label),
            on_click=_apply_next_step,
            args=(step,),
            icon=":material/arrow_forward:",
        )


def _colour_by_clicked_feature(table_name: str) -> None:
    features = session.get_cached_results()[f"table:{table_name}"]
    for row_index, _ in st.session_state[f"table:{table_name}"]["selection"]["cells"]:
        colour_by_feature(*features.iloc[row_index])


def _show_chart_or_table(element: Chart | ResultTable, key: str) -> None:
    if isinstance(element, MapChart):
        show_maps(element, key)
    elif isinstance(element, Chart):
        show_chart(element, key)
    elif element.lists_features:
        st.caption("Click a feature to colour the map by it.")
        session.get_cached_results()[f"table:{element.name}"] = element.rows[["view", "feature"]]
        on_select = partial(_colour_by_clicked_feature, element.name)
        show_table(
            element.rows,
            element.name,
            on_select=on_select,
            selection_mode="single-cell",
            height=element.height,
        )
    else:
        if element.title:
            st.markdown(f"**{element.title}**")
        show_table(element.rows, element.name, height=element.height)


def show_answer(presenter: InsightPresenter, design: StudyDesign) -> None:
    """Show a presenter's menus, answer, next steps, figures and tables.

    Parameters
    ----------
    presenter : InsightPresenter
    design : StudyDesign
        The page already shows it, so the answer's note on it is omitted.
    """
    if menus := presenter.list_menus():
        with st.container(horizontal=True):
            for menu in menus:
                bindings.show_choice(
                    st.selectbox,
                    menu.label,
                    menu.name,
                    menu.options,
                    menu.get_value(presenter.state),
                    width=190,
                    help=menu.help,
                )
            if presenter.has_colour_menu:
                presenter.chosen_colouring = show_colour_control(presenter.analysis)
    answer = presenter.answer
    st.markdown(f"**{escape_markdown(answer.sentence)}**")
    show_notes(note for note in answer.notes if note not in design.list_notes())
    if steps := presenter.list_next_steps():
        with st.container(horizontal=True):
            show_next_steps(steps)
    rows = presenter.build_rows() if len(answer.table) else []
    map_rows = [row for row in rows if any(isinstance(element, MapChart) for element in row)]
    for row_index, row in enumerate(rows):
        for column_index, (column, element) in enumerate(zip(st.columns(len(row)), row)):
            with column:
                _show_chart_or_table(element, f"{presenter.key} {row_index} {column_index}")
        if map_rows and row is map_rows[-1]:
            show_selection_bar(presenter.analysis)
