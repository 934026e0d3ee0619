import pytest

from grabmdm.state.analysis_state import FILES, AnalysisState
from grabmdm.state.file_actions import add_files
from grabmdm_core.io.formats.registry import load_files
from tests.conftest import write_views
from tests.grabmdm.helpers import open_session


@pytest.fixture
def files(tmp_path, rng):
    """rna.csv, protein.csv and a sample sheet."""
    views, sheet = write_views(tmp_path, rng)
    return load_files(views) + load_files(sheet, is_sheet=True)


@pytest.fixture
def analysis_session(files):
    """A session with `files` uploaded."""
    analysis_session = open_session()
    analysis_session.apply_action("begin", lambda _: AnalysisState.create_initial(FILES))
    analysis_session.apply_action("upload", add_files, files)
    return analysis_session
