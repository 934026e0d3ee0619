from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from grabmdm.state import sample_actions, setting_actions
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core import InputError


def add_ids_to_group(state, name, ids):
    return sample_actions.add_to_group(sample_actions.select_samples(state, ids), name)


def test_reusing_a_group_name_extends_the_group():
    state = add_ids_to_group(
        add_ids_to_group(add_ids_to_group(AnalysisState(), "a", "12"), "b", "23"), "a", "4"
    )
    names = sample_actions.build_group_annotation(state.groups, pd.Index(list("12345")))
    assert names.fillna("").tolist() == ["a", "a + b", "b", "a", ""]
    reduced = sample_actions.remove_from_group(sample_actions.select_samples(state, "23"), "a")
    assert reduced.groups["a"] == ("1", "4")
    assert list(sample_actions.rename_group(state, "a", " c ").groups) == ["c", "b"]
    with pytest.raises(InputError, match="already a group called b"):
        sample_actions.rename_group(state, "a", "b")


@pytest.mark.parametrize(("data", "bounds"), [("digits", (0.001, 0.5)), ("rings", (0.01, 0.05))])
def test_restoring_the_grid_restores_the_initial_state(data, bounds):
    initial = setting_actions.choose_bandwidth(AnalysisState.create_initial(data), "published")
    changed = setting_actions.set_grid(initial, np.geomspace(*bounds, 21))
    assert changed != initial == setting_actions.set_grid(changed, np.geomspace(*bounds, 20))
    assert not setting_actions.choose_bandwidth(changed, "auto").is_published


def test_undo_preserves_the_selected_tab(analysis_session):
    analysis_session.apply_action("exclude", sample_actions.exclude_samples, ["P001"])
    analysis_session.select_tab("question", "batch")
    analysis_session.undo()
    assert (analysis_session.state.excluded, analysis_session.state.display) == (
        (),
        {"question": "batch"},
    )


def test_resetting_c_to_auto_keeps_the_published_algorithm():
    state = replace(AnalysisState.create_initial("digits"), settings={"c": 0.3})
    assert setting_actions.set_setting(state, "c", "auto").is_published


def test_reset_restores_noise_and_units_and_lists_them():
    initial_state = AnalysisState.create_initial()
    state = AnalysisState.create_initial(
        noise=(1.0, 1.0, 1.0), added_noise=(0.0, 0.5, 0.0), units=(1.0, 10.0, 1.0)
    ).with_settings(c=0.2)
    assert len(setting_actions.list_reset_labels(state)) == 4
    assert setting_actions.reset_settings(state) == initial_state
    neutral_state = AnalysisState.create_initial(added_noise=(0.0,) * 3, units=(1.0,) * 3)
    assert setting_actions.list_reset_labels(neutral_state) == []
