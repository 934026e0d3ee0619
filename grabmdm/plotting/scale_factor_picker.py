"""Interactive choice of the scale factor c: the stability curve, with clickable preview maps."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.animation import align_axis_signs
from grabmdm.plotting.bandwidth import (
    add_stability_curve,
    describe_stability_curve,
    get_bandwidth_scan,
    round_scale_factor,
    select_plotted_rows,
)
from grabmdm.plotting.chart import (
    ACCENT,
    GREY,
    SEQUENTIAL,
    Chart,
    get_palette_colour,
    split_into_boxes,
)
from grabmdm.plotting.colouring import get_default_colouring
from grabmdm_core import GRABMDM, InputError
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.progress import map_parallel

_PREVIEW_COUNT = 7
_MAX_FITTED_SAMPLES = 400


class _Preview(NamedTuple):
    """The map at one scale factor. `points` is None if the walk collapses."""

    points: np.ndarray | None
    is_approximate: bool = False  # the eigensolver reached its iteration limit


def _compute_previews(
    analysis: Analysis, rows: np.ndarray, scale_factors: list[float]
) -> list[_Preview]:
    """Embed the `rows` at each scale factor."""
    views = analysis.views.take(rows)
    settings = {"method": analysis.fit.method, "n_components": 2}

    def compute_embedding(c: float) -> _Preview:
        try:
            model = GRABMDM(**settings, c=c).fit(views)
        except InputError:
            return _Preview(None)
        return _Preview(model.embedding_, is_approximate=not model.fit_.spectrum.has_converged)

    # The figure reports non-convergence on the affected map.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return map_parallel(compute_embedding, scale_factors, "Drawing a map for each c")


def plot_scale_factor_picker(analysis: Analysis, settings: Mapping[str, Any]) -> Chart:
    """Plot the stability curve over c with preview maps. A click on either selects a value of c.

    Parameters
    ----------
    analysis : Analysis
    settings : mapping
        Parameters of `GRABMDM`, which may fix c.

    Returns
    -------
    Chart
    """
    fit = analysis.fit
    scan, selection, c = get_bandwidth_scan(fit, settings)
    preview_grid = scan.grid[select_plotted_rows(scan)]
    grid_indices = np.linspace(0, len(preview_grid) - 1, _PREVIEW_COUNT).round().astype(int)
    scale_factors = list(map(round_scale_factor, preview_grid[np.unique(grid_indices)]))
    current_index = None
    if c is not None:
        current_index = int(np.abs(np.log(scale_factors) - np.log(c)).argmin())
        scale_factors[current_index] = round_scale_factor(c)
    rows = np.sort(fit.rows[select_spaced_indices(len(fit.rows), _MAX_FITTED_SAMPLES)])
    colouring = get_default_colouring(analysis)
    caption = "Each dot is the distance from the spectrum at one c to the closer adjacent one. "
    caption += describe_stability_curve(scan, selection)
    if scan.collapsed_mask.any():
        caption += " Up to the grey dot, the walk hardly leaves each sample."
    caption += " The maps are axes 1 and 2"
    if len(rows) < len(fit.order):
        caption += f", refitted on {len(rows)} samples"
    caption += f", coloured by {colouring.values.name}."
    previews = _compute_previews(analysis, rows, scale_factors)
    titles = [f"c = {scale_factor:g}" for scale_factor in scale_factors]
    for preview_index, preview in enumerate(previews):
        if preview.is_approximate:
            titles[preview_index] += " *"
    if any(preview.is_approximate for preview in previews):
        caption += " A starred map is approximate: the eigensolver did not converge at that c."
    chart = Chart(
        "Stability over c",
        caption,
        ["", *titles],
        height=420,
        boxes=[
            (0, 1, 0.48, 1),
            *split_into_boxes(len(scale_factors), _PREVIEW_COUNT, (0, 1, 0, 0.28), (0.012, 0)),
        ],
    )
    chart.layout |= {"hovermode": "closest", "hoverdistance": -1, "dragmode": False}
    chart.layout["margin"]["t"] = 34
    add_stability_curve(chart, 0, scan, selection, c)
    if colouring.is_continuous:
        marker_colours = {
            "color": colouring.values.to_numpy(np.float32)[rows],
            "colorscale": SEQUENTIAL,
        }
    else:
        marker_colours = {
            "color": [
                get_palette_colour(code) if code >= 0 else GREY
                for code in colouring.encode_classes()[0][rows]
            ]
        }
    for preview_index, (scale_factor, (points, _)) in enumerate(zip(scale_factors, previews)):
        highlight = {"linecolor": ACCENT, "linewidth": 3} if preview_index == current_index else {}
        axis_style = {
            "showticklabels": False,
            "showgrid": False,
            "showline": True,
            "mirror": True,
            **highlight,
        }
        chart.set_axes(preview_index + 1, "", "", xaxis=axis_style, yaxis=axis_style)
        if points is None:
            chart.add_trace(
                preview_index + 1,
                "scatter",
                x=[0],
                y=[0],
                mode="text",
                text=["no map"],
                hoverinfo="none",
            )
            continue
        aligned_points = align_axis_signs(points, analysis.axes[rows, :2])
        x, y = aligned_points.T.astype(np.float32)
        chart.add_trace(
            preview_index + 1,
            "scatter",
            x=x,
            y=y,
            mode="markers",
            marker={"size": 3.5, **marker_colours},
            meta={"picks": [scale_factor]},
            hovertemplate=f"Use c = {scale_factor:g}<extra></extra>",
        )
    return chart
