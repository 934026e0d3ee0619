"""What the commands that run many fits share: cores, a Dask cluster, and a progress line."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager

import click

from grabmdm.cli.errors import BadInputError

WORKER_TIMEOUT_SECONDS = 10


def add_cluster_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--jobs` and `--scheduler` to a click command function.

    Parameters
    ----------
    command : callable
        Takes `job_count` and `scheduler_address`.

    Returns
    -------
    callable
    """
    command = click.option(
        "--scheduler",
        "scheduler_address",
        metavar="ADDRESS",
        help="Run on the Dask cluster at this address.",
    )(command)
    help_text = "Fits to run at once. Default: one per core."
    return click.option("--jobs", "job_count", default=-1, help=help_text)(command)


def print_progress(task: str) -> AbstractContextManager[None]:
    """Return a context that prints each change in the progress of one task on standard error.

    Parameters
    ----------
    task : str

    Returns
    -------
    context manager
    """
    from grabmdm_core.progress import reporting

    last_line = ""

    def print_line(reported_task: str, fraction: float) -> None:
        nonlocal last_line
        if reported_task == task and (line := f"\r{task}: {fraction:.1%}") != last_line:
            click.echo(last_line := line, nl=False, err=True)

    return reporting(print_line)


@contextmanager
def connect_to_cluster(scheduler_address: str | None) -> Iterator[Executor | None]:
    """Yield an executor on the Dask cluster, once the cluster has at least one worker.

    Parameters
    ----------
    scheduler_address : str or None
        Without one, None is yielded.
    """
    if not scheduler_address:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise BadInputError(
            '--scheduler needs Dask. Run: pip install "dask[distributed]"'
        ) from None
    with Client(scheduler_address) as client:
        probe_task = client.submit(int)  # an adaptive cluster starts workers only for pending tasks
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise BadInputError(
                f"The cluster at {scheduler_address} has no worker after {WORKER_TIMEOUT_SECONDS} "
                f"seconds. Start one with `dask worker {scheduler_address}` and run this command "
                "again, or omit --scheduler to run on this machine."
            ) from None
        probe_task.release()
        yield client.get_executor(pure=False)
