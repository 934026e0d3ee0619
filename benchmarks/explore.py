"""Speed of sweeps against a loop of cold fits, and of Explore's sliders against release 0.2.0's.

The release is taken from the repository's history, so this needs a clone.
"""

import os
import subprocess
import sys
import tarfile
import time
import warnings
from io import BytesIO
from itertools import product
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measurement import ResultRow, measure_time
from grabmdm import sweep_parameters
from grabmdm_core import GRABMDM, GRABMDMClustering, cache, simulate
from tests.browser import ROOT, BrowserSession, launch_chromium, run_server

RELEASE_COMMIT = "b06999e"
GRID = {"percentiles": [0.25, 0.5, 0.75, 0.95], "c": [0.2, 0.3, 0.5, 1, 2]}
NOISE_SLIDER = "Noise variance, view 1"
# Each slider, and a link that starts it among values that give a map.
SLIDERS = {
    NOISE_SLIDER: "",
    "Percentile": "percentiles=0.5",
    "Scale factor": "c=0.26",
    "Dimensions": "n_components=1",
    "Range of the grid": "",
    "Grid points": "",
    "Threshold": "delta=0.001",
    "Clusters": "",
}
MAX_SLIDER_RATIO = 1.3
_MOVE_COUNT = 5


def measure_sweep():
    data = simulate("clusters-gaussian")

    def fit_in_loop():
        for percentile, c in product(*GRID.values()):
            cache.clear_cache()
            GRABMDMClustering(3, GRABMDM(percentiles=percentile, c=c)).fit(data)

    with warnings.catch_warnings(action="ignore"):
        loop_seconds = measure_time(fit_in_loop, 3)[0]
        sweep_seconds = measure_time(lambda: sweep_parameters(data, GRID, n_clusters=3), 3)[0]
    yield ResultRow(
        f"Sweep of 4 ω × 5 c at 600 samples ({sweep_seconds:.1f} s), against cold fits",
        loop_seconds / sweep_seconds,
        "times as fast",
        minimum=2,
    )


def _measure_moves(browser_session, label, key):
    return float(np.median([browser_session.step_slider(label, key) for _ in range(_MOVE_COUNT)]))


def _measure_released_slider(browser):
    archive = subprocess.run(
        ["git", "archive", RELEASE_COMMIT], cwd=ROOT, capture_output=True, check=True
    )
    with TemporaryDirectory() as directory:
        with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
            files.extractall(directory, filter="data")
        command, env = (sys.executable, "-m", "grabmdm_ui"), {"PYTHONPATH": os.fspath(directory)}
        with run_server(command, directory, env=env) as (url, _):
            time.sleep(3)  # the command warms up
            browser_session = BrowserSession(browser, url)
            browser_session.open_page("Embedding")
            seconds = _measure_moves(browser_session, NOISE_SLIDER, "ArrowRight")
            browser_session.page.context.close()
            return seconds


def measure_sliders():
    with launch_chromium() as browser:
        reference_seconds = _measure_released_slider(browser)
        yield ResultRow("The noise slider on Embedding in 0.2.0", reference_seconds, "s")
        with run_server() as (url, _):
            time.sleep(3)
            browser_session = BrowserSession(browser, url)
            for label, query in SLIDERS.items():
                browser_session.open_page(f"Explore?{query}")
                for key, kind, max_ratio in (
                    ("ArrowRight", "a new value", MAX_SLIDER_RATIO),
                    ("ArrowLeft", "a value seen before", MAX_SLIDER_RATIO / 3),
                ):
                    seconds = _measure_moves(browser_session, label, key)
                    yield ResultRow(
                        f"{label}, {kind} ({seconds:.2f} s), relative to that",
                        seconds / reference_seconds,
                        maximum=max_ratio,
                    )


def run_benchmark(data_directory):
    yield from measure_sweep()
    yield from measure_sliders()
