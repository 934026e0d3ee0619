"""A replacement file inherits the options, settings and sample edits of the file it replaces."""

import io
from dataclasses import replace

import pandas as pd
import pytest

from grabmdm.state import file_actions, sample_actions
from grabmdm.state.analysis_state import FILES, AnalysisState
from grabmdm.state.file_actions import add_files, remove_file, set_options
from grabmdm.state.file_reading import prepare_for_export, read_state_files
from grabmdm.state.reconciliation import reconcile_roles
from grabmdm_core import read_views
from grabmdm_core.io.formats.source import InputFile
from tests.grabmdm.helpers import add_group, analyse_state, open_session


def reconcile_state(state):
    """Apply the amendments that a page makes when it reads the files."""
    if not state.files:
        return state
    state, read_result = read_state_files(state)
    if read_result.dataset is None:
        return state
    return reconcile_roles(state, list(read_result.dataset.metadata))


def apply_action(analysis_session, edit, *arguments):
    analysis_session.apply_action(edit.__name__, edit, *arguments)
    analysis_session.amend_state(reconcile_state)


def correct_file(file):
    return replace(file, content=file.content.replace(b"P059", b"P060"), is_sheet=False)


def build_workbook(name, tables):
    content = io.BytesIO()
    with pd.ExcelWriter(content) as workbook:
        for sheet_name, table in tables.items():
            table.to_excel(workbook, sheet_name=sheet_name)
    return InputFile(name, content.getvalue())


@pytest.fixture
def tables(files):
    return [pd.read_csv(io.BytesIO(file.content), index_col=0) for file in files]


@pytest.fixture
def edited_session(analysis_session, files):
    apply_action(analysis_session, set_options, "options", "rna", {"roles": {"rna0": "ignored"}})
    apply_action(analysis_session, sample_actions.exclude_samples, ["P001"])
    apply_action(analysis_session, add_files, files[:1], "new_files")
    add_group(analysis_session, "mine", ["P002"])
    analysis_session.apply_action(
        "set",
        lambda state: replace(state, batch="label", added_noise=(0.5, 0.0)).with_settings(
            kinds={"rna": "mixed units"}, kernel=("polynomial", "gaussian")
        ),
    )
    return analysis_session


@pytest.mark.parametrize("indices", [[0], [2], [1, 0], [0, 1, 2]], ids=str)
@pytest.mark.parametrize("order", ["upload and confirm", "upload and remove", "remove and upload"])
def test_replacement_inherits_choices_and_one_undo_reverts_it(
    edited_session, files, order, indices
):
    analysis_session, previous_state = edited_session, edited_session.state
    corrected = [correct_file(files[index]) for index in indices]
    if order.startswith("upload"):
        apply_action(analysis_session, add_files, corrected)
        assert analysis_session.state.files == previous_state.files
    if order == "upload and confirm":
        apply_action(analysis_session, file_actions.replace_with_pending, "files")
    else:
        for index in indices:
            apply_action(analysis_session, remove_file, previous_state.files[index])
    if order.startswith("remove"):
        analysis_session = open_session(analysis_session.build_query())
        apply_action(analysis_session, add_files, corrected)
    assert replace(analysis_session.state, files=previous_state.files) == previous_state
    assert [b"P060" in upload.read_file().content for upload in analysis_session.state.files] == [
        index in indices for index in range(3)
    ]
    assert analysis_session.state.files[2].is_sheet
    if order != "upload and remove" or len(indices) == 1:  # each removal replaces one file
        analysis_session.undo()
        assert analysis_session.state == previous_state


def test_an_adopted_file_inherits_choices_under_its_new_name(edited_session, files):
    analysis_session, previous_state = edited_session, edited_session.state
    apply_action(analysis_session, add_files, [replace(correct_file(files[0]), name="rna v2.csv")])
    apply_action(analysis_session, remove_file, analysis_session.state.files[0])
    assert analysis_session.state.get_setting("kinds") == "auto"
    (removed,) = analysis_session.state.removed_files
    assert file_actions.has_retained_choices(analysis_session.state, removed)
    analysis_session.adopt_file(removed, analysis_session.state.files[-1])
    analysis_session.amend_state(reconcile_state)
    assert [upload.name for upload in analysis_session.state.files] == [
        "rna v2.csv",
        "protein.csv",
        "sheet.csv",
    ]
    assert analysis_session.state.options == {"rna v2.csv": previous_state.options["rna.csv"]}
    assert analysis_session.state.settings == previous_state.settings | {
        "kinds": {"rna v2": "mixed units"}
    }
    assert (
        analysis_session.state.added_noise == previous_state.added_noise
        and not analysis_session.state.removed_files
    )
    analysis_session.undo()
    assert analysis_session.state == previous_state


