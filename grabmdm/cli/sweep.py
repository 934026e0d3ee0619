"""`grabmdm sweep`: fit every combination of some parameters, and print or write the table."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from grabmdm.cli.batch_jobs import add_cluster_options, connect_to_cluster, print_progress
from grabmdm.cli.errors import BadInputError, translate_input_errors
from grabmdm.cli.inputs import add_data_options, load_source
from grabmdm.cli.output_protection import check_input_directories, plan_output_files

if TYPE_CHECKING:
    from grabmdm.state.analysis_state import AnalysisState
    from grabmdm_core import Dataset

_RESULT_NAME = "sweep.csv"
_INTERRUPTED_NAME = "sweep-interrupted.csv"  # so that it does not replace an earlier, whole table


@click.command("sweep")
@add_data_options
@click.option(
    "--grid",
    "grid_options",
    multiple=True,
    required=True,
    metavar="NAME=VALUES",
    help="A parameter and its values, as in c=0.1,0.3,1 or c=0.01:1:8:log. NAME is noise, n, "
    "algorithm, view_weights:VIEW or any setting. Repeatable.",
)
@click.option(
    "--seeds",
    "seed_count",
    default=1,
    show_default=True,
    type=click.IntRange(1),
    help="The number of seeds, counted from 0.",
)
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help=f"A folder for {_RESULT_NAME}. Without it, the table is printed.",
)
@add_cluster_options
def sweep_grid(
    grid_options: tuple[str, ...],
    seed_count: int,
    output_directory: Path | None,
    job_count: int,
    scheduler_address: str | None,
    **data_options: Any,
) -> None:
    """Fit and score a grid of settings on FILES, which may also name one simulation."""
    from grabmdm.export.output_directory import write_files_atomically
    from grabmdm.sweeps.execution import PROGRESS_TASK, RunResult, iterate_results
    from grabmdm.sweeps.plan import MAX_CLUSTER_RUNS, MAX_RUNS, SweepPlan
    from grabmdm.sweeps.table import build_sweep_table
    from grabmdm_core.io.csv_writer import encode_csv, format_csv
    from grabmdm_core.progress import limit_blas_threads

    input_arguments = [*data_options["files"], *data_options["label_files"]]

    def plan_output(directory: Path, name: str, content: bytes) -> dict[str, bytes | None]:
        settings_path = data_options["settings_path"]
        return plan_output_files({name: content}, directory, input_arguments, settings_path)

    with translate_input_errors():
        grid = _parse_grid_options(grid_options)
        check_input_directories(input_arguments)
        state, source = _load_simulation_or_files(data_options)
        max_runs = MAX_CLUSTER_RUNS if scheduler_address else MAX_RUNS
        plan = SweepPlan.from_grid(state, source, grid, range(seed_count), max_runs)
        if output_directory is not None:  # so that a conflict is reported before the fits
            plan_output(output_directory, _RESULT_NAME, b"")
        runs, results = plan.list_runs(), list[RunResult]()
        with (
            suppress(KeyboardInterrupt),
            print_progress(PROGRESS_TASK),
            connect_to_cluster(scheduler_address) as executor,
            limit_blas_threads(),
        ):
            results.extend(iterate_results(plan, runs, job_count, executor))
        table = build_sweep_table(plan, results)
        failed_count = table["error"].ne("").sum()
        click.echo(
            f"\n{len(table):,} of {len(runs):,} runs ended; {failed_count:,} failed.", err=True
        )
        is_interrupted = len(results) < len(runs)
        if output_directory is None:
            click.echo(format_csv(table).encode(), nl=False)
        else:
            name = _INTERRUPTED_NAME if is_interrupted else _RESULT_NAME
            files = plan_output(output_directory, name, encode_csv(table))
            write_files_atomically(output_directory, files)
            click.echo(f"The table is in {output_directory / name}.", err=True)
    if is_interrupted:
        raise click.Abort


def _load_simulation_or_files(data_options: dict[str, Any]) -> tuple["AnalysisState", "Dataset"]:
    from grabmdm.analysis.results import load_source_data
    from grabmdm.state.analysis_state import AnalysisState
    from grabmdm.sweeps.parameters import find_simulation

    name, *other_files = data_options["files"]
    if other_files or not find_simulation(name):
        state, source, notes = load_source(**data_options)
        click.echo("\n".join([*notes, *source.notes]), err=True)
        return state, source
    if any(value for option, value in data_options.items() if option != "files"):
        raise BadInputError(
            f"The simulation {name} takes no sample sheet, roles or --settings. Fix a parameter by "
            "giving it one value, as in --grid n=300."
        )
    state = AnalysisState.create_initial(name)
    return state, load_source_data(state, None)


def _parse_grid_options(options: tuple[str, ...]) -> dict[str, list[Any]]:
    from grabmdm.sweeps.parameters import parse_values

    grid = {}
    for option in options:
        name, separator, text = option.rpartition("=")
        if not separator:
            raise BadInputError(f"--grid {option} has no values. Write it as {option}=V1,V2,V3.")
        if name in grid:
            raise BadInputError(f"--grid names {name} twice. List all its values in one --grid.")
        grid[name] = parse_values(name, text)
    return grid
