"""Plots of the estimated heat kernel against the exact one, on the circle, disk and torus."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from grabmdm.plotting.chart import (
    ACCENT,
    DIVERGING,
    GREY,
    PALETTE,
    SEQUENTIAL,
    Chart,
    get_palette_colour,
    split_into_boxes,
)
from grabmdm_core.studies.heat import (
    MIN_NEIGHBOURS,
    compute_heat_snapshot,
    estimate_convergence_slope,
)
from grabmdm_core.studies.manifolds import MANIFOLDS

_MAX_PLOTTED_SAMPLES = {"circle": 256, "disk": 1024, "torus": 4096}
_UNEVEN_SAMPLING_NOTE = " Uneven sampling leaves an error that more samples do not remove."
_FIELD_TITLES = {
    "estimate": "Estimate",
    "exact": "Exact",
    "error": "Their difference",
}


def _describe_neighbour_shortage(neighbour_count: float) -> str:
    """Return a warning with a leading space if `neighbour_count` is too small, or else ""."""
    if neighbour_count >= MIN_NEIGHBOURS:
        return ""
    return (
        f" Too few samples for this ε: a typical one has fewer than {MIN_NEIGHBOURS} neighbours, "
        "so the estimate is unreliable. Raise N or ε."
    )


def _build_evaluation_grid(manifold: str, grid_size: int = 48) -> np.ndarray:
    """Return grid points in intrinsic coordinates. For the disk, clip a square grid to it."""
    if manifold != "disk":
        return MANIFOLDS[manifold].build_grid(400 if manifold == "circle" else grid_size)
    x, y = (2 * MANIFOLDS["torus"].build_grid(grid_size) - 1).T
    coordinates = np.column_stack([np.arctan2(y, x) / (2 * np.pi) % 1, np.round(x**2 + y**2, 12)])
    return coordinates[x**2 + y**2 <= 1]


def _build_field_traces(manifold: str, grid_table: pd.DataFrame) -> list[dict[str, Any]]:
    if manifold == "circle":
        return [
            {
                "x": 360 * grid_table["u"].to_numpy(),
                "y": grid_table[name].to_numpy(),
                "mode": "lines",
                "line": {"color": colour},
            }
            for name, colour in zip(_FIELD_TITLES, (PALETTE[0], PALETTE[1], ACCENT))
        ]
    coordinates = grid_table[["u", "v"]].to_numpy()
    x, y = np.round(
        MANIFOLDS["disk"].points(coordinates) if manifold == "disk" else 360 * coordinates, 6
    ).T
    fields = grid_table.assign(x=x + 0.0, y=y + 0.0).pivot(index="y", columns="x")
    peak, max_error = grid_table["exact"].max(), grid_table["error"].abs().max()
    heat_style = {
        "colorscale": SEQUENTIAL,
        "zmin": 0,
        "zmax": peak,
    }
    error_style = {
        "colorscale": DIVERGING,
        "zmin": -max_error,
        "zmax": max_error,
        "colorbar": {"thickness": 10, "title": {"text": "error"}},
    }
    return [
        {
            "x": fields[name].columns.to_numpy(),
            "y": fields.index.to_numpy(),
            "z": fields[name].to_numpy(np.float32),
            "zsmooth": False,
            "showscale": name == "error",
            **style,
        }
        for name, style in zip(_FIELD_TITLES, (heat_style, heat_style, error_style))
    ]


def _add_sample_panel(chart: Chart, manifold: str, sample_table: pd.DataFrame, peak: float) -> None:
    """Plot the samples on the manifold in the first panel, coloured by the estimated heat."""
    coordinates = sample_table.filter(["u", "v"]).to_numpy()
    heat = sample_table["estimate"].to_numpy(np.float32)
    colour_bar = {"x": -0.01, "xanchor": "right", "thickness": 10, "title": {"text": "heat"}}
    colours = {
        "color": heat,
        "colorscale": SEQUENTIAL,
        "cmin": 0,
        "cmax": peak,
        "colorbar": colour_bar,
    }
    if len(heat) > 1000:
        marker_size = 4
    elif len(heat) > 200:
        marker_size = 6
    else:
        marker_size = 9
    style: dict[str, Any] = {
        "mode": "markers",
        "marker": {"size": marker_size, **colours},
        "hovertemplate": "%{marker.color:.3g}<extra></extra>",
    }
    if manifold != "torus":
        x, y = MANIFOLDS[manifold].points(coordinates).T.astype(np.float32)
        axis_style = {"constrain": "domain", "showgrid": False, "range": [-1.1, 1.1]}
        chart.set_axes(
            0,
            "x",
            "",
            xaxis=axis_style,
            yaxis=axis_style | {"scaleanchor": "x", "showticklabels": False},
        )
        chart.add_trace(0, "scatter", x=x, y=y, **style)
        return
    toroidal_angle, poloidal_angle = 2 * np.pi * coordinates.T.astype(np.float32)
    radius = 2 - np.cos(poloidal_angle)
    chart.add_trace(
        0,
        "scatter3d",
        x=radius * np.cos(toroidal_angle),
        y=radius * np.sin(toroidal_angle),
        z=np.sin(poloidal_angle),
        **style,
    )
    left, right, bottom, top = chart.boxes[0]
    chart.layout["scene"] = {
        "domain": {"x": [left, right], "y": [bottom, top]},
        "aspectmode": "data",
        "camera": {"eye": {"x": -1.7, "y": 0.7, "z": 1.6}},
        "uirevision": "turned",  # a constant, so the camera persists across frames
        **{f"{letter}axis": {"visible": False} for letter in "xyz"},
    }


def _plot_snapshot(
    manifold: str, sampling: str, n: int, grid_table: pd.DataFrame, sample_table: pd.DataFrame
) -> Chart:
    """Plot the heat at one time, on the grid and at a subset of the `n` samples."""
    max_error, peak = grid_table["error"].abs().max(), grid_table["exact"].max()
    error_text = f"is {max_error:.2g}, against" if max_error <= peak else "exceeds"
    caption = (
        f"The estimate knows only the samples, not the shape. Its largest error {error_text} the "
        f"exact peak of {peak:.3g}."
    )
    caption += _describe_neighbour_shortage(grid_table["neighbours"].iloc[0])
    if sampling == "uneven":
        caption += _UNEVEN_SAMPLING_NOTE
    sample_title = (
        "On the samples" if len(sample_table) == n else f"On {len(sample_table):,} of the samples"
    )
    if manifold == "torus":
        caption += " The flat torus is bent into a doughnut to draw it; drag to turn it."
    boxes = [(0, 0.3, 0, 1), *split_into_boxes(3, 3, (0.37, 1, 0, 1), (0.065, 0))]
    title = f"Heat from one point, at time {grid_table['time'].iloc[0]:.3g}"
    chart = Chart(title, caption, [sample_title, *_FIELD_TITLES.values()], height=380, boxes=boxes)
    _add_sample_panel(chart, manifold, sample_table, peak)
    axis_titles = {
        "circle": ("angle (degrees)", "heat"),
        "torus": ("first angle (degrees)", "second angle"),
        "disk": ("x", "y"),
    }[manifold]
    for panel_index, trace in enumerate(_build_field_traces(manifold, grid_table), 1):
        square_axis = {
            "scaleanchor": "x" + chart.get_axis_suffix(panel_index),
            "constrain": "domain",
            "showgrid": False,
        }
        shared_axis = {"matches": "y2"} if panel_index == 2 else {}
        chart.set_axes(
            panel_index,
            axis_titles[0],
            axis_titles[1] if panel_index == 1 else "",
            xaxis={"constrain": "domain"},
            yaxis=shared_axis if manifold == "circle" else square_axis,
        )
        chart.add_trace(panel_index, "scatter" if manifold == "circle" else "heatmap", **trace)
    chart.layout["margin"]["l"] = 60
    return chart


def plot_heat_from_source(
    manifold: str, n: int, epsilon: float, time: float, source: Sequence[float], sampling: str
) -> tuple[Chart, pd.DataFrame]:
    """Plot the estimated and the exact heat kernel from one source point.

    Parameters
    ----------
    manifold : {"circle", "disk", "torus"}
    n : int
        Number of samples.
    epsilon : float
        Kernel bandwidth.
    time : float
    source : sequence of float
        Intrinsic coordinates in [0, 1], one per dimension of the manifold.
    sampling : {"sobol", "random", "uneven"}

    Returns
    -------
    chart : Chart
    grid_table : DataFrame
        The estimate, the exact value and the error at each grid point.
    """
    grid = _build_evaluation_grid(manifold)
    samples = MANIFOLDS[manifold].sample_points(n, sampling, 0)[: _MAX_PLOTTED_SAMPLES[manifold]]
    table = compute_heat_snapshot(
        manifold, n, epsilon, time, source, sampling, np.vstack([grid, samples])
    )
    grid_table, sample_table = table[: len(grid)], table[len(grid) :]
    return _plot_snapshot(manifold, sampling, n, grid_table, sample_table), grid_table


def plot_heat_convergence(table: pd.DataFrame, sampling: str) -> Chart:
    """Plot the heat kernel's maximum error against the sample count and the bandwidth.

    Parameters
    ----------
    table : DataFrame
        With columns "N", "epsilon", "error" and "neighbours". Settings with too few neighbours are
        omitted, because their errors are arbitrarily large.
    sampling : {"sobol", "random", "uneven"}

    Returns
    -------
    Chart
    """
    setting_columns = ["N", "epsilon"]
    setting_count = table.groupby(setting_columns).ngroups
    table = table[
        table.groupby(setting_columns)["neighbours"].transform("median") >= MIN_NEIGHBOURS
    ]
    if table.empty:
        return Chart.create_blank(
            "Too few samples to measure an error",
            f"At every N and ε, a typical sample has fewer than {MIN_NEIGHBOURS} neighbours. "
            "Raise N or the time.",
            height=200,
        )
    caption = "Lines are medians over the trials, in their spread." + (
        _UNEVEN_SAMPLING_NOTE
        if sampling == "uneven"
        else " More samples help until ε limits the error; a smaller ε needs more samples."
    )
    if omitted_count := setting_count - table.groupby(setting_columns).ngroups:
        caption += (
            f" Too few samples for {omitted_count} of the {setting_count} pairs of N and ε, which "
            "are not drawn."
        )
    largest_n_rows = table[table["N"] == table["N"].max()]
    chart = Chart(
        "The largest error",
        caption,
        ["Against N, for each ε", f"Against ε, at N = {table['N'].max():,}"],
        height=430,
    )
    chart.set_axes(0, "samples (N)", "largest error", "xy")
    for epsilon_index, (epsilon, epsilon_rows) in enumerate(table.groupby("epsilon")):
        chart.add_band(
            0, epsilon_rows, "N", "error", f"ε = {epsilon:.3g}", get_palette_colour(epsilon_index)
        )
    chart.set_axes(1, "bandwidth (ε)", "largest error", "xy")
    chart.add_band(1, largest_n_rows, "epsilon", "error", "measured", ACCENT)
    medians = largest_n_rows.groupby("epsilon")["error"].median()
    if len(medians) < 2:
        return chart
    slope = estimate_convergence_slope(table)
    if slope < 0 and sampling != "uneven":
        chart.caption += " The slope is negative, because N still limits the error."
    epsilons, geometric_mean_error = medians.index.to_numpy(), np.exp(np.log(medians).mean())
    relative_epsilons = epsilons / np.exp(np.log(epsilons).mean())
    chart.add_line(
        1,
        epsilons,
        geometric_mean_error * relative_epsilons**slope,
        f"fitted slope {slope:.2f}",
        ACCENT,
        mode="lines",
        dash="dot",
    )
    chart.add_line(
        1,
        epsilons,
        geometric_mean_error * relative_epsilons**0.25,
        "theory: ε^(1/4)",
        GREY,
        mode="lines",
        dash="dash",
    )
    return chart


def plot_heat_eigenvalues(table: pd.DataFrame) -> Chart:
    """Plot the estimated and the exact Laplace–Beltrami eigenvalues.

    Parameters
    ----------
    table : DataFrame
        With columns "index", "exact", "estimate" and "neighbours".

    Returns
    -------
    Chart
    """
    chart = Chart(
        "Laplace–Beltrami eigenvalues",
        "The shape's natural frequencies, squared. The estimates are −log(λ) / ε for the kernel's "
        f"eigenvalues λ.{_describe_neighbour_shortage(table['neighbours'].iloc[0])}",
        height=430,
    )
    chart.set_axes(0, "index", "eigenvalue")
    chart.add_trace(
        0,
        "scatter",
        "exact",
        x=table["index"],
        y=table["exact"],
        mode="markers",
        marker={"color": PALETTE[1], "size": 14, "symbol": "circle-open", "line": {"width": 2}},
    )
    chart.add_line(0, table["index"], table["estimate"], "estimate", mode="markers")
    return chart
