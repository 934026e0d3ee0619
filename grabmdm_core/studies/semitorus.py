"""Kernel ridge regression on the semi-torus (Section 5.2.2 and Appendix C.3)."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from grabmdm_core.cache import memoize_stage
from grabmdm_core.diffusion.ridge_path import RidgePath
from grabmdm_core.diffusion.validation_search import (
    LOG_EPSILON_RANGE,
    LOG_RIDGE_RANGE,
    ValidationSplit,
)
from grabmdm_core.progress import map_parallel, report_progress
from grabmdm_core.studies import semitorus_surface as surface
from grabmdm_core.studies.circles import KERNELS

_EPSILONS = np.logspace(*LOG_EPSILON_RANGE, 25)[::-1]


def _simulate_splits(
    family: str,
    frequency: str,
    n: int,
    dimension: int,
    noise: float,
    trial: int,
    kernel: str,
    n_test: int,
) -> tuple[ValidationSplit, np.ndarray, np.ndarray]:
    """Return the training and validation split, the test points, and their clean targets.

    Training sets are nested as `n` grows, and have the same angles in every ambient dimension.
    """
    rng = np.random.default_rng(trial)
    theta, phi = surface.sample_angles(8000 + 1000 + max(n, 16384), rng)
    label_noise = noise * rng.standard_normal(len(phi))

    def select_samples(rows: slice, is_noisy: bool) -> tuple[np.ndarray, np.ndarray]:
        targets = surface.evaluate_target(family, frequency, theta[rows], phi[rows])[:, None]
        if is_noisy:
            targets = targets + label_noise[rows, None]
        return surface.embed_angles(theta[rows], phi[rows], dimension), targets

    test_set = select_samples(slice(n_test), is_noisy=False)
    validation_set = select_samples(slice(8000, 9000), is_noisy=True)
    training_set = select_samples(slice(9000, 9000 + n), is_noisy=True)
    return ValidationSplit(*training_set, *validation_set, KERNELS[kernel]), *test_set


def _search_hyperparameters(
    split: ValidationSplit, ridges: np.ndarray, thorough: bool
) -> tuple[RidgePath, float]:
    """Return the best path and ridge, scanning ε downwards until the error is 4 × its minimum."""
    min_error, consecutive_increases = np.inf, 0
    tolerated_increases = 1 if thorough else 0
    epsilons = _EPSILONS if thorough else _EPSILONS[6::2]
    for step, epsilon in enumerate(epsilons):
        report_progress("Searching", step / len(epsilons))
        path = split.fit_path(epsilon)
        errors = split.compute_errors(path, ridges)[:, 0]
        if errors.min() < min_error:
            min_error, best_model = errors.min(), (path, ridges[errors.argmin()])
        consecutive_increases = consecutive_increases + 1 if errors.min() > 4 * min_error else 0
        if consecutive_increases > tolerated_increases:
            break
    return best_model


@memoize_stage
def run_semitorus_study(
    family: str = "ambient",
    frequency: str = "medium",
    sizes: Sequence[int] = (256, 512, 1024),
    dimensions: Sequence[int] = (3,),
    trials: int = 2,
    noise: float = 0.0,
    thorough: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Measure the test error for each kernel, training size, ambient dimension and trial.

    Parameters
    ----------
    family, frequency : str
        The target function: one of `FAMILIES` and one of `FREQUENCIES`.
    sizes : sequence of int
        The numbers of training samples, N.
    dimensions : sequence of int
        Odd ambient dimensions.
    trials : int
    noise : float
        The standard deviation of the label noise.
    thorough : bool
        If True, both kernels get the same 4,096 random (ε, η) pairs, as in the paper; ε is rounded
        to a quarter of a decade, so that pairs share decompositions. Otherwise a coarse grid.
    seed : int
        The seed of the first trial.

    Returns
    -------
    DataFrame
        With the columns trial, N, dimension, kernel, epsilon, ridge and error (RMSE).
    """
    # The paper's range, (-16, -10), suits only noise-free labels.
    log_ridge_range = LOG_RIDGE_RANGE if noise else (-16.0, -10.0)

    def run_job(job: tuple[int, int, int, str]) -> tuple[object, ...]:
        trial, n, dimension, kernel = job
        split, test_points, test_targets = _simulate_splits(
            family, frequency, n, dimension, noise, trial, kernel, n_test=8000 if thorough else 2000
        )
        if thorough:
            rng = np.random.default_rng(trial)
            ridges = 10 ** rng.uniform(*log_ridge_range, 4096 // len(_EPSILONS))
        else:
            ridges = np.logspace(*log_ridge_range, 12 if noise else 4)
        path, ridge = _search_hyperparameters(split, ridges, thorough)
        predictions = path.kernel.multiply_vectors(test_points, path.compute_coefficients(ridge))
        error = np.sqrt(np.mean((predictions - test_targets) ** 2))
        return *job, path.kernel.epsilon, ridge, error

    jobs = list(product(range(seed, seed + trials), sizes, dimensions, KERNELS))
    rows = map_parallel(run_job, jobs, "Fitting on the semi-torus")
    return pd.DataFrame(
        rows, columns=["trial", "N", "dimension", "kernel", "epsilon", "ridge", "error"]
    )


@memoize_stage
def compute_validation_surface(
    family: str = "ambient", frequency: str = "medium", n: int = 512, noise: float = 0.0
) -> pd.DataFrame:
    """Compute the validation error on a grid of (ε, η), for both kernels.

    Parameters
    ----------
    family, frequency, noise
        As in `run_semitorus_study`.
    n : int
        The number of training samples.

    Returns
    -------
    DataFrame
        With the columns kernel, epsilon, ridge and error (RMSE).
    """
    epsilons, ridges = np.logspace(*LOG_EPSILON_RANGE, 13), np.logspace(*LOG_RIDGE_RANGE, 18)
    index = pd.MultiIndex.from_product(
        [KERNELS, epsilons, ridges], names=["kernel", "epsilon", "ridge"]
    )
    errors = []
    for kernel in KERNELS:
        split, _, _ = _simulate_splits(
            family, frequency, n, dimension=3, noise=noise, trial=0, kernel=kernel, n_test=1
        )
        errors.append(split.compute_error_surface(epsilons, ridges))
    return pd.DataFrame({"error": np.sqrt(np.ravel(errors))}, index).reset_index()


def compute_target_mesh(family: str, frequency: str, resolution: int = 64) -> pd.DataFrame:
    """Evaluate a target function on a mesh of the surface, for plotting.

    Parameters
    ----------
    family, frequency
        As in `run_semitorus_study`.
    resolution : int
        The number of mesh points along each angle.

    Returns
    -------
    DataFrame of shape (resolution ** 2, 4)
        With the columns x, y, z and target.
    """
    grids = np.meshgrid(np.linspace(0, 2 * np.pi, resolution), np.linspace(0, np.pi, resolution))
    theta, phi = (grid.ravel() for grid in grids)
    mesh = pd.DataFrame(surface.embed_angles(theta, phi), columns=list("xyz"))
    return mesh.assign(target=surface.evaluate_target(family, frequency, theta, phi))
