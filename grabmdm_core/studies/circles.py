"""Kernel ridge regression on the semicircle and the full circle (Section 5.2.1, Appendix C.2).

As in the paper, a *label* is a target function, and a *label space* is the span of a basis of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.linalg import subspace_angles

from grabmdm_core.cache import memoize_stage
from grabmdm_core.diffusion.kernel import DiffusionKernel
from grabmdm_core.diffusion.ridge_path import fit_ridge_path
from grabmdm_core.diffusion.validation_search import (
    LOG_EPSILON_RANGE,
    LOG_RIDGE_RANGE,
    ValidationSplit,
    run_nelder_mead,
)
from grabmdm_core.progress import map_parallel, map_sequential

KERNELS = {"diffusion": True, "Gaussian": False}  # whether the kernel is density-normalised
_LABEL_EPSILON = 0.02  # bandwidth of the Gaussian kernel that defines the Gaussian label space

# Maps angles of shape (n_angles,) to function values of shape (n_angles, n_functions).
Basis = Callable[[np.ndarray], np.ndarray]


def _embed_angles(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _build_quadrature(edges: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return composite Gauss–Legendre nodes, and weights that sum to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    angles = edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2
    return angles.ravel(), np.tile(weights, len(edges) - 1) / (2 * (len(edges) - 1))


def compute_neumann_basis(angles: np.ndarray) -> np.ndarray:
    """Evaluate the first four odd Neumann eigenfunctions of the Laplacian on the semicircle.

    Parameters
    ----------
    angles : ndarray of shape (n_angles,)
        In [−π/2, π/2].

    Returns
    -------
    ndarray of shape (n_angles, 4)
    """
    return np.sqrt(2) * np.sin(angles[:, None] * np.array([1, 3, 5, 7]))


def _compute_label_kernel(row_angles: np.ndarray, column_angles: np.ndarray) -> np.ndarray:
    return np.exp(-(np.sin((row_angles[:, None] - column_angles) / 2) ** 2) / _LABEL_EPSILON)


@cache
def _solve_gaussian_modes() -> tuple[np.ndarray, np.ndarray]:
    """Return quadrature nodes, and the Nyström coefficients of the first four even modes."""
    nodes, weights = _build_quadrature(np.linspace(-np.pi / 2, np.pi / 2, 13), 16)
    sqrt_weights = np.sqrt(weights)[:, None]
    eigenvalues, vectors = np.linalg.eigh(
        sqrt_weights * _compute_label_kernel(nodes, nodes) * sqrt_weights.T
    )
    even_modes = [-1, -3, -5, -7]
    signs = np.sign(vectors[0, even_modes])
    return nodes, sqrt_weights * vectors[:, even_modes] * signs / eigenvalues[even_modes]


def compute_gaussian_basis(angles: np.ndarray) -> np.ndarray:
    """Evaluate the first four even eigenfunctions of the semicircle's Gaussian integral operator.

    Parameters
    ----------
    angles : ndarray of shape (n_angles,)
        In [−π/2, π/2].

    Returns
    -------
    ndarray of shape (n_angles, 4)
    """
    nodes, coefficients = _solve_gaussian_modes()
    return _compute_label_kernel(angles, nodes) @ coefficients


def compute_periodic_basis(angles: np.ndarray) -> np.ndarray:
    """Evaluate the orthonormal sines and cosines of frequencies 1 to 4 on the full circle.

    Parameters
    ----------
    angles : ndarray of shape (n_angles,)

    Returns
    -------
    ndarray of shape (n_angles, 8)
    """
    phases = angles[:, None] * np.arange(1, 5)
    return np.sqrt(2) * np.hstack([np.sin(phases), np.cos(phases)])


LABEL_SPACES: dict[str, Basis] = {
    "Neumann": compute_neumann_basis,
    "Gaussian": compute_gaussian_basis,
    "periodic": compute_periodic_basis,
}


def _draw_unit_columns(row_count: int, column_count: int, rng: np.random.Generator) -> np.ndarray:
    draws = rng.standard_normal((row_count, column_count))
    return draws / np.linalg.norm(draws, axis=0)


@dataclass(frozen=True)
class _Arc:
    """The sample angles on an arc, and a quadrature rule for L² errors on it."""

    training_angles: np.ndarray
    validation_angles: np.ndarray
    nodes: np.ndarray
    weights: np.ndarray


def _build_semicircle(n: int) -> _Arc:
    angles = np.linspace(-np.pi / 2, np.pi / 2, n)
    nodes, weights = _build_quadrature(angles, 4)
    return _Arc(angles, (angles[1:] + angles[:-1]) / 2, nodes, weights)


def _build_full_circle(n: int) -> _Arc:
    angles, nodes = np.arange(n) * 2 * np.pi / n, np.arange(2048) * 2 * np.pi / 2048
    return _Arc(angles, angles + np.pi / n, nodes, np.full(len(nodes), 1 / len(nodes)))


def _compute_tuned_errors(
    arc: _Arc, evaluate_labels: Basis, noise: float, refine: bool, seed: int
) -> pd.DataFrame:
    """Tune both kernels for each label, and measure the L² error against the clean label.

    With `refine`, use the paper's 9 × 9 grid and Nelder–Mead; without, one finer grid for all
    labels.
    """
    rng = np.random.default_rng([seed, 1])
    training_targets, validation_targets = (
        targets + noise * rng.standard_normal(targets.shape)
        for targets in map(evaluate_labels, (arc.training_angles, arc.validation_angles))
    )
    epsilons = np.append(np.logspace(*LOG_EPSILON_RANGE, 9 if refine else 25), _LABEL_EPSILON)
    ridges = np.logspace(*LOG_RIDGE_RANGE, 9 if refine else 18)
    clean_targets, node_points = evaluate_labels(arc.nodes), _embed_angles(arc.nodes)
    label_count = clean_targets.shape[1]

    def tune_kernel(kernel: str) -> pd.DataFrame:
        split = ValidationSplit(
            _embed_angles(arc.training_angles),
            training_targets,
            _embed_angles(arc.validation_angles),
            validation_targets,
            KERNELS[kernel],
        )
        error_surface = split.compute_error_surface(epsilons, ridges)
        epsilon_indices, ridge_indices = np.divmod(
            error_surface.reshape(-1, label_count).argmin(axis=0), len(ridges)
        )
        optima = np.column_stack([epsilons[epsilon_indices], ridges[ridge_indices]])

        def refine_optimum(label_index: int) -> tuple[float, float]:
            return run_nelder_mead(split.select_target(label_index), tuple(optima[label_index]))

        if refine:
            optima = np.array(map_parallel(refine_optimum, range(label_count), "Tuning"))
        errors = np.empty(label_count)
        for epsilon in np.unique(optima[:, 0]):
            path, label_mask = split.fit_path(epsilon), optima[:, 0] == epsilon
            coefficients = path.compute_coefficients(optima[:, 1])[:, label_mask]
            predictions = path.kernel.multiply_vectors(node_points, coefficients)
            residuals = predictions - clean_targets[:, label_mask]
            errors[label_mask] = np.sqrt(arc.weights @ residuals**2)
        return pd.DataFrame(
            {"kernel": kernel, "epsilon": optima[:, 0], "ridge": optima[:, 1], "error": errors}
        )

    return pd.concat(map_sequential(tune_kernel, list(KERNELS), "Tuning each label"))


@memoize_stage
def run_semicircle_study(
    n: int = 256,
    families: int = 12,
    mixtures: int = 10,
    noise: float = 0.0,
    refine: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Measure the errors for labels cos(πs/2) u + sin(πs/2) v, with u Neumann and v Gaussian.

    Parameters
    ----------
    n : int
        The number of training samples.
    families : int
        The number of random pairs (u, v).
    mixtures : int
        The number of values of s in [0, 1].
    noise : float
        The standard deviation of the label noise.
    refine : bool
        Whether to tune by the paper's 9 × 9 grid and Nelder–Mead, instead of one finer grid.
    seed : int

    Returns
    -------
    DataFrame
        With the columns family, s, kernel, epsilon, ridge and error (L²).
    """
    rng = np.random.default_rng(seed)
    s = np.append(1 - np.geomspace(1, 1e-4, mixtures - 1), 1)  # the errors cross very near s = 1
    neumann_weights = np.kron(_draw_unit_columns(4, families, rng), np.cos(np.pi * s / 2))
    gaussian_weights = np.kron(_draw_unit_columns(4, families, rng), np.sin(np.pi * s / 2))

    def evaluate_labels(angles: np.ndarray) -> np.ndarray:
        return (
            compute_neumann_basis(angles) @ neumann_weights
            + compute_gaussian_basis(angles) @ gaussian_weights
        )

    table = _compute_tuned_errors(_build_semicircle(n), evaluate_labels, noise, refine, seed)
    table.insert(0, "s", s[table.index % mixtures])
    table.insert(0, "family", table.index // mixtures)
    return table.reset_index(drop=True)


@memoize_stage
def run_full_circle_study(
    n: int = 13, labels: int = 12, noise: float = 0.0, refine: bool = True, seed: int = 0
) -> pd.DataFrame:
    """Measure the errors for random labels in the periodic label space.

    Parameters
    ----------
    n, noise, refine, seed
        As in `run_semicircle_study`.
    labels : int
        The number of random labels.

    Returns
    -------
    DataFrame
        With the columns label, kernel, epsilon, ridge and error (L²).
    """
    weights = _draw_unit_columns(8, labels, np.random.default_rng(seed))

    def evaluate_labels(angles: np.ndarray) -> np.ndarray:
        return compute_periodic_basis(angles) @ weights

    table = _compute_tuned_errors(_build_full_circle(n), evaluate_labels, noise, refine, seed)
    return table.reset_index(names="label")


@memoize_stage
def compute_semicircle_errors(n: int) -> pd.DataFrame:
    """Compute each tuned kernel's pointwise error along the semicircle, for one Neumann label.

    Parameters
    ----------
    n : int
        The number of training samples.

    Returns
    -------
    DataFrame
        With the columns kernel, angle and error (absolute).
    """

    def evaluate_label(angles: np.ndarray) -> np.ndarray:
        return compute_neumann_basis(angles).sum(axis=1, keepdims=True) / 2

    arc = _build_semicircle(n)
    training_angles, angles = arc.training_angles, arc.validation_angles
    tuned_models = _compute_tuned_errors(arc, evaluate_label, noise=0.0, refine=False, seed=0)
    tables = []
    for kernel, epsilon, ridge, _ in tuned_models.itertuples(index=False):
        path = fit_ridge_path(
            _embed_angles(training_angles),
            evaluate_label(training_angles),
            epsilon,
            KERNELS[kernel],
        )
        coefficients = path.compute_coefficients(ridge)
        predictions = path.kernel.multiply_vectors(_embed_angles(angles), coefficients)
        errors = np.abs(predictions - evaluate_label(angles))[:, 0]
        tables.append(pd.DataFrame({"kernel": kernel, "angle": angles, "error": errors}))
    return pd.concat(tables, ignore_index=True)


@memoize_stage
def _compute_kernel_modes(
    label_space: str, n: int, kernel: str, epsilon: float
) -> tuple[np.ndarray, ...]:
    """Return nodes, square-root weights, and an L²-orthonormal basis of eight eigenfunctions."""
    arc = _build_full_circle(n) if label_space == "periodic" else _build_semicircle(n)
    fitted_kernel, matrix = DiffusionKernel.fit_with_matrix(
        _embed_angles(arc.training_angles), epsilon, KERNELS[kernel]
    )
    vectors = np.linalg.eigh(matrix)[1][:, ::-1]
    # The periodic label space excludes the constant, which is the first eigenfunction.
    leading_vectors = vectors[:, 1:9] if label_space == "periodic" else vectors[:, :8]
    sqrt_weights = np.sqrt(arc.weights)[:, None]
    eigenfunctions = fitted_kernel.multiply_vectors(_embed_angles(arc.nodes), leading_vectors)
    return arc.nodes, sqrt_weights, np.linalg.qr(sqrt_weights * eigenfunctions)[0]


def select_tuned_models(semicircle: pd.DataFrame, circle: pd.DataFrame) -> pd.DataFrame:
    """Select the tuned models whose labels lie in a single label space.

    Parameters
    ----------
    semicircle, circle : DataFrame
        The results of `run_semicircle_study` and `run_full_circle_study`.

    Returns
    -------
    DataFrame
        With the columns labels (a key of `LABEL_SPACES`), kernel and epsilon.
    """
    unmixed = semicircle[semicircle["s"].isin([0, 1])]
    unmixed = unmixed.assign(labels=np.where(unmixed["s"] == 0, "Neumann", "Gaussian"))
    return pd.concat([unmixed, circle.assign(labels="periodic")])[["labels", "kernel", "epsilon"]]


def compute_principal_angles(models: pd.DataFrame, n: int, n_circle: int = 13) -> pd.DataFrame:
    """Compute the largest principal angle between each model's eigenfunctions and its label space.

    Parameters
    ----------
    models : DataFrame
        The result of `select_tuned_models`.
    n, n_circle : int
        The numbers of training samples on the semicircle and on the full circle.

    Returns
    -------
    DataFrame
        `models` with the column angle, in degrees.
    """

    def compute_angle(model: tuple[str, str, float]) -> float:
        label_space, kernel, epsilon = model
        nodes, sqrt_weights, modes = _compute_kernel_modes(
            label_space, n_circle if label_space == "periodic" else n, kernel, epsilon
        )
        basis = sqrt_weights * LABEL_SPACES[label_space](nodes)
        return float(np.degrees(subspace_angles(basis, modes).max()))

    jobs = list(models.itertuples(index=False, name=None))
    angles = map_sequential(compute_angle, jobs, "Comparing subspaces")
    return models.assign(angle=angles).reset_index(drop=True)


def compute_aligned_modes(
    models: pd.DataFrame, label_space: str, n: int, n_circle: int = 13
) -> pd.DataFrame:
    """Align each kernel's eigenfunctions with a label space's basis, by orthogonal Procrustes.

    Parameters
    ----------
    models, n, n_circle
        As in `compute_principal_angles`. Each kernel uses its median tuned epsilon.
    label_space : str
        A key of `LABEL_SPACES`.

    Returns
    -------
    DataFrame
        With the columns kernel, mode (1 to 4), angle, basis and aligned.
    """
    tables = []
    for kernel in KERNELS:
        selected_models = models[(models["labels"] == label_space) & (models["kernel"] == kernel)]
        epsilon = float(selected_models["epsilon"].quantile(0.5, interpolation="lower"))
        nodes, sqrt_weights, modes = _compute_kernel_modes(
            label_space, n_circle if label_space == "periodic" else n, kernel, epsilon
        )
        basis = LABEL_SPACES[label_space](nodes)
        left, _, right = np.linalg.svd((sqrt_weights * basis).T @ modes, full_matrices=False)
        aligned_modes = modes @ (left @ right).T / sqrt_weights
        stride = 1 + len(nodes) // 250
        tables += [
            pd.DataFrame(
                {
                    "kernel": kernel,
                    "mode": mode_index + 1,
                    "angle": nodes[::stride],
                    "basis": basis[::stride, mode_index],
                    "aligned": aligned_modes[::stride, mode_index],
                }
            )
            for mode_index in range(4)
        ]
    return pd.concat(tables, ignore_index=True)
