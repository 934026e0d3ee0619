"""Plots of kernel ridge regression, comparing the diffusion kernel with the Gaussian kernel."""

import numpy as np
import pandas as pd

from grabmdm.plotting.chart import (
    ACCENT,
    DIVERGING,
    GREY,
    SEQUENTIAL,
    Chart,
    get_palette_colour,
)
from grabmdm_core.studies.circles import KERNELS

_KERNEL_COLOURS = {kernel: get_palette_colour(index) for index, kernel in enumerate(KERNELS)}
_MIN_ERROR_RATIO = 1.25  # a smaller ratio of median errors is a tie
_BAND_CAPTION = "Lines are medians, in bands from the 10th to the 90th percentile."


def _compare_kernels(table: pd.DataFrame) -> str:
    """Return a clause that compares the two kernels' median errors in `table`."""
    medians = table.groupby("kernel")["error"].median()
    ratio = medians.max() / medians.min()
    if ratio < _MIN_ERROR_RATIO:
        return "the kernels are about equally accurate"
    return f"the {medians.idxmin()} kernel is {float(f'{ratio:.2g}'):,g} times as accurate"


def _add_error_bands(chart: Chart, panel_index: int, table: pd.DataFrame, x_column: str) -> None:
    for kernel, colour in _KERNEL_COLOURS.items():
        chart.add_band(
            panel_index, table[table["kernel"] == kernel], x_column, "error", kernel, colour
        )


def _add_box_plots(chart: Chart, panel_index: int, table: pd.DataFrame, y_column: str) -> None:
    for kernel, colour in _KERNEL_COLOURS.items():
        chart.add_trace(
            panel_index,
            "box",
            kernel,
            y=table[y_column][table["kernel"] == kernel],
            boxpoints="all",
            pointpos=0,
            marker={"color": colour},
        )


def plot_semicircle_study(table: pd.DataFrame) -> Chart:
    """Plot each kernel's error on the semicircle against the mixing weight s.

    Parameters
    ----------
    table : DataFrame
        With columns "kernel", "s" and "error".

    Returns
    -------
    Chart
    """
    caption = (
        "At s = 0 the labels are flat at the ends (Neumann), and "
        f"{_compare_kernels(table[table['s'] == 0])}. At s = 1 they are the Gaussian kernel's own "
        f"modes, and {_compare_kernels(table[table['s'] == 1])}. {_BAND_CAPTION}"
    )
    chart = Chart("Error on the semicircle", caption, height=430)
    ticks = {"tickvals": list(range(6)), "ticktext": ["0", "0.9", "0.99", "0.999", "0.9999", "1"]}
    chart.set_axes(0, "weight of Gaussian modes in the label (s)", "L² error", "y", xaxis=ticks)
    _add_error_bands(
        chart, 0, table.assign(position=-np.log10(np.maximum(1 - table["s"], 1e-5))), "position"
    )
    return chart


def plot_semicircle_errors(table: pd.DataFrame) -> Chart:
    """Plot each kernel's pointwise error along the semicircle.

    Parameters
    ----------
    table : DataFrame
        With columns "kernel", "angle" (radians) and "error".

    Returns
    -------
    Chart
    """
    chart = Chart(
        "Error along the semicircle",
        "The ends of the semicircle are at ±90°. Note the logarithmic scale.",
        height=380,
    )
    chart.set_axes(0, "angle (degrees)", "error", "y")
    for kernel, kernel_rows in table.groupby("kernel"):
        chart.add_line(
            0,
            np.degrees(kernel_rows["angle"]),
            kernel_rows["error"].clip(1e-16),
            str(kernel),
            _KERNEL_COLOURS[str(kernel)],
            mode="lines",
        )
    return chart


def plot_full_circle_study(table: pd.DataFrame) -> Chart:
    """Plot each kernel's errors on the full circle as a box plot.

    Parameters
    ----------
    table : DataFrame
        With columns "kernel" and "error".

    Returns
    -------
    Chart
    """
    chart = Chart(
        "Error on the full circle",
        "One point a label. Without a boundary the two kernels have the same modes. Here "
        f"{_compare_kernels(table)}.",
        height=430,
    )
    chart.set_axes(0, "kernel", "L² error", "y")
    _add_box_plots(chart, 0, table, "error")
    return chart


def plot_principal_angles(table: pd.DataFrame) -> Chart:
    """Plot the largest principal angle between each label space and each kernel's modes.

    Parameters
    ----------
    table : DataFrame
        With columns "labels", "kernel" and "angle" (degrees).

    Returns
    -------
    Chart
    """
    label_spaces = table.groupby("labels", sort=False)
    caption = (
        "The largest angle between the labels' space and a tuned kernel's first eight modes. At "
        "0°, those modes can represent every label; at 90°, they miss one entirely."
    )
    chart = Chart(
        "Principal angles", caption, [f"{name} labels" for name, _ in label_spaces], height=300
    )
    for panel_index, (_, space_rows) in enumerate(label_spaces):
        chart.set_axes(panel_index, "kernel", "angle (degrees)", yaxis={"range": [-4, 90]})
        _add_box_plots(chart, panel_index, space_rows, "angle")
    return chart


