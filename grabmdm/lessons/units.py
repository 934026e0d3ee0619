"""Lesson on per-view bandwidths, which make the embedding invariant to the units of a view."""

from dataclasses import replace

from grabmdm.analysis.results import apply_data_edits, load_source_data
from grabmdm.lessons.lesson import Handover, Lesson, LessonControl, MeasureFrames, Scene
from grabmdm.plotting import embedding
from grabmdm.plotting.colouring import get_ground_truth_colouring
from grabmdm.plotting.maps import MapChart
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core import InputError
from grabmdm_core.studies.comparison import evaluate_method

_RIVAL = "equal bandwidth"
_METHODS = {"a bandwidth for each view": "GRAB-MDM", "one for all": _RIVAL}
_MIN_ACCURACY_LOSS = 0.1  # at which a map counts as spoilt


def build_scene(factor: float) -> Scene:
    """Plot the embeddings with per-view bandwidths and with one common bandwidth.

    Parameters
    ----------
    factor : float
        Multiplies the values of view 2.

    Returns
    -------
    Scene
    """
    state = AnalysisState.create_initial("clusters-gaussian", n=300, noise=(1.0, 1.0, 1.0))
    state = state.with_settings(percentiles=0.5, c=0.5)
    state = replace(state, units=(1.0, float(factor), 1.0))
    data = apply_data_edits(state, load_source_data(state, None))
    panels, metrics = [], {}
    for title, method in _METHODS.items():
        result = evaluate_method(method, data, state.embedding_settings)
        if result.embedding is None:
            raise InputError(result.error)
        panels.append(embedding.build_panel(title, result.embedding, data.ids))
        metrics[f"accuracy, {title}"] = result.scores["accuracy"]
    chart = MapChart(
        f"View 2 in units {factor:g} times smaller",
        "The left map does not change with the units.",
        panels,
        get_ground_truth_colouring(data),
        boxes=[(0, 0.44, 0, 1), (0.56, 1, 0, 1)],
    )
    display = {"compare_part": "methods", "rivals": [_RIVAL]}
    return Scene(chart, metrics, Handover("Compare", display, state))


def _write_answer(measure_frames: MeasureFrames) -> str:
    frames = measure_frames("factor")
    per_view, common = (frames[f"accuracy, {title}"] for title in _METHODS)
    factor = frames.index[common < common.iloc[0] - _MIN_ACCURACY_LOSS][0]
    return (
        f"A factor of {factor:g} is enough, since squared distances then grow {factor**2:g} "
        f"times: the accuracy falls from {common.iloc[0]:.2f} to {common[factor]:.2f}. The left "
        f"map stays at {per_view[factor]:.2f}, because its bandwidth for view 2 grows too."
    )


LESSON = Lesson(
    title="Units",
    claim="Each view needs its own bandwidth",
    text=(
        "Measure a view in millimetres, not centimetres, and its distances grow tenfold. A "
        "bandwidth shared by all views is then far too small for it. GRAB-MDM takes each view's "
        "bandwidth from its own distances."
    ),
    question="How small a change of units is enough to spoil the shared bandwidth?",
    write_answer=_write_answer,
    controls={"factor": LessonControl("View 2 is multiplied by", (1, 1.5, 2, 3, 5, 10, 100), 10)},
    build_scene=build_scene,
)
