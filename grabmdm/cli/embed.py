"""`grabmdm embed`: compute the embedding, and print it or write all result files."""

from pathlib import Path
from typing import Any

import click

from grabmdm.cli.errors import BadInputError, translate_input_errors
from grabmdm.cli.inputs import add_data_options, run_analysis
from grabmdm.cli.output_protection import check_input_directories, plan_output_files


@click.command("embed")
@add_data_options
@click.option("--root", "root_id", metavar="ID", help="The sample that pseudotime starts from.")
@click.option(
    "--anndata",
    "write_anndata",
    is_flag=True,
    help="Also write the data and results as .h5ad and .h5mu.",
)
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for all results. Without it, the embedding is printed.",
)
def embed_views(
    root_id: str | None, write_anndata: bool, output_directory: Path | None, **data_options: Any
) -> None:
    """Embed the views in FILES, which may be folders or one .grabmdm project, without a browser."""
    from grabmdm.export import tables
    from grabmdm.export.output_directory import write_files_atomically
    from grabmdm.presenters.batch import BatchPresenter
    from grabmdm_core.io.csv_writer import format_csv

    if write_anndata and output_directory is None:
        raise BadInputError("--anndata writes files, so it needs a folder. Add --out.")
    with translate_input_errors():
        input_arguments = [*data_options["files"], *data_options["label_files"]]
        check_input_directories(input_arguments)
        state, analysis, notes = run_analysis(**data_options)
        embedding = tables.build_axis_table(analysis)
        if root_id is not None:
            embedding["pseudotime"] = analysis.model.pseudotime(root_id)
            state = state.with_display(root=root_id)
        if output_directory is None:
            click.echo(format_csv(embedding).encode(), nl=False)
        else:
            from grabmdm.export import bundle

            results = bundle.build_result_files(analysis, state)
            for suffix in ("h5ad", "h5mu"):
                content = None
                if write_anndata:
                    content = bundle.encode_single_cell(analysis, state, suffix)
                results[f"grabmdm_results.{suffix}"] = content
            output_files = plan_output_files(
                results, output_directory, input_arguments, data_options["settings_path"]
            )
            write_files_atomically(output_directory, output_files)
        batch_answer = BatchPresenter(analysis, state).answer
        if batch_answer.found:
            notes.append(f"{BatchPresenter.title} {batch_answer.sentence}")
        click.echo("\n".join(notes), err=True)