def plot_aligned_modes(table: pd.DataFrame) -> Chart:
    """Plot each kernel's first four modes after Procrustes alignment to the labels' basis.

    Parameters
    ----------
    table : DataFrame
        With columns "mode" (from 1), "kernel", "angle" (radians), "aligned" and "basis".

    Returns
    -------
    Chart
    """
    caption = (
        "Dashed: the labels' basis. Solid: each kernel's modes, rotated to match it as well as "
        "they can (Procrustes)."
    )
    chart = Chart(
        "Aligned modes", caption, [f"mode {number}" for number in range(1, 5)], height=300
    )
    for (mode, kernel), mode_rows in table.groupby(["mode", "kernel"]):
        chart.set_axes(mode - 1, "angle (degrees)", "value" if mode == 1 else "")
        chart.add_line(
            mode - 1,
            np.degrees(mode_rows["angle"]),
            mode_rows["aligned"],
            kernel,
            _KERNEL_COLOURS[kernel],
            mode="lines",
        )
        chart.add_line(
            mode - 1,
            np.degrees(mode_rows["angle"]),
            mode_rows["basis"],
            "basis",
            GREY,
            mode="lines",
            dash="dash",
        )
    return chart


def plot_semitorus_study(mesh: pd.DataFrame, table: pd.DataFrame) -> Chart:
    """Plot the target on the semi-torus, and each kernel's test error against the sample count.

    Parameters
    ----------
    mesh : DataFrame of shape (grid_size ** 2, 4)
        The x, y, z and target values on a square grid.
    table : DataFrame
        With columns "kernel", "N" and "error".

    Returns
    -------
    Chart
    """
    final_rows = table[table["N"] == table["N"].max()]
    caption = f"At N = {table['N'].max():,}, {_compare_kernels(final_rows)}. {_BAND_CAPTION}"
    chart = Chart("Regression on the semi-torus", caption, ["The target", "Test error"], height=430)
    grid_size = int(np.sqrt(len(mesh)))
    x, y, z, target = (
        mesh[name].to_numpy(np.float32).reshape(grid_size, grid_size) for name in mesh
    )
    chart.add_trace(
        0,
        "surface",
        x=x,
        y=y,
        z=z,
        surfacecolor=target,
        colorscale=DIVERGING,
        cmid=0,
        showscale=False,
    )
    axis_style = {"showticklabels": False}
    chart.layout["scene"] = {
        "domain": {"x": chart.boxes[0][:2]},
        "aspectmode": "data",
        "camera": {"eye": {"x": 1.1, "y": -2, "z": 1.8}},
        "xaxis": axis_style,
        "yaxis": axis_style,
        "zaxis": axis_style,
    }
    chart.set_axes(1, "training samples (N)", "root mean squared error", "xy")
    _add_error_bands(chart, 1, table, "N")
    return chart


def plot_ambient_dimensions(table: pd.DataFrame) -> Chart:
    """Plot each kernel's test error against the sample count, for each ambient dimension.

    Parameters
    ----------
    table : DataFrame
        With columns "dimension", "kernel", "N" and "error".

    Returns
    -------
    Chart
    """
    groups = table.groupby("dimension")
    chart = Chart(
        "The same surface in more dimensions",
        f"Only the coordinates that the kernels see change. {_BAND_CAPTION}",
        [f"{dimension} dimensions" for dimension, _ in groups],
        height=430,
    )
    for panel_index, (_, dimension_rows) in enumerate(groups):
        chart.set_axes(
            panel_index,
            "training samples (N)",
            "" if panel_index else "root mean squared error",
            "xy",
            yaxis={"matches": "y"} if panel_index else {},
        )
        _add_error_bands(chart, panel_index, dimension_rows, "N")
    return chart


def plot_validation_surface(table: pd.DataFrame) -> Chart:
    """Plot each kernel's validation error over the grid of bandwidths and ridge penalties.

    Parameters
    ----------
    table : DataFrame
        With columns "kernel", "epsilon", "ridge" and "error".

    Returns
    -------
    Chart
    """
    chart = Chart(
        "Validation error over (ε, η)",
        "Dark is good, and the cross marks the best pair. This is the landscape that tuning "
        "searches.",
        list(KERNELS),
        height=430,
    )
    chart.layout["coloraxis"] = {
        "colorscale": SEQUENTIAL,
        "colorbar": {"title": {"text": "log₁₀ error"}, "thickness": 12},
    }
    for panel_index, kernel in enumerate(KERNELS):
        log_table = np.log10(table[table["kernel"] == kernel].drop(columns="kernel"))
        error_grid = log_table.pivot(index="ridge", columns="epsilon", values="error")
        best_row = log_table.nsmallest(1, "error")
        chart.set_axes(panel_index, "log₁₀ of the bandwidth (ε)", "log₁₀ of the ridge (η)")
        chart.add_trace(
            panel_index,
            "heatmap",
            x=error_grid.columns,
            y=error_grid.index,
            z=error_grid.to_numpy(),
            coloraxis="coloraxis",
        )
        chart.add_trace(
            panel_index,
            "scatter",
            x=best_row["epsilon"],
            y=best_row["ridge"],
            mode="markers",
            marker={"symbol": "x", "size": 12, "color": ACCENT},
        )
    return chart
