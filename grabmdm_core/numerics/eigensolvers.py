"""Block Krylov eigensolvers for a symmetric operator given only as a matrix product.

Block methods find repeated eigenvalues, which a graph with several connected components has, and a
product with a block of vectors costs little more than a product with one vector.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from grabmdm_core.progress import report_progress

MatrixProduct = Callable[[np.ndarray], np.ndarray]

_MAX_ITERATIONS = 120
NOT_CONVERGED_MESSAGE = (
    "The eigensolver reached its iteration limit before converging, so the axes are approximate."
)


class Eigenpairs(NamedTuple):
    """Eigenvalues and eigenvectors of a symmetric operator.

    Attributes
    ----------
    values : ndarray of shape (n_pairs,)
        In descending order.
    vectors : ndarray of shape (n_samples, n_pairs)
    converged : bool, default=True
        False if the solver stopped at its iteration limit.
    """

    values: np.ndarray
    vectors: np.ndarray
    converged: bool = True


def _orthonormalise_block(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the part of `block` that is orthogonal to `basis`."""
    tolerance = 100 * np.finfo(block.dtype).eps
    block = block / np.maximum(np.linalg.norm(block, axis=0), 1e-30)
    # The second pass corrects rounding errors, and drops vectors that consist only of them.
    for threshold in (tolerance, 0.25):
        block = block - basis @ (basis.T @ block)
        gram_eigenvalues, rotation = np.linalg.eigh(block.T @ block)
        retained_mask = gram_eigenvalues > threshold * max(
            gram_eigenvalues.max(initial=0), tolerance if threshold == tolerance else 1
        )
        block = block @ (rotation[:, retained_mask] / np.sqrt(gram_eigenvalues[retained_mask]))
    return block


