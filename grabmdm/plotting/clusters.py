"""Plots of the cluster hierarchy and of the evidence for the number of clusters."""

import pandas as pd

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.chart import Chart, get_palette_colour

_EXTRA_SPLIT_COUNT = 3  # splits plotted beyond the current number of clusters
_MAX_LEVELS = 30


def plot_cluster_tree(analysis: Analysis) -> Chart | None:
    """Plot the hierarchy of cluster splits as stacked bars.

    Parameters
    ----------
    analysis : Analysis

    Returns
    -------
    Chart or None
        None if the clusters are not nested.
    """
    cluster_count, sample_count = analysis.clustering.n_clusters_, len(analysis.data.ids)
    level_count = min(cluster_count + _EXTRA_SPLIT_COUNT, _MAX_LEVELS, sample_count - 1)
    splits = analysis.fit_clustering(level_count).tree_
    if splits is None:
        return None
    # A child takes the upper part of its parent's interval, so that the levels are aligned.
    starts, sizes = [0], [sample_count]
    bars = [(1, 0, 0, sample_count)]
    for child, parent, child_size, remaining_size in splits.to_numpy().tolist():
        starts.append(starts[parent] + remaining_size)
        sizes[parent] = remaining_size
        sizes.append(child_size)
        bars += [(child + 1, index, starts[index], sizes[index]) for index in range(child + 1)]
    chart = Chart(
        "The tree of clusters",
        "Read from left to right: each further cluster splits off one that was there, and all "
        "others keep their samples and colours. The pale columns are the next splits.",
        height=380,
    )
    chart.set_axes(0, "number of clusters", "samples", xaxis={"dtick": 1, "showgrid": False})
    table = pd.DataFrame(bars, columns=["level", "cluster", "start", "size"])
    for cluster, cluster_bars in enumerate(rows for _, rows in table.groupby("cluster")):
        chart.add_trace(
            0,
            "bar",
            x=cluster_bars["level"],
            y=cluster_bars["size"].tolist(),
            base=cluster_bars["start"].tolist(),
            customdata=cluster_bars["size"].tolist(),
            text=str(cluster),
            textposition="inside",
            insidetextanchor="middle",
            textangle=0,
            hovertemplate=f"cluster {cluster}: %{{customdata:,}} samples<extra></extra>",
            marker={
                "color": get_palette_colour(cluster),
                "opacity": [
                    1 if level <= cluster_count else 0.45 for level in cluster_bars["level"]
                ],
                "line": {"color": "white", "width": 1},
            },
        )
    chart.layout |= {"barmode": "overlay", "bargap": 0.08}
    return chart


def plot_cluster_count_evidence(table: pd.DataFrame, suggested_count: int) -> Chart:
    """Plot the stability and the within-cluster transition probability of each cluster count.

    Parameters
    ----------
    table : DataFrame
        With columns "clusters", "stability" and "stays in its cluster".
    suggested_count : int

    Returns
    -------
    Chart
    """
    chart = Chart(
        "How many clusters?",
        "A good split keeps the walk inside its clusters. The suggestion is the split that is the "
        "best one over the widest range of resolutions, from coarse to fine.",
        ["Stability", "Staying in a cluster"],
        height=380,
    )
    optimal_counts = table["clusters"][table["stability"] > 0]
    table = table[table["clusters"] <= max(12, optimal_counts.max() + _EXTRA_SPLIT_COUNT)]
    percent_axis = {"tickformat": ".0%"}
    chart.set_axes(
        0, "number of clusters", "fraction of resolutions where it is best", yaxis=percent_axis
    )
    chart.add_trace(
        0,
        "bar",
        x=table["clusters"][1:],
        y=table["stability"][1:],
        marker={"color": get_palette_colour(0)},
    )
    chart.set_axes(1, "number of clusters", "probability after one step", yaxis=percent_axis)
    chart.add_line(1, table["clusters"], table["stays in its cluster"])
    for panel_index in (0, 1):
        chart.add_reference_line(panel_index, f" suggested: {suggested_count}", x=suggested_count)
        chart.layout["shapes"][-1]["label"]["xanchor"] = "left"
    return chart
