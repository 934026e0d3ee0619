"""Load test: 20 concurrent browser sessions, and server memory over 200 setting changes."""

import json
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measurement import ResultRow
from grabmdm.lessons import LESSONS
from grabmdm_core import cache
from tests.browser import BrowserSession, launch_chromium, run_server
from tests.conftest import write_views

# The standard server, which writes each stage's computation count to a file on SIGUSR1.
_COUNTING_SERVER = """
import json, os, pathlib, signal
from grabmdm_core import cache
from grabmdm.cli import main
counts = pathlib.Path(os.environ["COUNTS"])
signal.signal(signal.SIGUSR1, lambda *_: counts.write_text(json.dumps(cache.computation_counts)))
main()
"""
_CACHE_MB = 64  # small, so that 200 changes fill it


def run_benchmark(data_directory):
    cache.clear_cache()
    initial_count, lesson = cache.computation_counts["solve_spectrum"], LESSONS["bandwidth"]
    for c in lesson.controls["c"].stops:
        lesson.build_scene(c=c)
    single_session_count = cache.computation_counts["solve_spectrum"] - initial_count
    with tempfile.TemporaryDirectory() as directory_name, launch_chromium() as browser:
        directory = Path(directory_name)
        environment = {
            "GRABMDM_SHARED": "1",
            "COUNTS": str(directory / "counts"),
            "GRABMDM_CACHE_MB": str(_CACHE_MB),
        }
        command = (sys.executable, "-c", _COUNTING_SERVER)
        with run_server(command, env=environment) as (url, process):

            def read_solve_count():
                time.sleep(2)
                process.send_signal(signal.SIGUSR1)
                time.sleep(0.5)
                return json.loads((directory / "counts").read_text())["solve_spectrum"]

            count_before, browser_sessions = (
                read_solve_count(),
                [BrowserSession(browser, url) for _ in range(20)],
            )
            start_time = time.perf_counter()
            for browser_session in browser_sessions:
                browser_session.page.set_default_timeout(180_000)
                browser_session.page.goto(f"{url}/Lessons?lesson=bandwidth", wait_until="commit")
            for browser_session in browser_sessions:
                browser_session.wait_until_idle()  # fails on any error
                browser_session.wait_for_frames()
            yield ResultRow(
                "20 sessions open one lesson, with the browsers on the same cores",
                time.perf_counter() - start_time,
                "s",
            )
            yield ResultRow(
                "eigensolver calls for all sessions, relative to one session",
                (read_solve_count() - count_before) / single_session_count,
                maximum=1,
            )

            leak_count = 0
            for session_index, browser_session in enumerate(browser_sessions[:3]):
                browser_session.open_page("Data?data=files")
                browser_session.upload_files(
                    "Measurements",
                    write_views(
                        directory,
                        np.random.default_rng(session_index),
                        names=(f"user{session_index}a", f"user{session_index}b"),
                    )[0],
                )
            for session_index, browser_session in enumerate(browser_sessions[:5]):
                if session_index >= 3:
                    browser_session.open_page(browser_sessions[session_index - 3].path)
                leak_count += sum(
                    (f"user{other_index}a" in browser_session.text)
                    != (other_index == session_index)
                    for other_index in range(3)
                )
            yield ResultRow(
                "sessions that see another's upload, or not their own", leak_count, maximum=0
            )

            for browser_session in browser_sessions[1:]:
                browser_session.page.context.close()
            browser_session, memory_mb = browser_sessions[0], []
            browser_session.open_page("Embedding?n=300&noise=[0.2,0.2,0.2]")
            for change_index in range(200):
                # Each view's noise sweeps its range with a different period.
                view_index, step_index = change_index % 3, change_index // 3
                browser_session.step_slider(
                    f"Noise variance, view {view_index + 1}",
                    "ArrowLeft" if step_index // (17 + 5 * view_index) % 2 else "ArrowRight",
                )
                memory_mb.append(psutil.Process(process.pid).memory_info().rss / 2**20)
            middle_mb, final_mb = np.median(memory_mb[100:120]), np.median(memory_mb[180:])
            yield ResultRow(
                f"memory after 200 changes ({final_mb:.0f} MB, "
                f"with a cache of {_CACHE_MB} MB) over "
                "that after 110",
                final_mb / middle_mb,
                maximum=1.1,
            )
