"""The figures of the Explore page: the stability curve, the eigen-ratios and the embeddings."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.bandwidth import (
    add_stability_curve,
    describe_stability_curve,
    get_bandwidth_scan,
)
from grabmdm.plotting.chart import ACCENT, GREY, PALETTE, Box, Chart, split_into_boxes
from grabmdm.plotting.colouring import Colouring
from grabmdm.plotting.embedding import (
    build_joint_walk_panels,
    build_layout_panel,
    build_marked_panel,
    build_single_view_panels,
)
from grabmdm.plotting.maps import MapChart, Panel
from grabmdm_core.embedding.bandwidths import Local
from grabmdm_core.embedding.dimension import compute_eigen_ratios
from grabmdm_core.errors import truncate_name
from grabmdm_core.multiview.neighbour_scan import scan_neighbours
from grabmdm_core.multiview.pipeline import FittedMap

_NEIGHBOUR_COUNTS = (3, 5, 10, 20, 30, 50, 100)
_MAX_RATIOS = 20
_MAX_VIEWS = 8
_CURVE_HEIGHT = 240


def _create_curve_chart(title: str, caption: str) -> Chart:
    """Create a small chart in which a click anywhere picks the nearest x."""
    chart = Chart(title, caption, height=_CURVE_HEIGHT)
    chart.layout |= {"hovermode": "x", "hoverdistance": -1, "dragmode": False}
    # Margins are fixed, because automatic ones make Plotly draw the figure again.
    chart.layout["margin"] |= {"l": 56, "t": 30, "b": 38, "autoexpand": False}
    return chart


def plot_stability_curve(analysis: Analysis, settings: Mapping[str, Any] | None = None) -> Chart:
    """Plot how much the fit changes with c, or with the neighbours in the automatic method.

    Parameters
    ----------
    analysis : Analysis
    settings : mapping, optional
        Replaces `analysis.settings`, for a c or a grid that gives no map.

    Returns
    -------
    Chart
        A click picks a value of c, or a number of neighbours.
    """
    fit = analysis.fit
    if isinstance(fit.kernel, Local):
        return _plot_neighbour_stability(fit, fit.kernel.neighbours or 0)
    scan, selection, c = get_bandwidth_scan(
        fit, analysis.settings if settings is None else settings
    )
    caption = f"{describe_stability_curve(scan, selection)} Click to set c."
    chart = _create_curve_chart("Stability over c", caption)
    add_stability_curve(chart, 0, scan, selection, c)
    return chart


def _plot_neighbour_stability(fit: FittedMap, neighbour_count: float) -> Chart:
    counts = [count for count in _NEIGHBOUR_COUNTS if count <= len(fit.rows) / 2]
    chart = _create_curve_chart(
        "Stability over the neighbours",
        "Near 1, the map hardly changes from one setting to the next. Click to set the neighbours.",
    )
    chart.set_axes(0, "neighbours", "map agreement", "x")
    chart.add_line(0, np.array(counts), scan_neighbours(fit, counts))
    chart.data[0] |= {
        "meta": {"picks": counts},
        "hovertemplate": "Use %{x} neighbours<br>Agreement: %{y:.2f}<extra></extra>",
    }
    chart.add_reference_line(
        0, f" {neighbour_count:.3g} in use ", x=neighbour_count, is_label_at_bottom=True
    )
    return chart


def plot_eigen_ratios(fit: FittedMap) -> Chart:
    """Plot the ratio of each eigenvalue to the next, with the dimension m marked.

    Parameters
    ----------
    fit : FittedMap

    Returns
    -------
    Chart
        A click picks a value of m.
    """
    eigenvalues, selection = fit.spectrum.eigenvalues, fit.dimension_selection
    ratios = compute_eigen_ratios(eigenvalues, 1e-12)[: max(_MAX_RATIOS, fit.dimension)]
    axis_numbers = np.arange(1, len(ratios) + 1)
    has_ratio_rule = not isinstance(fit.kernel, Local)
    rule = (
        "the rule stops at the first over the line"
        if has_ratio_rule
        else f"the rule keeps {selection.threshold:.0%} of the distances"
    )
    chart = _create_curve_chart(
        "Eigen-ratio scree plot", f"A tall bar ends a set of strong axes; {rule}. Click to set m."
    )
    y_range = [1, 1 + 1.25 * (ratios.max(initial=1) - 1) + 1e-9]  # with space for the label of m
    chart.set_axes(0, "axis", "η over the next η", yaxis={"range": y_range})
    chart.add_trace(
        0,
        "bar",
        x=axis_numbers,
        y=ratios - 1,
        base=1,
        marker={"color": np.where(axis_numbers <= fit.dimension, PALETTE[0], GREY).tolist()},
        meta={"picks": axis_numbers.tolist()},
        customdata=np.column_stack([ratios, eigenvalues[: len(ratios)]]).tolist(),
        hovertemplate="Use m = %{x}<br>Ratio %{customdata[0]:.3g}, η = %{customdata[1]:.3g}"
        "<extra></extra>",
    )
    if has_ratio_rule:
        chart.add_reference_line(0, "", y=selection.threshold, colour=PALETTE[2])
    label = f" m = {fit.dimension} "
    if fit.dimension != selection.dimension:
        label += f"(the rule: {selection.dimension}) "
    chart.add_reference_line(0, label, x=fit.dimension + 0.5, colour=ACCENT)
    return chart


def _arrange_embeddings(view_count: int) -> list[Box]:
    """Put the averaged embedding above one or two rows of views."""
    column_count = view_count if view_count <= 4 else -(-view_count // 2)
    split = 0.3 if view_count <= 4 else 0.42
    view_boxes = split_into_boxes(view_count, column_count, (0, 1, 0, split), (0.02, 0.06))
    return [(0, 1, split + 0.17, 1), *view_boxes]


def _build_axis_panels(analysis: Analysis, y_axis: int) -> list[Panel]:
    """Return the averaged embedding, and each view's, which is titled with its percentile."""
    view_names, axes = analysis.fit.view_names, (0, y_axis)
    averaged = build_marked_panel("", analysis.axes, analysis, axes)
    if y_axis >= analysis.fit.dimension:
        averaged = replace(averaged, axes=[averaged.axes[0], f"{averaged.axes[1]} (beyond m)"])
    view_panels = build_joint_walk_panels(analysis, view_names[:_MAX_VIEWS], axes)
    if percentiles := analysis.fit.kernel.percentiles:
        view_panels = [
            replace(panel, title=f"{truncate_name(name, 12)}, ω = {percentile:g}")
            for panel, name, percentile in zip(view_panels, view_names, percentiles)
        ]
    return [averaged, *view_panels]


