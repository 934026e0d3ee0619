"""The semi-torus of Appendix C.3: its embedding, uniform sampling and target functions."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import eigh

_MAJOR_RADIUS = 2.0  # the paper's a
_MAX_FOURIER_ORDER = 40

Target = Callable[[np.ndarray, np.ndarray], np.ndarray]  # a function of θ and φ


def embed_angles(theta: np.ndarray, phi: np.ndarray, dimension: int = 3) -> np.ndarray:
    """Map angles to ambient coordinates, by Equation 41.

    Parameters
    ----------
    theta, phi : ndarray of shape (n_samples,)
    dimension : int, default=3
        The ambient dimension, which must be odd.

    Returns
    -------
    ndarray of shape (n_samples, dimension)
    """
    orders = np.arange(1, (dimension + 1) // 2)
    radii = (_MAJOR_RADIUS + np.cos(theta))[:, None] / orders
    harmonics = np.stack(
        [radii * np.cos(orders * phi[:, None]), radii * np.sin(orders * phi[:, None])], 2
    )
    return np.column_stack(
        [harmonics.reshape(len(phi), -1), np.sqrt(np.sum(orders**-2.0)) * np.sin(theta)]
    )


def sample_angles(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw angles that are uniform in area: θ has the density (a + cos θ) / 2πa.

    Parameters
    ----------
    n : int
    rng : numpy.random.Generator

    Returns
    -------
    theta, phi : ndarray of shape (n,)
        In [0, 2π] and [0, π].
    """
    grid = np.linspace(0, 2 * np.pi, 4097)
    theta = np.interp(rng.uniform(0, 2 * np.pi, n), grid + np.sin(grid) / _MAJOR_RADIUS, grid)
    return theta, rng.uniform(0, np.pi, n)


def _evaluate_fourier_basis(theta: np.ndarray, derivative: bool = False) -> np.ndarray:
    """Return the cosines and then the sines, or their derivatives, in columns."""
    orders = np.concatenate(
        [np.arange(_MAX_FOURIER_ORDER + 1), np.arange(1, _MAX_FOURIER_ORDER + 1)]
    )
    phases = theta[:, None] * orders - np.pi / 2 * (np.arange(len(orders)) > _MAX_FOURIER_ORDER)
    return -orders * np.sin(phases) if derivative else np.cos(phases)


@cache
def solve_theta_eigenproblem(m: int, j: int) -> tuple[float, np.ndarray]:
    """Solve the θ equation of the Laplace–Beltrami operator by the Galerkin method.

    Parameters
    ----------
    m : int
        The frequency in φ.
    j : int
        The index of the eigenvalue, in ascending order.

    Returns
    -------
    eigenvalue : float
    coefficients : ndarray of shape (81,)
        The Fourier coefficients of the eigenfunction.
    """
    theta = np.arange(512) * 2 * np.pi / 512
    radii = (_MAJOR_RADIUS + np.cos(theta))[:, None]
    basis = _evaluate_fourier_basis(theta)
    derivatives = _evaluate_fourier_basis(theta, derivative=True)
    stiffness = derivatives.T @ (radii * derivatives) + m**2 * basis.T @ (basis / radii)
    mass = basis.T @ (radii * basis)
    eigenvalues, vectors = eigh(stiffness, mass)
    vector = vectors[:, j]
    return float(eigenvalues[j]), vector * np.sign(vector[np.abs(vector).argmax()])


def _build_eigenfunction(m: int, j: int, sinusoid: np.ufunc) -> Target:
    return lambda theta, phi: (
        _evaluate_fourier_basis(theta) @ solve_theta_eigenproblem(m, j)[1] * sinusoid(m * phi)
    )


def _build_ambient_target(*factors: tuple[np.ufunc, int]) -> Target:
    """Return a product with one factor, (sinusoid, frequency), per ambient coordinate."""
    return lambda theta, phi: np.prod(
        [
            sinusoid(frequency * coordinate)
            for (sinusoid, frequency), coordinate in zip(factors, embed_angles(theta, phi).T)
        ],
        axis=0,
    )


_MODES = {"low": (1, 0), "medium": (3, 1), "high": (6, 3)}  # (m, j) by frequency
_UNNORMALISED_TARGETS: dict[tuple[str, str], Target] = {
    **{("Neumann", name): _build_eigenfunction(*mode, np.cos) for name, mode in _MODES.items()},
    **{("Dirichlet", name): _build_eigenfunction(*mode, np.sin) for name, mode in _MODES.items()},
    ("ambient", "low"): _build_ambient_target((np.cos, 1)),
    ("ambient", "medium"): _build_ambient_target((np.sin, 2), (np.cos, 2), (np.sin, 1)),
    ("ambient", "high"): _build_ambient_target((np.cos, 4), (np.sin, 3), (np.cos, 3)),
}
FAMILIES = ("Neumann", "Dirichlet", "ambient")
FREQUENCIES = tuple(_MODES)


@cache
def _compute_root_mean_square(family: str, frequency: str) -> float:
    grids = np.meshgrid(*[(np.arange(128) + 0.5) * np.pi / 128] * 2)
    theta, phi = 2 * grids[0].ravel(), grids[1].ravel()
    squares = _UNNORMALISED_TARGETS[family, frequency](theta, phi) ** 2
    return float(np.sqrt(np.average(squares, weights=_MAJOR_RADIUS + np.cos(theta))))


def evaluate_target(family: str, frequency: str, theta: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Evaluate a target function, normalised to unit mean square over the surface.

    Parameters
    ----------
    family, frequency : str
        One of `FAMILIES` and one of `FREQUENCIES`.
    theta, phi : ndarray of shape (n_samples,)

    Returns
    -------
    ndarray of shape (n_samples,)
    """
    values = _UNNORMALISED_TARGETS[family, frequency](theta, phi)
    return values / _compute_root_mean_square(family, frequency)
