"""Lesson on choosing the embedding dimension from the ratios of consecutive eigenvalues."""

from grabmdm.lessons.lesson import (
    Handover,
    Lesson,
    LessonControl,
    MeasureFrames,
    Scene,
    analyse_state,
)
from grabmdm.plotting import spectrum
from grabmdm.state.analysis_state import AnalysisState

_ROLL_DIMENSION = 3
_DIMENSION = "dimensions kept (m)"
_RATIO = "largest ratio"


def build_scene(variance: float) -> Scene:
    """Plot the spectrum of a noisy Swiss roll.

    Parameters
    ----------
    variance : float
        Noise variance in both views.

    Returns
    -------
    Scene
    """
    state = AnalysisState.create_initial("swiss-roll", n=400, noise=(variance, variance))
    state = state.with_settings(percentiles=0.95, c=0.5)
    fit = analyse_state(state).fit
    return Scene(
        spectrum.plot_scree(fit),
        metrics={_DIMENSION: fit.dimension, _RATIO: fit.dimension_selection.scores.max()},
        handover=Handover("Spectrum", {"spectrum_part": "values"}, state),
    )


def _write_answer(measure_frames: MeasureFrames) -> str:
    frames = measure_frames("variance")
    ratios, dimensions = frames[_RATIO], frames[_DIMENSION]
    variance = frames.index[dimensions != _ROLL_DIMENSION][0]
    previous_variance = frames.index[frames.index < variance][-1]
    return (
        f"At a variance of {variance:g}. The jump is {ratios.max():.3g} at {ratios.idxmax():g}, "
        f"and {ratios[previous_variance]:.3g} at {previous_variance:g}. At {variance:g} no ratio "
        f"exceeds {ratios[variance]:.3g}, and the rule's m = {dimensions[variance]} no longer "
        "counts the roll's dimensions."
    )


LESSON = Lesson(
    title="Counting axes",
    claim="The eigen-ratios count shared dimensions",
    text=(
        "Shared dimensions have large eigenvalues, and noise has many small, similar ones. So the "
        "ratio of one eigenvalue to the next jumps where the signal ends. The Swiss roll fills "
        "three dimensions."
    ),
    question="Raise the noise: when does the jump at 3 disappear?",
    write_answer=_write_answer,
    controls={
        "variance": LessonControl("Noise variance", (0.02, 0.05, 0.1, 0.2, 0.5, 1, 1.5, 2), 0.1)
    },
    build_scene=build_scene,
    metric_format=".3g",
)
