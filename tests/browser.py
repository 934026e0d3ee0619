"""Playwright helpers that start the app and drive it in Chromium, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from playwright.sync_api import sync_playwright

from grabmdm.app.runtime.navigation import PAGE_GROUPS

ROOT = Path(__file__).resolve().parents[1]
CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
needs_chromium = pytest.mark.skipif(
    CHROMIUM is None and not os.environ.get("CI"),
    reason="Chromium is not on the PATH. Install it, or set CHROMIUM to a Chrome executable.",
)
_CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--enable-unsafe-swiftshader",
]

# Counts WebSocket messages, and records the times of the last message, DOM mutation and paint.
_INSTRUMENTATION_SCRIPT = """
window.messageCount = 0;
window.lastMessageTime = 0; window.lastMutationTime = 0; window.lastPaintTime = 0;
window.WebSocket = class extends WebSocket {
  constructor(...args) {
    super(...args);
    window.socket = this;
    this.addEventListener("message", () => {
      messageCount++;
      lastMessageTime = performance.now();
    });
  }
};
const recordPaint = () =>
  requestAnimationFrame(() => setTimeout(() => { window.lastPaintTime = performance.now(); }));
new MutationObserver((mutations) => {
  window.lastMutationTime = performance.now();
  const marks = ".cartesianlayer .plot, .cartesianlayer .overplot";
  if (mutations.some(({target}) => target.closest?.(marks))) recordPaint();
}).observe(document, {subtree: true, childList: true});
// A figure that only moves or restyles its points adds no nodes, but updates `data-drawn`.
new MutationObserver(recordPaint)
  .observe(document, {subtree: true, attributeFilter: ["data-drawn"]});
// The end of the server's run or the paint of the last figure's marks, whichever is later.
window.getElapsedTime = (startTime) =>
  Math.max(lastMessageTime, lastPaintTime > startTime ? lastPaintTime : lastMutationTime)
  - startTime;
