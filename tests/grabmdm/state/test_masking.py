"""Masked entries are saved, follow their view through changes of files, and are reproduced."""

import json
import runpy
from dataclasses import replace

import pandas as pd
import pytest

from grabmdm.export.python_script import format_python_script
from grabmdm.persistence.link import Link
from grabmdm.state.analysis_state import FILES, AnalysisState
from grabmdm.state.file_actions import add_files, remove_file, set_options
from grabmdm.state.file_reading import read_state_files
from grabmdm.state.sample_actions import mask_entries, unmask_entries
from grabmdm_core import InputError
from tests.grabmdm.helpers import analyse_state, open_session


def test_masks_survive_a_link_a_record_and_the_store(analysis_session):
    state = mask_entries(AnalysisState.create_initial("rings"), {"view 1": ["s1", "s2"]})
    assert Link.from_query(Link.from_state(state).to_query()).state == state
    assert AnalysisState.from_record(json.loads(json.dumps(state.to_record()))) == state
    assert unmask_entries(state, state.masked) == AnalysisState.create_initial("rings")
    ids = tuple(f"P{index:03}" for index in range(900))
    analysis_session.apply_action("mask", mask_entries, {"rna": ids})
    assert open_session(analysis_session.build_query()).state.masked == {"rna": ids}
    for value in (["s1"], {"view 1": "s1"}, {"view 1": [1]}):
        with pytest.raises(InputError, match="masked"):
            AnalysisState.from_record({"masked": value})


def test_masks_follow_a_view_that_is_removed_restored_and_renamed(files):
    state = read_state_files(add_files(AnalysisState(FILES), files))[0]
    state = mask_entries(state, {"rna": ["P001"]})
    state = read_state_files(remove_file(state, state.files[0]))[0]
    assert not state.masked
    record = AnalysisState.from_record(json.loads(json.dumps(state.to_record())))
    assert record.suspended_view_settings == state.suspended_view_settings
    state = read_state_files(add_files(state, files[:1]))[0]
    assert state.masked == {"rna": ("P001",)}
    state = read_state_files(set_options(state, "options", "rna", {"view": "genes"}))[0]
    assert state.masked == {"genes": ("P001",)}


def test_the_script_reproduces_masks_which_keep_their_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state = AnalysisState.create_initial(n=60, complete_only=True)
    data = analyse_state(state).data
    state = replace(state, masked={next(iter(data.views)): tuple(data.ids[:3])})
    analysis = analyse_state(state)
    assert analysis.incomplete_mask.tolist() == [True] * 3 + [False] * 57
    (tmp_path / "reproduce.py").write_text(format_python_script(state))
    runpy.run_path("reproduce.py")
    reproduced = pd.read_csv("reproduced.csv")["axis 1"].to_numpy()
    assert reproduced == pytest.approx(analysis.model.embedding_[:, 0])
