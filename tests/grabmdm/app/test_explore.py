"""Pinned runs and sweeps on the Explore page."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import confusion_matrix

from grabmdm.persistence import project
from tests.conftest import write_views
from tests.grabmdm.app.helpers import (
    assert_no_exception,
    click_button,
    get_analysis,
    get_state,
    open_app,
    open_app_with_files,
    read_figures,
)
from tests.grabmdm.helpers import open_session


def select_tab(app, tab):
    return assert_no_exception(app.segmented_control(key="explore_part").set_value(tab).run())


def test_pinned_runs_are_compared_saved_and_reopened():
    app = click_button(open_app("Explore"), "Pin")
    first_labels = get_analysis(app).clustering.labels_
    assert_no_exception(app.select_slider(key="noise:0").set_value("40").run())
    second_labels = get_analysis(click_button(app, "Pin")).clustering.labels_
    table = select_tab(app, "pins").dataframe[0].value
    assert table["run"].tolist() == ["Run 1", "Run 2"] and "40, 1, 2" in table["settings"][1]
    assert table["c"][1] == get_analysis(app).model.c_
    overlaps = confusion_matrix(first_labels, second_labels)
    changed_count = 90 - overlaps[linear_sum_assignment(overlaps, maximize=True)].sum()
    state = get_state(click_button(app, "Select the samples that change cluster"))
    assert len(state.selected) == changed_count > 0
    assert project.open_project("a", project.encode_project(state)).state.pins == state.pins
    assert open_session(dict(app.query_params)).state.pins == state.pins
    state = get_state(click_button(app, "Open"))
    assert state.noise == (3, 1, 2) and state.display["explore_part"] == "figures"
    assert np.array_equal(get_analysis(app).clustering.labels_, first_labels)
    assert app.button(key="pin").label == "Pinned as Run 1"


def test_a_pin_says_when_its_label_has_changed(tmp_path, rng):
    view_paths, sheet_path = write_views(tmp_path, rng)
    app = open_app_with_files([*view_paths, sheet_path]).switch_page("pages/Explore.py").run()
    select_tab(click_button(app, "Pin"), "pins")
    assert app.dataframe[0].value["warnings"][0] == ""
    assert_no_exception(app.selectbox(key="role:label").select("").run())
    assert "have changed" in app.dataframe[0].value["warnings"][0]


def test_a_sweep_draws_a_heatmap_and_reports_failed_runs():
    values = {"sweep_values:c": "1e-9, 0.5", "sweep_values:noise": "1:9:2"}
    app = open_app("Explore", explore_part="sweep", sweep_second="noise", sweep_seeds="1", **values)
    click_button(app, "Run 4")
    heatmap, labels = read_figures(app)[0]["data"]
    assert heatmap["type"] == "heatmap" and labels["text"][:2] == ["no map"] * 2
    assert float(labels["text"][2]) > float(labels["text"][3])
    assert "2 runs gave no map" in app.warning[0].value
    assert_no_exception(app.text_input(key="sweep_values:c").set_value("0.1:1:900").run())
    assert "the limit is 500" in app.error[0].value and read_figures(app)


def test_a_c_without_a_map_leaves_the_stability_curve():
    app = open_app("Explore", c="1e-9")
    assert "too small" in app.error[0].value and app.button(key="pin").disabled
    assert [figure["layout"]["title"]["text"] for figure in read_figures(app)] == [
        "Stability over c"
    ]
