"""The map alone, at a fixed size on white, for publication."""

import textwrap
from dataclasses import replace

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.chart import escape_label
from grabmdm.plotting.colouring import Colouring
from grabmdm.plotting.embedding import build_layout_panel
from grabmdm.plotting.maps import MapChart

_PIXELS_PER_LEGEND_CHARACTER = 28  # of the figure's width, so that names take a quarter of it
_PIXELS_PER_TITLE_CHARACTER = 10
_MIN_WRAP_WIDTH = 12


def _fit_legend_height(chart: MapChart) -> None:
    """Make the figure tall enough for its legend, which Plotly would otherwise clip and scroll."""
    texts = [trace["name"] for trace in chart.data if trace["showlegend"]]
    texts.append(chart.layout["legend"].get("title", {}).get("text", ""))
    legend_height = sum(16 * (1 + text.count("<br>")) + 4 for text in texts)
    margin = chart.layout["margin"]
    required_height = legend_height + margin["t"] + margin["b"] + 16
    if required_height > chart.layout["height"]:
        chart.layout["height"] = required_height
        chart.caption += " The figure is taller than requested, so that its legend fits."


def plot_paper_figure(
    analysis: Analysis,
    colouring: Colouring,
    title: str,
    size: tuple[int, int],
    point_size: float,
    has_group_labels: bool,
) -> MapChart:
    """Plot the layout for publication: one panel on white, with vector markers for SVG export.

    Parameters
    ----------
    analysis : Analysis
    colouring : Colouring
    title : str
    size : tuple of int
        Width and height in pixels.
    point_size : float
        In pixels.
    has_group_labels : bool

    Returns
    -------
    MapChart
    """
    panel = replace(build_layout_panel("", analysis), has_group_labels=has_group_labels, hover=None)
    if analysis.model.layout_is_axes_:
        panel = replace(panel, axes=("axis 1", "axis 2"))
    chart = MapChart(
        title,
        analysis.model.layout_reason_,
        [panel],
        colouring,
        height=size[1],
        point_size=point_size,
        wrap_width=max(size[0] // _PIXELS_PER_LEGEND_CHARACTER, _MIN_WRAP_WIDTH),
    )
    chart.layout |= {
        "width": size[0],
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "font": {"family": "Arial, Helvetica, sans-serif", "color": "black"},
    }
    title_lines = textwrap.wrap(title, size[0] // _PIXELS_PER_TITLE_CHARACTER)
    chart.layout["title"] |= {"x": 0.02, "text": escape_label("\n".join(title_lines))}
    if len(title_lines) > 1:  # Plotly anchors several lines at the baseline of the first
        chart.layout["title"]["pad"] = {"t": 22}
    chart.layout["margin"]["t"] = 12 + 24 * len(title_lines)
    _fit_legend_height(chart)
    return chart