def plot_embeddings(
    analysis: Analysis, colouring: Colouring, selected_ids: Collection[str], y_axis: int | None
) -> MapChart:
    """Plot the averaged embedding above each view's embedding.

    Parameters
    ----------
    analysis : Analysis
    colouring : Colouring
    selected_ids : collection of str
    y_axis : int or None
        The zero-based index of the axis to plot against the first. With None, the layout is plotted
        above each view alone.

    Returns
    -------
    MapChart
    """
    view_names = analysis.fit.view_names
    if y_axis is None:
        title, caption = "The map, and each view alone", "The lower maps use one view each."
        main_panel = build_layout_panel("", analysis)
        view_panels = build_single_view_panels(analysis, view_names[:_MAX_VIEWS])
    else:
        title, caption = (
            "The averaged embedding, and each view's",
            "The top map averages the lower ones.",
        )
        main_panel, *view_panels = _build_axis_panels(analysis, y_axis)
    caption = f"Close samples are alike. {caption}"
    if len(view_names) > _MAX_VIEWS:
        caption += f" {_MAX_VIEWS} of the {len(view_names)} views are drawn."
    chart = MapChart(
        title,
        caption,
        [main_panel, *view_panels],
        colouring,
        selected_ids,
        height=520,
        has_main_panel=True,
        boxes=_arrange_embeddings(len(view_panels)),
    )
    chart.layout["margin"] |= {"t": 30, "b": 4}
    return chart
