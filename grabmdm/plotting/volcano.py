"""The volcano plot: each feature's effect against the strength of its evidence."""

import numpy as np
import pandas as pd

from grabmdm.plotting.chart import GREY, Chart, escape_label, escape_labels, get_palette_colour
from grabmdm_core.errors import truncate_name
from grabmdm_core.stats.association import SIGNIFICANCE_LEVEL

_MAX_POINTS = 10_000  # the weakest evidence is omitted beyond it
_MAX_SVG_POINTS = 2000
_MAX_LABELS = 6
_LABEL_SIZE = (0.16, 0.07)  # as fractions of the ranges of the two axes


def plot_volcano(
    table: pd.DataFrame, effect_column: str, effect_title: str, view_names: list[str]
) -> Chart:
    """Plot each feature's −log₁₀ p-value against its effect.

    Parameters
    ----------
    table : DataFrame
        With the columns "view", "feature", "p-value", "adjusted p-value" and `effect_column`, and
        optionally "group".
    effect_column : str
    effect_title : str
        The title of the x axis.
    view_names : list of str
        All views, in the order that determines their colours.

    Returns
    -------
    Chart
    """
    title = "Volcano plot"
    table = table.dropna(subset=[effect_column, "p-value"]).sort_values("p-value", kind="stable")
    if not len(table):
        return Chart.create_blank(title, "No feature could be tested.", 400)
    caption = (
        "Each point is a feature. The higher it lies, the stronger the evidence; coloured ones "
        f"have an adjusted p-value under {SIGNIFICANCE_LEVEL}."
    )
    if len(table) > _MAX_POINTS:
        caption += f" The {_MAX_POINTS:,} strongest of {len(table):,} are drawn."
    table = table[:_MAX_POINTS]
    chart = Chart(title, caption, height=400)
    chart.set_axes(0, effect_title, "−log₁₀ p-value", yaxis={"rangemode": "tozero"})
    points = np.column_stack([table[effect_column], -np.log10(table["p-value"])])
    names = table["feature"].astype(str)
    hover_texts = names + " (" + table["view"] + ")"
    if "group" in table:
        hover_texts += ", in " + table["group"]
    is_found = (table["adjusted p-value"] <= SIGNIFICANCE_LEVEL).to_numpy()
    layers = [("", ~is_found, GREY)] + [
        (name, is_found & (table["view"] == name).to_numpy(), get_palette_colour(index))
        for index, name in enumerate(view_names)
    ]
    for name, mask, colour in layers:
        if mask.any():
            chart.add_trace(
                0,
                "scatter" if len(table) <= _MAX_SVG_POINTS else "scattergl",
                name,
                x=points[mask, 0].astype(np.float32),
                y=points[mask, 1].astype(np.float32),
                mode="markers",
                marker={"color": colour, "size": 7 if name else 5, "opacity": 0.8 if name else 0.5},
                text=escape_labels(hover_texts[mask]),
                hovertemplate="%{text}<br>%{x:.2f}, %{y:.1f}<extra></extra>",
            )
    if is_found.any():
        chart.layout["showlegend"] = True
        chart.add_reference_line(0, "", y=points[is_found, 1].min(), colour=GREY)
    for index in _select_labelled_points(points, np.flatnonzero(is_found)):
        x, y = points[index].tolist()
        text = escape_label(truncate_name(names.iloc[index], 16))
        chart.layout["annotations"].append(
            {"text": text, "x": x, "y": y, "showarrow": False, "yshift": 11, "font": {"size": 11}}
        )
    return chart


def _select_labelled_points(points: np.ndarray, candidates: np.ndarray) -> list[int]:
    """Return the first candidates whose labels do not overlap."""
    label_size = np.ptp(points, axis=0) * _LABEL_SIZE
    selected: list[int] = []
    for index in candidates[: 10 * _MAX_LABELS]:
        if np.any(np.abs(points[selected] - points[index]) > label_size, axis=1).all():
            selected.append(index)
    return selected[:_MAX_LABELS]
