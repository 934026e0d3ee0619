"""The empirical heat kernel of the diffusion-maps kernel (Equation 15 and Section 5.1).

With p = t / ε steps, H(x, y) = k(x, X) (K / N)^(p − 2) k(X, y) / N. K is applied only to the source
columns, and is never stored.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from grabmdm_core.diffusion.kernel import DiffusionKernel
from grabmdm_core.errors import InputError
from grabmdm_core.numerics.eigensolvers import compute_leading_eigenpairs
from grabmdm_core.progress import report_progress
from grabmdm_core.settings import Setting
from grabmdm_core.validation.array_types import check_array_like
from grabmdm_core.validation.views import validate_views

_POSITIVE_NUMBER = Setting("", "", None, limits=(1e-300, 1e300))
_MAX_DIRECT_STEPS = 64  # for more steps, the Krylov method is faster
_MAX_BASIS_SIZE = 2000


def empirical_heat_kernel(
    samples: Any, sources: Any, targets: Any, *, epsilon: float, time: float
) -> np.ndarray:
    """Estimate the heat at each target, `time` after a unit of heat is released at each source.

    For uniform samples of a manifold M, it converges to Vol(M) times the heat kernel of M.

    Parameters
    ----------
    samples : array-like of shape (n_samples, n_features)
        Samples of the manifold.
    sources : array-like of shape (n_sources, n_features)
        Any points on the manifold.
    targets : array-like of shape (n_targets, n_features)
        Any points on the manifold.
    epsilon : float
        The bandwidth ε, which is also the duration of one step.
    time : float
        At least `epsilon`.

    Returns
    -------
    ndarray of shape (n_targets, n_sources)

    Raises
    ------
    InputError
        If `epsilon` or `time` is not positive, the column counts differ, or a value is missing.

    Examples
    --------
    >>> angle = np.linspace(0, 2 * np.pi, 500, endpoint=False)
    >>> circle = np.column_stack([np.cos(angle), np.sin(angle)])
    >>> heat = empirical_heat_kernel(circle, circle[:1], circle, epsilon=0.002, time=0.01)
    >>> print(f"{heat.max():.1f} {2 * np.pi / np.sqrt(4 * np.pi * 0.01):.1f}")
    17.7 17.7
    """
    epsilon = _POSITIVE_NUMBER.validate_value("epsilon", epsilon)
    time = _POSITIVE_NUMBER.validate_value("time", time)
    inputs = {"samples": samples, "sources": sources, "targets": targets}
    for name, coordinates in inputs.items():
        if not np.isscalar(coordinates):
            check_array_like(name, coordinates)
    point_sets = [
        validate_views({name: np.atleast_2d(array)}).arrays[name][:]
        for name, array in inputs.items()
    ]
    for name, values in zip(inputs, point_sets):
        if values.shape[1] != point_sets[0].shape[1]:
            raise InputError(
                f"{name} has {values.shape[1]} columns and samples has {point_sets[0].shape[1]}."
            )
        if np.isnan(values).any():
            row_index = np.isnan(values).any(axis=1).argmax()
            raise InputError(f"Row {row_index + 1} of {name} has a missing value.")
    samples, sources, targets = (values - point_sets[0].mean(axis=0) for values in point_sets)
    kernel, step_count = DiffusionKernel.fit(samples, epsilon), time / epsilon
    if abs(step_count - round(step_count)) < 1e-9 * step_count and step_count <= _MAX_DIRECT_STEPS:
        return compute_heat_at_steps(kernel, sources, targets, [round(step_count)])[0]
    heat = _apply_matrix_power(kernel, kernel.compute_rows(sources).T, step_count - 2)
    return kernel.multiply_vectors(targets, heat) / len(samples)


def compute_heat_at_steps(
    kernel: DiffusionKernel, sources: np.ndarray, targets: np.ndarray, step_counts: Sequence[int]
) -> list[np.ndarray]:
    """Compute the heat kernel after each of several whole numbers of steps.

    Parameters
    ----------
    kernel : DiffusionKernel
    sources : ndarray of shape (n_sources, n_features)
    targets : ndarray of shape (n_targets, n_features)
    step_counts : sequence of int
        Positive and strictly ascending.

    Returns
    -------
    list of ndarray of shape (n_targets, n_sources)
        One per entry of `step_counts`.
    """
    heat_kernels = [kernel.compute_cross_kernel(targets, sources)] if step_counts[0] == 1 else []
    heat, snapshots = kernel.compute_rows(sources).T, []
    for step in range(2, step_counts[-1] + 1):
        report_progress("Spreading the heat", step / (step_counts[-1] + 1))
        if step > 2:
            heat = kernel.apply_step(heat)
        if step in step_counts:
            snapshots.append(heat)
    if snapshots:
        heat_kernels += np.hsplit(
            kernel.multiply_vectors(targets, np.hstack(snapshots)) / len(heat), len(snapshots)
        )
    return heat_kernels


def _apply_matrix_power(
    kernel: DiffusionKernel, vectors: np.ndarray, exponent: float
) -> np.ndarray:
    """Return (K / N)^exponent @ vectors, from the Ritz pairs of K in the vectors' Krylov space."""
    sample_count = len(vectors)
    basis = np.linalg.qr(vectors)[0]
    images = block = kernel.apply_step(basis)
    previous_smoothed, next_check_size = np.zeros_like(vectors), 0.0
    while True:
        is_basis_full = basis.shape[1] >= min(
            sample_count, max(_MAX_BASIS_SIZE, 8 * vectors.shape[1])
        )
        if is_basis_full or basis.shape[1] >= next_check_size:
            eigenvalues, rotation = np.linalg.eigh(basis.T @ images)
            eigenvalues, rotation = (
                eigenvalues[eigenvalues > 1e-13],
                rotation[:, eigenvalues > 1e-13],
            )
            coefficients = rotation * eigenvalues**exponent @ (rotation.T @ (basis.T @ vectors))
            smoothed = images @ coefficients  # the result after one more step, as at the targets
            if (
                is_basis_full
                or np.abs(smoothed - previous_smoothed).max() <= 1e-8 * np.abs(smoothed).max()
            ):
                return basis @ coefficients
            previous_smoothed, next_check_size = smoothed, 1.2 * basis.shape[1] + 2
        for _ in range(3):  # reorthogonalise: an exhausted space leaves only rounding error
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0][
                :, : sample_count - basis.shape[1]
            ]
        basis, block = np.hstack([basis, block]), kernel.apply_step(block)
        images = np.hstack([images, block])


def estimate_laplacian_eigenvalues(kernel: DiffusionKernel, eigenvalue_count: int) -> np.ndarray:
    """Estimate the smallest Laplacian eigenvalues as −log(λ) / ε, for eigenvalues λ of K / N.

    Parameters
    ----------
    kernel : DiffusionKernel
    eigenvalue_count : int

    Returns
    -------
    ndarray of shape (eigenvalue_count,)
        Ascending from 0.
    """
    initial_vectors = np.random.default_rng(0).standard_normal(
        (len(kernel.samples), 2 * eigenvalue_count)
    )
    eigenvalues = compute_leading_eigenpairs(
        kernel.apply_step, initial_vectors, np.full(eigenvalue_count, 1e-4)
    )[0][:eigenvalue_count]
    return -np.log(np.clip(eigenvalues, 1e-300, 1)) / kernel.epsilon
