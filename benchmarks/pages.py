"""Latency of each page and main control in Chromium, from user action to last repaint."""

import time

import numpy as np

from benchmarks.measurement import ResultRow
from grabmdm.app.runtime.navigation import PAGES
from grabmdm.presenters import INSIGHT_PAGE_PRESENTERS
from tests.browser import BrowserSession, launch_chromium, run_server

SLIDERS = {
    "Embedding": ["Noise variance, view 1", "Percentile", "Clusters"],
    "Data": ["Seed"],
    "Bandwidth": ["Grid points", "Threshold"],
    "Spectrum": ["Dimensions"],
    "Heat_kernel": ["Source: angle", "Bandwidth"],
    "Regression": ["Label noise"],
}
TABS = {
    "Compare": ["Noise sweep", "Sketching", "Robustness", "The limit"],
    "Heat_kernel": ["As time runs", "Convergence", "Eigenvalues", "Your data"],
    "Regression": [
        "Full circle",
        "Subspaces",
        "Semi-torus",
        "Ambient dimension",
        "Tuning",
    ],
}


def _measure_median(action, repeat_count=3):
    return float(np.median([action(repeat_index) for repeat_index in range(repeat_count)]))


def _measure_first_loads(browser, url):
    """Use a new browser context per page, so that script download and compilation count."""
    for page in ("", *PAGES):
        browser_session = BrowserSession(browser, url)
        yield ResultRow(
            f"first load: {page.replace('_', ' ') or 'Home'}",
            browser_session.open_page(page),
            "s",
            maximum=2,
        )
        browser_session.page.context.close()


def _measure_controls(browser_session):
    for page, labels in SLIDERS.items():
        browser_session.open_page(page)
        for label in labels:
            yield ResultRow(
                f"{page.replace('_', ' ')}: move {label}",
                _measure_median(lambda _, label=label: browser_session.step_slider(label)),
                "s",
                maximum=1,
            )
    browser_session.open_page("Embedding?c=0.26")
    yield ResultRow(
        "Embedding: move Scale factor",
        _measure_median(lambda _: browser_session.step_slider("Scale factor")),
        "s",
        maximum=1,
    )
    browser_session.click_button("Diffusion axes")
    yield ResultRow(
        "Embedding: 3D, drawn without a graphics card", browser_session.click_button("3D"), "s"
    )

    browser_session.open_page("Embedding?seed=11")
    browser_session.find_slider("Noise variance, view 2").focus()

    def press_repeatedly():
        for _ in range(10):
            browser_session.page.keyboard.press("ArrowRight")
            time.sleep(0.25)  # slower than the slider's own debounce, so that each move is sent

    single_move_seconds = browser_session.step_slider("Noise variance, view 2")
    yield ResultRow(
        "ten quick slider moves: the wait after the last, in single moves",
        (browser_session.perform_action(press_repeatedly) - 2.25) / single_move_seconds,
        maximum=2,
    )


def _measure_tabs(browser_session):
    browser_session.open_page("Insight?question=quality")
    yield ResultRow("Insight: all verdicts", browser_session.click_button("All verdicts"), "s")
    for presenter_class in INSIGHT_PAGE_PRESENTERS.values():
        seconds = browser_session.click_button(presenter_class.title)
        yield ResultRow(f"Insight: open “{presenter_class.title}”", seconds, "s", maximum=3)
        browser_session.click_button("All verdicts")
    for page, tabs in TABS.items():
        browser_session.open_page(page)
        for tab in tabs:
            yield ResultRow(
                f"{page.replace('_', ' ')}: open “{tab}”",
                browser_session.click_button(tab),
                "s",
                maximum=3 if page != "Compare" else None,
            )


def _measure_large_data(browser_session):
    yield ResultRow(
        "100,000 samples: Embedding, simulated and fitted",
        browser_session.open_page("Embedding?n=100000&bandwidth=auto"),
        "s",
    )
    yield ResultRow(
        "100,000 samples: recolour",
        browser_session.select_option("Colour by", "cluster (found)"),
        "s",
    )
    yield ResultRow("100,000 samples: lasso", browser_session.draw_lasso(0.1, 0.1, 0.4, 0.9), "s")
    for page in ("Data", "Bandwidth", "Spectrum", "Insight", "Export"):
        yield ResultRow(f"100,000 samples: go to {page}", browser_session.navigate_to(page), "s")


def run_benchmark(data_directory):
    with launch_chromium() as browser, run_server() as (url, _):
        time.sleep(3)  # the command warms up while a user's browser opens
        yield from _measure_first_loads(browser, url)
        browser_session = BrowserSession(browser, url)
        for measure_rows in (_measure_controls, _measure_tabs, _measure_large_data):
            yield from measure_rows(browser_session)
