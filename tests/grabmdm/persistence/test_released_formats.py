"""Files saved by each release load with the same samples and views as in that release.

The files in tests/saved were written by the release whose format version they name.
"""

import io
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner

from grabmdm.cli import command_group
from grabmdm.paths import APP_DIRECTORY
from grabmdm.persistence import project, storage_config
from grabmdm.state.analysis_state import AnalysisState
from grabmdm.state.file_actions import remove_file
from grabmdm.state.file_reading import read_uploads
from tests.grabmdm.helpers import add_group, analyse_state, open_session

SAVED_DIRECTORY = APP_DIRECTORY / "tests" / "saved"


def list_ids(sample_count, excluded):
    return [f"P{row:03}" for row in range(sample_count) if row != excluded]


def open_saved_project(name):
    return project.open_project(name, (SAVED_DIRECTORY / f"{name}.grabmdm").read_bytes()).state


EXPECTED = {
    "version-1": (list_ids(30, excluded=1), ["rna", "protein"]),
    "version-1-omitted-tables": (list_ids(22, excluded=1), ["rna", "protein"]),
    "version-1-blank-row": (list_ids(22, excluded=1), ["rna", "protein"]),
    "version-2": (list_ids(24, excluded=1), ["Data", "Data (2)"]),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_project_gives_its_samples_and_views_also_after_saving_it_again(name):
    state = open_saved_project(name)
    for restored in (state, project.open_project("again", project.encode_project(state)).state):
        analysis = analyse_state(restored)
        assert (list(analysis.data.ids), list(analysis.data.views)) == EXPECTED[name]
        assert analysis.model.layout_.shape == (len(EXPECTED[name][0]), 2)


@pytest.mark.parametrize("name", EXPECTED)
def test_the_command_embeds_a_project(name):
    result = CliRunner().invoke(command_group, ["embed", str(SAVED_DIRECTORY / f"{name}.grabmdm")])
    assert result.exit_code == 0, result.output
    table = pd.read_csv(io.StringIO(result.stdout), index_col=0)
    assert list(table.index) == EXPECTED[name][0]
    expected_axis = analyse_state(open_saved_project(name)).axes[:, 0]
    assert table["axis 1"].to_numpy() == pytest.approx(expected_axis)
    assert ("Left out: empty.csv" in result.stderr) == (name == "version-1-omitted-tables")


def test_the_command_embeds_a_simulation_project_and_refuses_further_inputs(tmp_path):
    path = tmp_path / "simulation.grabmdm"
    path.write_bytes(
        project.encode_project(AnalysisState.create_initial("swiss-roll", n=60, excluded=("s1",)))
    )
    result = CliRunner().invoke(command_group, ["embed", str(path)])
    assert len(pd.read_csv(io.StringIO(result.stdout))) == 59
    result = CliRunner().invoke(command_group, ["embed", str(path), "rna.csv"])
    assert result.exit_code == 2 and "must be the only input" in result.stderr


def test_a_version_1_project_keeps_its_settings_and_groups():
    state = open_saved_project("version-1")
    assert (state.groups, state.get_setting("percentiles")) == ({"mine": ("P002",)}, (0.3, 0.5))
    assert analyse_state(state).compute_metrics()["accuracy"] == 1


def test_a_version_1_project_keeps_the_code_page_that_it_was_read_in():
    data = analyse_state(open_saved_project("version-1-cyrillic")).data
    assert len(data) == 13 and data.ids[0] == "Образец печени 0"


def test_a_version_1_project_excludes_the_row_that_it_excluded():
    data = analyse_state(open_saved_project("version-1-row-numbers")).data
    assert list(data.ids) == [
        str(rat_id) for rat_id in range(20, 0, -1) if rat_id != 17
    ]  # the fourth row


def test_version_2_options_are_bound_to_their_file():
    state = open_saved_project("version-2")
    assert list(analyse_state(state).data.transformed) == ["Data (2)"]
    protein_only = read_uploads(remove_file(state, state.files[0])).dataset
    assert list(protein_only.transformed) == ["Data"]


def test_a_version_2_saved_analysis_opens_with_its_history():
    store = storage_config.open_owner_store()
    shutil.unpack_archive(SAVED_DIRECTORY / "version-2-store.zip", store.directory)
    (entry,) = store.list_analyses()
    analysis_session = open_session({"data": "files", "work": entry.key})
    assert (
        analysis_session.state == open_saved_project("version-2") and not analysis_session.notices
    )
    analysis_session.redo()
    assert analysis_session.state.excluded == ("P001", "P005")
    analysis_session.undo()
    add_group(analysis_session, "later", ["P004"])
    reloaded = open_session(analysis_session.build_query())
    reloaded.undo()
    data = analyse_state(reloaded.state).data
    assert (list(data.ids), list(data.views)) == EXPECTED["version-2"]
    assert list(read_uploads(reloaded.state, "new_files", data).dataset.ids) == [
        "new P000",
        "new P001",
    ]
    assert len(reloaded.history.past) == 7
