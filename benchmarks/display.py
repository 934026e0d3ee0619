"""Latency of display-only controls relative to the first release, and animation frame times."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack

import numpy as np

from benchmarks.measurement import ResultRow
from grabmdm.lessons import LESSONS
from tests.browser import ROOT, BrowserSession, launch_chromium, run_server

RELEASE_COMMIT = "304220b"
_RELEASE_COMMAND = (sys.executable, "-m", "grabmdm_ui")  # the package's name at that commit
ROUND_COUNT = 12
_COLOURS = ["cluster (found)", "true coordinate 2", "label"]
# The page and the callable of each action. The release has only the diffusion axes.
ACTIONS = {
    "recolour": (
        "Embedding",
        lambda session, round_index: session.select_option("Colour by", _COLOURS[round_index % 3]),
    ),
    "another axis": (
        "Embedding?shown=2",
        lambda session, round_index: session.select_option("y", f"axis {3 + round_index % 4}"),
    ),
    "lasso": (
        "Embedding",
        lambda session, round_index: session.draw_lasso(0.1, 0.1, 0.3 + round_index % 4 / 10, 0.9),
    ),
}
_FRAME_TIMES_SCRIPT = """async () => {
  const slider = document.querySelector(".film input"), times = [];
  for (let index = 0; index <= slider.max; index++) {
    const startTime = performance.now();
    slider.value = index;
    slider.dispatchEvent(new Event("input"));
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    times.push(performance.now() - startTime);
    await new Promise((resolve) => setTimeout(resolve, 400));
  }
  return times;
}"""


def _compare_with_release(browser, urls):
    """Alternate between the two servers, so that transient load affects both equally."""
    for name, (page, action) in ACTIONS.items():
        browser_sessions = [BrowserSession(browser, url) for url in urls]
        for browser_session in browser_sessions:
            browser_session.open_page(page)
        seconds = [
            [action(session, round_index) for session in browser_sessions]
            for round_index in range(3 + ROUND_COUNT)
        ]
        current_seconds, release_seconds = np.median(seconds[3:], axis=0)
        yield ResultRow(
            f"{name}: {current_seconds:.2f} s, against {release_seconds:.2f} s",
            current_seconds / release_seconds,
            "of the release's",
            maximum=0.5,
        )
        for browser_session in browser_sessions:
            browser_session.page.context.close()


def _measure_frame_times(browser_session):
    pages = {
        f"Embedding, along {name}": f"Embedding?played={name}"
        for name in ("noise", "bandwidth", "time")
    }
    pages |= {
        f"lesson “{lesson.title}”": f"Lessons?lesson={name}" for name, lesson in LESSONS.items()
    }
    for name, page in pages.items():
        browser_session.open_page(page)
        browser_session.wait_for_frames()
        ready_seconds = browser_session.page.evaluate("lastMessageTime") / 1000
        times = browser_session.page.evaluate(_FRAME_TIMES_SCRIPT)
        yield ResultRow(
            f"a frame of {name} (all ready {ready_seconds:.1f} s after opening)",
            np.median(times),
            "ms",
            maximum=100,
        )


def run_benchmark(data_directory):
    with ExitStack() as stack:
        release_directory = stack.enter_context(tempfile.TemporaryDirectory())
        archive = subprocess.run(
            ["git", "archive", RELEASE_COMMIT], cwd=ROOT, check=True, capture_output=True
        )
        subprocess.run(["tar", "-x", "-C", release_directory], input=archive.stdout, check=True)
        browser = stack.enter_context(launch_chromium())
        current_url, _ = stack.enter_context(run_server())
        release_url, _ = stack.enter_context(run_server(_RELEASE_COMMAND, cwd=release_directory))
        yield from _compare_with_release(browser, [current_url, release_url])
        yield from _measure_frame_times(BrowserSession(browser, current_url))
