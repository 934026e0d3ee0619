"""`grabmdm` without a subcommand: start the Streamlit server."""

import signal

from grabmdm.paths import APP_DIRECTORY


def start_server(arguments: list[str]) -> None:
    """Run the app's Streamlit server until it is stopped.

    Parameters
    ----------
    arguments : list of str
        The options for `streamlit run`, such as ``["--server.port", "8600"]``.
    """
    from streamlit.web import cli

    # The server handles SIGINT and re-raises it after shutdown. Ignore that, so the exit is clean.
    signal.signal(signal.SIGINT, lambda *_: None)
    cli.main(["run", str(APP_DIRECTORY / "app.py"), *arguments], prog_name="grabmdm")
