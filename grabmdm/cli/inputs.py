"""The data options of the commands, and loading and analysing the inputs they name."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from grabmdm.analysis.results import Analysis
    from grabmdm.persistence.project import RestoredState
    from grabmdm.state.analysis_state import AnalysisState
    from grabmdm.state.upload import Upload
    from grabmdm_core import Dataset

_DATA_OPTIONS = [
    click.argument("files", nargs=-1, required=True),
    click.option("--labels", "label_files", multiple=True, metavar="FILE", help="A sample sheet."),
    click.option("--label-column", "label", metavar="NAME", help="Its column of known classes."),
    click.option(
        "--subject", metavar="NAME", help="Its column of subjects, if samples are repeats."
    ),
    click.option(
        "--time", "time_column", metavar="NAME", help="Its column of times, or '' for none."
    ),
    click.option(
        "--covariate",
        "covariates",
        multiple=True,
        metavar="NAME",
        help="A column that tests allow for, instead of detected batches. Repeatable.",
    ),
    click.option(
        "--batch",
        multiple=True,
        metavar="NAME",
        help="Its column of batches, drift or subjects to adjust for, or '' for none. Repeatable.",
    ),
    click.option(
        "--settings",
        "settings_path",
        type=click.Path(dir_okay=False, path_type=Path),
        help="A JSON file, as the Export page saves.",
    ),
]


def add_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the FILES argument and the data options to a click command function.

    Parameters
    ----------
    command : callable
        Receives their values as keyword arguments, which `run_analysis` accepts.

    Returns
    -------
    callable
        `command` with the options, and with `ConfoundingWarning` suppressed.
    """

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        from grabmdm_core import ConfoundingWarning

        # The printed notes already contain the text of this warning.
        with warnings.catch_warnings(action="ignore", category=ConfoundingWarning):
            command(**arguments)

    decorated: Callable[..., None] = run_command
    for option in reversed(_DATA_OPTIONS):
        decorated = option(decorated)
    return decorated


def run_analysis(**data_options: Any) -> tuple["AnalysisState", "Analysis", list[str]]:
    """Load the inputs and fit the model.

    Parameters
    ----------
    **data_options
        As in `load_source`.

    Returns
    -------
    state : AnalysisState
    analysis : Analysis
    notes : list of str
        The notes of `load_inputs`, and those from fitting the model.
    """
    from grabmdm.analysis.results import Analysis

    state, data, notes = load_inputs(**data_options)
    analysis = Analysis.from_state(state, data)
    return state, analysis, [*notes, *analysis.model.notes_]


def load_inputs(**data_options: Any) -> tuple["AnalysisState", "Dataset", list[str]]:
    """Return the result of `load_source`, with the roles and edits applied to the data.

    Parameters
    ----------
    **data_options : Any
        As in `load_source`.

    Returns
    -------
    state : AnalysisState
    data : Dataset
    notes : list of str
    """
    from grabmdm.analysis.results import apply_data_edits

    state, source_data, notes = load_source(**data_options)
    data = apply_data_edits(state, source_data)
    return state, data, [*notes, *data.notes]


def load_source(
    files: tuple[str, ...],
    label_files: tuple[str, ...],
    settings_path: Path | None,
    batch: tuple[str, ...] = (),
    covariates: tuple[str, ...] = (),
    **roles: Any,
) -> tuple["AnalysisState", "Dataset", list[str]]:
    """Read the files or the project, and put the roles in its state.

    Parameters
    ----------
    files : tuple of str
        The paths of the views' files or directories, or of one project file.
    label_files : tuple of str
        The paths of the sample sheets.
    settings_path : Path or None
        A JSON settings file.
    batch : tuple of str, default=()
        The annotation columns to adjust for. Any overrides those in the project or settings file.
    covariates : tuple of str, default=()
        The annotation columns that tests condition on. They override likewise.
    **roles : str or None
        The annotation columns for `label`, `subject` and `time_column`. Values other than None
        override those in the project or settings file.

    Returns
    -------
    state : AnalysisState
    source_data : Dataset
        Before the roles and edits of `state`.
    notes : list of str
        The notes from restoring the state.

    Raises
    ------
    InputError
        If an input is invalid, or a project is combined with other inputs.
    """
    from grabmdm.analysis.results import load_source_data
    from grabmdm.persistence import project
    from grabmdm.state.analysis_state import FILES, AnalysisState, pack_role
    from grabmdm.state.file_reading import prepare_for_export, read_state_files
    from grabmdm.state.reconciliation import reconcile_roles

    is_project = any(name.lower().endswith(project.SUFFIX) for name in files)
    if is_project:
        restored = _open_project(files, label_files, settings_path)
        state = restored.state
    else:
        restored = project.RestoredState(AnalysisState())
        if settings_path:
            restored = project.open_settings(str(settings_path), settings_path.read_bytes())
        state = replace(restored.state, data=FILES, files=_load_uploads(files, label_files))
    notes = list(restored.notes)
    read_result = None
    if state.files:
        state, read_result = read_state_files(state)
    if read_result and (read_result.dataset is None or not is_project):
        read_result.require_dataset(None if is_project else state.options)
    source_data = load_source_data(state, read_result)
    if is_project:  # as in the app, unusable roles and tables are skipped
        state = reconcile_roles(state, list(source_data.metadata))
        table_results = read_result.table_results if read_result else []
        notes += [
            f"Left out: {table_result.error}"
            for table_result in table_results
            if table_result.error and table_result.use != "off"
        ]
    role_overrides = {role: name for role, name in roles.items() if name is not None}
    state = replace(prepare_for_export(state, read_result), **role_overrides)
    if covariates:
        state = replace(state, covariates=pack_role(covariates) or "")
    if batch:
        state = state.with_batch_columns(batch)
    return state, source_data, notes


def _load_uploads(files: tuple[str, ...], label_files: tuple[str, ...]) -> tuple["Upload", ...]:
    """Load the files. If base names repeat, name them by path, so `reproduce.py` finds each."""
    from grabmdm.state.upload import Upload
    from grabmdm_core.io.formats.registry import list_input_paths, load_files

    paths = list_input_paths(files) + list_input_paths(label_files)
    input_files = load_files(files) + load_files(label_files, is_sheet=True)
    if len({path.name for path in paths}) < len(paths):
        input_files = [
            replace(file, name=path.as_posix()) for file, path in zip(input_files, paths)
        ]
    return tuple(map(Upload.from_file, input_files))


def _open_project(
    files: tuple[str, ...], label_files: tuple[str, ...], settings_path: Path | None
) -> "RestoredState":
    from grabmdm.persistence import project
    from grabmdm_core import InputError

    if len(files) > 1 or label_files or settings_path:
        raise InputError(
            "A project holds its own files and settings, so it must be the only input, without "
            f"--labels or --settings; got {', '.join(files)}."
        )
    return project.open_project(files[0], Path(files[0]).read_bytes())
