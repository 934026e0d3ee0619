"""Lesson on the stages from the views to the embedding, with one sample highlighted in each."""

from dataclasses import dataclass, replace

import numpy as np

from grabmdm.analysis.results import Analysis
from grabmdm.lessons.lesson import (
    Lesson,
    LessonControl,
    MeasureFrames,
    Scene,
    build_explore_handover,
)
from grabmdm.lessons.two_rings import (
    build_data_panel,
    build_rings_state,
    compute_mechanism,
    list_sample_ids,
)
from grabmdm.plotting.chart import Box, Chart
from grabmdm.plotting.maps import MapChart, Panel
from grabmdm_core.multiview.mechanism import Mechanism

_SAMPLE_COUNT = 200
_SCALE_FACTOR = 0.04
_STEP_COUNT = 6
_VIEW_BOXES: list[Box] = [(0, 0.22, 0, 1), (0.26, 0.48, 0, 1)]
_ONE_PANEL_BOXES: list[Box] = [(0.58, 1, 0, 1)]
_TWO_PANEL_BOXES: list[Box] = [(0.54, 0.75, 0, 1), (0.79, 1, 0, 1)]


@dataclass(frozen=True)
class Stage:
    """One stage of the algorithm.

    Attributes
    ----------
    name : str
    caption : str
    colour_bar_title : str
    panel_titles : tuple of str
        Titles of the panels to the right of the two views.
    """

    name: str
    caption: str
    colour_bar_title: str
    panel_titles: tuple[str, ...]


STAGES = (
    Stage(
        "points",
        "Two views measure the same samples, each with its own distortion and noise. A view is a "
        "table with a row for each sample; these have two columns, so they can be drawn.",
        "x1",
        ("Table of view 1", "Table of view 2"),
    ),
    Stage(
        "distances",
        "Each view gives a table of distances between all samples, here sorted by ring and angle. "
        "The marked row colours the samples on the left.",
        "distance",
        ("Distances in view 1", "Distances in view 2"),
    ),
    Stage(
        "kernels",
        "The kernel K turns a distance d into a similarity, exp(−d² / ε). Only samples within the "
        "bandwidth ε keep any. Each view has its own ε.",
        "similarity",
        ("Kernel K₁", "Kernel K₂"),
    ),
    Stage(
        "block matrix",
        "The product K₁K₂ links a sample in view 1 to the neighbours, in view 2, of its neighbours "
        "in view 1. The blocks on the diagonal are 0, so nothing links a view to itself.",
        "link",
        ("The block matrix",),
    ),
    Stage(
        "walk",
        "Divide each row by its sum, and it holds the probabilities of one step. After "
        f"{_STEP_COUNT} or {_STEP_COUNT + 1} steps the walk has spread along its ring, but "
        "hardly across the gap.",
        "probability",
        (f"Probabilities after {_STEP_COUNT} or {_STEP_COUNT + 1} steps",),
    ),
    Stage(
        "eigenvector",
        "An eigenvector is a pattern that a step only fades, and does not change. The one that "
        "fades slowest has one value on each ring, since the walk seldom crosses.",
        "eigenvector",
        ("The slowest eigenvector",),
    ),
    Stage(
        "map",
        "The slowest eigenvectors, averaged over the views, are the axes of the map. Axis 1 tells "
        "the rings apart, and axis 2 runs around the outer one.",
        "axis 1",
        ("The map",),
    ),
)


def _compute_stage_matrices(
    stage_name: str, analysis: Analysis, mechanism: Mechanism
) -> list[np.ndarray]:
    if stage_name == "walk":
        # The walk changes view at every step, so average two consecutive steps to cover both views.
        multi_step_transitions = np.linalg.matrix_power(mechanism.transitions, _STEP_COUNT)
        return [(multi_step_transitions + multi_step_transitions @ mechanism.transitions) / 2]
    return {
        "points": [analysis.data.get_values(view_name)[:] for view_name in analysis.fit.view_names],
        "distances": list(mechanism.distances),
        "kernels": list(mechanism.kernels),
        "block matrix": [mechanism.block_matrix],
    }.get(stage_name, [])


def _add_matrix_heatmap(
    chart: Chart, panel_index: int, matrix: np.ndarray, order: np.ndarray, row_index: int
) -> None:
    """Plot a matrix with each view's samples sorted by `order`, and mark row `row_index`."""
    order = np.concatenate([order + start for start in range(0, len(matrix), _SAMPLE_COUNT)])
    is_square = matrix.shape[1] == len(matrix)
    ticks = {"tickvals": [0, 1], "ticktext": ["x1", "x2"]}
    if is_square:
        tick_labels = ["inner", "outer"] if len(matrix) == _SAMPLE_COUNT else ["view 1", "view 2"]
        ticks = {"tickvals": [len(matrix) / 4, 3 * len(matrix) / 4], "ticktext": tick_labels}
    y_ticks = ticks | {"tickangle": -90} if is_square else {"showticklabels": False}
    square_axis = (
        {"scaleanchor": f"x{chart.get_axis_suffix(panel_index)}", "constrain": "domain"}
        if is_square
        else {}
    )
    axis_style = {"automargin": False, "showgrid": False}
    chart.set_axes(
        panel_index,
        "to sample" if is_square else "feature",
        "" if is_square else "sample",
        xaxis=ticks | axis_style | {"constrain": "domain"},
        yaxis=y_ticks | axis_style | square_axis | {"autorange": "reversed"},
    )
    sorted_matrix = matrix[order][:, order] if is_square else matrix[order]
    chart.add_trace(
        panel_index,
        "heatmap",
        z=sorted_matrix.astype(np.float32),
        coloraxis="coloraxis",
        hoverinfo="skip",
    )
    chart.add_reference_line(panel_index, "", y=float(np.flatnonzero(order == row_index)[0]))


