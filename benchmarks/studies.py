"""Cost of the studies at the paper's sizes, for `grabmdm_core.studies.paper_sizes`.

A reduced version of each study is timed, and the time is extrapolated.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.measurement import ResultRow, measure_time
from grabmdm_core.diffusion.ridge_path import fit_ridge_path
from grabmdm_core.studies import circles, heat, semitorus, semitorus_surface
from grabmdm_core.studies.paper_sizes import PAPER_SIZES, measure_decomposition_seconds


def _fit_once_per_size(sizes, **_):
    for sample_count in sizes:
        angles = semitorus_surface.sample_angles(sample_count, np.random.default_rng(0))
        fit_ridge_path(
            semitorus_surface.embed_angles(*angles), np.ones((sample_count, 1)), 0.05, True
        )


# The function, the arguments that reduce it, and the factor that extrapolates its run time.
REDUCED_STUDIES: dict[str, tuple[Callable, dict, int]] = {
    "surface": (semitorus.compute_validation_surface, {}, 1),
    "semicircle": (circles.run_semicircle_study, {"families": 1, "mixtures": 14}, 24),
    "heat": (partial(heat.run_heat_convergence_study, "torus"), {"trials": 1}, 8),
    # Two kernels, about five costly bandwidths each, five trials.
    "semitorus": (_fit_once_per_size, {}, 2 * 5 * 5),
}


def run_benchmark(data_directory):
    for name, (study, overrides, factor) in REDUCED_STUDIES.items():
        paper_size = PAPER_SIZES[name]
        seconds = factor * measure_time(partial(study, **{**paper_size.arguments, **overrides}))[0]
        relative_cost = seconds / measure_decomposition_seconds()
        yield ResultRow(
            f"{name}: {seconds / 60:.2g} minutes, or {relative_cost:,.0f} units; over the estimate",
            relative_cost / paper_size.relative_cost,
            minimum=0.4,
            maximum=2.5,
        )
