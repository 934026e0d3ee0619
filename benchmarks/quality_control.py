"""False alarms and sensitivity of quality control, under each design and kind of noise."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.measurement import ResultRow
from grabmdm_core import Dataset
from grabmdm_core.insight.quality_control import compute_qc_metrics
from grabmdm_core.insight.view_assessment import assess_views

SEEDS = range(100)
SAMPLE_COUNTS = (30, 100, 300)  # the seeds cycle through them
FEATURE_COUNTS = (60, 30, 12)
DESIGNS = ("independent", "paired", "nested", "longitudinal", "serial", "batched", "copies")
NOISE_KINDS = ("Gaussian", "skewed", "count")
SENSOR_FAILURES = ("noisy", "stuck", "saturated")
MAX_FALSE_YES_PERCENT, MIN_FOUND_PERCENT, MAX_SOUND_FLAGGED_PERCENT = 7, 90, 2
_GROUP_SIZES = {"paired": 2, "nested": 5, "longitudinal": 5, "copies": 2}
_DEAD_LIBRARY_READS = 107


def _draw_factors(rng, design, sample_count, factor_count):
    """Return factors of about unit variance that are dependent as `design` prescribes."""
    if design == "serial":
        innovations = rng.normal(size=(sample_count + 100, factor_count))
        return lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], innovations, axis=0)[100:]
    factors = rng.normal(size=(sample_count, factor_count))
    if design in ("independent", "copies"):
        return factors
    codes = np.arange(sample_count) // _GROUP_SIZES.get(design, -(-sample_count // 3))
    return 0.5 * factors + 0.85 * rng.normal(size=(codes.max() + 1, factor_count))[codes]


def simulate_study(rng, design, noise_kind, sample_count, feature_counts=FEATURE_COUNTS):
    """Return sound views, each with two shared factors and a private one, and their annotations."""
    shared, views = _draw_factors(rng, design, sample_count, 2), []
    rows = np.arange(sample_count)
    for feature_count in feature_counts:
        factors = np.hstack([shared, 0.5 * _draw_factors(rng, design, sample_count, 1)])
        signal = 0.7 * factors @ rng.normal(size=(3, feature_count))
        values = signal + rng.normal(size=signal.shape)
        if noise_kind == "skewed":
            values = np.exp(0.7 * values)
        elif noise_kind == "count":
            means = rng.lognormal(4, 1, feature_count) * rng.lognormal(0, 0.4, (sample_count, 1))
            values = rng.poisson(means * np.exp(0.5 * values)).astype(float)
        views.append(values[rows - rows % 2] if design == "copies" else values)
    annotations = {}
    if design in ("paired", "nested", "longitudinal"):
        annotations["subject"] = [f"u{code}" for code in rows // _GROUP_SIZES[design]]
    if design == "longitudinal":
        annotations["day"] = rows % _GROUP_SIZES[design]
    if design == "serial":
        annotations["time"] = rows
    if design == "batched":
        annotations["batch"] = [f"b{code}" for code in rows // -(-sample_count // 3)]
    return views, annotations


def build_dataset(views, annotations):
    """Return a Dataset whose design is left to be inferred."""
    ids = pd.Index([f"s{row}" for row in range(len(views[0]))])
    tables = {
        f"view {number}": pd.DataFrame(view, ids).add_prefix("f")
        for number, view in enumerate(views, 1)
    }
    return Dataset(tables, pd.DataFrame(annotations, ids))


def add_sensor_failure(rng, view, failure, rows):
    """Make a Gaussian view fail in place: 3 times the noise, one held value, or a high offset."""
    if failure == "noisy":
        view[rows] += np.sqrt(8) * rng.normal(size=view[rows].shape)
    elif failure == "stuck":
        view[rows] = view[rows][0]
    else:
        view[rows] = np.minimum(view[rows] + 4 * view.std(axis=0), view.max(axis=0))


def find_flagged_entries(data):
    """Return a boolean array of shape (n_samples, n_views)."""
    return (compute_qc_metrics(data)["flag"] != "").to_numpy().reshape(len(data), -1)


def _create_rng(*keys):
    return np.random.default_rng(list(" ".join(map(str, keys)).encode()))


def measure_false_alarms(seeds=SEEDS):
    for design, noise_kind in product(DESIGNS, NOISE_KINDS):
        outcomes = []
        for seed in seeds:
            rng = _create_rng(design, noise_kind, seed)
            sample_count, feature_counts = SAMPLE_COUNTS[seed % 3], FEATURE_COUNTS[: 2 + seed % 2]
            study = simulate_study(rng, design, noise_kind, sample_count, feature_counts)
            assessment = assess_views(build_dataset(*study), None)[2]
            is_flagged, mismatches = assessment.scores.max() > 1, assessment.mismatches
            disagrees = mismatches is not None and (is_flagged or mismatches.scores.max() > 1)
            outcomes.append((is_flagged, disagrees))
        for question, rate in zip(("Quality control", "Disagreement"), np.mean(outcomes, axis=0)):
            yield ResultRow(
                f"{question}, false yes: {design}, {noise_kind}",
                100 * rate,
                "%",
                maximum=MAX_FALSE_YES_PERCENT,
            )


def _simulate_failure(failure, seed):
    """Return a Dataset in which one view has failed, and the mask of the failed entries."""
    rng, view_count = _create_rng(failure, seed), 1 + seed % 3
    view_index = rng.integers(view_count)
    if failure in SENSOR_FAILURES:
        views, annotations = simulate_study(rng, "serial", "Gaussian", 600)
        start = rng.integers(500)
        rows = slice(start, start + rng.integers(15, 100))
        add_sensor_failure(rng, views[view_index], failure, rows)
    else:
        views, annotations = simulate_study(rng, "independent", "count", 100, (200, 100, 60))
        rows, view = rng.integers(100), views[view_index]
        view[rows] = rng.multinomial(_DEAD_LIBRARY_READS, view[rows] / view[rows].sum())
    failed_mask = np.zeros((len(views[0]), view_count), bool)
    failed_mask[rows, view_index] = True
    return build_dataset(views[:view_count], annotations), failed_mask


def measure_sensitivity(seeds=SEEDS):
    for failure in (*SENSOR_FAILURES, "dead library"):
        rates = []
        for seed in seeds:
            data, failed_mask = _simulate_failure(failure, seed)
            flagged_mask = find_flagged_entries(data)
            rates.append((flagged_mask[failed_mask].mean(), flagged_mask[~failed_mask].mean()))
        found_percent, sound_percent = 100 * np.mean(rates, axis=0)
        yield ResultRow(
            f"Failed entries flagged: {failure}", found_percent, "%", minimum=MIN_FOUND_PERCENT
        )
        yield ResultRow(
            f"Sound entries flagged: {failure}",
            sound_percent,
            "%",
            maximum=MAX_SOUND_FLAGGED_PERCENT,
        )


def run_benchmark(data_directory):
    yield from measure_false_alarms()
    yield from measure_sensitivity()