def compute_leading_eigenpairs(
    apply_operator: MatrixProduct,
    initial_vectors: np.ndarray,
    absolute_tolerances: np.ndarray,
    relative_tolerance: float | np.ndarray = 0.0,
) -> Eigenpairs:
    """Compute the algebraically largest eigenpairs with a restarted block Krylov method.

    Parameters
    ----------
    apply_operator : callable
        Multiplies the operator by an ndarray of shape (n_samples, n_vectors).
    initial_vectors : ndarray of shape (n_samples, n_pairs)
    absolute_tolerances : ndarray of shape (n_required,)
        The first `n_required` eigenpairs are refined until each residual norm is below its absolute
        tolerance plus `relative_tolerance` times the magnitude of its eigenvalue.
    relative_tolerance : float or ndarray of shape (n_required,), default=0.0
        The relative tolerance.

    Returns
    -------
    Eigenpairs
        `n_pairs` eigenpairs. If they have not converged, a `ConvergenceWarning` is issued.
    """
    sample_count, block_size = initial_vectors.shape
    required_count = len(absolute_tolerances)
    max_basis_size = min(sample_count, 6 * block_size)
    basis, images = (
        np.empty((sample_count, max_basis_size), initial_vectors.dtype, order="F") for _ in range(2)
    )
    projected = np.zeros((max_basis_size, max_basis_size), initial_vectors.dtype)
    block, basis_size = _orthonormalise_block(initial_vectors, basis[:, :0]), 0
    for iteration in range(_MAX_ITERATIONS):
        report_progress("Solving for the eigenvectors", iteration / (iteration + 8))
        new_columns = slice(basis_size, basis_size + block.shape[1])
        basis[:, new_columns] = block
        images[:, new_columns] = apply_operator(block)
        basis_size = new_columns.stop
        projected[new_columns, :basis_size] = images[:, new_columns].T @ basis[:, :basis_size]
        values, rotation = np.linalg.eigh(projected[:basis_size, :basis_size])
        # A restart also retains the negative end of the spectrum, to avoid recomputing it.
        negative_end = np.flatnonzero(
            values[: max(0, basis_size - 2 * block_size)] < -values[-1] / 2
        )[: block_size // 2]
        order = np.r_[basis_size - 1 : max(-1, basis_size - 1 - 2 * block_size) : -1, negative_end]
        values, rotation = values[order], rotation[:, order]
        vectors = basis[:, :basis_size] @ rotation[:, :block_size]
        residuals = (
            images[:, :basis_size] @ rotation[:, :block_size] - vectors * values[:block_size]
        )
        unconverged_mask = np.ones(vectors.shape[1], bool)
        residual_norms = np.linalg.norm(residuals[:, :required_count], axis=0)
        unconverged_mask[:required_count] = (
            residual_norms
            > absolute_tolerances + relative_tolerance * np.abs(values[:required_count])
        )
        if not unconverged_mask[:required_count].any():
            break
        # Columns far beyond the last unconverged one no longer accelerate its convergence.
        last_unconverged = np.flatnonzero(unconverged_mask[:required_count])[-1]
        unconverged_mask[last_unconverged + 1 + block_size - required_count :] = False
        if max_basis_size < sample_count and basis_size + unconverged_mask.sum() > max_basis_size:
            restart_size = rotation.shape[1]
            basis[:, :restart_size] = basis[:, :basis_size] @ rotation
            images[:, :restart_size] = images[:, :basis_size] @ rotation
            projected[:restart_size, :restart_size] = np.diag(values[:restart_size])
            basis_size = restart_size
        block = _orthonormalise_block(residuals[:, unconverged_mask], basis[:, :basis_size])
        block = block[:, : max_basis_size - basis_size]
        if not block.shape[1]:
            break
    else:
        warnings.warn(NOT_CONVERGED_MESSAGE, ConvergenceWarning, stacklevel=2)
        return Eigenpairs(values[:block_size], vectors, converged=False)
    return Eigenpairs(values[:block_size], vectors)


def estimate_spectrum(
    apply_operator: MatrixProduct, probes: np.ndarray, iteration_count: int
) -> np.ndarray:
    """Estimate all eigenvalues by block Lanczos quadrature.

    Each Ritz value represents a number of eigenvalues proportional to its weight on `probes`. Each
    leading Ritz value that has converged represents exactly one.

    Parameters
    ----------
    apply_operator : callable
        Multiplies the operator by an ndarray of shape (n_samples, n_vectors).
    probes : ndarray of shape (n_samples, n_probes)
        Random vectors.
    iteration_count : int

    Returns
    -------
    ndarray of shape (n_samples,)
        In descending order.
    """
    sample_count, block_size = probes.shape
    basis, images = (
        np.empty((sample_count, block_size * iteration_count), probes.dtype, order="F")
        for _ in range(2)
    )
    block, basis_size = probes, 0
    for _ in range(iteration_count):
        block = _orthonormalise_block(block, basis[:, :basis_size])
        if not block.shape[1]:
            break
        new_columns = slice(basis_size, basis_size + block.shape[1])
        basis[:, new_columns], basis_size = block, new_columns.stop
        images[:, new_columns] = block = apply_operator(block)
    values, rotation = np.linalg.eigh(
        (basis[:, :basis_size].T @ images[:, :basis_size]).astype(float)
    )
    values, rotation = values[::-1], rotation[:, ::-1]
    multiplicities = sample_count * np.mean(rotation[:block_size] ** 2, axis=0)
    residual_norms = np.linalg.norm(
        images[:, :basis_size] @ rotation - basis[:, :basis_size] @ rotation * values, axis=0
    )
    converged_mask = np.logical_and.accumulate(
        (residual_norms < 0.3 * values) & (multiplicities < 2.5)
    )
    multiplicities[converged_mask] = 1
    remaining_count = sample_count - converged_mask.sum()
    multiplicities[~converged_mask] *= remaining_count / multiplicities[~converged_mask].sum()
    # The k-th eigenvalue is the mean of the quantile function between k − 1 and k.
    edges, areas = np.cumsum([0, *multiplicities]), np.cumsum([0, *(multiplicities * values)])
    return np.diff(np.interp(np.arange(sample_count + 1), edges, areas))
