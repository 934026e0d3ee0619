"""Heatmaps of tables, including contingency tables and confusion matrices."""

from typing import Any

import pandas as pd

from grabmdm.plotting.chart import ACCENT, DIVERGING, Chart, escape_label
from grabmdm_core.errors import truncate_name

_MAX_ANNOTATED_COLUMNS = 20  # with more, the cells are too narrow for text


def plot_contingency_table(title: str, caption: str, counts: pd.DataFrame) -> Chart:
    """Plot a table of counts, with each cell coloured by its fraction of the row total.

    Parameters
    ----------
    title, caption : str
    counts : DataFrame of shape (n_classes, n_columns)

    Returns
    -------
    Chart
    """
    row_fractions = counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
    return plot_heatmap(
        title,
        caption,
        row_fractions,
        colour_bar_title="of the class",
        limits=(0, 1),
        number_format=".0%",
        cell_text=counts,
    )


def plot_heatmap(
    title: str,
    caption: str,
    table: pd.DataFrame,
    colour_bar_title: str,
    limits: tuple[float, float],
    number_format: str = "",
    cell_text: pd.DataFrame | None = None,
) -> Chart:
    """Plot a numeric table as a heatmap.

    Parameters
    ----------
    title, caption : str
    table : DataFrame of shape (n_rows, n_columns)
    colour_bar_title : str
    limits : tuple of float
        Range of the colour scale, which is diverging if the lower limit is negative.
    number_format : str
        A d3 format. If it is not empty, each cell shows its value.
    cell_text : DataFrame of shape (n_rows, n_columns), optional
        Shown in the cells instead of the values.

    Returns
    -------
    Chart
    """
    chart = Chart(title, caption, height=min(max(320, 130 + 19 * len(table)), 900))

    def build_ticks(names: pd.Index) -> dict[str, object]:
        # Ticks are positional, because truncated names may collide or be parsed as numbers.
        labels = [escape_label(truncate_name(name)) for name in names]
        return {"tickvals": list(range(len(names))), "ticktext": labels, "showgrid": False}

    y_axis = build_ticks(table.index) | {"autorange": "reversed"}
    chart.set_axes(0, "", "", xaxis=build_ticks(table.columns), yaxis=y_axis)
    text_properties: dict[str, Any] = {}
    if cell_text is not None:
        text_properties = {"text": cell_text.to_numpy().tolist(), "texttemplate": "%{text}"}
    elif number_format:
        text_properties = {"texttemplate": f"%{{z:{number_format}}}"}
    chart.add_trace(
        0,
        "heatmap",
        z=table.to_numpy(float),
        zmin=limits[0],
        zmax=limits[1],
        xgap=2,
        ygap=2,
        colorscale=DIVERGING if limits[0] < 0 else [[0, "#E4E4E4"], [1, ACCENT]],
        colorbar={
            "thickness": 12,
            "tickformat": number_format,
            "title": {"text": colour_bar_title, "side": "right"},
        },
        hovertemplate=f"%{{y}}, %{{x}}: %{{z:{number_format or '.2f'}}}<extra></extra>",
        **(text_properties if table.shape[1] <= _MAX_ANNOTATED_COLUMNS else {}),
    )
    return chart
