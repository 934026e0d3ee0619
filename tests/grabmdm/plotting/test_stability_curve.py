"""The stability curve over c, its marks, and the automatic stop of the animated map."""

import numpy as np
import pytest

from grabmdm.analysis.results import Analysis, load_source_data
from grabmdm.plotting.animated_map import animate_map
from grabmdm.plotting.colouring import get_default_colouring
from grabmdm.plotting.explore import plot_stability_curve
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core import GRABMDM, simulate
from grabmdm_core.embedding.bandwidth_scan import BandwidthScan, select_scale_factor

DATA = simulate("clusters-uniform", n=60, seed=4)
GRID = (0.001, 0.002, 0.3, 0.6, 1.2, 2.4)


def read_marks(chart):
    return {
        shape["label"]["text"].replace("<br>", "").strip(): shape["x0"]
        for shape in chart.layout["shapes"]
    }


def test_a_c_without_a_map_is_marked_on_the_users_grid():
    analysis = Analysis(DATA, {"c_grid": GRID}, 3)
    chart = plot_stability_curve(analysis, {"c_grid": GRID, "c": 1e-9})
    marks = read_marks(chart)
    assert chart.data[0]["meta"]["picks"] == list(GRID[1:])
    assert marks["automatic"] == analysis.model.c_
    assert GRID[0] < marks["← c = 1e-09"] < GRID[1]


def test_a_collapsed_grid_has_no_automatic_mark():
    chart = plot_stability_curve(Analysis(DATA, {"c_grid": GRID[:2], "c": 0.4}, 3))
    assert read_marks(chart) == {"c = 0.4": 0.4} and "default grid" in chart.caption


@pytest.mark.parametrize(
    ("grid", "phrase"), [((0.4,), "no choice"), ((0.001, 0.4, 0.8), "takes the last")]
)
def test_every_value_of_a_short_grid_can_be_picked(grid, phrase):
    chart = plot_stability_curve(Analysis(DATA, {"c_grid": grid}, 3))
    assert phrase in chart.caption and "largest dot" not in chart.caption
    assert len(chart.data[0]["y"]) == len(grid) and (chart.data[0]["y"] > 0).all()


@pytest.mark.parametrize("grid_maximum", [0.4, 3])
def test_a_c_that_follows_the_grids_end_has_a_caution(grid_maximum):
    model = GRABMDM(c_grid=np.geomspace(0.01, grid_maximum, 12)).fit(DATA)
    assert model.c_ > grid_maximum / 2 and "stable" not in model.reason_
    assert any(f"upper boundary of the grid ({grid_maximum})" in text for text in model.cautions_)
    assert not any("boundary" in text for text in GRABMDM(c=model.c_).fit(DATA).cautions_)


@pytest.mark.parametrize(
    ("positions", "expected_c", "expected_boundary"),
    [
        ([0, 5, 5.6, 6.2, 9], 3, None),
        ([0, 3, 5, 5.6, 6.2], 4, "upper"),
        ([0, 0.6, 1.2, 5, 9], 2, "lower"),
    ],
)
def test_the_boundary_is_where_the_stable_set_reaches(positions, expected_c, expected_boundary):
    distances = np.subtract.outer(positions, positions) ** 2
    scan = BandwidthScan(np.arange(1.0, 6), np.c_[positions], distances, np.zeros(5, bool))
    selection = select_scale_factor(scan, delta=1)
    assert (selection.c, selection.boundary) == (expected_c, expected_boundary)


@pytest.mark.parametrize(
    ("bandwidth", "name", "value"), [("auto", "neighbours", 20), ("published", "c", 1)]
)
def test_the_animation_keeps_its_automatic_stop(bandwidth, name, value):
    automatic_state = AnalysisState.create_initial("clusters-uniform", n=60).with_settings(
        bandwidth=bandwidth
    )
    state = automatic_state.with_settings(**{name: value})
    data = load_source_data(state, None)
    analysis = Analysis.from_state(state, data)
    _, animation = animate_map(
        "bandwidth", state, data, analysis, get_default_colouring(analysis), as_layout=False
    )
    (stop,) = (stop for text, stop in animation.stops.items() if text.endswith("(auto)"))
    assert stop == getattr(Analysis.from_state(automatic_state, data).fit.kernel, name)
    assert animation.update_state(state, stop) == automatic_state
