"""Plots of bandwidth selection: distances, local bandwidths, percentile search and scan over c."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from grabmdm.plotting.chart import ACCENT, GREY, PALETTE, SEQUENTIAL, Chart, get_palette_colour
from grabmdm_core.embedding.bandwidth_scan import (
    DEFAULT_GRID,
    BandwidthScan,
    CollapsedGridError,
    ScaleFactorSelection,
)
from grabmdm_core.embedding.bandwidths import search_view_percentiles
from grabmdm_core.embedding.percentiles import CANDIDATE_PERCENTILES
from grabmdm_core.multiview.diagnostics import compute_distance_histogram
from grabmdm_core.multiview.method_selection import build_scanned_kernel
from grabmdm_core.multiview.pipeline import FittedMap
from grabmdm_core.numerics.kernels import LocalKernel

_MAX_PANELS = 12
_MAX_PLOTTED_EIGENVALUES = 8
_MIN_PLOTTED_DISTANCE = 1e-12  # a logarithmic axis cannot show 0


def _describe_omitted_views(fit: FittedMap) -> str:
    if len(fit.view_names) <= _MAX_PANELS:
        return ""
    return f" {_MAX_PANELS} of the {len(fit.view_names)} views are drawn."


def _lower_last_label(chart: Chart) -> None:
    """Move the last reference line's label down one row, below the labels of the other lines."""
    label = chart.layout["shapes"][-1]["label"]
    label["text"] = f" <br>{label['text']}"


def plot_distances(fit: FittedMap) -> Chart:
    """Plot each view's histogram of squared distances, with its bandwidth marked.

    Parameters
    ----------
    fit : FittedMap

    Returns
    -------
    Chart
    """
    kernels, view_names = fit.spectrum.kernels, fit.view_names[:_MAX_PANELS]
    if fit.kernel.percentiles:
        caption = (
            "A fraction ω of the pairs lies left of h. A pair's weight falls with its squared "
            "distance, in units of the bandwidth ε = c·h."
        )
    else:
        caption = (
            "Beyond a sample's nearest neighbour, a pair's weight falls with its squared distance, "
            "in units of the sample's own bandwidth ε, whose median is marked."
        )
    caption += _describe_omitted_views(fit)
    chart = Chart("Squared distances between samples", caption, view_names, height=380)
    for view_index, points in enumerate(fit.geometry.points[: len(view_names)]):
        fractions, bin_centres = compute_distance_histogram(points)
        y_title = "" if view_index % 4 else "fraction of pairs"
        y_axis = {"range": [0, 1.25 * fractions.max()]}  # space for the reference lines' labels
        chart.set_axes(view_index, "squared distance", y_title, yaxis=y_axis)
        marker = {"color": get_palette_colour(view_index)}
        chart.add_trace(view_index, "bar", x=bin_centres, y=fractions, marker=marker, opacity=0.75)
        median_bandwidth = np.median(kernels.bandwidths[view_index])
        chart.add_reference_line(view_index, " ε ", x=median_bandwidth, colour=GREY)
        _lower_last_label(chart)
        if percentiles := fit.kernel.percentiles:
            label = f"h, ω = {percentiles[view_index]:g} "
            chart.add_reference_line(view_index, label, x=kernels.distance_scales[view_index])
    chart.layout["bargap"] = 0
    return chart


def plot_local_bandwidths(fit: FittedMap) -> Chart:
    """Plot each view's histogram of per-sample bandwidths, with their lower bound marked.

    Parameters
    ----------
    fit : FittedMap
        A fit with local bandwidths.

    Returns
    -------
    Chart
    """
    view_names = fit.view_names[:_MAX_PANELS]
    caption = (
        "The bandwidth that would give each sample the set number of neighbours: larger where "
        "samples are sparse. Those left of the line are raised to it, so that dense clumps and "
        "noise are not magnified."
    )
    caption += _describe_omitted_views(fit)
    chart = Chart("Each sample's own bandwidth", caption, view_names, height=380)
    kernels = fit.spectrum.kernels
    local_kernels = [kernel for kernel in kernels.view_kernels if isinstance(kernel, LocalKernel)]
    for view_index, (kernel, distance_scale) in enumerate(
        zip(local_kernels[: len(view_names)], kernels.distance_scales)
    ):
        y_title = "" if view_index % 4 else "samples"
        chart.set_axes(view_index, "log₁₀ of the bandwidth (ε)", y_title)
        chart.add_reference_line(
            view_index, "minimum ε ", x=np.log10(kernel.min_bandwidth * distance_scale), colour=GREY
        )
        chart.add_trace(
            view_index,
            "histogram",
            x=np.log10(kernel.unclipped_bandwidths * distance_scale),
            nbinsx=30,
            marker={"color": get_palette_colour(view_index)},
        )
    return chart


