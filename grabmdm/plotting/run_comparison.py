"""Two runs side by side, aligned, with the samples that change cluster marked."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import orthogonal_procrustes

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.colouring import build_cluster_colouring
from grabmdm.plotting.embedding import build_layout_panel, build_marked_panel
from grabmdm.plotting.maps import MapChart
from grabmdm_core.clustering.metrics import match_cluster_labels


def plot_side_by_side(
    analyses: Mapping[str, Analysis],
    as_layout: bool,
    has_same_samples: bool,
    selected_ids: Collection[str] = (),
) -> tuple[MapChart, pd.Index]:
    """Plot two analyses in their own clusters, with the second rotated and recoloured to match.

    Parameters
    ----------
    analyses : mapping of str to Analysis
        Two, by title.
    as_layout : bool
        Whether to plot the layouts, instead of axes 1 and 2.
    has_same_samples : bool
        Whether equal ids denote one sample, which they do not in different draws of a simulation.
    selected_ids : collection of str

    Returns
    -------
    chart : MapChart
    changed_ids : Index
        The samples of both analyses whose cluster differs.
    """
    panels = [
        build_layout_panel(title, analysis)
        if as_layout
        else build_marked_panel(title, analysis.axes, analysis)
        for title, analysis in analyses.items()
    ]
    first, second = (analysis.cluster_labels for analysis in analyses.values())
    common_ids = first.index.intersection(second.index) if has_same_samples else first.index[:0]
    changed_ids = common_ids
    if len(common_ids):
        first_points, second_points = (
            panel.points[panel.ids.get_indexer(common_ids)] for panel in panels
        )
        rotation = orthogonal_procrustes(second_points, first_points - first_points.mean(axis=0))[0]
        panels[1] = replace(panels[1], points=panels[1].points @ rotation)
        reference = first.reindex(second.index, fill_value=-1).to_numpy()
        second = pd.Series(match_cluster_labels(second.to_numpy(), reference), second.index)
        changed_ids = common_ids[first[common_ids] != second[common_ids]]
        caption = (
            "The right map is turned to match the left, and each is coloured by its own clusters. "
            f"Red squares mark the {len(changed_ids):,} of {len(common_ids):,} samples that change "
            "cluster."
        )
    else:
        caption = "The runs have no sample in common. Each is coloured by its own clusters."
    panels = [
        replace(
            panel,
            axes=("", ""),
            is_to_scale=as_layout,
            has_group_labels=False,
            colouring=build_cluster_colouring(labels.to_numpy(), labels.index),
        )
        for panel, labels in zip(panels, (first, second))
    ]
    chart = MapChart("Two runs side by side", caption, panels, None, selected_ids)
    for panel_index, panel in enumerate(panels if len(changed_ids) else []):
        x, y = panel.points[panel.ids.get_indexer(changed_ids)].T.astype(np.float32)
        marker = {"symbol": "square-open", "size": 11, "color": "#E5383B", "line": {"width": 1}}
        chart.add_trace(
            panel_index,
            chart.data[0]["type"],
            "changed",
            x=x,
            y=y,
            mode="markers",
            marker=marker,
            hoverinfo="skip",
        )
    chart.layout["margin"] |= {"r": 135, "b": 24}
    return chart, changed_ids
