"""Heatmap of missing-view patterns: which samples have which views."""

from grabmdm.plotting.chart import PALETTE, Chart, escape_label
from grabmdm_core import Dataset
from grabmdm_core.errors import format_count, format_list

_MAX_PATTERNS = 12


def plot_presence_patterns(data: Dataset) -> Chart | None:
    """Plot the most frequent patterns of present and missing views.

    Parameters
    ----------
    data : Dataset

    Returns
    -------
    Chart or None
        None if every sample has every view.
    """
    presence = data.presence
    if presence.to_numpy().all():
        return None
    patterns = sorted(
        presence.groupby(list(presence)).groups.items(), key=lambda pair: -len(pair[1])
    )
    caption = "Each row is a set of samples with the same views. Hover to see which they are."
    if len(patterns) > _MAX_PATTERNS:
        caption += f" These are the {_MAX_PATTERNS} largest of {len(patterns)} sets."
    patterns = patterns[:_MAX_PATTERNS]
    chart = Chart("Which samples have which views", caption, height=110 + 30 * len(patterns))
    y_axis = {
        "tickvals": list(range(len(patterns))),
        "ticktext": [format_count(len(ids), "sample") for _, ids in patterns],
        "autorange": "reversed",
        "showgrid": False,
    }
    chart.set_axes(0, "view", "", xaxis={"type": "category"}, yaxis=y_axis)
    presence_rows = [presence.loc[ids[0]].tolist() for _, ids in patterns]
    chart.add_trace(
        0,
        "heatmap",
        x=[escape_label(name) for name in presence],
        z=[list(map(int, row)) for row in presence_rows],
        text=[
            ["present" if is_present else "missing" for is_present in row] for row in presence_rows
        ],
        texttemplate="%{text}",
        hovertext=[[escape_label(format_list(ids))] * presence.shape[1] for _, ids in patterns],
        hoverinfo="text",
        zmin=0,
        zmax=1,
        xgap=3,
        ygap=3,
        colorscale=[[0, "#E4E4E4"], [1, PALETTE[0]]],
        showscale=False,
    )
    return chart
