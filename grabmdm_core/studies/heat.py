"""Comparison of the empirical heat kernel with the exact one (Section 5.1 and Appendix C.1)."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from grabmdm_core.cache import memoize_stage
from grabmdm_core.diffusion.heat import (
    compute_heat_at_steps,
    empirical_heat_kernel,
    estimate_laplacian_eigenvalues,
)
from grabmdm_core.diffusion.kernel import DiffusionKernel
from grabmdm_core.numerics.distances import compute_squared_distances, select_spaced_indices
from grabmdm_core.numerics.sparse_rows import ViewMatrix
from grabmdm_core.preprocessing.denoising import compute_principal_components
from grabmdm_core.preprocessing.preparation import (
    Preparation,
    infer_preparation,
    prepare_for_inspection,
)
from grabmdm_core.progress import map_parallel, map_sequential
from grabmdm_core.studies.manifolds import MANIFOLDS

# With fewer neighbours than this, the kernel's sums do not approximate integrals over the manifold.
MIN_NEIGHBOURS = 2


def count_neighbours(samples: np.ndarray, epsilon: float) -> float:
    """Return the median number of other samples within a sample's kernel, weighted by the kernel.

    Parameters
    ----------
    samples : ndarray of shape (n_samples, n_features)
    epsilon : float
        The bandwidth, in exp(−d² / 4ε).

    Returns
    -------
    float
        The median is over at most 128 evenly spaced rows.
    """
    rows = select_spaced_indices(len(samples), 128)
    weights = np.exp(-compute_squared_distances(samples[rows], samples) / (4 * epsilon))
    return max(float(np.median(weights.sum(axis=1))) - 1, 0.0)


@memoize_stage
def _fit_kernel(manifold: str, n: int, epsilon: float, sampling: str, seed: int) -> DiffusionKernel:
    geometry = MANIFOLDS[manifold]
    return DiffusionKernel.fit(geometry.points(geometry.sample_points(n, sampling, seed)), epsilon)


def _compare_with_exact_heat(
    manifold: str, coordinates: np.ndarray, source: np.ndarray, time: float, estimate: np.ndarray
) -> pd.DataFrame:
    geometry = MANIFOLDS[manifold]
    exact = geometry.volume * geometry.heat(coordinates, source, time)[:, 0]
    table = pd.DataFrame(coordinates, columns=["u", "v"][: geometry.dimension])
    return table.assign(
        time=time, estimate=estimate[:, 0], exact=exact, error=estimate[:, 0] - exact
    )


@memoize_stage
def compute_heat_snapshot(
    manifold: str,
    n: int,
    epsilon: float,
    time: float,
    source: Sequence[float],
    sampling: str,
    coordinates: np.ndarray,
    seed: int = 0,
) -> pd.DataFrame:
    """Evaluate the empirical and the exact heat kernel for one source.

    Parameters
    ----------
    manifold : str
        A key of `MANIFOLDS`.
    n : int
        The number of samples.
    epsilon, time : float
        The bandwidth and the diffusion time.
    source : sequence of float
        The intrinsic coordinates of the source.
    sampling : str
        A key of `SAMPLINGS`.
    coordinates : ndarray of shape (n_targets, dimension)
        The intrinsic coordinates of the targets.
    seed : int

    Returns
    -------
    DataFrame
        With the columns u, v (in two dimensions), time, estimate, exact, error and neighbours
        (`count_neighbours`).
    """
    geometry, source_coordinates = MANIFOLDS[manifold], np.array([source])
    samples = geometry.points(geometry.sample_points(n, sampling, seed))
    sources, targets = geometry.points(source_coordinates), geometry.points(coordinates)
    estimate = empirical_heat_kernel(samples, sources, targets, epsilon=epsilon, time=time)
    table = _compare_with_exact_heat(manifold, coordinates, source_coordinates, time, estimate)
    return table.assign(neighbours=count_neighbours(samples, epsilon))


@memoize_stage
def run_heat_convergence_study(
    manifold: str,
    sizes: Sequence[int] = (512, 1024, 2048, 4096),
    steps: Sequence[int] = (1, 2, 4, 8),
    trials: int = 3,
    time: float | None = None,
    sampling: str = "sobol",
    n_targets: int = 1024,
    seed: int = 0,
) -> pd.DataFrame:
    """Measure the maximum error over sources and targets, for each N, ε and trial.

    Parameters
    ----------
    manifold : str
        A key of `MANIFOLDS`.
    sizes : sequence of int
        The numbers of samples, N.
    steps : sequence of int
        The numbers of diffusion steps. Each gives ε = time / steps.
    trials : int
    time : float, optional
        By default, the paper's diffusion time for `manifold`.
    sampling : str
        A key of `SAMPLINGS`.
    n_targets : int
        The approximate size of the evaluation grid.
    seed : int
        The seed of the first trial.

    Returns
    -------
    DataFrame
        With the columns N, epsilon, trial, error, peak (the maximum of the exact kernel) and
        neighbours (`count_neighbours`).
    """
    geometry = MANIFOLDS[manifold]
    time = time or geometry.default_time
    targets = geometry.build_grid(round(n_targets ** (1 / geometry.dimension)))
    sources = np.random.default_rng(0).random((geometry.source_count, geometry.dimension))
    if manifold == "disk":
        sources[:, 1] *= 0.25  # away from the boundary, as in the paper
    exact = geometry.volume * geometry.heat(targets, sources, time)

    def run_job(job: tuple[int, int, int]) -> tuple[float, ...]:
        trial, n, step_count = job
        epsilon = time / step_count
        samples = geometry.points(geometry.sample_points(n, sampling, trial))
        kernel = DiffusionKernel.fit(samples, epsilon)
        estimate = compute_heat_at_steps(
            kernel, geometry.points(sources), geometry.points(targets), [step_count]
        )[0]
        return (
            n,
            epsilon,
            trial,
            np.abs(estimate - exact).max(),
            exact.max(),
            count_neighbours(samples, epsilon),
        )

    jobs = list(product(range(seed, seed + trials), sizes, steps))
    map_jobs = map_sequential if max(sizes) > 4096 else map_parallel
    rows = map_jobs(run_job, jobs, "Estimating heat kernels")
    return pd.DataFrame(rows, columns=["N", "epsilon", "trial", "error", "peak", "neighbours"])


def estimate_convergence_slope(table: pd.DataFrame) -> float:
    """Estimate the exponent of ε in the median error, at the largest N.

    Parameters
    ----------
    table : DataFrame
        The result of `run_heat_convergence_study`.

    Returns
    -------
    float
    """
    medians = table[table["N"] == table["N"].max()].groupby("epsilon")["error"].median()
    return float(np.polyfit(np.log(medians.index), np.log(medians), 1)[0])


@memoize_stage
def compare_heat_eigenvalues(
    manifold: str, n: int, epsilon: float, sampling: str, eigenvalue_count: int = 21, seed: int = 0
) -> pd.DataFrame:
    """Compare the estimated eigenvalues of the Laplace–Beltrami operator with the exact ones.

    Parameters
    ----------
    manifold, n, epsilon, sampling, seed
        As in `compute_heat_snapshot`.
    eigenvalue_count : int

    Returns
    -------
    DataFrame
        With the columns index, estimate, exact and neighbours (`count_neighbours`).
    """
    kernel = _fit_kernel(manifold, n, epsilon, sampling, seed)
    columns = {
        "index": np.arange(eigenvalue_count),
        "estimate": estimate_laplacian_eigenvalues(kernel, eigenvalue_count),
        "exact": MANIFOLDS[manifold].compute_eigenvalues(eigenvalue_count),
        "neighbours": count_neighbours(kernel.samples, epsilon),
    }
    return pd.DataFrame(columns)


@memoize_stage
def compute_heat_on_view(
    values: ViewMatrix,
    source_index: int,
    bandwidth_factor: float,
    step_count: int,
    preparation: Preparation | None = None,
) -> pd.DataFrame:
    """Diffuse heat from one sample of a view.

    Parameters
    ----------
    values : ViewMatrix of shape (n_samples, n_features)
    source_index : int
        The row index of the source.
    bandwidth_factor : float
        Multiplies the ε that gives a typical sample about ten neighbours.
    step_count : int
    preparation : Preparation or None, default=None
        From `ValidatedViews.get_pending_preparation`. None infers it from `values`.

    Returns
    -------
    DataFrame
        With the columns x and y (the first two principal components), heat and epsilon.
    """
    rows = np.union1d(select_spaced_indices(len(values), 2000), [source_index])
    preparation = preparation or infer_preparation(values[rows])
    preprocessor = prepare_for_inspection(values[rows], preparation).standalone_view.preprocessor
    points = preprocessor.compute_points(values)
    distinct_points = np.unique(points[rows], axis=0)
    rank = min(10, len(distinct_points) - 1)
    neighbour_distances = np.partition(compute_squared_distances(distinct_points), rank)[:, rank]
    epsilon = bandwidth_factor * float(np.median(neighbour_distances)) / 4
    kernel = DiffusionKernel.fit(points[rows], epsilon)
    heat = compute_heat_at_steps(kernel, points[[source_index]], points, [step_count])[0][:, 0]
    # Divide by the equilibrium, which is otherwise higher in sparse regions at every time.
    eigenfunction = kernel.compute_leading_eigenfunction(points)
    heat /= eigenfunction * eigenfunction[source_index]
    scores = np.pad(points @ compute_principal_components(points[rows], 2)[1], ((0, 0), (0, 1)))
    return pd.DataFrame({"x": scores[:, 0], "y": scores[:, 1], "heat": heat, "epsilon": epsilon})
