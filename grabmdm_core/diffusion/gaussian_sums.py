"""Weighted sums of the Gaussian exp(−d² / 4ε) over many samples, without an N × N matrix."""

import numpy as np
from scipy.spatial import KDTree

from grabmdm_core.numerics.distances import compute_precise_squared_distances
from grabmdm_core.progress import map_parallel

_NEGLIGIBLE_EXPONENT = 40.0  # e^−40 is below the rounding error of a sum
_BLOCK_SIZE = 128


def compute_shifted_gaussian(
    points: np.ndarray, samples: np.ndarray, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Compute exp(shift − d² / 4ε), with a shift per row that makes the row's maximum 1.

    The unshifted Gaussian underflows far from the samples; the shift preserves its logarithm.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
    samples : ndarray of shape (n_samples, n_features)
    epsilon : float
        The bandwidth ε.

    Returns
    -------
    values : ndarray of shape (n_points, n_samples)
    shifts : ndarray of shape (n_points,)
    """
    exponents = compute_precise_squared_distances(points, samples)
    exponents *= -0.25 / epsilon
    shifts = -exponents.max(axis=1)
    exponents += shifts[:, None]
    return np.exp(np.maximum(exponents, -100, out=exponents), out=exponents), shifts


def compute_gaussian_sums(
    points: np.ndarray, samples: np.ndarray, epsilon: float, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Multiply the values of `compute_shifted_gaussian` by `weights`, without storing them all.

    Points are processed in spatially compact blocks, and each block skips the samples whose
    contribution is negligible.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
    samples : ndarray of shape (n_samples, n_features)
    epsilon : float
        The bandwidth ε.
    weights : ndarray of shape (n_samples, n_sums)

    Returns
    -------
    sums : ndarray of shape (n_points, n_sums)
    shifts : ndarray of shape (n_points,)
    """
    order = KDTree(points[:, :8], leafsize=_BLOCK_SIZE).indices
    sums, shifts = np.empty((len(points), weights.shape[1])), np.empty(len(points))

    def sum_blocks(blocks: list[np.ndarray]) -> None:
        for rows in blocks:
            centre = points[rows].mean(axis=0, keepdims=True)
            radius = np.linalg.norm(points[rows] - centre, axis=1).max()
            centre_distances = np.sqrt(
                np.maximum(squared_norms - 2 * samples @ centre[0] + np.sum(centre**2), 0)
            )
            cutoff = radius + np.sqrt(
                (centre_distances.min() + radius) ** 2 + 4 * epsilon * _NEGLIGIBLE_EXPONENT
            )
            near_indices = np.flatnonzero(centre_distances <= cutoff * (1 + 1e-6))
            values, shifts[rows] = compute_shifted_gaussian(
                points[rows], samples[near_indices], epsilon
            )
            sums[rows] = values @ weights[near_indices]

    squared_norms = np.sum(samples**2, axis=1)
    blocks = np.array_split(order, 2 ** int(np.ceil(np.log2(max(1, len(order) / _BLOCK_SIZE)))))
    blocks_per_task = max(1, 2_000_000 // (_BLOCK_SIZE * len(samples)))
    tasks = [
        blocks[start : start + blocks_per_task] for start in range(0, len(blocks), blocks_per_task)
    ]
    map_parallel(sum_blocks, tasks, "Summing the kernel")
    return sums, shifts