def plot_percentile_search(fit: FittedMap) -> Chart:
    """Plot each view's eigenvalue count k(ω) against the candidate percentiles ω.

    Parameters
    ----------
    fit : FittedMap
        A fit with global bandwidths.

    Returns
    -------
    Chart
    """
    view_names = fit.view_names[:_MAX_PANELS]
    caption = (
        "k(ω) counts the kernel's eigenvalues before their last large drop. The rule takes the "
        "largest ω with the highest count; the line marks the ω in use."
    )
    caption += _describe_omitted_views(fit)
    chart = Chart("Structure seen at each percentile", caption, view_names, height=380)
    searches = search_view_percentiles(fit.geometry)[: len(view_names)]
    for view_index, (search, percentile) in enumerate(zip(searches, fit.kernel.percentiles or ())):
        chart.set_axes(
            view_index,
            "percentile (ω)",
            "" if view_index % 4 else "k(ω)",
            yaxis={
                "range": [0, 1.2 * search.counts.max() + 0.5],
                "dtick": 1 + int(search.counts.max()) // 6,
            },
        )
        colour = get_palette_colour(view_index)
        chart.add_line(view_index, CANDIDATE_PERCENTILES, search.counts, colour=colour)
        chart.add_reference_line(view_index, f"ω = {percentile:g} ", x=percentile)
    return chart


def get_bandwidth_scan(
    fit: FittedMap, settings: Mapping[str, Any]
) -> tuple[BandwidthScan, ScaleFactorSelection | None, float | None]:
    """Return the scan over the scale factor c, even if `settings` fixes c.

    Parameters
    ----------
    fit : FittedMap
        Supplies the views and their percentiles. Its own c is ignored.
    settings : mapping
        Parameters of `GRABMDM`.

    Returns
    -------
    scan : BandwidthScan
        Over the grid of `settings`, or over the default grid if that one has no usable c.
    selection : ScaleFactorSelection or None
        What c="auto" selects under `settings`. None if their grid has no usable c.
    c : float or None
        The scale factor in use: that of `settings`, or else that of `selection`.
    """
    fixed_c = None if settings.get("c", "auto") == "auto" else settings["c"]
    scan_inputs = fit.geometry, fit.method.walk, fit.method.seed
    kernel = build_scanned_kernel(settings, fit.kernel.percentiles)
    try:
        scan, selection = kernel.run_scan(*scan_inputs)
    except CollapsedGridError:
        return replace(kernel, grid=DEFAULT_GRID).run_scan(*scan_inputs)[0], None, fixed_c
    return scan, selection, fixed_c or selection.c


def select_plotted_rows(scan: BandwidthScan) -> slice:
    """Return the grid points to plot: of the leading collapsed ones, only the last.

    Parameters
    ----------
    scan : BandwidthScan

    Returns
    -------
    slice
    """
    return slice(max(int(np.argmin(scan.collapsed_mask)) - 1, 0), None)


def round_scale_factor(c: float) -> float:
    """Round c to the three significant digits that labels show and that a click sets.

    Parameters
    ----------
    c : float

    Returns
    -------
    float
    """
    return float(f"{c:.3g}")


def _mark_scale_factors(
    chart: Chart,
    panel_index: int,
    grid: np.ndarray,
    selection: ScaleFactorSelection | None,
    c: float | None,
) -> None:
    """Mark the c in use, and the automatic c if it differs. A distant c is marked at the edge."""
    if c is not None:
        position = float(np.clip(c, grid[0] / 1.5, grid[-1] * 1.5))
        label = f" c = {c:.3g} "
        if position != c:
            label = f" ←{label}" if c < position else f"{label}→ "
        chart.add_reference_line(panel_index, label, x=position, colour=ACCENT)
    if selection and (c is None or round_scale_factor(c) != round_scale_factor(selection.c)):
        chart.add_reference_line(panel_index, " automatic ", x=selection.c, colour=GREY)
        _lower_last_label(chart)


