"""Time until the server and its workers are idle after Stop or another cancelling action."""

import time
from contextlib import suppress

import psutil

from benchmarks.measurement import ResultRow
from tests.browser import BrowserSession, launch_chromium, run_server

_PAPER_SIZE_JOBS = {
    "the semi-torus": "Regression?study=semitorus",
    "the semicircle": "Regression?study=semicircle",
    "the heat kernel": "Heat_kernel?heat_part=convergence",
}
_OTHER_JOBS = {
    "a map of 100,000 samples": "Embedding?n=100000",
    "baselines on 3,000 samples": 'Compare?n=3000&bandwidth=auto&rivals=["UMAP","t-SNE","Isomap"]',
    "held-out regression on 3,000 samples": "Regression?study=own&n=3000",
    "cluster stability on 3,000 samples": "Insight?n=3000&question=clusters&seed=5",
}
_POLL_INTERVAL_SECONDS = 0.2


def _get_cpu_seconds(process):
    total = 0
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            total += sum(member.cpu_times()[:4])
    return total


def _measure_time_to_idle(process):
    start_time = time.perf_counter()
    while (elapsed_seconds := time.perf_counter() - start_time) < 60:
        previous_cpu_seconds = _get_cpu_seconds(process)
        time.sleep(_POLL_INTERVAL_SECONDS)
        if _get_cpu_seconds(process) - previous_cpu_seconds < _POLL_INTERVAL_SECONDS / 5:
            break
    return elapsed_seconds


def run_benchmark(data_directory):
    actions = {
        "Stop": lambda page: page.locator(".st-key-stop button").click(),
        "another page": lambda page: page.get_by_text("Lessons", exact=True).last.click(),
        "closing the tab": lambda page: page.close(),
    }
    jobs = [(job, "Stop") for job in _PAPER_SIZE_JOBS | _OTHER_JOBS]
    jobs += [("the semi-torus", action) for action in list(actions)[1:]]
    with launch_chromium() as browser, run_server() as (url, process):
        for job, action in jobs:
            browser_session = BrowserSession(browser, url)
            if job in _PAPER_SIZE_JOBS:
                browser_session.open_page(_PAPER_SIZE_JOBS[job])
                browser_session.page.get_by_text("Run at the paper's size").click()
            else:
                browser_session.page.goto(f"{url}/{_OTHER_JOBS[job]}")
            browser_session.page.locator(".st-key-stop").wait_for()
            time.sleep(3)
            actions[action](browser_session.page)
            seconds = _measure_time_to_idle(psutil.Process(process.pid))
            yield ResultRow(f"{job}, after {action}", seconds, "s", maximum=2)
            browser_session.page.context.close()
