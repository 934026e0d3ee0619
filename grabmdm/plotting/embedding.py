"""Scatter plots of an analysis: its layout, its diffusion axes, single views and new samples."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from grabmdm.analysis.results import LAYOUT_AXES, Analysis
from grabmdm.plotting.animation import align_axis_signs
from grabmdm.plotting.chart import ACCENT, GREY, escape_label
from grabmdm.plotting.colouring import (
    Colouring,
    build_cluster_colouring,
    get_default_colouring,
    get_ground_truth_colouring,
)
from grabmdm.plotting.hover import HoverInfo
from grabmdm.plotting.maps import MapChart, Panel, arrange_side_panels
from grabmdm_core import Dataset
from grabmdm_core.clustering.metrics import compute_metrics
from grabmdm_core.multiview.diagnostics import (
    compute_joint_axes,
    compute_principal_plane,
    compute_single_view_layout,
)
from grabmdm_core.multiview.method_selection import resolve_preparations
from grabmdm_core.progress import map_parallel
from grabmdm_core.validation.views import ValidatedViews, validate_views

_PROXIMITY_CAPTION = "Samples that lie close together are alike in what the views share."


def score_points(analysis: Analysis, points: np.ndarray | None = None) -> dict[str, float]:
    """Score the clusters, and the trustworthiness of the points that a figure draws.

    Parameters
    ----------
    analysis : Analysis
    points : ndarray of shape (n_samples, n_axes), optional
        The default is the layout, which is computed only if the data has true coordinates.

    Returns
    -------
    dict of str to float
        The metrics for which the data has a ground truth.
    """
    if points is None:
        points = analysis.axes if analysis.data.truth is None else analysis.model.layout_
    clusters = None if analysis.data.label is None else analysis.clustering.labels_
    return compute_metrics(analysis.data, points, clusters)


def build_panel(
    title: str, points: np.ndarray, ids: pd.Index, axes: Sequence[int] = (0, 1)
) -> Panel:
    """Build a panel from some axes of an embedding.

    Parameters
    ----------
    title : str
    points : ndarray of shape (n_samples, n_axes)
    ids : Index of shape (n_samples,)
    axes : sequence of int
        Zero-based indices of the columns to plot.

    Returns
    -------
    Panel
    """
    return Panel(title, points[:, list(axes)], ids, [f"axis {axis + 1}" for axis in axes])


def build_table_panel(title: str, table: pd.DataFrame) -> Panel:
    """Build a panel from a table of coordinates.

    Parameters
    ----------
    title : str
    table : DataFrame
        With columns "sample", "axis 1" and "axis 2".

    Returns
    -------
    Panel
    """
    return Panel(title, table[["axis 1", "axis 2"]].to_numpy(), pd.Index(table["sample"]))


def build_marked_panel(
    title: str, points: np.ndarray, analysis: Analysis, axes: Sequence[int] = (0, 1)
) -> Panel:
    """Build a panel of all samples, with tooltips and with hollow markers for missing views.

    Parameters
    ----------
    title : str
    points : ndarray of shape (n_samples, n_axes)
    analysis : Analysis
    axes : sequence of int
        Zero-based indices of the columns to plot.

    Returns
    -------
    Panel
    """
    hollow_mask = analysis.incomplete_mask if analysis.incomplete_mask.any() else None
    panel = build_panel(title, points, analysis.data.ids, axes)
    return replace(panel, hollow_mask=hollow_mask, hover=HoverInfo(analysis.data))


def build_layout_panel(title: str, analysis: Analysis) -> Panel:
    """Build a panel of the 2-D layout, with the groups labelled.

    Parameters
    ----------
    title : str
    analysis : Analysis

    Returns
    -------
    Panel
    """
    panel = build_marked_panel(title, analysis.model.layout_, analysis)
    is_to_scale = not analysis.model.layout_is_axes_
    return replace(panel, axes=LAYOUT_AXES, is_to_scale=is_to_scale, has_group_labels=True)


def build_single_view_panels(analysis: Analysis, view_names: Sequence[str]) -> list[Panel]:
    """Embed each view alone. For a fair comparison, use t-SNE only if the main layout does.

    Parameters
    ----------
    analysis : Analysis
    view_names : sequence of str

    Returns
    -------
    list of Panel
    """
    if analysis.model.layout_is_axes_:
        return [
            replace(panel, title=f"{panel.title} alone")
            for panel in _build_pca_panels(analysis.views, view_names)
        ]
    fit = analysis.fit
    layouts = map_parallel(
        lambda name: compute_single_view_layout(fit, fit.view_names.index(name)),
        view_names,
        "Drawing each view",
    )
    return [
        Panel(f"{name} alone", points, analysis.data.ids[rows], LAYOUT_AXES, is_to_scale=True)
        for name, (rows, points) in zip(view_names, layouts)
    ]


def _build_unused_view_panel(analysis: Analysis, view_name: str, axis_count: int) -> Panel:
    """Plot a view of weight 0 on its principal plane, since it has no part in the walk."""
    panel = _build_pca_panels(analysis.views, [view_name])[0]
    points = np.pad(panel.points, ((0, 0), (0, 1)))[:, :axis_count]
    return Panel(f"{view_name} (unused)", points, panel.ids, ("PC 1", "PC 2", "")[:axis_count])


def build_joint_walk_panels(
    analysis: Analysis, view_names: Sequence[str], axes: Sequence[int]
) -> list[Panel]:
    """Plot each view's block of the joint eigenvectors, for the samples that have the view.

    A view of weight 0 is plotted alone, because its block only repeats the other views.

    Parameters
    ----------
    analysis : Analysis
    view_names : sequence of str
    axes : sequence of int
        Zero-based indices of the axes to plot.

    Returns
    -------
    list of Panel
    """
    fit, ids = analysis.fit, analysis.data.ids
    return [
        _build_unused_view_panel(analysis, name, len(axes))
        if is_excluded
        else build_panel(name, points, ids, axes).select_rows(
            analysis.model.presence_[name].to_numpy()
        )
        for name, points, is_excluded in zip(fit.view_names, analysis.view_axes, fit.is_excluded)
        if name in view_names
    ]


def _build_view_panels(
    analysis: Analysis, view_names: Sequence[str] | None, embed_alone: bool, axes: Sequence[int]
) -> tuple[list[Panel], str]:
    """Return one panel per view, and their caption."""
    if view_names is None:
        view_names = analysis.fit.view_names[:8]
    if embed_alone and len(axes) == 2:
        caption = "The small maps show each view without the others."
        return build_single_view_panels(analysis, view_names), caption
    caption = "The small maps show each view's part in the joint walk, which all views shape."
    if set(view_names) & set(compress(analysis.fit.view_names, analysis.fit.is_excluded)):
        caption += " An unused view is drawn alone."
    return build_joint_walk_panels(analysis, view_names, axes), caption


def _plot_beside_views(
    title: str,
    caption: str,
    panels: Sequence[Panel],
    colouring: Colouring,
    selected_ids: Collection[str],
) -> MapChart:
    """Plot a large panel that has no title of its own, with the small ones beside it."""
    chart = MapChart(
        title, caption, panels, colouring, selected_ids, height=480, has_main_panel=True
    )
    chart.layout["margin"]["t"] = 30
    return chart


def precompute_layout(analysis: Analysis) -> None:
    """Cache the single-view layouts, which are the slow part of `plot_layout`.

    Parameters
    ----------
    analysis : Analysis
    """
    build_single_view_panels(analysis, analysis.fit.view_names[:8])


def plot_layout(
    analysis: Analysis,
    colouring: Colouring,
    selected_ids: Collection[str] = (),
    view_names: Sequence[str] | None = None,
    embed_alone: bool = True,
) -> MapChart:
    """Plot the layout, with a small panel for each view.

    Parameters
    ----------
    analysis : Analysis
    colouring : Colouring
    selected_ids : collection of str
    view_names : sequence of str, optional
        The default is the first eight views.
    embed_alone : bool
        Embed each view without the others, instead of plotting its part in the joint walk.

    Returns
    -------
    MapChart
    """
    view_panels, view_caption = _build_view_panels(analysis, view_names, embed_alone, (0, 1))
    panels = [build_layout_panel("", analysis), *view_panels]
    caption = f"{_PROXIMITY_CAPTION} {view_caption}"
    return _plot_beside_views("The map of all views", caption, panels, colouring, selected_ids)


def plot_single_map(
    analysis: Analysis, colouring: Colouring, selected_ids: Collection[str] = ()
) -> MapChart:
    """Plot the layout in a single panel.

    Parameters
    ----------
    analysis : Analysis
    colouring : Colouring
    selected_ids : collection of str

    Returns
    -------
    MapChart
    """
    panels = [build_layout_panel("", analysis)]
    return MapChart("The map", _PROXIMITY_CAPTION, panels, colouring, selected_ids)


def plot_averaged_embedding(
    analysis: Analysis,
    colouring: Colouring,
    selected_ids: Collection[str] = (),
    axes: Sequence[int] = (0, 1),
) -> MapChart:
    """Plot the diffusion axes, averaged over the views, in a single panel.

    Parameters
    ----------
    analysis : Analysis
    colouring : Colouring
    selected_ids : collection of str
    axes : sequence of int
        Zero-based indices of the axes to plot.

    Returns
    -------
    MapChart
    """
    panels = [build_marked_panel("", analysis.axes, analysis, axes)]
    return MapChart("The averaged embedding", _PROXIMITY_CAPTION, panels, colouring, selected_ids)


def plot_all_embeddings(
    analysis: Analysis,
    colouring: Colouring,
    selected_ids: Collection[str] = (),
    axes: Sequence[int] = (0, 1),
    view_names: Sequence[str] | None = None,
    embed_alone: bool = False,
) -> MapChart:
    """Plot the averaged and the joint embedding, with a small panel for each view.

    Parameters
    ----------
    analysis : Analysis
    colouring : Colouring
    selected_ids : collection of str
    axes : sequence of int
        Zero-based indices of the axes to plot.
    view_names : sequence of str, optional
        The default is the first eight views.
    embed_alone : bool
        As in `plot_layout`. Applies only if `axes` has two entries.

    Returns
    -------
    MapChart
    """
    axis_count = max(3, analysis.fit.dimension, max(axes) + 1)
    joint_axes = compute_joint_axes(
        analysis.view_axes[np.logical_not(analysis.fit.is_excluded), :, :axis_count]
    )
    view_panels, view_caption = _build_view_panels(analysis, view_names, embed_alone, axes)
    panels = [
        build_marked_panel("", analysis.axes, analysis, axes),
        build_panel("Joint", joint_axes, analysis.data.ids, axes),
        *view_panels,
    ]
    caption = (
        f"{_PROXIMITY_CAPTION} Joint is the principal components of all views' axes. {view_caption}"
    )
    title = "The diffusion axes, averaged"
    return _plot_beside_views(title, caption, panels, colouring, selected_ids)


def plot_bandwidth_comparison(
    analysis: Analysis, colouring: Colouring, selected_ids: Collection[str], axes: Sequence[int]
) -> MapChart:
    """Plot the embeddings with the published and the automatic bandwidths side by side.

    Parameters
    ----------
    analysis : Analysis
    colouring : Colouring
        A colouring by cluster is recomputed for each panel.
    selected_ids : collection of str
    axes : sequence of int
        Zero-based indices of the axes to plot.

    Returns
    -------
    MapChart
    """
    panels = []
    for title, bandwidth in (("Published", "published"), ("Automatic", "auto")):
        if bandwidth == "published" and analysis.model.mode_ == bandwidth:
            variant = analysis
        else:
            variant = analysis.switch_bandwidth(bandwidth)
        points = align_axis_signs(variant.axes, analysis.axes)
        scores = score_points(variant, points[:, list(axes)])
        metric_suffix = "".join(f", {name} {value:.2f}" for name, value in list(scores.items())[:1])
        panel = build_marked_panel(title + metric_suffix, points, analysis, axes)
        if colouring.values.name == "cluster":
            cluster_colouring = build_cluster_colouring(
                variant.clustering.labels_, variant.data.ids
            )
            panel = replace(panel, colouring=cluster_colouring)
        panels.append(panel)
    return MapChart(
        "The published bandwidths beside the automatic ones",
        f"Right: {variant.model.reason_}",
        panels,
        colouring,
        selected_ids,
    )


def _build_pca_panels(
    views: ValidatedViews, view_names: Sequence[str], kinds: Any = "auto"
) -> list[Panel]:
    views = resolve_preparations(views, kinds)
    scores_by_view = {
        name: compute_principal_plane(
            views.arrays[name],
            views.get_pending_preparation(name) if name in views.preparations else None,
        )
        for name in view_names
    }
    return [
        Panel(name, scores, views.ids, ("PC 1", "PC 2")).select_rows(np.isfinite(scores[:, 0]))
        for name, scores in scores_by_view.items()
    ]


def plot_raw_views(
    data: Dataset, selected_ids: Collection[str] = (), kinds: Any = "auto"
) -> MapChart:
    """Plot the first two principal components of each of the first eight views.

    Parameters
    ----------
    data : Dataset
    selected_ids : collection of str
    kinds : str, tuple or dict, default="auto"
        The setting of `GRABMDM`.

    Returns
    -------
    MapChart
    """
    caption = (
        "Each view's two main directions of variation (principal components), after the "
        "transform that its kind calls for and before anything is combined."
    )
    panels = _build_pca_panels(validate_views(data), list(data.views)[:8], kinds)
    return MapChart(
        "Each view on its own",
        caption,
        panels,
        get_ground_truth_colouring(data),
        selected_ids,
        height=300 if len(panels) <= 4 else 440,
    )


def plot_views_and_map(analysis: Analysis, selected_ids: Collection[str]) -> MapChart:
    """Plot the layout beside each of the first four views embedded alone, for the home page.

    Parameters
    ----------
    analysis : Analysis
    selected_ids : collection of str

    Returns
    -------
    MapChart
    """
    data = analysis.data
    panels = [
        build_layout_panel("What the views share", analysis),
        *build_single_view_panels(analysis, list(data.views)[:4]),
    ]
    caption = (
        f"The large map combines all views. {_PROXIMITY_CAPTION} The colours play no part in the "
        "method."
    )
    colouring = get_default_colouring(analysis)
    return MapChart(
        data.name,
        caption,
        panels,
        colouring,
        selected_ids,
        height=400,
        has_main_panel=True,
        boxes=arrange_side_panels(len(panels) - 1, main_width=0.55),
    )


def plot_new_samples(analysis: Analysis, coordinates: pd.DataFrame) -> MapChart:
    """Plot the out-of-sample (Nyström) extension of new samples on the layout.

    Parameters
    ----------
    analysis : Analysis
    coordinates : DataFrame
        From `project_new_samples`, with columns "layout 1", "layout 2" and "far".

    Returns
    -------
    MapChart
    """
    chart = plot_single_map(analysis, get_default_colouring(analysis))
    chart.caption = (
        "Crosses are the new samples; the map itself has not moved. Grey ones are far from all "
        "fitted samples."
    )
    for is_far, name, colour in ((False, "new", ACCENT), (True, "far", GREY)):
        samples = coordinates[coordinates["far"] == is_far][:5000]
        outline = {"width": 1, "color": "white"}
        chart.add_trace(
            0,
            chart.data[0]["type"],
            name,
            x=samples["layout 1"],
            y=samples["layout 2"],
            mode="markers",
            marker={"symbol": "x", "size": 10, "color": colour, "line": outline},
            text=[escape_label(sample_id) for sample_id in samples.index],
            hoverinfo="text",
        )
    return chart
