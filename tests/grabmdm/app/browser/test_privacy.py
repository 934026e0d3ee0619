"""Only the browser that the server opened, or that followed its printed address, is the owner."""

import os
import re
import stat
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest

from tests.browser import BrowserSession, find_free_port, needs_chromium, run_server
from tests.conftest import write_views

pytestmark = needs_chromium


def upload_views(session, directory, rng):
    session.open_page("Data?data=files")
    session.upload_files("Measurements", write_views(directory, rng)[0])


def wait_for_text(path):
    deadline = time.monotonic() + 30
    while not (path.exists() and path.read_text()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return path.read_text()


@pytest.mark.skipif(os.name == "nt", reason="The browser is imitated by a shell script.")
def test_only_the_opened_browser_reaches_the_owners_analyses(browser, tmp_path, rng):
    launcher, argument_path = tmp_path / "browser", tmp_path / "argument"
    launcher.write_text(f'#!/bin/sh\nprintf %s "$1" > "{argument_path}"\n')
    launcher.chmod(0o700)
    environment = {"GRABMDM_DATA_DIR": str(tmp_path / "saved"), "BROWSER": str(launcher)}
    port = find_free_port()
    with run_server(port=port, env=environment, headless=False) as (url, process):
        argument = wait_for_text(argument_path)
        token = re.search(r"token=(\w+)", process.output_path.read_text())[1]
        assert token not in argument
        for path in (Path(url2pathname(urlsplit(argument).path)), tmp_path / "saved/owner-secret"):
            assert stat.S_IMODE(path.stat().st_mode) == 0o600
        owner = BrowserSession(browser, url)
        owner.page.goto(argument, wait_until="commit")
        owner.page.wait_for_url(f"{url}/**")
        owner.wait_until_idle()
        assert token not in owner.page.url
        assert "grabmdm_" not in owner.page.evaluate("document.cookie")
        upload_views(owner, tmp_path, rng)
        assert len(list((tmp_path / "saved/own").glob("*/history.json"))) == 1
        other_session = BrowserSession(browser, url)
        other_session.open_page(f"{owner.path}&token={'0' * 64}")
        assert "only their owner can open" in other_session.text
        other_session.navigate_to("Home")
        assert (
            "rna.csv" not in other_session.text and "address in its terminal" in other_session.text
        )
    command = (sys.executable, "-m", "streamlit", "run", "app.py")
    with run_server(command, port=port, env=environment) as (url, process):
        owner.reload_page()
        assert "rna: 60 samples" in owner.text
        other_session.open_page(f"?token={token}")  # of the previous run
        assert "rna.csv" not in other_session.text
        other_session.open_page(re.search(rf"{url}/(\S+)", process.output_path.read_text())[1])
        assert "Go on with rna.csv" in other_session.text
    for session in (owner, other_session):
        session.page.context.close()


def test_a_browser_without_cookies_is_told_that_nothing_is_saved(browser_session, tmp_path, rng):
    def drop_cookie(route):
        browser_session.page.context.clear_cookies(name="grabmdm_visitor")
        route.continue_()

    browser_session.page.route("**/static/js/index*", drop_cookie)  # before the WebSocket opens
    upload_views(browser_session, tmp_path, rng)
    assert "not being saved" in browser_session.text and "no cookie" in browser_session.text
    assert not browser_session.page.get_by_text("Saved", exact=True).count()
