"""Lesson on bandwidths that are too small and too large."""

import numpy as np

from grabmdm.lessons.lesson import (
    Lesson,
    LessonControl,
    MeasureFrames,
    Scene,
    analyse_state,
    build_explore_handover,
)
from grabmdm.lessons.two_rings import SCALE_FACTORS, build_data_panel, build_rings_state
from grabmdm.plotting.embedding import build_panel
from grabmdm.plotting.maps import MapChart
from grabmdm_core.embedding.bandwidth_scan import DEFAULT_GRID, is_collapsed

_ACCURACY = "accuracy (0.5 is chance)"
_MIN_ACCURACY = 0.95  # at which the rings count as separated


def _describe_bandwidth(is_walk_collapsed: bool, accuracy: float) -> str:
    if accuracy < _MIN_ACCURACY:
        if is_walk_collapsed:
            return "Too small: the walk is stuck in clumps, and axis 1 misses the rings."
        return "Too large: axis 1 no longer tells the rings apart."
    if is_walk_collapsed:
        return "Too small: the walk hardly moves along either ring."
    return "Axis 1 tells the rings apart."


def build_scene(c: float) -> Scene:
    """Plot the two rings coloured by the first axis, beside their embedding.

    Parameters
    ----------
    c : float
        Scale factor.

    Returns
    -------
    Scene
    """
    analysis = analyse_state(build_rings_state(c))
    first_axis = analysis.axes[:, 0] / np.abs(analysis.axes[:, 0]).max()
    data_panel = build_data_panel(analysis, "View 1, coloured by axis 1", first_axis, "axis 1")
    map_panel = build_panel("The map", analysis.axes, analysis.data.ids)
    accuracy = analysis.compute_metrics()["accuracy"]
    is_walk_collapsed = bool(is_collapsed(analysis.model.eigenvalues_, len(analysis.data)))
    verdict = _describe_bandwidth(is_walk_collapsed, accuracy)
    chart = MapChart(
        f"Two rings at c = {c:g}",
        f"The circle shows how far a move reaches. {verdict}",
        [data_panel, map_panel],
        data_panel.colouring,
    )
    chart.add_kernel_radius(data_panel.points[-1], analysis.model.bandwidths_[0])
    chart.fix_ranges(
        0, *np.transpose([1.1 * data_panel.points.min(axis=0), 1.1 * data_panel.points.max(axis=0)])
    )
    return Scene(
        chart,
        metrics={_ACCURACY: accuracy},
        handover=build_explore_handover(build_rings_state(c)),
        details={"is collapsed": is_walk_collapsed},
    )


def _write_answer(measure_frames: MeasureFrames) -> str:
    frames = measure_frames("c")
    collapsed = frames.index[frames["is collapsed"]]
    usable = frames.index[~frames["is collapsed"] & (frames[_ACCURACY] >= _MIN_ACCURACY)]
    too_large = frames[_ACCURACY][frames.index > usable[-1]]
    state = build_rings_state(usable[0]).with_settings(c="auto")
    grid = state.get_setting("c_grid")
    automatic_c, wide_grid_c = (
        analyse_state(state.with_settings(c_grid=c_grid)).model.c_
        for c_grid in (grid, DEFAULT_GRID)
    )
    return (
        f"From {usable[0]:g} to {usable[-1]:g}. Up to {collapsed[-1]:g}, the walk hardly leaves "
        f"each sample. From {too_large.index[0]:g}, it crosses the gap, and the accuracy is at "
        f"most {too_large.max():.2f}.\n\n"
        "The published rule takes the c at which the spectrum changes least. Between "
        f"{grid[0]:g} and {grid[-1]:g}, the grid that Explore opens with, that is "
        f"{automatic_c:.2g}. The rule cannot see the rings: on a grid up to {DEFAULT_GRID[-1]:g} "
        f"it takes {wide_grid_c:.2g}, so check the map."
    )


LESSON = Lesson(
    title="The bandwidth",
    claim="A bandwidth can be too small or too large",
    text=(
        "The bandwidth says how far apart two neighbours may be; the scale factor (c) sets it. "
        "Too small, and the walk is stuck in little clumps. Too large, and it jumps across the "
        "gap between the rings."
    ),
    question="Over what range of c does the walk follow each ring, without crossing?",
    write_answer=_write_answer,
    controls={"c": LessonControl("Scale factor (c)", SCALE_FACTORS, 0.02)},
    build_scene=build_scene,
)
