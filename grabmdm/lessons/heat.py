"""Lesson on repeated application of the kernel as an approximation of heat flow."""

from grabmdm.lessons.lesson import Handover, Lesson, LessonControl, MeasureFrames, Scene
from grabmdm.plotting import heat

_TIME = 0.16
_SOURCE_DEGREES = 180
_SAMPLE_COUNTS = (64, 128, 256, 512, 1024, 2048)
_DEFAULT_SAMPLE_COUNT = 1024
_ERROR = "largest error"


def build_scene(steps: int, n: int) -> Scene:
    """Plot the estimated heat kernel on the circle, and compare its error with that of one step.

    Parameters
    ----------
    steps : int
        Number of kernel applications into which the time is divided.
    n : int
        Number of samples.

    Returns
    -------
    Scene
    """
    (_, single_step_table), (chart, table) = (
        heat.plot_heat_from_source(
            "circle", n, _TIME / step_count, _TIME, [_SOURCE_DEGREES / 360], "sobol"
        )
        for step_count in (1, steps)
    )
    metrics = {
        _ERROR: table["error"].abs().max(),
        "with a single step": single_step_table["error"].abs().max(),
    }
    display = {
        "heat_part": "estimate",
        "manifold": "circle",
        "sampling": "sobol",
        "N": n,
        "time": _TIME,
        "epsilon": _TIME / steps,
        "angle": _SOURCE_DEGREES,
    }
    return Scene(chart, metrics, Handover("Heat_kernel", display))


def _write_answer(measure_frames: MeasureFrames) -> str:
    errors = measure_frames("steps", n=_SAMPLE_COUNTS[0])[_ERROR]
    default_errors = measure_frames("steps")[_ERROR]
    return (
        f"Up to {errors.idxmin()} steps, where the error has fallen from {errors.iloc[0]:.2g} to "
        f"{errors.min():.2g}. Shorter steps need closer neighbours, and among "
        f"{_SAMPLE_COUNTS[0]} samples they run out: at {errors.index[-1]} steps the error is "
        f"{errors.iloc[-1]:.2g}. With {_DEFAULT_SAMPLE_COUNT:,} samples it is "
        f"{default_errors.iloc[-1]:.2g}."
    )


LESSON = Lesson(
    title="Heat flow",
    claim="Small steps of the kernel add up to heat flow",
    text=(
        "One step of the diffusion-maps kernel spreads heat for a short time ε, along straight "
        "lines. Cut the same time into more and shorter steps, and the heat follows the circle's "
        "own geometry more closely."
    ),
    question=f"With {_SAMPLE_COUNTS[0]} samples, do more steps still help?",
    write_answer=_write_answer,
    controls={
        "steps": LessonControl("Steps (t / ε)", (1, 2, 4, 8, 16, 32), 8),
        "n": LessonControl("Samples (N)", _SAMPLE_COUNTS, _DEFAULT_SAMPLE_COUNT),
    },
    build_scene=build_scene,
    metric_format=".2g",
)
