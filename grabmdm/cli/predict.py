"""`grabmdm predict`: predict classes or a number by cross-validation, or for new samples."""

from typing import TYPE_CHECKING, Any

import click

from grabmdm.cli.errors import BadInputError, translate_input_errors
from grabmdm.cli.inputs import add_data_options, load_inputs

if TYPE_CHECKING:
    from grabmdm_core.prediction.task import TargetKind


@click.command("predict")
@add_data_options
@click.option(
    "--target", metavar="NAME", help="The annotation or feature to predict; by default, the label."
)
@click.option(
    "--kind",
    type=click.Choice(["auto", "classes", "number"]),
    default="auto",
    help="Whether the target's values are classes or a number.",
)
@click.option(
    "--new", "new_files", multiple=True, metavar="FILE", help="A view of new samples, or a folder."
)
@click.option(
    "--new-batch",
    "new_batches",
    multiple=True,
    metavar="NAME",
    help="Their batch, known or new; by default, each sample's likeliest known one. Repeat it for "
    "each --batch column of batches that they lack.",
)
def predict_labels(
    target: str | None,
    kind: "TargetKind",
    label: str | None,
    new_files: tuple[str, ...],
    new_batches: tuple[str, ...],
    **data_options: Any,
) -> None:
    """Learn classes or a number from the views in FILES, and print them for the --new samples.

    Without --new, it prints each known sample's prediction from the other folds, and then those of
    the samples without the target.
    """
    import pandas as pd

    from grabmdm.analysis import predictions
    from grabmdm.analysis.new_samples import assign_batches
    from grabmdm_core import read_views
    from grabmdm_core.datasets.annotations import is_categorical
    from grabmdm_core.io.csv_writer import format_csv
    from grabmdm_core.prediction.task import build_task, without_target

    with translate_input_errors():
        state, data, notes = load_inputs(**data_options)
        if label and is_categorical(data.annotations[label]):
            data = data.with_label(label)
        if not (target := target or label or predictions.choose_default_target(data, state)):
            raise BadInputError(
                "There is no label to learn. Give --labels, and perhaps --label-column or --target."
            )
        task = build_task(
            data, target, kind=kind, settings=state.embedding_settings, batch=state.batch_columns
        )
        new_data = None
        if new_files:
            reference = without_target(data, target)
            new_data = read_views(new_files, options=state.new_options, like=reference)
            assignment = predictions.inspect_new_batches(task, data, new_data)
            if len(new_batches) > max(len(assignment.options), 1):
                raise BadInputError(
                    f"--new-batch is given {len(new_batches)} times, but the new samples lack "
                    f"{len(assignment.options)} of the columns of batches."
                )
            batches = dict.fromkeys(assignment.options, "")
            batches |= dict(zip(assignment.options, new_batches))
            notes += [
                f"The new samples' {column}: {assignment.options[column].get(batch, batch)}."
                for column, batch in batches.items()
            ]
            notes += assignment.list_cautions(batches, "pass --new-batch with a new name")
            notes += new_data.notes
            new_data = assign_batches(new_data, batches)
        answer = predictions.judge_cached_task(task)
        table = answer.details["predictions"]
        if new_data is not None:
            table = predictions.predict_samples(task, new_data)
        elif task.target.hasnans:
            names = {"sample_id": "sample", f"predicted {task.name}": answer.table["model"][0]}
            unknown_table = predictions.predict_samples(task, None).rename(columns=names)
            table = pd.concat([table, unknown_table.filter(list(table))])
        click.echo(format_csv(table).encode(), nl=False)
        click.echo("\n".join([*notes, answer.sentence, *answer.notes]), err=True)
