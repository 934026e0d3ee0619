"""The circle, flat torus and disk, with their exact heat kernels (Section 5.1, Appendix C.1).

A point on a manifold has intrinsic coordinates in [0, 1], parametrised so that uniform coordinates
are uniform in volume.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import jnp_zeros, jv
from scipy.stats import qmc

SAMPLINGS = {"sobol": "Scrambled Sobol", "random": "Random", "uneven": "Uneven"}


@dataclass(frozen=True)
class Manifold:
    """A manifold whose heat kernel and spectrum are known exactly.

    Attributes
    ----------
    title : str
    dimension : int
        The intrinsic dimension.
    volume : float
    default_time : float
        The paper's diffusion time.
    source_count : int
        The number of heat sources in the convergence study.
    points : callable
        Maps intrinsic coordinates of shape (n_points, dimension) to ambient coordinates.
    heat : callable
        Maps the intrinsic coordinates of targets and of sources, and a time, to the heat kernel of
        shape (n_targets, n_sources).
    compute_eigenvalues : callable
        Maps a count to that many eigenvalues of the Laplace–Beltrami operator, in ascending order.
    """

    title: str
    dimension: int
    volume: float
    default_time: float
    source_count: int
    points: Callable[[np.ndarray], np.ndarray]
    heat: Callable[[np.ndarray, np.ndarray, float], np.ndarray]
    compute_eigenvalues: Callable[[int], np.ndarray]

    def sample_points(self, n: int, sampling: str, seed: int) -> np.ndarray:
        """Draw the intrinsic coordinates of `n` samples.

        Parameters
        ----------
        n : int
        sampling : str
            A key of `SAMPLINGS`.
        seed : int

        Returns
        -------
        ndarray of shape (n, dimension)
        """
        rng = np.random.default_rng(seed)
        if sampling == "random":
            return rng.random((n, self.dimension))
        coordinates = qmc.Sobol(self.dimension, rng=rng).random_base2(int(np.ceil(np.log2(n))))[:n]
        if sampling == "uneven":  # the maximum density is nine times the minimum
            coordinates[:, 0] += 0.8 * np.sin(2 * np.pi * coordinates[:, 0]) / (2 * np.pi)
        return coordinates

    def build_grid(self, resolution: int) -> np.ndarray:
        """Return the intrinsic coordinates of the centres of equal cells.

        Parameters
        ----------
        resolution : int
            The number of cells along each dimension.

        Returns
        -------
        ndarray of shape (resolution ** dimension, dimension)
        """
        axes = np.meshgrid(*[(np.arange(resolution) + 0.5) / resolution] * self.dimension)
        return np.column_stack([axis.ravel() for axis in axes])


def _embed_periodic(coordinates: np.ndarray) -> np.ndarray:
    """Map each coordinate to a unit circle."""
    angles = 2 * np.pi * coordinates
    return np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(coordinates), -1)


def _compute_periodic_heat(targets: np.ndarray, sources: np.ndarray, time: float) -> np.ndarray:
    """Return the product of one wrapped Gaussian per dimension."""
    max_winding = 2 + int(2 * np.sqrt(time))
    windings = np.arange(-max_winding, max_winding + 1)
    offsets = 2 * np.pi * ((targets[:, None] - sources)[..., None] + windings)
    return np.prod(
        np.exp(-(offsets**2) / (4 * time)).sum(axis=-1) / np.sqrt(4 * np.pi * time), axis=-1
    )


def _build_periodic_spectrum(dimension: int) -> Callable[[int], np.ndarray]:
    def compute_eigenvalues(count: int) -> np.ndarray:
        wavenumbers = np.meshgrid(*[np.arange(-count, count + 1)] * dimension)
        return np.sort(np.sum(np.square(wavenumbers), axis=0), axis=None)[:count].astype(float)

    return compute_eigenvalues


def _embed_disk(coordinates: np.ndarray) -> np.ndarray:
    return np.sqrt(coordinates[:, 1:]) * _embed_periodic(coordinates[:, :1])


@lru_cache(8)
def _find_disk_modes(max_root: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the orders n, and the roots α of J_n′, up to α = `max_root`."""
    modes = [
        (order, root)
        for order in range(max_root)
        for root in jnp_zeros(order, max_root // 3 + 1)
        if root <= max_root
    ]
    orders, roots = np.transpose(modes)
    return orders, roots


def _compute_disk_heat(targets: np.ndarray, sources: np.ndarray, time: float) -> np.ndarray:
    """Sum the series of Neumann eigenfunctions, truncated where its terms fall below e^−32."""
    orders, roots = _find_disk_modes(8 + int(np.sqrt(32 / time)))
    norms = (
        (1 - (orders / roots) ** 2) * jv(orders, roots) ** 2 * np.where(orders, np.pi / 2, np.pi)
    )

    def evaluate_modes(coordinates: np.ndarray) -> np.ndarray:
        radii, radius_indices = np.unique(np.sqrt(coordinates[:, 1]), return_inverse=True)
        radial_factors = jv(orders, roots * radii[:, None])[radius_indices]
        return radial_factors * np.exp(2j * np.pi * orders * coordinates[:, :1])

    weights = np.exp(-(roots**2) * time) / norms
    return 1 / np.pi + np.real(evaluate_modes(targets) * weights @ evaluate_modes(sources).conj().T)


def _compute_disk_eigenvalues(count: int) -> np.ndarray:
    orders, roots = _find_disk_modes(6 + int(2.5 * np.sqrt(count)))
    return np.sort([0, *roots**2, *roots[orders > 0] ** 2])[:count]


MANIFOLDS = {
    "circle": Manifold(
        title="Circle",
        dimension=1,
        volume=2 * np.pi,
        default_time=0.01,
        source_count=4,
        points=_embed_periodic,
        heat=_compute_periodic_heat,
        compute_eigenvalues=_build_periodic_spectrum(1),
    ),
    "torus": Manifold(
        title="Flat torus",
        dimension=2,
        volume=4 * np.pi**2,
        default_time=0.04,
        source_count=5,
        points=_embed_periodic,
        heat=_compute_periodic_heat,
        compute_eigenvalues=_build_periodic_spectrum(2),
    ),
    "disk": Manifold(
        title="Disk",
        dimension=2,
        volume=np.pi,
        default_time=0.04,
        source_count=5,
        points=_embed_disk,
        heat=_compute_disk_heat,
        compute_eigenvalues=_compute_disk_eigenvalues,
    ),
}
