"""Single-view diffusion maps, as in Coifman and Lafon, "Diffusion Maps"."""

import numpy as np
from scipy.linalg import eigh

from grabmdm_core.cache import memoize_stage
from grabmdm_core.numerics.distances import compute_squared_distances


def spiral(n: int = 300, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Simulate noisy points along two turns of a spiral.

    Parameters
    ----------
    n, seed : int

    Returns
    -------
    points : ndarray of shape (n, 2)
    positions : ndarray of shape (n,)
        Each point's position along the spiral, from 0 to 1.
    """
    rng = np.random.default_rng(seed)
    positions = (np.arange(n) + rng.random(n)) / n
    angles = np.pi * np.sqrt(1 + 24 * positions)  # approximately uniform in arc length
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * angles[:, None] / np.pi
    return points + 0.08 * rng.normal(size=(n, 2)), positions


@memoize_stage
def diffusion_map(points: np.ndarray, epsilon: float, time: float = 1) -> np.ndarray:
    """Compute the first two diffusion coordinates.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
    epsilon : float
        The bandwidth of the kernel exp(−d² / ε), which is normalised by the sampling density.
    time : float, default=1
        The diffusion time.

    Returns
    -------
    ndarray of shape (n_samples, 2)
        The two leading non-constant eigenvectors of the random walk, each multiplied by its
        eigenvalue to the power `time`.

    Examples
    --------
    >>> points, positions = spiral()
    >>> round(float(abs(np.corrcoef(diffusion_map(points, 0.2)[:, 0], positions)[0, 1])), 1)
    1.0
    """
    kernel = np.exp(-compute_squared_distances(points) / epsilon)
    kernel /= np.outer(kernel.sum(axis=1), kernel.sum(axis=1))
    sqrt_degrees = np.sqrt(kernel.sum(axis=1))
    last_index = len(points) - 1
    eigenvalues, vectors = eigh(
        kernel / np.outer(sqrt_degrees, sqrt_degrees), subset_by_index=(last_index - 2, last_index)
    )
    walk_vectors = vectors * np.linalg.norm(sqrt_degrees) / sqrt_degrees[:, None]
    coordinates = (walk_vectors * eigenvalues**time)[:, 1::-1]
    return coordinates * np.where(coordinates[-1] < 0, -1, 1)
