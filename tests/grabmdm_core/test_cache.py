"""Digests, memoisation and cancellation in the stage cache."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from cachetools import LRUCache

from grabmdm_core import GRABMDM, cache, simulate
from grabmdm_core.cache import compute_digest, memoize_stage
from grabmdm_core.progress import report_progress, reporting


class SimulatedCancellation(BaseException):
    pass


def test_digest_depends_on_every_byte_and_type(rng):
    values = rng.random((1000, 1000))
    changed = values.copy()
    changed[371, 529] += 1e-12
    distinct_values = [
        values,
        changed,
        values.T,
        values.reshape(500, -1),
        1,
        1.0,
        True,
        "1",
        (1,),
        [1],
        ((1,), 2),
        ((1, 2),),
    ]
    assert len(set(map(compute_digest, distinct_values))) == len(distinct_values)
    assert compute_digest(values) == compute_digest(values.copy())


def test_digest_of_set_ignores_iteration_order():
    # 0 and 8 collide in the hash table, so the insertion order decides the iteration order.
    first_set, second_set = frozenset([0, 8]), frozenset([8, 0])
    assert list(first_set) != list(second_set)
    assert compute_digest(first_set) == compute_digest(second_set)
    assert compute_digest({"nested": [{"rna", 1, None}]}) == compute_digest(
        {"nested": [{None, 1, "rna"}]}
    )


def test_digest_of_set_depends_on_members_and_type():
    values = [set(), frozenset(), (), {"a"}, {"b"}, {"a", "b"}, {"ab"}, ["a"], {frozenset("a")}]
    assert len(set(map(compute_digest, values))) == len(values)


def test_digest_of_series_depends_on_index():
    series = pd.Series([1.0, 2.0], ["a", "b"])
    assert compute_digest(series) == compute_digest(series.copy())
    assert compute_digest(series) != compute_digest(series.set_axis(["b", "a"]))


def test_changed_setting_recomputes_only_downstream_stages():
    data = simulate("swiss-roll", 120, seed=41)

    def get_recomputed_stages(**settings):
        counts_before = cache.computation_counts.copy()
        GRABMDM(bandwidth="published", **settings).fit(data)
        return set(cache.computation_counts - counts_before)

    assert {
        "prepare_view",
        "search_percentiles",
        "scan_bandwidths",
        "solve_spectrum",
    } <= get_recomputed_stages()
    assert not get_recomputed_stages(diffusion_time=3, n_components=5, mirror=[1])
    assert get_recomputed_stages(delta=1e3) <= {"solve_spectrum"}
    assert get_recomputed_stages(c=0.123) == {"solve_spectrum"}


def test_results_are_read_only_and_bounded(monkeypatch):
    results = LRUCache(100_000, getsizeof=lambda entry: entry[1])
    monkeypatch.setattr(cache, "_get_results", lambda: results)
    create_array = memoize_stage(lambda value: {"values": np.full(1000, value)})
    for value in range(100):
        with pytest.raises(ValueError, match="read-only"):
            create_array(value)["values"][0] = 1
    assert len(results) == 12


def test_threads_share_one_computation_and_retry_after_cancellation():
    runs, started = [], threading.Event()

    @memoize_stage
    def compute_slowly():
        runs.append(1)
        started.set()
        time.sleep(0.1)
        report_progress("working", 0.5)
        return 42

    def cancel_run(task, fraction):
        raise SimulatedCancellation

    def run_and_cancel():
        with reporting(cancel_run), pytest.raises(SimulatedCancellation):
            compute_slowly()

    with ThreadPoolExecutor(9) as pool:
        cancelled_future = pool.submit(run_and_cancel)
        started.wait()
        assert list(pool.map(lambda _: compute_slowly(), range(8))) == [42] * 8
        cancelled_future.result()
    assert len(runs) == 2


def test_cancelled_fit_stops_at_next_progress_report():
    def cancel_run(task, fraction):
        if task == "Trying values of c":
            raise SimulatedCancellation

    counts_before = cache.computation_counts.copy()
    with reporting(cancel_run), pytest.raises(SimulatedCancellation):
        GRABMDM(bandwidth="published").fit(simulate("swiss-roll", 120, seed=42))
    assert not {"scan_bandwidths", "solve_spectrum"} & set(cache.computation_counts - counts_before)
