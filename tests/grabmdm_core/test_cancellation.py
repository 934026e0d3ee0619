"""A progress callback that raises cancels a job, and stops its threads or its worker process."""

import os
import threading
import time

import psutil
import pytest

from grabmdm_core import InputError, cache, load_sample
from grabmdm_core.progress import Cancelled, map_parallel, report_progress, reporting
from grabmdm_core.worker import make_cancellable


def test_pool_threads_report_progress_and_stop_on_cancellation():
    reports, steps, initial_thread_count = [], [], threading.active_count()

    def process_item(_):
        for step in range(1000):
            report_progress("inner", step / 1000)
            steps.append(time.sleep(0.005))

    def record_and_cancel(task, fraction):
        reports.append((task, fraction, threading.current_thread()))
        # The fraction increases before any item has completed.
        if len({fraction for _, fraction, _ in reports}) > 3:
            raise Cancelled

    with pytest.raises(Cancelled), reporting(record_and_cancel):
        map_parallel(process_item, range(4), "outer")
    assert len(steps) < 1000 and threading.active_count() <= initial_thread_count
    assert {(task, thread) for task, _, thread in reports} == {
        ("outer", threading.current_thread())
    }


def create_lock():
    return threading.Lock()


def test_unpicklable_result_raises_type_error_and_keeps_worker():
    with cache.bypass_cache():
        worker_pid = make_cancellable(os.getpid)()
        with pytest.raises(TypeError, match="cannot pickle its result of type lock"):
            make_cancellable(create_lock)()
        assert make_cancellable(os.getpid)() == worker_pid != os.getpid()


def report_pid_and_block():
    report_progress(str(os.getpid()), 0.5)
    time.sleep(0.2)
    report_progress(str(os.getpid()), 0.5)
    time.sleep(600)


def test_worker_returns_results_and_errors_and_is_terminated_on_cancellation():
    assert make_cancellable(load_sample)("digits").ids.equals(load_sample("digits").ids)
    with pytest.raises(InputError, match="nope"):
        make_cancellable(load_sample)("nope")
    worker_pids = []

    def record_and_cancel(task, fraction):
        if fraction:
            worker_pids.append(int(task))
        if len(worker_pids) > 3:  # heartbeats repeat the last report while the job blocks
            raise Cancelled

    with pytest.raises(Cancelled), reporting(record_and_cancel):
        make_cancellable(report_pid_and_block)()
    assert worker_pids[0] != os.getpid() and not psutil.pid_exists(worker_pids[0])
