"""The maps of the Compare page: GRAB-MDM and each baseline, with scores of what is drawn."""

from collections.abc import Collection
from dataclasses import replace

from sklearn.metrics import adjusted_rand_score

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.colouring import Colouring, build_cluster_colouring
from grabmdm.plotting.embedding import build_layout_panel, build_marked_panel
from grabmdm.plotting.maps import MapChart
from grabmdm_core.baselines.registry import BASELINES
from grabmdm_core.clustering.metrics import compute_metrics, match_cluster_labels
from grabmdm_core.studies.comparison import MethodResult

AGREEMENT = "agreement with GRAB-MDM"
_CAPTION_SCORES = ("accuracy", "trustworthiness")
_EXPORT_PLOT_SIZE = (420, 420)  # in pixels, without the legend


def plot_method_map(
    analysis: Analysis,
    result: MethodResult,
    colouring: Colouring | None,
    selected_ids: Collection[str] = (),
) -> tuple[MapChart, dict[str, float]]:
    """Plot one method's map, and score its clusters and the plotted points.

    Parameters
    ----------
    analysis : Analysis
        For GRAB-MDM, its layout and clusters are plotted, as on the other pages.
    result : MethodResult
        Of a method that gave an embedding.
    colouring : Colouring or None
        None colours by the method's own clusters, numbered to match those of `analysis`.
    selected_ids : collection of str, default=()

    Returns
    -------
    chart : MapChart
        A legend of classes appears only in its saved images; the page shows a shared one.
    scores : dict of str to float
        The metrics that the data allows. A baseline also has `AGREEMENT`, the adjusted Rand index
        between its clusters and those of `analysis`, if there are several.
    """
    assert result.embedding is not None and result.clusters is not None
    clusters, agreement = analysis.clustering.labels_, {}
    if result.method in BASELINES:
        if analysis.clustering.n_clusters_ > 1:
            agreement = {AGREEMENT: float(adjusted_rand_score(clusters, result.clusters))}
        clusters = match_cluster_labels(result.clusters, clusters)
        axis_count = result.embedding.shape[1]
        panel = build_marked_panel("", result.embedding, analysis, range(min(2, axis_count)))
        subject = f"Axes 1 and 2 of {axis_count}" if axis_count > 2 else "Its embedding"
    else:
        panel = replace(build_layout_panel("", analysis), has_group_labels=False)
        subject = "Your map"
    scores = compute_metrics(analysis.data, panel.points, clusters) | agreement
    score_names = [*_CAPTION_SCORES, AGREEMENT] if colouring is None else _CAPTION_SCORES
    score_texts = [f"{name} {scores[name]:.2f}" for name in score_names if name in scores]
    colouring = colouring or build_cluster_colouring(clusters, analysis.data.ids)
    chart = MapChart(
        result.method,
        f"{subject}: {', '.join(score_texts)}." if score_texts else f"{subject}.",
        [panel],
        colouring,
        selected_ids=selected_ids,
        height=220,
        max_points=1500,
    )
    margin = chart.layout["margin"]
    chart.layout["meta"]["exportLayout"] = {
        "showlegend": not colouring.is_continuous,
        "margin": dict(margin),
        "width": _EXPORT_PLOT_SIZE[0] + margin["r"],
        "height": _EXPORT_PLOT_SIZE[1],
    }
    if not colouring.is_continuous:
        chart.layout["showlegend"], margin["r"] = False, 10
    return chart, scores