"""
_IS_IDLE_SCRIPT = """(previousCount) => window.messageCount > previousCount + 1
  && document.querySelector('[data-test-script-state="notRunning"]')
  && !document.querySelector('[data-testid="stSkeleton"], [data-stale="true"]')
  && !document.querySelector('[class*="st-key-figure-"]:not(:has(.figure))')
  && [...document.querySelectorAll('.figure .plot, [data-testid="stPlotlyChart"]')]
    .every((chart) => chart.querySelector(".main-svg .infolayer .gtitle"))
  && performance.now() - Math.max(lastMutationTime, lastMessageTime, lastPaintTime) > 200"""


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def run_server(
    command=(sys.executable, "-m", "grabmdm"),
    cwd=ROOT,
    port=None,
    env=None,
    headless=True,
    **options,
):
    """Start the app, and yield its URL and process.

    Analyses are saved in a temporary directory, unless `env` sets GRABMDM_DATA_DIR.
    `process.output_path` is the file that receives the server's standard output.
    """
    port = port or find_free_port()
    arguments = [*command, "--server.port", str(port), "--server.headless", str(headless)]
    url = f"http://127.0.0.1:{port}"
    with TemporaryDirectory() as data_directory:
        env = {**os.environ, "GRABMDM_DATA_DIR": data_directory, **(env or {})}
        output_path = Path(data_directory) / "output.txt"
        with output_path.open("wb") as output:
            process = subprocess.Popen(arguments, cwd=cwd, stdout=output, env=env, **options)
        process.output_path = output_path
        try:
            _wait_until_healthy(url)
            yield url, process
        finally:
            process.kill()
            process.wait()


def _wait_until_healthy(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(300):
        try:
            return opener.open(f"{url}/_stcore/health").close()
        except OSError:
            time.sleep(0.1)


@contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_CHROMIUM_FLAGS)


class BrowserSession:
    """An isolated browser context with the 1280 × 720 viewport of a small projector."""

    def __init__(self, browser, url, scheme="light"):
        self.url = url
        self.page = browser.new_context(
            viewport={"width": 1280, "height": 720}, color_scheme=scheme
        ).new_page()
        self.page.add_init_script(_INSTRUMENTATION_SCRIPT)
        self.page.set_default_timeout(30_000)
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))

    def wait_until_idle(self, message_count=0):
        self.page.wait_for_function(_IS_IDLE_SCRIPT, arg=message_count, polling=20)
        failures = self.page.get_by_test_id("stException").all_inner_texts()
        assert not failures + self.errors, failures + self.errors

    def open_page(self, path=""):
        """Open `path` and return the seconds until it is rendered, as the other actions do."""
        self.page.goto(f"{self.url}/{path}", wait_until="commit")
        self.wait_until_idle()
        return self.page.evaluate("getElapsedTime(0)") / 1000

    def perform_action(self, action):
        message_count = self.page.evaluate("""() => {
          window.actionStartTime = performance.now();
          const recordStart = () => { window.actionStartTime = performance.now(); };
          for (const eventType of ["pointerup", "keydown"])
            document.addEventListener(eventType, recordStart, {capture: true, once: true});
          return window.messageCount;
        }""")
        action()
        self.wait_until_idle(message_count)
        return self.page.evaluate("getElapsedTime(actionStartTime)") / 1000

    def navigate_to(self, title):
        name = title.replace(" ", "_")
        for group in (group for group, names in PAGE_GROUPS.items() if name in names):
            self.page.get_by_test_id("stTopNavSection").filter(has_text=group).locator(
                "visible=true"
            ).last.click()
        links = self.page.locator(
            '[data-testid="stTopNavLink"], [data-testid="stTopNavDropdownLink"]'
        )
        return self.perform_action(links.get_by_text(title, exact=True).last.click)

    def click_button(self, text):
        return self.perform_action(
            self.page.locator("button, label")
            .filter(has_text=text)
            .locator("visible=true")
            .first.click
        )

    def find_slider(self, label):
        return (
            self.page.get_by_test_id("stSlider")
            .filter(has_text=label)
            .first.get_by_role("slider")
            .first
        )

    def step_slider(self, label, key="ArrowRight"):
        self.find_slider(label).focus()
        return self.perform_action(lambda: self.page.keyboard.press(key))

    def wait_for_frames(self):
        self.page.wait_for_function("document.querySelector('.film small')?.textContent === ''")
        self.wait_until_idle()

    def seek_animation(self, position):
        """Move the animation slider to `position` and release it."""
        self.wait_for_frames()
        return self.perform_action(lambda: self.page.locator(".film input").fill(str(position)))

    def select_option(self, label, option):
        self.page.get_by_role("combobox", name=label, exact=True).first.click()
        return self.perform_action(self.page.get_by_role("option", name=option).first.click)

    def upload_files(self, label, paths):
        file_input = (
            self.page.get_by_test_id("stFileUploader").filter(has_text=label).locator("input")
        )
        return self.perform_action(lambda: file_input.set_input_files(paths))

    def download_file(self, text):
        with self.page.expect_download() as download_info:
            self.page.locator("button").filter(has_text=text).locator("visible=true").first.click()
        return download_info.value

    def draw_lasso(self, left, top, right, bottom):
        """Select a rectangle whose edges are fractions of the first panel's size."""
        box = self.page.locator(".nsewdrag").first.bounding_box()
        corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top + 0.02)]
        points = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in corners]
        self.page.mouse.move(*points[0])
        self.page.mouse.down()
        for point in points[1:]:
            self.page.mouse.move(*point, steps=4)
        return self.perform_action(self.page.mouse.up)

    def click_panel(self, figure_index, x, y):
        """Click a figure's first panel, at fractions of its size."""
        panel = self.page.locator(".figure").nth(figure_index).locator(".nsewdrag").first
        box = panel.bounding_box()
        position = box["x"] + x * box["width"], box["y"] + y * box["height"]
        self.page.mouse.move(*position, steps=2)
        self.page.wait_for_timeout(100)  # Plotly throttles hovering, from which a click is taken
        return self.perform_action(lambda: self.page.mouse.click(*position))

    def read_traces(self):
        return self.page.evaluate("""() => [...document.querySelectorAll(".js-plotly-plot")]
          .flatMap((plot) => plot._fullData.map((trace) => ({
            panel: trace.xaxis, name: trace.name, ids: trace.text, x: Array.from(trace.x ?? []),
            selected: (trace.selectedpoints ?? []).map((index) => trace.text[index]),
          })))""")

    def submit_text(self, placeholder, text):
        self.page.get_by_placeholder(placeholder).fill(text)
        return self.perform_action(lambda: self.page.keyboard.press("Enter"))

    def reload_page(self):
        self.page.reload(wait_until="commit")
        self.wait_until_idle()

    @property
    def path(self):
        """The current URL relative to the server, as `open_page` takes it."""
        return self.page.url.removeprefix(self.url + "/")

    @property
    def text(self):
        return self.page.get_by_test_id("stApp").inner_text()
