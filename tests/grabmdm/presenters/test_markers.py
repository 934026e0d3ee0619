import numpy as np
import pytest

from grabmdm.analysis.results import Analysis
from grabmdm.export.methods import format_methods_text
from grabmdm.presenters.features import FeaturesPresenter
from grabmdm.presenters.markers import MarkersPresenter
from grabmdm.presenters.time_course import TimeCoursePresenter
from grabmdm.state.analysis_state import AnalysisState
from grabmdm.state.sample_actions import select_samples
from tests.conftest import build_dataset

STATE = AnalysisState()


@pytest.fixture(scope="module")
def analysis():
    rng, (mouse, day) = np.random.default_rng(0), np.divmod(np.arange(60), 5)
    views = rng.normal(size=(2, 60, 30)) + rng.normal(size=(2, 12, 30))[:, mouse]
    views[:, :, :3] += 2 * day[:, None]
    data = build_dataset(list(views), label=mouse % 2, mouse=mouse, day=day, mass=rng.random(60))
    return Analysis(data.with_subject("mouse"), {}, 2)


@pytest.mark.parametrize(
    ("display", "effect_column", "point_count"),
    [
        ({}, "effect size", 60),
        ({"markers_of": "annotation:mass"}, "correlation", 60),
        ({"markers_of": "annotation:day"}, "share explained", 60),
        ({"markers_of": "annotation:day", "marker_group": "4"}, "effect size", 60),
        ({"markers_of": "view:view 2", "marker_feature": "f1"}, "correlation", 59),
    ],
)
def test_volcano_plot_shows_every_feature(analysis, display, effect_column, point_count):
    presenter = MarkersPresenter(analysis, STATE.with_display(**display))
    volcano, table = presenter.build_rows()[0][0], presenter.answer.table[:point_count]
    x, y = (np.concatenate([trace[axis] for trace in volcano.data]) for axis in "xy")
    np.testing.assert_allclose(np.sort(x), np.sort(table[effect_column]), rtol=1e-5)
    np.testing.assert_allclose(np.sort(y), np.sort(-np.log10(table["p-value"])), rtol=1e-5)


@pytest.mark.parametrize("presenter_class", [MarkersPresenter, FeaturesPresenter])
def test_selection_becomes_the_target_only_when_asked(analysis, presenter_class):
    state = select_samples(STATE, ["s0", "s5", "s10", "s15"])
    presenter = presenter_class(analysis, state)
    assert presenter.menu_values == presenter_class(analysis, STATE).menu_values
    step = presenter.list_next_steps()[-1]
    presenter = presenter_class(analysis, state.with_display(**step.navigation))
    assert "the selection" in presenter.answer.sentence and not presenter.list_next_steps()


def test_exports_hold_every_feature_and_state_the_design(analysis):
    assert len(FeaturesPresenter(analysis, STATE).build_tables()["features"]) == 60
    assert len(MarkersPresenter(analysis, STATE).build_tables()["markers"]) == 120
    assert len(TimeCoursePresenter(analysis, STATE).build_tables()["features_along_time"]) == 60
    assert "each mouse as one replicate, allowing for day" in format_methods_text(analysis, STATE)