def _compute_other_ring_fraction(
    stage_name: str, rows: np.ndarray, is_other_ring: np.ndarray
) -> float:
    """Return the other ring's share of a sample's `rows`, or of the nearer half of distances."""
    weights = rows < np.median(rows, axis=1, keepdims=True) if stage_name == "distances" else rows
    return float(weights[:, is_other_ring].sum() / weights.sum())


def build_scene(stage: int, sample: str) -> Scene:
    """Plot one stage of the algorithm beside the two views.

    Parameters
    ----------
    stage : int
        One-based index into `STAGES`.
    sample : str
        Id of the sample to highlight.

    Returns
    -------
    Scene
    """
    analysis, mechanism = compute_mechanism(_SCALE_FACTOR, _SAMPLE_COUNT)
    current_stage = STAGES[stage - 1]
    ids, view_names = analysis.data.ids, analysis.fit.view_names
    row_index, first_view = ids.get_loc(sample), analysis.data.get_values(view_names[0])[:]
    angles = np.arctan2(first_view[:, 1], first_view[:, 0])
    is_outer = np.arange(_SAMPLE_COUNT) >= _SAMPLE_COUNT / 2
    order = np.lexsort([angles, is_outer])
    matrices = _compute_stage_matrices(current_stage.name, analysis, mechanism)
    vectors = analysis.view_axes[:, :, 0]
    if current_stage.name == "points":
        colour_values = [table[:, 0] for table in matrices]
    elif matrices:
        colour_values = list(
            np.concatenate([matrix[row_index] for matrix in matrices]).reshape(2, _SAMPLE_COUNT)
        )
    elif current_stage.name == "eigenvector":
        colour_values = list(vectors)
    else:
        colour_values = [analysis.axes[:, 0]] * 2
    panels = [
        build_data_panel(analysis, view_name, values, current_stage.colour_bar_title, view_name)
        for view_name, values in zip(view_names, colour_values)
    ]
    if current_stage.name == "eigenvector":
        points = np.column_stack([np.argsort(order), vectors[0]])
        panels.append(
            Panel(
                current_stage.panel_titles[0],
                points,
                ids,
                axes=("sample, by ring and angle", "value in view 1"),
                colouring=panels[0].colouring,
            )
        )
    elif current_stage.name == "map":
        panels.append(
            Panel(
                current_stage.panel_titles[0],
                analysis.axes[:, :2],
                ids,
                colouring=panels[0].colouring,
            )
        )
    boxes = _VIEW_BOXES + (
        _TWO_PANEL_BOXES if len(current_stage.panel_titles) == 2 else _ONE_PANEL_BOXES
    )
    title = f"Stage {stage} of {len(STAGES)}: the {current_stage.name}"
    chart = MapChart(title, current_stage.caption, panels, height=370, boxes=boxes)
    for panel_index, (matrix, panel_title) in enumerate(
        zip(matrices, current_stage.panel_titles), start=2
    ):
        chart.set_panel_title(panel_index, panel_title)
        _add_matrix_heatmap(chart, panel_index, matrix, order, row_index)
    for panel_index, panel in enumerate(panels):
        chart.add_ring(panel_index, panel.points[row_index])
    details = {}
    if current_stage.name in ("distances", "kernels", "walk"):
        details["other ring"] = _compute_other_ring_fraction(
            current_stage.name, np.array(colour_values), is_outer != is_outer[row_index]
        )
    state = replace(build_rings_state(_SCALE_FACTOR, _SAMPLE_COUNT), selected=(sample,))
    # The subject is the same at every stage, since the button does not change during playback.
    return Scene(chart, {}, build_explore_handover(state, subject="the map"), details)


def _write_answer(measure_frames: MeasureFrames) -> str:
    fractions = measure_frames("stage")["other ring"]
    stage_numbers = {stage.name: number for number, stage in enumerate(STAGES, 1)}
    return (
        "At the kernels. By plain distance, the other ring holds "
        f"{fractions[stage_numbers['distances']]:.0%} of the nearer half of all samples. The "
        "kernel keeps only the very nearest, and gives the other ring "
        f"{fractions[stage_numbers['kernels']]:.1%} of your sample's similarity. The walk then "
        f"chains those neighbours together, and crosses with a probability of "
        f"{fractions[stage_numbers['walk']]:.1%}."
    )


LESSON = Lesson(
    title="Step by step",
    claim="From two views to one map, in stages",
    text=(
        "The published GRAB-MDM is a diffusion map whose walker must change view at every step. "
        "Press Play, or drag. Click any sample to follow it: it is ringed in the plots, and its "
        "row is marked in the tables."
    ),
    question="At which stage does the other ring stop looking near to your sample?",
    write_answer=_write_answer,
    controls={
        "stage": LessonControl(
            "Stage",
            range(1, 8),
            default=1,
            format_value=lambda number: f"{number}. {STAGES[number - 1].name}",
            milliseconds=3500,
        )
    },
    build_scene=build_scene,
    samples=(f"s{_SAMPLE_COUNT}", list_sample_ids(_SAMPLE_COUNT)),
)
