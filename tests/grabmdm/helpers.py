from grabmdm.analysis.results import Analysis, apply_data_edits, load_source_data
from grabmdm.persistence import storage_config
from grabmdm.persistence.analysis_session import AnalysisSession
from grabmdm.state import sample_actions
from grabmdm.state.file_reading import read_state_files


def analyse_state(state):
    state, read_result = read_state_files(state) if state.files else (state, None)
    return Analysis.from_state(state, apply_data_edits(state, load_source_data(state, read_result)))


def open_session(query=None, store=None):
    """Return the session of a new browser tab that has opened the URL query `query`."""
    analysis_session = AnalysisSession(store or storage_config.open_owner_store())
    if query:
        analysis_session.follow_link(query)
    return analysis_session


def add_group(analysis_session, name, ids):
    """Create a group in one undo step, whose action is `name`."""
    analysis_session.apply_action(
        name,
        lambda state: sample_actions.add_to_group(sample_actions.select_samples(state, ids), name),
    )


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
