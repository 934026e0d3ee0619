"""Speed and accuracy of the published algorithm against the dense reference implementation."""

from functools import partial

import numpy as np

from benchmarks.measurement import (
    ResultRow,
    measure_time,
    run_in_subprocess,
    simulate_noisy_clusters,
)
from grabmdm_core import GRABMDM
from tests import reference_implementation

GRIDS = {
    "default grid": reference_implementation.DEFAULT_GRID,
    "even grid": np.linspace(0.025, 0.5, 20),
}


def _measure_published_fit(sample_count, grid, seed=7):
    views = simulate_noisy_clusters(sample_count, seed)
    model = GRABMDM(bandwidth="published", scaling="none", c_grid=grid)
    seconds = measure_time(lambda: model.fit(views), 5)[0]
    return seconds, model.c_, model.percentiles_, model.spectral_distances_


def _compute_accurate_fraction(seed):
    """Return the fraction of spectral distances within 10% of the exact values."""
    grid, pairs = GRIDS["even grid"], np.triu_indices(20, 1)
    *_, percentiles, distances = _measure_published_fit(600, grid, seed)
    exact = reference_implementation.scan_bandwidths(
        simulate_noisy_clusters(600, seed), percentiles, grid
    )[0][pairs]
    return np.mean(np.abs(distances[pairs] - exact) < 0.1 * exact)


def run_benchmark(data_directory):
    for sample_count, grid_name, min_speedup in (
        (600, "default grid", 12),
        (600, "even grid", 15),
        (2000, "default grid", 60),
    ):
        (seconds, c, *_), peak_mb = run_in_subprocess(
            _measure_published_fit, sample_count, GRIDS[grid_name]
        )
        reference_seconds, (_, exact_c, *_) = measure_time(
            partial(
                reference_implementation.fit_automatic,
                simulate_noisy_clusters(sample_count),
                GRIDS[grid_name],
            )
        )
        summary = (
            f"{seconds:.2g} s against {reference_seconds:.3g} s; c = {c:.2g} against {exact_c:.2g}"
        )
        yield ResultRow(
            f"n = {sample_count:,}, {grid_name}: {summary}",
            reference_seconds / seconds,
            "times faster",
            minimum=min_speedup,
        )
        yield ResultRow("  peak memory", peak_mb, "MB", maximum=500)
    fractions = [_compute_accurate_fraction(seed) for seed in range(7, 12)]
    fraction_range = f"{min(fractions):.2f} to {max(fractions):.2f}"
    yield ResultRow(
        f"even grid: spectral distances within 10%, five seeds ({fraction_range})",
        np.mean(fractions),
        minimum=0.9,
    )
