"""reproduce.py, the generated Python script that reproduces an analysis."""

from grabmdm.analysis.results import LAYOUT_AXES
from grabmdm.state.analysis_state import AnalysisState, unpack_role
from grabmdm_core import __version__


def _format_loader_call(state: AnalysisState) -> tuple[str, list[str]]:
    """Return the name of the function that loads the data, and its arguments as source code."""
    if state.source_kind == "simulation":
        return "simulate", [
            repr(state.data),
            f"n={state.n}",
            f"dimension={state.dimension}",
            f"noise={state.noise}",
            f"seed={state.seed}",
        ]
    if state.source_kind == "sample":
        return "load_sample", [repr(state.data)]
    view_file_names = [file.name for file in state.files if not file.is_sheet]
    sheet_file_names = [file.name for file in state.files if file.is_sheet]
    arguments = [repr(view_file_names)]
    if sheet_file_names:
        arguments.append(f"labels={sheet_file_names!r}")
    if state.options:
        arguments.append(f"options={state.options!r}")
    if state.match_near is not None:
        arguments.append(f"match_near={state.match_near!r}")
    return "read_views", arguments


def _format_data_edits(state: AnalysisState) -> str:
    """Return the statements that correspond to `apply_data_edits`, one per line."""
    calls = []
    if state.label is not None:
        calls.append(f"with_label({state.label or None!r})")
    if state.subject is not None:
        calls.append(f"with_subject({state.subject or None!r})")
    if state.time_column is not None:
        calls.append(f"with_time({state.time_column or None!r})")
    if state.covariates is not None:
        calls.append(f"with_covariates({list(unpack_role(state.covariates))!r})")
    if state.excluded:
        calls.append(f"without({list(state.excluded)!r})")
    if state.complete_only:
        calls.append("complete()")
    if state.masked:
        ids_by_view = {view: list(ids) for view, ids in state.masked.items()}
        calls.append(f"mask_views({ids_by_view!r})")
    statements = [f"data = data.{call}\n" for call in calls]
    if any(state.added_noise):
        statements.append(
            f"data = add_noise(data, {state.added_noise!r}, {state.embedding_settings!r})\n"
        )
    if state.units:
        statements.append(f"data = data.with_units({state.units!r})\n")
    if state.subset:
        statements.append(f"data = data.select_samples({list(state.subset)!r})\n")
    return "".join(statements)


def format_python_script(state: AnalysisState) -> str:
    """Return a Python script that reproduces the embedding, the clusters and the layout.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    str
        The script. The user's text is inserted only with `repr`, so it stays in string literals.
    """
    loader_name, loader_arguments = _format_loader_call(state)
    argument_lines = "".join(f"    {argument},\n" for argument in loader_arguments)
    settings = ", ".join(f"{name}={value!r}" for name, value in state.embedding_settings.items())
    batch = list(state.batch) if isinstance(state.batch, tuple) else state.batch
    fit_arguments = f"data, batch={batch!r}" if batch else "data"
    n_clusters = state.get_setting("n_clusters")
    imported_names = f"add_noise, {loader_name}" if any(state.added_noise) else loader_name
    return f'''"""An analysis from grabmdm {__version__}. Run it beside its data files, if any."""

import pandas as pd

from grabmdm_core import GRABMDM, GRABMDMClustering, {imported_names}, write_csv

data = {loader_name}(
{argument_lines})
{_format_data_edits(state)}model = GRABMDM({settings})
embedding = model.fit_transform({fit_arguments})
clusters = GRABMDMClustering({n_clusters!r}, model).fit_predict({fit_arguments})

table = pd.DataFrame(embedding, data.ids).rename(columns=lambda axis: f"axis {{axis + 1}}")
table["cluster"] = clusters
table[{list(LAYOUT_AXES)!r}] = model.layout_
write_csv(table.reset_index(names="sample_id"), "reproduced.csv")
print("eigenvalues:", model.eigenvalues_)
'''
