"""The buttons of the batch question."""

from grabmdm.analysis.results import Analysis, apply_data_edits
from grabmdm.presenters.batch import BatchPresenter
from grabmdm.state.analysis_state import AnalysisState
from tests.conftest import build_dataset, simulate_grouped_views


def test_button_turns_label_into_batch(rng):
    views, centres = simulate_grouped_views(rng, 60, separation=12)
    data, state = build_dataset(views, centre=centres).with_label("centre"), AnalysisState()
    (step,) = BatchPresenter(Analysis.from_state(state, data), state).list_next_steps()
    state = step.update_state(state)
    analysis = Analysis.from_state(state, apply_data_edits(state, data))
    assert analysis.data.label is None and analysis.batch == ("centre",)
    assert BatchPresenter(analysis, state).answer.table["axis 1"][0] < 0.1
