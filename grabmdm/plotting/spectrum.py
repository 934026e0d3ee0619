"""Plots of the walk's eigenvalues (the scree plot) and eigenvectors."""

import numpy as np
import pandas as pd

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.chart import GREY, PALETTE, Chart, escape_label, get_palette_colour
from grabmdm_core.multiview.pipeline import FittedMap
from grabmdm_core.numerics.distances import select_spaced_indices

_MAX_VIEWS = 7


def plot_scree(fit: FittedMap) -> Chart:
    """Plot the eigenvalues, and the scores that determine the embedding dimension m.

    Parameters
    ----------
    fit : FittedMap

    Returns
    -------
    Chart
    """
    eigenvalues, selection = fit.spectrum.eigenvalues, fit.dimension_selection
    caption = (
        "Each step of the walk shrinks an axis by its eigenvalue; the blue axes are in use. "
        f"{selection.rule}"
    )
    chart = Chart(
        "The spectrum of the walk",
        caption,
        ["Eigenvalues", f"The rule for m, with the threshold {selection.threshold:.3g}"],
        height=380,
    )
    axis_numbers = np.arange(1, len(eigenvalues) + 1)
    colours = [PALETTE[0] if number <= fit.dimension else GREY for number in axis_numbers]
    spans_decade = 0 < eigenvalues[-1] < eigenvalues[0] / 10
    chart.set_axes(0, "axis", "eigenvalue (η)", log_axes="y" if spans_decade else "")
    chart.add_trace(
        0,
        "scatter",
        x=axis_numbers,
        y=eigenvalues,
        mode="markers",
        marker={"color": colours, "size": 9},
    )
    # The space above the bars holds the label of m.
    y_axis = {"range": [0, 1.12 * selection.scores.max(initial=selection.threshold)]}
    chart.set_axes(1, "axis", selection.score_name, yaxis=y_axis)
    chart.add_trace(
        1,
        "bar",
        x=axis_numbers[: len(selection.scores)],
        y=selection.scores,
        marker={"color": colours[: len(selection.scores)]},
    )
    chart.add_reference_line(1, "", y=selection.threshold, colour=PALETTE[2])
    # The second panel illustrates the rule, so it marks the rule's m even if another is in use.
    rule_label = " m = " if fit.dimension == selection.dimension else " the rule: "
    marks = (" m = ", fit.dimension), (rule_label, selection.dimension)
    for panel_index, (label, dimension) in enumerate(marks):
        chart.add_reference_line(panel_index, f"{label}{dimension}", x=dimension + 0.5)
        chart.layout["shapes"][-1]["label"]["xanchor"] = "left"
    return chart


def plot_eigenvectors(analysis: Analysis, axis_index: int) -> Chart:
    """Plot one eigenvector's entries in each of the first seven views, and their mean over all.

    Parameters
    ----------
    analysis : Analysis
    axis_index : int
        Zero-based.

    Returns
    -------
    Chart
    """
    fit, data = analysis.fit, analysis.data
    sign = -1 if axis_index + 1 in fit.method.mirror else 1
    vectors, mean_vector = (
        sign * fit.vectors[..., axis_index],
        sign * fit.mean_vectors[:, axis_index],
    )
    sort_keys = mean_vector if data.labels is None else pd.factorize(data.labels, sort=True)[0]
    rows = np.argsort(sort_keys, kind="stable")[select_spaced_indices(len(sort_keys), 800)]
    panel_titles = [*fit.view_names[:_MAX_VIEWS], "average"]
    caption = (
        "Each view gives every sample a value; the axis is their average, which damps what "
        "belongs to one view alone."
    )
    if len(fit.view_names) > _MAX_VIEWS:
        caption += f" {_MAX_VIEWS} of the {len(fit.view_names)} views are drawn."
    if len(rows) < len(sort_keys):
        caption += f" {len(rows):,} of the {len(sort_keys):,} samples are drawn."
    chart = Chart(f"The eigenvector of axis {axis_index + 1}", caption, panel_titles, height=320)
    for panel_index, values in enumerate([*vectors[:_MAX_VIEWS], mean_vector]):
        x_title = "samples, by average" if data.labels is None else "samples, by label"
        chart.set_axes(
            panel_index,
            x_title,
            "" if panel_index % 4 else "value",
            yaxis={"matches": "y"} if panel_index else {},
        )
        marker = {
            "size": 4,
            "color": GREY
            if panel_index == len(panel_titles) - 1
            else get_palette_colour(panel_index),
        }
        chart.add_trace(
            panel_index,
            "scatter",
            y=values[rows],
            mode="markers",
            marker=marker,
            text=[escape_label(sample_id) for sample_id in data.ids[rows]],
            hoverinfo="text+y",
        )
    return chart