def test_an_inferred_sample_sheet_does_not_keep_the_exclusions_active(files):
    state = add_files(AnalysisState(FILES), [replace(file, is_sheet=False) for file in files])
    state = sample_actions.exclude_samples(state, ["P001"])
    for upload in state.files[:2]:
        assert state.excluded == ("P001",)
        state = remove_file(state, upload)
    assert state.excluded == () and add_files(state, files[:1]).excluded == ("P001",)


def test_another_study_does_not_inherit_exclusions(edited_session, files):
    analysis_session = edited_session
    for upload in analysis_session.state.files[:2]:
        apply_action(analysis_session, remove_file, upload)
    apply_action(
        analysis_session, add_files, [replace(file, name=f"b {file.name}") for file in files[:2]]
    )
    assert (
        analysis_session.state.excluded,
        analysis_session.state.groups,
        analysis_session.state.settings,
    ) == ((), {}, {})
    apply_action(analysis_session, sample_actions.exclude_samples, ["P009"])
    for upload in analysis_session.state.files[1:]:
        apply_action(analysis_session, remove_file, upload)
    apply_action(analysis_session, add_files, files[:2])
    assert "P009" not in analysis_session.state.excluded


def test_a_forgotten_file_gets_default_options(edited_session, files):
    analysis_session = edited_session
    apply_action(analysis_session, remove_file, analysis_session.state.files[0])
    apply_action(
        analysis_session, file_actions.discard_removed_file, analysis_session.state.removed_files[0]
    )
    apply_action(analysis_session, add_files, files[:1])
    assert (analysis_session.state.options, analysis_session.state.settings) == ({}, {})


def test_options_stay_with_their_workbook_when_sheets_share_a_name(tables, tmp_path):
    notes = pd.DataFrame({"remark": ["measured twice"]})
    workbooks = [
        build_workbook(name, {"Data": table.abs() + 1, "Notes": notes})
        for name, table in zip(["rna.xlsx", "protein.xlsx"], tables)
    ]
    state = set_options(
        add_files(AnalysisState(FILES), workbooks), "options", "Data", {"transform": "log"}
    )
    state = remove_file(state.with_settings(kinds={"Data": "mixed units"}), state.files[0])
    state, read_result = read_state_files(state)
    assert not read_result.dataset.transformed and state.get_setting("kinds") == "auto"
    state, read_result = read_state_files(add_files(state, workbooks[:1]))
    (view,) = read_result.dataset.transformed
    assert read_result.dataset.views[view].columns[0] == "rna0"
    assert state.get_setting("kinds") == {view: "mixed units"}
    for file in workbooks:
        (tmp_path / file.name).write_bytes(file.content)
    for options in (state.options, prepare_for_export(state, read_result).options):
        data = read_views([tmp_path / file.name for file in workbooks], options=options)
        assert list(data.transformed) == [view]


def test_replacing_the_only_workbook_restores_its_exclusions(tables):
    workbook = build_workbook("study.xlsx", dict(zip(["rna", "protein", "labels"], tables)))
    state = sample_actions.exclude_samples(add_files(AnalysisState(FILES), [workbook]), ["P001"])
    state = set_options(state, "options", "protein", {"roles": {"protein0": "ignored"}})
    reordered = build_workbook("study.xlsx", {"protein": tables[1], "rna": tables[0]})
    data = analyse_state(add_files(remove_file(state, state.files[0]), [reordered])).data
    assert {name: table.shape for name, table in data.views.items()} == {
        "protein": (59, 5),
        "rna": (59, 8),
    }


def test_both_versions_can_be_kept_or_the_upload_discarded(analysis_session, files):
    previous_state = analysis_session.state
    apply_action(analysis_session, add_files, [correct_file(files[0])])
    assert (
        file_actions.discard_pending(analysis_session.state, "files").uploads
        == previous_state.files
    )
    apply_action(analysis_session, file_actions.add_pending_as_copies, "files")
    assert list(analyse_state(analysis_session.state).data.views) == ["rna", "protein", "rna (2)"]
