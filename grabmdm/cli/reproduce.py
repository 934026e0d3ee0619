"""`grabmdm reproduce`: run the papers' simulation studies, locally or on a Dask cluster."""

from pathlib import Path

import click

from grabmdm.cli.batch_jobs import add_cluster_options, connect_to_cluster, print_progress
from grabmdm.cli.errors import translate_input_errors


@click.command("reproduce")
@click.option(
    "--replications",
    "-r",
    "replication_count",
    default=20,
    show_default=True,
    type=click.IntRange(1),
)
@click.option(
    "--study",
    "studies",
    multiple=True,
    help="clusters (Tables 1 and 3), manifolds (Table 2), noise (Figure 2), sketching (Figure 3), "
    "heat, circles or semitorus. Default: all.",
)
@click.option(
    "--case",
    "case_names",
    multiple=True,
    help="Run only this row, by its key (clusters:2) or its name. Repeat it for several.",
)
@click.option(
    "--list-cases", "is_listing", is_flag=True, help="Print each case's key and name, and exit."
)
@click.option(
    "--out",
    "output_directory",
    default="reproduction",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
)
@click.option(
    "--rivals/--no-rivals",
    "include_baselines",
    default=True,
    help="Whether the tables and Figure 2 include the competing methods.",
)
@click.option(
    "--paper-size",
    "use_paper_size",
    is_flag=True,
    help="The second paper's full sizes and searches.",
)
@click.option(
    "--rerun-other-versions",
    is_flag=True,
    help="Replace the saved replications that another version of grabmdm computed.",
)
@add_cluster_options
def reproduce_studies(
    replication_count: int,
    studies: tuple[str, ...],
    case_names: tuple[str, ...],
    is_listing: bool,
    output_directory: Path,
    include_baselines: bool,
    use_paper_size: bool,
    rerun_other_versions: bool,
    job_count: int,
    scheduler_address: str | None,
) -> None:
    """Rebuild the papers' tables, figures and studies. Run it again to resume."""
    from grabmdm.export.output_directory import write_files_atomically
    from grabmdm.export.reproduction_files import build_reproduction_files
    from grabmdm_core.studies import cases, reproduction
    from grabmdm_core.studies.summary import describe_other_versions

    studies = studies or cases.STUDIES
    with translate_input_errors():  # before any wait for a cluster
        selected_cases = cases.select_cases(studies, case_names)
    if is_listing:
        for case in selected_cases:
            click.echo(f"{case.key:<14}{case.name}")
        return
    with (
        translate_input_errors(),
        print_progress(reproduction.PROGRESS_TASK),
        connect_to_cluster(scheduler_address) as executor,
    ):
        summary = reproduction.reproduce(
            output_directory,
            replication_count,
            studies,
            rivals=include_baselines,
            full=use_paper_size,
            n_jobs=job_count or -1,
            executor=executor,
            cases=case_names,
            rerun_other_versions=rerun_other_versions,
        )
        files = build_reproduction_files(summary)
        write_files_atomically(output_directory, files)
    click.echo(f"\nThe results are in {output_directory}: {', '.join(files)}.", err=True)
    if warning := describe_other_versions(summary):
        click.echo(f"Warning: {warning}", err=True)
