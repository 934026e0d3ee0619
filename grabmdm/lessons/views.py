"""Lesson on the accuracy of several views combined against that of each view alone."""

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
from grabmdm.plotting.maps import MapChart
from grabmdm.presenters.contributions import ContributionsPresenter
from grabmdm.state.analysis_state import AnalysisState

_COMBINED = "accuracy with all views"
_SINGLE = "accuracy of the best view alone"


def build_scene(variance: float) -> Scene:
    """Plot the embedding of all views beside that of each view alone.

    Parameters
    ----------
    variance : float
        Noise variance in every view.

    Returns
    -------
    Scene
    """
    state = AnalysisState.create_initial(
        "clusters-gaussian", n=300, noise=(variance,) * 3, settings={"n_clusters": 3}
    )
    analysis = analyse_state(state)
    answer = ContributionsPresenter(analysis, state).answer
    accuracy_by_map = answer.details["comparison"].set_index("map")["accuracy"]
    chart = MapChart(
        "The map, and each view alone",
        "Under the noise, view 1 sets only C apart, view 2 mostly A, and view 3 nothing.",
        [
            embedding.build_layout_panel("all views", analysis),
            *embedding.build_single_view_panels(analysis, analysis.fit.view_names),
        ],
        get_default_colouring(analysis),
    )
    # Only the grouping matters, so the axes need no titles or ticks.
    for panel_index in range(len(chart.panels)):
        for letter in "xy":
            axis = chart.layout[f"{letter}axis{chart.get_axis_suffix(panel_index)}"]
            axis |= {"title": {}, "showticklabels": False}
    chart.layout["margin"] |= {"l": 10, "b": 10}
    metrics = {
        _COMBINED: accuracy_by_map["all views"],
        _SINGLE: accuracy_by_map.filter(like="alone").max(),
    }
    return Scene(chart, metrics, build_explore_handover(state, shows_layout=True))


def _write_answer(measure_frames: MeasureFrames) -> str:
    frames = measure_frames("variance")
    gains = frames[_COMBINED] - frames[_SINGLE]

    def describe_frame(variance: float) -> str:
        return (
            f"{frames[_COMBINED][variance]:.2f} against {frames[_SINGLE][variance]:.2f} at a "
            f"variance of {variance:g}"
        )

    return (
        "The gain is largest while the views hold a clear signal: "
        f"{describe_frame(gains.idxmax())}. It fades as the noise drowns them, down to "
        f"{describe_frame(gains.idxmin())}."
    )


LESSON = Lesson(
    title="Several views",
    claim="Several noisy views beat any one of them",
    text=(
        "Each view sees part of the truth through noise of its own. The noise does not carry "
        "over from one view to another, but the signal does, so a walk that must pass through "
        "several views keeps the signal."
    ),
    question="At what noise does combining help most, and least?",
    write_answer=_write_answer,
    controls={"variance": LessonControl("Noise variance", (0.5, 1, 2, 4, 8, 16, 32, 64), 2)},
    build_scene=build_scene,
)
