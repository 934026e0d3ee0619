"""Numerical checks of the GRAB-MDM paper's theorems on noise and convergence (Sections 3 to 5)."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from grabmdm_core.cache import memoize_stage
from grabmdm_core.datasets.simulators import simulate
from grabmdm_core.embedding.block_operator import BlockOperator, WalkOptions
from grabmdm_core.embedding.percentiles import compute_view_scale
from grabmdm_core.numerics.distances import compute_squared_distances
from grabmdm_core.progress import map_parallel


def _compute_gaussian_kernel(
    row_points: np.ndarray, column_points: np.ndarray, epsilon: float
) -> np.ndarray:
    return np.exp(-compute_squared_distances(row_points, column_points) / epsilon)


def _compute_transition_matrix(
    views: Sequence[np.ndarray], bandwidths: Sequence[float]
) -> np.ndarray:
    kernels = [
        _compute_gaussian_kernel(view, view, epsilon) for view, epsilon in zip(views, bandwidths)
    ]
    operator = BlockOperator(kernels, WalkOptions())
    affinity = operator.apply_affinity(np.eye(operator.size))
    return affinity / affinity.sum(axis=1, keepdims=True)


@memoize_stage
def run_robustness_study(
    percentile: float = 0.5, c: float = 0.5, n: int = 250, replications: int = 4
) -> pd.DataFrame:
    """Measure the effect of noise on the Swiss roll, as a function of the signal-to-noise ratio.

    Parameters
    ----------
    percentile : float
        The quantile of the squared distances that gives each view's scale h.
    c : float
        The factor in the bandwidth ε = c h.
    n : int
        The number of samples.
    replications : int

    Returns
    -------
    DataFrame
        For each replication and SNR: "operator distance", the spectral norm of the noisy operator
        minus the clean one at the same bandwidths (Theorem 5.2), and "h over clean h"
        (Proposition 5.3).
    """

    def run_job(job: tuple[int, float]) -> tuple[float, ...]:
        seed, snr = job
        data = simulate("swiss-roll", n, noise=3 / (100 * snr), seed=seed)
        noisy_views = [data.get_values(name)[:] for name in data.views]
        clean_views = list(data.clean.values())
        scales = [compute_view_scale(view, percentile) for view in noisy_views]
        bandwidths = [c * scale for scale in scales]
        difference = _compute_transition_matrix(noisy_views, bandwidths)
        difference -= _compute_transition_matrix(clean_views, bandwidths)
        spectral_norm = randomized_svd(difference, 1, random_state=0)[1][0]
        return seed, snr, spectral_norm, scales[0] / compute_view_scale(clean_views[0], percentile)

    jobs = list(product(range(replications), np.logspace(-1, 3, 9)))
    rows = map_parallel(run_job, jobs, "Adding noise")
    return pd.DataFrame(rows, columns=["replication", "SNR", "operator distance", "h over clean h"])


def simulate_sensors(angles: np.ndarray, view_count: int) -> list[np.ndarray]:
    """Simulate views of a circle: each is a different ellipse, with a different parametrisation.

    Parameters
    ----------
    angles : ndarray of shape (n_samples,)
    view_count : int

    Returns
    -------
    list of ndarray of shape (n_samples, 2)
        The first view is the undistorted unit circle.
    """
    views = []
    for view_index in range(view_count):
        phases = angles if view_index == 0 else angles + 0.3 * np.sin(angles + view_index)
        views.append(np.column_stack([(1 + 0.3 * view_index) * np.cos(phases), np.sin(phases)]))
    return views


def evaluate_test_function(angles: np.ndarray) -> np.ndarray:
    """Evaluate sin 2θ + cos(3θ) / 2, the function to which the operator is applied.

    Parameters
    ----------
    angles : ndarray of shape (n_angles,)

    Returns
    -------
    ndarray of shape (n_angles,)
    """
    return np.sin(2 * angles) + 0.5 * np.cos(3 * angles)


def _apply_empirical_operator(
    nodes: np.ndarray, angles: np.ndarray, view_count: int, epsilon: float
) -> np.ndarray:
    """Apply the operator built on `nodes` to the test function, at `angles` of the first view."""
    views = simulate_sensors(nodes, view_count)
    kernels = [_compute_gaussian_kernel(view, view, epsilon) for view in views]
    operator = BlockOperator(kernels, WalkOptions())
    extension = operator.build_extensions(np.tile(evaluate_test_function(nodes), view_count))[0]
    kernel_rows = _compute_gaussian_kernel(simulate_sensors(angles, 1)[0], views[0], epsilon)
    return extension(kernel_rows)[:, 0]


def apply_limit_operator(angles: np.ndarray, view_count: int, epsilon: float) -> np.ndarray:
    """Apply the integral operator of Definition 3.3 to the test function, by quadrature.

    On equally spaced nodes the operator's sums are the trapezoidal rule for its integrals, which
    converges exponentially on a circle.

    Parameters
    ----------
    angles : ndarray of shape (n_angles,)
        The evaluation points in the first view.
    view_count : int
    epsilon : float

    Returns
    -------
    ndarray of shape (n_angles,)
    """
    return _apply_empirical_operator(np.arange(512) * 2 * np.pi / 512, angles, view_count, epsilon)


@memoize_stage
def run_operator_limit_study(
    view_count: int = 3,
    epsilon: float = 0.1,
    sizes: Sequence[int] = (50, 100, 200, 400, 800, 1600),
    replications: int = 5,
) -> pd.DataFrame:
    """Compare the operator from n random samples with its limit, on the circle (Theorem 4.4).

    Parameters
    ----------
    view_count : int
    epsilon : float
    sizes : sequence of int
        The numbers of samples, n.
    replications : int

    Returns
    -------
    DataFrame
        With the columns angle, function, limit, replication, n, estimate and error (absolute).
    """
    angles = np.linspace(0, 2 * np.pi, 120)
    limit_table = pd.DataFrame(
        {
            "angle": angles,
            "function": evaluate_test_function(angles),
            "limit": apply_limit_operator(angles, view_count, epsilon),
        }
    )

    def run_job(job: tuple[int, int]) -> pd.DataFrame:
        seed, n = job
        nodes = np.random.default_rng(seed).uniform(0, 2 * np.pi, n)
        estimate = _apply_empirical_operator(nodes, angles, view_count, epsilon)
        return limit_table.assign(replication=seed, n=n, estimate=estimate)

    jobs = list(product(range(replications), sizes))
    table = pd.concat(map_parallel(run_job, jobs, "Sampling the circle"), ignore_index=True)
    return table.assign(error=(table["estimate"] - table["limit"]).abs())
