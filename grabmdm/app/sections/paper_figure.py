"""The map as a single-panel publication figure of a chosen physical size."""

import streamlit as st

from grabmdm.analysis.results import Analysis
from grabmdm.app.runtime.charts import show_chart
from grabmdm.app.widgets import bindings
from grabmdm.app.widgets.colouring import show_colour_control
from grabmdm.plotting.paper_figure import plot_paper_figure

_SIZES_MM = [60, 70, 80, 89, 100, 110, 120, 130, 140, 150, 160, 170, 183, 200, 220, 240]
_PIXELS_PER_MM = 96 / 25.4


def show_paper_figure(analysis: Analysis) -> None:
    """Show the publication figure beside its title, colour and size controls.

    Parameters
    ----------
    analysis : Analysis
    """
    control_column, figure_column = st.columns([1, 3])
    with control_column:
        title = bindings.show_text_input("Title", "paper_title", analysis.data.name)
        colouring = show_colour_control(analysis)
        width = bindings.show_slider("Width (mm)", "paper_width", _SIZES_MM, 150)
        height = bindings.show_slider("Height (mm)", "paper_height", _SIZES_MM, 110)
        point_size = bindings.show_slider("Point size", "paper_points", [1, 1.5, *range(2, 15)], 5)
        has_group_labels = not bindings.show_toggle("Hide the groups' names", "paper_unnamed")
    pixel_size = round(width * _PIXELS_PER_MM), round(height * _PIXELS_PER_MM)
    with figure_column:
        chart = plot_paper_figure(
            analysis, colouring, title, pixel_size, point_size, has_group_labels
        )
        show_chart(chart, "paper figure")
