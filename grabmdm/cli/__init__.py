"""The `grabmdm` command-line interface. Subcommands import slow modules lazily."""

import logging
import sys

import click

from grabmdm.cli.embed import embed_views
from grabmdm.cli.predict import predict_labels
from grabmdm.cli.reproduce import reproduce_studies
from grabmdm.cli.serve import start_server
from grabmdm.cli.sweep import sweep_grid


@click.group(
    commands=[embed_views, predict_labels, sweep_grid, reproduce_studies],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="grabmdm")
def command_group() -> None:
    """See what several tables of measurements on the same samples have in common.

    Without a command, grabmdm starts the app and passes options on to Streamlit, as in
    grabmdm --server.port 8600.
    """


def main() -> None:
    """Run the subcommand in `sys.argv`, or start the app if there is none."""
    # bs4 logs a warning for each undecodable binary file; the reader already reports it by name.
    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)
    arguments = sys.argv[1:]
    if arguments and (not arguments[0].startswith("--") or arguments[0] in ("--help", "--version")):
        command_group()
    else:
        start_server(arguments)
