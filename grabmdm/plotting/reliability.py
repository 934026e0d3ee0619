"""Heatmap of the reliability of each sample in each view."""

import numpy as np
import pandas as pd

from grabmdm.plotting.chart import ACCENT, PALETTE, Chart, escape_label, escape_labels
from grabmdm_core.errors import truncate_name
from grabmdm_core.stats.study_design import ROW_ORDER, StudyDesign

_MAX_COLUMNS = 600  # a narrower column could fall between two pixels
_TICK_COUNT = 7
# The colour changes abruptly at the threshold of 0.5.
_COLOUR_SCALE = [[0, ACCENT], [0.4999, PALETTE[1]], [0.5, "#D5E6F2"], [1, PALETTE[4]]]


def plot_reliability(metrics: pd.DataFrame, design: StudyDesign) -> Chart:
    """Plot a row for each view and a column for each sample, in order of time for a series.

    Parameters
    ----------
    metrics : DataFrame
        The result of `compute_qc_metrics`.
    design : StudyDesign

    Returns
    -------
    Chart
    """
    sample_count = len(design)
    view_count = len(metrics) // sample_count
    order = np.argsort(design.time_ranks) if design.is_serial else np.arange(sample_count)
    reliabilities = metrics["reliability"].where(metrics["present"]).to_numpy()
    # Each cell shows the least reliable entry of `bin_size` consecutive samples.
    bin_size = -(-sample_count // _MAX_COLUMNS)
    binned_rows = np.pad(order, (0, -sample_count % bin_size), mode="edge").reshape(-1, bin_size)
    entries = binned_rows * view_count + np.arange(view_count)[:, None, None]
    worst_indices = np.nan_to_num(reliabilities[entries], nan=np.inf).argmin(axis=2, keepdims=True)
    entries = np.take_along_axis(entries, worst_indices, axis=2)[:, :, 0]

    caption = "Orange marks a flagged measurement, blue a sound one, and a gap a missing one."
    if bin_size > 1:
        caption += f" Each column shows the least reliable of {bin_size:,} samples."
    chart = Chart(
        "Reliability of each sample in each view", caption, height=max(240, 130 + 22 * view_count)
    )
    x_title, x_labels = "sample", metrics["sample"].iloc[::view_count]
    if design.is_serial:
        x_title = "sample, in order of time"
        if design.time != ROW_ORDER:
            x_title, x_labels = str(design.time), design.annotations[design.time]
    tick_columns = np.unique(np.linspace(0, len(binned_rows) - 1, _TICK_COUNT).astype(int))
    x_axis = _build_ticks(tick_columns, x_labels.iloc[binned_rows[tick_columns, 0]])
    y_axis = _build_ticks(np.arange(view_count), metrics["view"].iloc[:view_count])
    chart.set_axes(0, x_title, "", xaxis=x_axis, yaxis=y_axis | {"autorange": "reversed"})
    cells = metrics.iloc[entries.ravel()]
    hover_texts = escape_labels(
        f"{sample}, {view}: {flag or 'sound'}"
        for sample, view, flag in zip(cells["sample"], cells["view"], cells["flag"])
    )
    chart.add_trace(
        0,
        "heatmap",
        z=reliabilities[entries],
        text=np.reshape(hover_texts, entries.shape).tolist(),
        zmin=0,
        zmax=1,
        ygap=3,
        colorscale=_COLOUR_SCALE,
        colorbar={"thickness": 12, "title": {"text": "reliability", "side": "right"}},
        hoverongaps=False,
        hovertemplate="%{text} (%{z:.2f})<extra></extra>",
    )
    return chart


def _build_ticks(positions: np.ndarray, labels: pd.Series) -> dict[str, object]:
    texts = [f"{label:.10g}" if isinstance(label, float) else str(label) for label in labels]
    return {
        "tickvals": positions.tolist(),
        "ticktext": [escape_label(truncate_name(text)) for text in texts],
        "showgrid": False,
    }
