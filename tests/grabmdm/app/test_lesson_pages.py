"""Test that each lesson hands over the figure on screen, and the source on the Heat kernel page."""

import base64
from dataclasses import replace

import numpy as np
import plotly.graph_objects as go
import pytest

from grabmdm.lessons import LESSONS
from tests.grabmdm.app.helpers import (
    assert_no_exception,
    click_button,
    get_analysis,
    get_state,
    open_app,
    read_figures,
)

# The tabs and options of an earlier visit, none of which may survive a hand-over.
STALE_DISPLAY = {
    "explore_part": "pins",
    "explore_axis": "2",
    "compare_part": "limit",
    "spectrum_part": "vectors",
    "heat_part": "eigenvalues",
    "manifold": "disk",
    "sampling": "uneven",
    "angle": "30",
    "study": "circle",
}
# Each lesson's query, and the x axes of the panels that the opened page must also draw.
CASES = {
    "diffusion": ({}, ()),
    "mechanism": ({"mechanism_stage": "7"}, ("x3",)),
    "walk": ({"walk_c": "0.1"}, ()),
    "views": ({}, ("x",)),
    "bandwidth": ({"bandwidth_c": "0.1"}, ("x2",)),
    "units": ({}, ("x", "x2")),
    "ratios": ({"ratios_variance": "0.5"}, ("x", "x2")),
    "noise": ({"noise_seed": "21"}, ("x",)),
    "heat": ({"heat_steps": "32", "heat_n": "64"}, ("x", "x2", "x3", "x4")),
    "boundary": ({"boundary_n": "32"}, ("x",)),
}


def read_panel_points(figure):
    """Return the set of plotted (x, y) for each x axis, to four significant digits."""
    panels = {}
    for trace in figure["data"]:
        if "x" in trace and "y" in trace:
            x, y = (decode_values(trace[letter]) for letter in "xy")
            panels.setdefault(trace["xaxis"], set()).update(zip(x, y))
    return panels


def decode_values(values):
    if isinstance(values, dict):
        values = np.frombuffer(base64.b64decode(values["bdata"]), values["dtype"])
    return [f"{value:.4g}" for value in values]


@pytest.mark.parametrize("name", LESSONS)
def test_handover_opens_the_points_on_screen(name):
    query, shared_axes = CASES[name]
    app = open_app("Lessons", lesson=name, **query, **STALE_DISPLAY)
    (figure,) = read_figures(app)
    assert go.Figure(figure).layout.title.text  # this also validates every property
    buttons = [button for button in app.button if button.key == "frame_action"]
    assert len(buttons) == (name != "diffusion")  # no page takes a single view
    for button in buttons:
        click_button(app, button.label)
        assert button.label.endswith(f" on {app.session_state.page}")
        assert not app.error and not any("too small" in warning.value for warning in app.warning)
        page_panels = [
            points
            for page_figure in read_figures(app)
            for points in read_panel_points(page_figure).values()
        ]
        assert all(read_panel_points(figure)[axis] in page_panels for axis in shared_axes)
    if name == "walk":
        state = get_state(app)
        assert (state.data, state.n, get_analysis(app).model.c_) == ("rings", 400, 0.1)


def test_heat_source_stays_after_a_change_to_a_view_that_it_lacks():
    app = open_app("Heat_kernel", heat_part="own")
    app.session_state["workspace"].amend_state(
        lambda state: replace(state, masked={"view 2": ("s7",)}, selected=("s7",))
    )
    for view, title in (
        ("view 2", "No heat in view 2, which s7 lacks"),
        ("view 3", "Heat from s7 in view 3"),
    ):
        assert_no_exception(app.selectbox(key="heat_view").select(view).run())
        assert read_figures(app)[0]["layout"]["title"]["text"] == title
        assert app.selectbox(key="heat_source").value == "s7"
