"""Server start-up: environment checks, cache warm-up and background tasks."""

import threading
import time
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import streamlit as st

from grabmdm.analysis.results import Analysis, load_source_data
from grabmdm.app.server.addresses import open_browser, print_addresses
from grabmdm.persistence import storage_config
from grabmdm.plotting.embedding import plot_views_and_map
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core import ConfoundingWarning, InputError, cache
from grabmdm_core.insight.sharing import shared_structure

_EXPIRY_INTERVAL_SECONDS = 3600


@asynccontextmanager
async def run_server_tasks(app: st.App) -> AsyncIterator[None]:
    """Print the URLs, open the owner's browser, and start the background threads.

    Parameters
    ----------
    app : st.App
        Unused; required by the lifespan protocol.
    """
    with (
        TemporaryDirectory(prefix="grabmdm-") as private_directory,
        # The pages show this warning among the model's cautions.
        warnings.catch_warnings(action="ignore", category=ConfoundingWarning),
    ):
        print_addresses()
        tasks = [_warm_cache, _expire_periodically]
        if not st.get_option("server.headless"):
            tasks.append(lambda: open_browser(Path(private_directory)))
        for task in tasks:
            threading.Thread(target=task, daemon=True).start()
        yield


def check_environment() -> None:
    """End the process with a message if an environment variable has an invalid value."""
    try:
        storage_config.check_data_directory()
        storage_config.read_storage_limit()
        storage_config.read_retention_days()
        cache.read_size_limit()
    except InputError as error:
        click.echo(f"Error: {error}", err=True)
        raise SystemExit(2) from None


def _warm_cache() -> None:
    """Compute the first page's results while the browser is still opening."""
    with suppress(RuntimeError):  # thread pools refuse work once the server is stopping
        state = AnalysisState.create_initial()
        analysis = Analysis.from_state(state, load_source_data(state, None))
        analysis.compute_metrics()
        plot_views_and_map(analysis, ()).to_json()
        shared_structure(analysis.views)


def _expire_periodically() -> None:
    while True:
        storage_config.expire_visitor_analyses()
        time.sleep(_EXPIRY_INTERVAL_SECONDS)
