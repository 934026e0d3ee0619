"""Project and settings files, in the current format version and each released one."""

import json
from dataclasses import replace

import pytest

from grabmdm.paths import APP_DIRECTORY
from grabmdm.persistence import project
from grabmdm.state import file_actions, sample_actions
from grabmdm.state.analysis_state import FILES, AnalysisState
from grabmdm.state.file_actions import add_files, remove_file
from grabmdm.state.reconciliation import reconcile_roles
from grabmdm_core import InputError, __version__
from grabmdm_core.io.formats.source import InputFile
from tests.grabmdm.helpers import open_session

SAVED_DIRECTORY = APP_DIRECTORY / "tests" / "saved"


def open_saved_project(name):
    return project.open_project(name, (SAVED_DIRECTORY / name).read_bytes())


@pytest.fixture
def state(files):
    state = AnalysisState(
        FILES,
        excluded=("P001",),
        settings={"percentiles": (0.3, 0.5), "n_clusters": 3},
        groups={"mine": ("P002",)},
        selected=("P003",),
        options={"rna": {"orientation": "rows"}},
        display={"colour": "cluster"},
        added_noise=(0.1, 0.0),
    )
    state = add_files(add_files(state, files), files[:1], "new_files")
    state = add_files(state, [replace(files[1], content=files[1].content + b"\n")])
    assert state.pending_files
    return reconcile_roles(replace(remove_file(state, state.files[2]), label="label"), [])


def test_a_project_restores_everything(state):
    assert project.open_project("saved", project.encode_project(state)) == project.RestoredState(
        state
    )
    assert json.loads(project.encode_settings(state))["product_version"] == __version__


def test_a_damaged_project_opens_intact_or_raises_input_error(state):
    content, rejected_count = project.encode_project(state), 0
    for offset in [*range(0, len(content), 97), *range(len(content) - 350, len(content))]:
        for damaged in (
            content[:offset],
            content[:offset] + bytes([content[offset] ^ 0x4C]) + content[offset + 1 :],
        ):
            try:
                assert project.open_project("saved", damaged).state == state
            except InputError as error:
                rejected_count += "saved" in str(error)
    assert rejected_count > 500


def test_uploads_over_the_size_limit_are_rejected(analysis_session, monkeypatch):
    monkeypatch.setattr(file_actions, "MAX_UPLOAD_BYTES", 20_000)
    previous_state = analysis_session.state
    analysis_session.apply_action(
        "add", add_files, [InputFile("large.csv", bytes(15_000))], "new_files"
    )
    assert (
        analysis_session.state == previous_state
        and "one analysis holds" in analysis_session.notices[0].text
    )


def test_another_studys_settings_change_only_the_method(analysis_session):
    analysis_session.apply_action("exclude", sample_actions.exclude_samples, ["P005"])
    current_state, other_state = (
        analysis_session.state,
        AnalysisState(FILES, excluded=("P001", "P002"), settings={"c": 0.3}),
    )
    for saved in (
        other_state,
        replace(AnalysisState.create_initial("digits"), settings=other_state.settings),
    ):
        analysis_session.open_file(
            InputFile("theirs.json", project.encode_settings(saved).encode())
        )
        assert analysis_session.state == replace(current_state, settings={"c": 0.3})
        analysis_session.undo()
    analysis_session.open_file(
        InputFile("theirs.json", project.encode_settings(other_state).encode())
    )
    assert "also holds 2 exclusions" in analysis_session.notices[0].text
    analysis_session.notices[0].offer[1]()
    assert analysis_session.state == replace(
        other_state, files=current_state.files, views=current_state.views
    )


def test_a_settings_file_applies_fully_without_user_content():
    saved, analysis_session = (
        AnalysisState.create_initial("digits", excluded=("digit0001",)),
        open_session(),
    )
    analysis_session.open_file(InputFile("s.json", project.encode_settings(saved).encode()))
    assert analysis_session.state == saved and not analysis_session.notices


def open_version_1_settings(record):
    content = json.dumps({"format": "grabmdm", "version": 1, **record}).encode()
    return project.open_settings("old.json", content)


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (
            {"bandwidth": "local", "c": 0.3, "neighbours": 5},
            {"bandwidth": "local", "neighbours": 5},
        ),
        ({"c": 0.3, "neighbours": 5}, {"c": 0.3}),
        ({"c": "auto", "neighbours": 5}, {"neighbours": 5}),
    ],
)
def test_version_1_settings_lose_only_what_they_ignored(saved, expected):
    for record in ({"settings": saved}, saved):
        assert open_version_1_settings(record).state.embedding_settings == expected


def test_version_1_notes_list_only_applicable_changes():
    assert open_version_1_settings({"data": "clusters-gaussian"}).notes == ()
    assert "automatic method is new" in open_version_1_settings({"data": "digits"}).notes[1]
    notes = " ".join(open_saved_project("version-1.grabmdm").notes)
    assert "read by new rules" in notes and "automatic method" not in notes