def add_stability_curve(
    chart: Chart,
    panel_index: int,
    scan: BandwidthScan,
    selection: ScaleFactorSelection | None,
    c: float | None,
) -> None:
    """Plot the spectral distance from each c to its closer neighbour. A click picks that c.

    Values of c at which the walk has collapsed are omitted, except the largest. A marker's area
    grows with the size of its stable set.

    Parameters
    ----------
    chart : Chart
        Modified in place.
    panel_index : int
    scan, selection, c
        The result of `get_bandwidth_scan`.
    """
    rows = select_plotted_rows(scan)
    grid, is_collapsed = scan.grid[rows], scan.collapsed_mask[rows]
    set_sizes = selection.stable_set_sizes[rows] if selection else np.zeros(len(grid), int)
    steps = np.diagonal(scan.distances, 1)[rows]
    distances = np.fmin(np.append(steps, np.nan), np.append(np.nan, steps))
    distances = np.fmax(distances, _MIN_PLOTTED_DISTANCE)
    delta = selection.delta if selection else 0
    exponents = np.log10([*distances, delta or distances[0]])
    padding = max(np.ptp(exponents), 1)
    # The space above the curve holds the labels of c, and the space below it the label of δ.
    y_axis: dict[str, Any] = {
        "range": [exponents.min() - 0.15 * padding, exponents.max() + 0.4 * padding]
    }
    if len(scan.grid) == 1:  # there is no distance, so the dot's height has no meaning
        y_axis["showticklabels"] = False
    elif padding > 3:  # about four ticks, which fit the lowest chart
        step = int(np.ceil(padding / 3))
        ticks = range(-6 * step, 7, step)
        y_axis["tickvals"] = [10.0**tick for tick in ticks]
        y_axis["ticktext"] = [f"10<sup>{tick}</sup>".replace("-", "−") for tick in ticks]
    log_axes = "xy" if scan.is_logarithmic or len(scan.grid) == 1 else "y"
    chart.set_axes(panel_index, "scale factor (c)", "spectral distance", log_axes, yaxis=y_axis)
    chart.add_line(panel_index, grid, distances)
    set_size_text = "<br>Other values of c within δ: %{customdata}" if selection else ""
    chart.data[-1] |= {
        "marker": {
            "color": np.where(is_collapsed, GREY, PALETTE[0]).tolist(),
            "size": 6 + 8 * np.sqrt(set_sizes / max(set_sizes.max(), 1)),
            "opacity": 1,
        },
        "meta": {"picks": list(map(round_scale_factor, grid))},
        "customdata": set_sizes.tolist(),
        "hovertemplate": f"Use c = %{{x:.3g}}{set_size_text}<extra></extra>",
    }
    if delta:
        chart.add_reference_line(panel_index, f" δ = {delta:.2g}", y=delta, colour=PALETTE[2])
        chart.layout["shapes"][-1]["label"] |= {
            "textposition": "start",
            "xanchor": "left",
            "yanchor": "top",
        }
    _mark_scale_factors(chart, panel_index, grid, selection, c)


def describe_stability_curve(scan: BandwidthScan, selection: ScaleFactorSelection | None) -> str:
    """Return the sentence that says how to read `add_stability_curve`.

    Parameters
    ----------
    scan, selection
        From `get_bandwidth_scan`.

    Returns
    -------
    str
    """
    if selection is None:
        return "The walk collapses at every c of your grid, so this is the default grid."
    if np.sum(~scan.collapsed_mask) == 1:
        return "The grid has only one usable c, so the rule has no choice."
    set_sizes = selection.stable_set_sizes
    if not set_sizes.any():
        return "No two values of c are closer than δ, so the rule takes the last."
    if np.sum(set_sizes == set_sizes.max()) > 1:
        return "Under δ the spectrum hardly changes; the rule takes the last of the largest dots."
    return "Under δ the spectrum hardly changes; the rule takes the largest dot."


def plot_stability(fit: FittedMap, settings: Mapping[str, Any]) -> Chart:
    """Plot the leading eigenvalues against c, and the spectral distance between any two values.

    Parameters
    ----------
    fit : FittedMap
    settings : mapping
        Parameters of `GRABMDM`.

    Returns
    -------
    Chart
    """
    scan, selection, c = get_bandwidth_scan(fit, settings)
    rows = select_plotted_rows(scan)
    grid, distances = scan.grid[rows], scan.distances[rows, rows]
    chart = Chart(
        "The spectrum as c changes",
        "Two values of c are close (dark in the matrix) when their eigenvalues are nearly equal.",
        ["Leading eigenvalues", "Spectral distance between any two values of c"],
        height=330,
    )
    y_axis = {"range": [-0.05, 1.25], "tickvals": [0, 0.5, 1]}  # with space for the labels
    log_x = "x" if scan.is_logarithmic else ""
    chart.set_axes(0, "scale factor (c)", "eigenvalue (η)", log_x, yaxis=y_axis)
    for eigenvalues in scan.eigenvalues[rows, 1 : 1 + _MAX_PLOTTED_EIGENVALUES].T:
        chart.add_line(0, grid, eigenvalues, mode="lines" if len(grid) > 1 else "markers")
    _mark_scale_factors(chart, 0, grid, selection, c)
    chart.set_axes(1, "scale factor (c)", "scale factor (c)", "xy" if scan.is_logarithmic else "")
    chart.add_trace(
        1,
        "heatmap",
        x=grid,
        y=grid,
        z=np.log10(np.where(distances > 0, distances, np.nan)),
        colorscale=SEQUENTIAL,
        colorbar={"title": {"text": "log₁₀ distance", "side": "right"}, "thickness": 10},
    )
    return chart
