"""The maps from the published algorithm to the default method, one step at a time."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.colouring import build_cluster_colouring, get_ground_truth_colouring
from grabmdm.plotting.embedding import build_layout_panel, score_points
from grabmdm.plotting.maps import MapChart
from grabmdm_core.clustering.metrics import match_cluster_labels
from grabmdm_core.errors import InputError
from grabmdm_core.multiview.steps import METHOD_STEPS, STEP_COUNT_LABELS
from grabmdm_core.progress import map_sequential

_TITLE_LINE_HEIGHT = 16  # in pixels


def plot_method_steps(
    analysis: Analysis, selected_ids: Collection[str] = ()
) -> tuple[MapChart, pd.DataFrame]:
    """Refit with each cumulative set of steps, and plot the layouts side by side.

    Parameters
    ----------
    analysis : Analysis
        Supplies the data, the batch annotations, `kinds`, `view_weights` and the cluster count.
    selected_ids : collection of str, default=()

    Returns
    -------
    chart : MapChart
        One panel for each method that gives a map.
    table : DataFrame of length 1 + len(METHOD_STEPS)
        Each step's description and scores, or the reason that it gave no map.
    """
    view_settings = {
        name: analysis.settings.get(name, "auto") for name in ("kinds", "view_weights")
    }
    truth_colouring, panels = get_ground_truth_colouring(analysis.data), []

    def evaluate_step(step_index: int) -> dict[str, object]:
        row: dict[str, object] = {"step": STEP_COUNT_LABELS[step_index], "from": "", "to": ""}
        if step_index:
            step = METHOD_STEPS[step_index - 1]
            row |= {"from": step.published, "to": step.default}
        try:
            variant = Analysis(
                analysis.data,
                {"method_steps": step_index, **view_settings},
                analysis.clustering.n_clusters_,
                analysis.batch,
            )
        except InputError as error:
            return row | {"problem": str(error)}
        clusters = variant.clustering.labels_
        metrics = score_points(variant)
        score_text = "".join(f" ({value:.2f})" for value in list(metrics.values())[:1])
        panel = build_layout_panel(STEP_COUNT_LABELS[step_index] + score_text, variant)
        panel = replace(panel, has_group_labels=False)
        if truth_colouring is None:
            labels = match_cluster_labels(clusters, analysis.clustering.labels_)
            panel = replace(panel, colouring=build_cluster_colouring(labels, variant.data.ids))
        panels.append(panel)
        return row | metrics

    table = pd.DataFrame(
        map_sequential(evaluate_step, range(len(STEP_COUNT_LABELS)), "Adding the steps")
    )
    caption = "Each map adds one step to the one before it, and the last is the default."
    if truth_colouring is None:
        caption += " The colours are each map's own clusters, matched to yours."
    if metric_names := list(analysis.compute_metrics()):
        caption += f" In brackets: the {metric_names[0]}."
        if analysis.data.label:
            caption += " It scores the clusters, which come from the axes and not from this layout."
    title = "From the published algorithm to the default"
    chart = MapChart(
        title, caption, panels, truth_colouring, selected_ids, height=540, max_points=6000
    )
    if metric_names:  # with the score on its own line, a step's name fits a narrow panel
        for annotation in chart.layout["annotations"]:
            annotation["text"] = annotation["text"].replace(" (", "<br>(")
        chart.layout["margin"]["t"] += _TITLE_LINE_HEIGHT
    return chart, table
