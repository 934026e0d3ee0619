"""Lesson on kernel regression near the boundary of a manifold."""

import numpy as np

from grabmdm.lessons.lesson import Handover, Lesson, LessonControl, MeasureFrames, Scene
from grabmdm.plotting import regression
from grabmdm_core.errors import format_list
from grabmdm_core.studies.circles import compute_semicircle_errors


def build_scene(n: int) -> Scene:
    """Plot each kernel's regression error along the semicircle.

    Parameters
    ----------
    n : int
        Number of training samples.

    Returns
    -------
    Scene
    """
    table = compute_semicircle_errors(n)
    metrics, details = {}, {}
    for kernel, kernel_rows in table.groupby("kernel"):
        worst_row = kernel_rows.loc[kernel_rows["error"].idxmax()]
        metrics[f"largest error, {kernel}"] = worst_row["error"]
        details[f"degrees from an end, {kernel}"] = 90 - abs(np.degrees(worst_row["angle"]))
    handover = Handover("Regression", {"study": "boundary", "semicircle_n": n})
    return Scene(regression.plot_semicircle_errors(table), metrics, handover, details)


def _write_answer(measure_frames: MeasureFrames) -> str:
    frames = measure_frames("n")
    ratios = frames["largest error, Gaussian"] / frames["largest error, diffusion"]
    end_distance = frames.filter(like="degrees from an end").to_numpy().max()
    ratio_phrases = [f"{float(f'{ratio:.2g}'):g} times at N = {n}" for n, ratio in ratios.items()]
    return (
        f"Both err most within {np.ceil(end_distance):g}° of an end. The Gaussian kernel's "
        f"largest error exceeds the diffusion kernel's {format_list(ratio_phrases, len(ratios))}."
    )


LESSON = Lesson(
    title="Boundaries",
    claim="A boundary favours the diffusion kernel",
    text=(
        "Near the end of a curve a sample has neighbours on one side only, so the Gaussian kernel "
        "sags there. The diffusion kernel divides that out, and makes smaller errors on a target "
        "that is flat at the ends."
    ),
    question="Where along the curve does each kernel make its largest error?",
    write_answer=_write_answer,
    controls={"n": LessonControl("Training samples (N)", (32, 64, 128, 256), 128)},
    build_scene=build_scene,
    metric_format=".2g",
)
