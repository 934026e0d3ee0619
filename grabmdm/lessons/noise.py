"""Lesson on the spurious structure in an embedding of pure noise."""

from grabmdm.lessons.lesson import (
    Lesson,
    LessonControl,
    MeasureFrames,
    Scene,
    analyse_state,
    build_explore_handover,
)
from grabmdm.plotting import embedding
from grabmdm.plotting.colouring import get_default_colouring
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core.errors import format_list
from grabmdm_core.insight.sharing import shared_structure
from grabmdm_core.stats.association import SIGNIFICANCE_LEVEL

_P_VALUE = "p-value for shared structure"


def build_scene(seed: int, clusters: int) -> Scene:
    """Plot the clustered embedding of pure noise, and test it for shared structure.

    Parameters
    ----------
    seed : int
    clusters : int
        Number of clusters.

    Returns
    -------
    Scene
    """
    state = AnalysisState.create_initial("pure-noise", n=300, seed=seed)
    # The published method clusters on the leading axes, so the figure shows where it cuts.
    state = state.with_settings(percentiles=0.5, c=0.5, n_clusters=clusters)
    analysis = analyse_state(state)
    chart = embedding.plot_averaged_embedding(analysis, get_default_colouring(analysis))
    chart.caption = "Two tables of unrelated random numbers, coloured by the clusters asked for."
    if (axis_count := analysis.clustering.n_axes_) > 2:
        chart.caption += f" They overlap here, since they were cut on {axis_count} axes."
    p_value = shared_structure(analysis.views).table["p-value"][0]
    return Scene(chart, {_P_VALUE: p_value}, build_explore_handover(state))


def _write_answer(measure_frames: MeasureFrames) -> str:
    p_values = measure_frames("seed")[_P_VALUE]
    seeds = p_values.index[p_values <= SIGNIFICANCE_LEVEL]
    seed_list = f" ({format_list(seeds, len(seeds))})" if len(seeds) else ""
    return (
        f"About 1 time in {1 / SIGNIFICANCE_LEVEL:g}, as the threshold promises. Here it happens "
        f"for {len(seeds)} of the {len(p_values)} seeds{seed_list}. That is why one small p-value "
        "among many tries is weak evidence."
    )


LESSON = Lesson(
    title="Pure noise",
    claim="Pure noise also gives a map, and clusters",
    text=(
        "There is nothing in this data, yet it is cut into as many clusters as you ask for. A "
        "picture is not evidence, but a test is: a p-value above 0.05 says that views with "
        "shuffled samples would agree just as well."
    ),
    question="Each seed is a fresh draw. How often should the p-value be 0.05 or less?",
    write_answer=_write_answer,
    controls={
        "seed": LessonControl("Seed", range(40), 0),
        "clusters": LessonControl("Clusters", range(2, 7), 3),
    },
    build_scene=build_scene,
    metric_format=".3f",
)
