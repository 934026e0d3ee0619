"""Plots of a sweep: a curve with error bands, or a heatmap. A click picks a run."""

from typing import Any

import numpy as np
import pandas as pd

from grabmdm.plotting.chart import GREY, SEQUENTIAL, Chart, escape_label, get_palette_colour
from grabmdm.sweeps.parameters import format_parameter_value, get_parameter_label
from grabmdm.sweeps.plan import SweepPlan
from grabmdm.sweeps.table import AGREEMENT_LABELS, MEASURE_LABELS

_HEIGHT = 420
_MEASURE_DESCRIPTIONS = {
    "accuracy": "The fraction of samples in the right cluster",
    "adjusted_rand_index": "How well the clusters match the label (chance is 0)",
    "trustworthiness": "Whether neighbours on axes 1 and 2 are truly near (chance is 0.5)",
    "map_agreement": "How little the map changes to the adjacent settings (1: not at all)",
    "cluster_agreement": "How little the clusters change to the adjacent settings (1: not at all)",
}
_MIN_LOG_RATIO = 15  # of the largest to the smallest value, for a logarithmic axis


def _is_numeric(name: str, values: tuple[Any, ...]) -> bool:
    return name != "method_steps" and all(type(value) in (int, float) for value in values)


def plot_sweep(plan: SweepPlan, table: pd.DataFrame, measure: str, title: str = "") -> Chart:
    """Plot one measure over the first parameter of a sweep, and over the second if there is one.

    Parameters
    ----------
    plan : SweepPlan
        With one or two parameters.
    table : DataFrame
        The runs that have finished, from `build_sweep_table`.
    measure : str
        A key of `MEASURE_LABELS`.
    title : str, optional
        By default, the measure and the parameters.

    Returns
    -------
    Chart
        A click picks the `value_indices` of a run.
    """
    names, label = list(plan.grid), MEASURE_LABELS[measure]
    parameter_labels = [get_parameter_label(plan.state, name) for name in names]
    title = title or f"{label[0].upper()}{label[1:]} over {' and '.join(parameter_labels)}"
    runs = pd.DataFrame(
        {
            column: np.array([plan.grid[name].index(value) for value in table[name]], int)
            for column, name in zip(("x_index", "y_index"), names)
        }
    ).assign(value=table[measure].astype(float), is_failed=table["error"] != "")
    if len(names) == 1:
        runs["y_index"] = 0
    is_heatmap = len(names) == 2 and _is_numeric(names[1], plan.grid[names[1]])
    caption = _MEASURE_DESCRIPTIONS[measure]
    if len(plan.seeds) > 1:
        bound = "up to " if len(table) < len(plan.list_runs()) else ""
        caption += f", as the median of {bound}{len(plan.seeds)} seeds"
        caption += "" if is_heatmap else ", in a band from the 10th to the 90th percentile"
    if measure in AGREEMENT_LABELS and max(map(len, plan.grid.values())) == 1:
        caption = "Agreement compares adjacent settings, so it needs at least two values"
    chart = Chart(title, f"{caption}.", height=_HEIGHT)
    chart.layout |= {"hovermode": "closest", "hoverdistance": -1, "dragmode": False}
    if is_heatmap:
        _add_heatmap(chart, plan, runs, parameter_labels, label)
    else:
        _add_curves(chart, plan, runs, parameter_labels, label)
    return chart


def _list_value_labels(plan: SweepPlan, name: str) -> list[str]:
    return [escape_label(format_parameter_value(name, value)) for value in plan.grid[name]]


def _build_category_axis(labels: list[str]) -> dict[str, Any]:
    limits = [-0.5, len(labels) - 0.5]
    return {"tickvals": range(len(labels)), "ticktext": labels, "range": limits, "showgrid": False}


def _add_curves(
    chart: Chart, plan: SweepPlan, runs: pd.DataFrame, parameter_labels: list[str], label: str
) -> None:
    x_name, *other_names = plan.grid
    x_labels, x_values = _list_value_labels(plan, x_name), np.arange(len(plan.grid[x_name]))
    if _is_numeric(x_name, plan.grid[x_name]):
        x_values = np.array(plan.grid[x_name])
        is_log = 0 < _MIN_LOG_RATIO * x_values.min() <= x_values.max()
        # The range is fixed, so that the axis does not move while runs arrive.
        positions = np.log10(x_values) if is_log else x_values
        padding = 0.04 * np.ptp(positions) or 0.5
        x_axis = {"range": [positions.min() - padding, positions.max() + padding]}
        chart.set_axes(0, parameter_labels[0], label, "x" if is_log else "", xaxis=x_axis)
    else:
        chart.set_axes(0, parameter_labels[0], label, xaxis=_build_category_axis(x_labels))
    line_names = _list_value_labels(plan, other_names[0]) if other_names else [""]
    if other_names:
        chart.layout["legend"]["title"] = {"text": escape_label(parameter_labels[1])}
    runs = runs.assign(x=x_values[runs["x_index"]])
    for line_index, line_name in enumerate(line_names):
        line_runs = runs[runs["y_index"] == line_index].dropna(subset="value")
        chart.add_band(0, line_runs, "x", "value", line_name, get_palette_colour(line_index))
        x_indices = line_runs.groupby("x")["x_index"].first().tolist()
        chart.data[-1]["marker"]["size"] = 9
        chart.data[-1] |= {
            "meta": {"picks": [[index, line_index][: len(plan.grid)] for index in x_indices]},
            "text": [x_labels[index] for index in x_indices],
            "hovertemplate": f"%{{text}}: {label} %{{y:.3f}}<extra>%{{fullData.name}}</extra>",
        }


def _add_heatmap(
    chart: Chart, plan: SweepPlan, runs: pd.DataFrame, parameter_labels: list[str], label: str
) -> None:
    x_labels, y_labels = (_list_value_labels(plan, name) for name in plan.grid)
    x_axis, y_axis = _build_category_axis(x_labels), _build_category_axis(y_labels)
    chart.set_axes(0, parameter_labels[0], parameter_labels[1], xaxis=x_axis, yaxis=y_axis)
    cells = runs.groupby(["x_index", "y_index"], as_index=False).agg(
        value=("value", "median"), is_failed=("is_failed", "all")
    )
    medians = np.full((len(y_labels), len(x_labels)), np.nan)
    medians[cells["y_index"], cells["x_index"]] = values = cells["value"].to_numpy(float)
    colour_bar = {"title": {"text": label, "side": "right"}, "thickness": 12}
    chart.add_trace(
        0, "heatmap", z=medians, colorscale=SEQUENTIAL, colorbar=colour_bar, hoverinfo="skip"
    )
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=0)
    is_light = (values - low > 0.6 * (high - low)) & (high > low)
    texts = np.where(np.isnan(values), "", [f"{value:.2f}" for value in values])
    indices = cells[["x_index", "y_index"]].to_numpy().tolist()
    chart.add_trace(
        0,
        "scatter",
        x=cells["x_index"],
        y=cells["y_index"],
        mode="text",
        text=np.where(cells["is_failed"], "no map", texts).tolist(),
        textfont={
            "color": np.select([np.isnan(values), is_light], [GREY, "black"], "white").tolist()
        },
        meta={"picks": indices},
        customdata=[f"{x_labels[x]} and {y_labels[y]}" for x, y in indices],
        hovertemplate="%{customdata}: %{text}<extra></extra>",
    )
