"""Print the server's URLs, and open the owner's URL in a browser."""

import html
import webbrowser
from pathlib import Path

import click
import streamlit as st
from streamlit import net_util

from grabmdm.app.server import access
from grabmdm.app.server.cookies import TOKEN_PARAMETER
from grabmdm.persistence.private_files import write_private_file

_WILDCARD_ADDRESSES = (None, "0.0.0.0", "::")


def _build_url(host: str) -> str:
    scheme = "https" if st.get_option("server.sslCertFile") else "http"
    path = st.get_option("server.baseUrlPath").strip("/")
    authority = f"[{host}]" if ":" in host else host
    return f"{scheme}://{authority}:{st.get_option('server.port')}/{path}".rstrip("/") + "/"


def build_owner_url() -> str:
    """Return the URL for the account that started the server, with its login token."""
    address, owner = st.get_option("server.address"), access.get_owner_credentials()
    url = _build_url("127.0.0.1" if address in _WILDCARD_ADDRESSES else address)
    return f"{url}?{TOKEN_PARAMETER}={owner.login_token}" if owner else url


def print_addresses() -> None:
    """Print the owner's URL, and the network URL if the server listens on all interfaces."""
    lines = ["grabmdm is running. Press Ctrl+C to stop it.", "", f"URL: {build_owner_url()}"]
    if access.get_owner_credentials():
        lines.append("This address opens your saved analyses. Do not share its token.")
    if st.get_option("server.address") in _WILDCARD_ADDRESSES and (
        host := net_util.get_internal_ip()
    ):
        lines += ["", f"Network URL, for visitors: {_build_url(host)}"]
    click.echo("".join(f"\n  {line}".rstrip(" ") for line in lines) + "\n")


def open_browser(private_directory: Path) -> None:
    """Open the owner's URL through a private file, since command lines are public.

    Parameters
    ----------
    private_directory : Path
        Receives the HTML file that redirects to the URL.
    """
    url, path = html.escape(build_owner_url()), private_directory / "open-grabmdm.html"
    page = (
        f'<!doctype html><meta charset="utf-8"><meta http-equiv="refresh" content="0;url={url}">'
        f'<title>grabmdm</title><a href="{url}">Open grabmdm</a>'
    )
    write_private_file(path, page.encode())
    webbrowser.open(path.as_uri())
