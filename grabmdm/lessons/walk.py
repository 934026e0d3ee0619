"""Lesson on the random walk between views, animated as walkers that leave trails."""

import numpy as np
import pandas as pd

from grabmdm.lessons.lesson import (
    Lesson,
    LessonControl,
    MeasureFrames,
    Scene,
    build_explore_handover,
)
from grabmdm.lessons.two_rings import (
    SAMPLE_COUNT,
    SCALE_FACTOR_CONTROL,
    build_rings_state,
    compute_mechanism,
    list_sample_ids,
)
from grabmdm.plotting.chart import GREY, get_palette_colour
from grabmdm.plotting.maps import MapChart, Panel

_WALKER_COUNT = 6
_MAX_STEPS = 50
_CROSSING = "probability of being on the other ring"
_MIN_CROSSING_PROBABILITY = 0.05
_MOVE_LABELS = ("", "to a neighbour", "hop to the other view")
# A step consists of three moves. The first three steps have one stop per move.
_STEP_STOPS = (
    *(round(move / 3, 2) for move in range(9)),
    *range(3, 11),
    13,
    16,
    20,
    25,
    30,
    35,
    40,
    45,
    50,
)


def _format_steps(steps: float) -> str:
    completed_steps, move = divmod(round(3 * steps), 3)
    return f"{completed_steps + 1}: {_MOVE_LABELS[move]}" if move else f"{completed_steps}"


def build_scene(steps: float, c: float, sample: str) -> Scene:
    """Plot the paths of random walkers on the two rings.

    Parameters
    ----------
    steps : float
        Number of steps taken, in multiples of one third (one move).
    c : float
        Scale factor.
    sample : str
        Id of the starting sample.

    Returns
    -------
    Scene
    """
    analysis, mechanism = compute_mechanism(c)
    ids, view_names = analysis.data.ids, analysis.fit.view_names
    # Both views are in one panel, so that a walker's hop between them can be animated.
    views = [analysis.data.get_values(name)[:] for name in view_names]
    scaled_views = [view / np.abs(view).max() for view in views]
    state_coordinates = np.vstack(
        [view + np.array([2.3 * view_index, 0]) for view_index, view in enumerate(scaled_views)]
    )
    start_index = ids.get_loc(sample)
    paths = mechanism.walkers(start_index, _WALKER_COUNT, _MAX_STEPS)[: round(3 * steps) + 1]
    chart = MapChart(
        f"{_WALKER_COUNT} walkers from {sample}",
        "Trails are moves within a view. Click any sample to start there, and press Play.",
        [Panel("", state_coordinates, pd.Index([*ids, *ids]), ("", ""), is_to_scale=True)],
        height=380,
    )
    chart.data[0]["marker"] |= {"color": GREY, "opacity": 0.55}
    chart.layout["uirevision"] = f"{sample} {steps}"
    chart.layout["margin"] |= {"l": 10, "r": 10, "b": 5}
    chart.layout["xaxis"]["visible"] = chart.layout["yaxis"]["visible"] = False
    for view_index, name in enumerate(view_names):
        chart.layout["annotations"].append(
            {"text": name, "x": 2.3 * view_index - 1, "y": 0.95, "showarrow": False}
        )
    for walker_index, path in enumerate(paths.T):
        hop_indices = np.flatnonzero(np.diff(path // SAMPLE_COUNT)) + 1
        x, y = np.insert(state_coordinates[path], hop_indices, np.nan, axis=0).T
        line_style = {"color": get_palette_colour(walker_index), "width": 2}
        chart.add_trace(
            0, "scatter", x=x, y=y, mode="lines", line=line_style, opacity=0.75, hoverinfo="skip"
        )
    chart.add_ring(0, state_coordinates[start_index])
    x, y = state_coordinates[paths[-1]].T
    marker = {
        "size": 15,
        "color": list(map(get_palette_colour, range(_WALKER_COUNT))),
        "line": {"color": "white", "width": 2},
    }
    chart.add_trace(0, "scatter", x=x, y=y, mode="markers", marker=marker, hoverinfo="skip")
    is_outer = np.arange(SAMPLE_COUNT) >= SAMPLE_COUNT / 2
    probabilities = mechanism.chances(start_index, int(steps))
    crossing_probability = probabilities[:, is_outer != is_outer[start_index]].sum()
    return Scene(
        chart,
        metrics={_CROSSING: crossing_probability},
        handover=build_explore_handover(build_rings_state(c), subject="the map"),
    )


def _write_answer(measure_frames: MeasureFrames) -> str:
    probabilities = measure_frames("c", steps=_MAX_STEPS)[_CROSSING]
    c = probabilities.index[probabilities > _MIN_CROSSING_PROBABILITY][0]
    smaller_c = probabilities[probabilities.index < c]
    return (
        f"From c = {c:g}, a move can span the gap: after {_MAX_STEPS} steps, a walker from your "
        f"sample is on the other ring with a probability of {probabilities[c]:.1%}. Up to "
        f"c = {smaller_c.index[-1]:g}, that probability is at most {smaller_c.max():.1%}."
    )


LESSON = Lesson(
    title="The walk",
    claim="The walk hops between views",
    text=(
        "In one step a walker moves to a neighbour, hops to that same sample in the other view, "
        "and moves to a neighbour there. The *scale factor* (c) sets how far a move reaches, in "
        "units of each view's own spread."
    ),
    question="How large must c be before walkers cross to the other ring?",
    write_answer=_write_answer,
    controls={
        "steps": LessonControl(
            "Step",
            _STEP_STOPS,
            default=_MAX_STEPS,
            format_value=_format_steps,
            milliseconds=550,
            start_stop_count=3,
        ),
        "c": SCALE_FACTOR_CONTROL,
    },
    build_scene=build_scene,
    samples=(f"s{SAMPLE_COUNT}", list_sample_ids(SAMPLE_COUNT)),
    metric_format=".1%",
)
