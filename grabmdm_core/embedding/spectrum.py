"""The leading eigenvalues and eigenvectors of the multi-view random walk."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from grabmdm_core.cache import memoize_stage
from grabmdm_core.embedding.bandwidth_scan import are_near_identity
from grabmdm_core.embedding.bandwidths import Global, Local, ViewGeometry
from grabmdm_core.embedding.block_operator import ViewExtension, WalkOptions
from grabmdm_core.embedding.kernel_set import KernelSet
from grabmdm_core.errors import InputError
from grabmdm_core.numerics.eigensolvers import compute_leading_eigenpairs

_WARM_START_STEPS = 6
_LOOSE_RELATIVE_TOLERANCE = 3e-3
precise_axis_count = ContextVar[int | None]("precise_axis_count", default=None)


@dataclass(frozen=True)
class Spectrum:
    """The eigendecomposition of the walk.

    Attributes
    ----------
    eigenvalues : ndarray of shape (n_eigenvalues,)
        Descending, without the trivial 1. n_eigenvalues ≥ n_axes.
    vectors : ndarray of shape (n_views, n_samples, n_axes)
        The right eigenvectors, with unit mean square under the stationary distribution. The joint
        view, if there is one, is the last of n_views.
    kernels : KernelSet
    extensions : tuple of ViewExtension
        One per view. They evaluate `vectors` at any point, fitted or new.
    component_sizes : tuple of int
        The sizes of the connected components, descending. Empty if the graph is connected.
    has_converged : bool
        Whether the eigensolver reached its tolerances.
    """

    eigenvalues: np.ndarray
    vectors: np.ndarray
    kernels: KernelSet
    extensions: tuple[ViewExtension, ...]
    component_sizes: tuple[int, ...]
    has_converged: bool


@contextmanager
def limit_precise_axes(axis_count: int | None) -> Iterator[None]:
    """Solve only the first axes to full precision inside the block, for a fit that is only scored.

    Later eigenvalues lie close together, and take most of the iterations. They are then solved to
    about four digits, which the rule for the dimension needs.

    Parameters
    ----------
    axis_count : int or None
        None for all.
    """
    token = precise_axis_count.set(axis_count)
    try:
        yield
    finally:
        precise_axis_count.reset(token)


@memoize_stage
def solve_spectrum(
    geometry: ViewGeometry,
    kernel: Local | Global,
    walk: WalkOptions,
    n_vectors: int,
    n_values: int,
    seed: int,
    n_precise: int | None = None,
) -> Spectrum:
    """Build the kernels, and compute their spectrum.

    Parameters
    ----------
    geometry : ViewGeometry
    kernel : Local or Global
        A fitted bandwidth rule.
    walk : WalkOptions
    n_vectors : int
        The number of eigenvectors.
    n_values : int
        The number of eigenvalues, if it exceeds `n_vectors`.
    seed : int
    n_precise : int, optional
        As in `compute_spectrum`.

    Returns
    -------
    Spectrum
    """
    tolerances = kernel.get_tolerances(np.arange(max(n_values, n_vectors)), n_vectors)
    kernels, matrices = kernel.build_kernels(geometry)
    return compute_spectrum(kernels, matrices, walk, tolerances, n_vectors, seed, n_precise)


def compute_spectrum(
    kernels: KernelSet,
    matrices: Sequence[np.ndarray],
    walk: WalkOptions,
    tolerances: np.ndarray,
    n_vectors: int,
    seed: int,
    n_precise: int | None = None,
) -> Spectrum:
    """Compute the leading non-trivial eigenpairs of the walk, at most n_samples − 1 of them.

    Parameters
    ----------
    kernels : KernelSet
    matrices : sequence of ndarray of shape (n_samples, n_samples)
        The kernel matrix of each view.
    walk : WalkOptions
    tolerances : ndarray of shape (n_eigenvalues,)
        The residual tolerance of each eigenpair. The eigenvalue's error is about its square.
    n_vectors : int
        The number of eigenvectors.
    seed : int
        Seeds the eigensolver's initial vectors.
    n_precise : int, optional
        Eigenpairs after this many also get a tolerance relative to their eigenvalue.

    Returns
    -------
    Spectrum

    Raises
    ------
    InputError
        If every kernel matrix is nearly diagonal.
    """
    if are_near_identity(matrices):
        raise InputError(
            "The bandwidth is too small: nearly every sample has only itself as a neighbour, so "
            "the walk cannot move. Raise c or the percentiles."
        )
    operator, dtype = kernels.build_operator(matrices, walk), matrices[0].dtype
    n_values = min(len(tolerances), operator.n_samples - 1)
    n_vectors = min(n_vectors, n_values)
    trivial_vector = operator.stationary_root
    initial_vectors = np.random.default_rng(seed).standard_normal(
        (operator.size, min(n_values + 6, operator.size - 1)), dtype
    )
    if kernels.joint_kernel is not None and 4 * initial_vectors.shape[1] < operator.n_samples:
        # Functions that are smooth in the joint view are close to the solution in every view, and
        # a product with one kernel costs a fraction of a product with the operator.
        smooth_vectors = initial_vectors[: operator.n_samples]
        for _ in range(_WARM_START_STEPS):
            smooth_vectors = matrices[-1] @ smooth_vectors
        smooth_vectors = np.linalg.qr(smooth_vectors)[0]
        initial_vectors = trivial_vector * np.tile(smooth_vectors, (operator.n_views, 1))
    eigenvalues, eigenvectors, has_converged = compute_leading_eigenpairs(
        # Rounding reintroduces the trivial vector. Shifted to −1, it cannot displace small
        # eigenvalues.
        lambda block: operator.apply_deflated(block) - trivial_vector * (trivial_vector.T @ block),
        initial_vectors - trivial_vector * (trivial_vector.T @ initial_vectors),
        np.maximum(tolerances[:n_values], 1000 * np.finfo(dtype).eps),
        _LOOSE_RELATIVE_TOLERANCE * (np.arange(n_values) >= (n_precise or n_values)),
    )
    eigenvalues = np.minimum(eigenvalues[:n_values], 1).astype(float)
    # The extension is undefined for an eigenvalue of 0, so that axis is set to 0.
    divisors = np.where(np.abs(eigenvalues) > 1e-13, eigenvalues, np.inf)[:n_vectors]
    state_scales = np.where(trivial_vector > 0, trivial_vector, np.inf)  # 0 in views of weight 0
    extensions = tuple(
        operator.build_extensions(eigenvectors[:, :n_vectors] / state_scales / divisors)
    )
    is_disconnected = eigenvalues[0] > 1 - 1e-4
    visited_matrices = list(compress(matrices, operator.block_weights.any(axis=1)))
    return Spectrum(
        eigenvalues=eigenvalues,
        vectors=np.array([extension(matrix) for extension, matrix in zip(extensions, matrices)]),
        kernels=kernels,
        extensions=extensions,
        component_sizes=_compute_component_sizes(visited_matrices) if is_disconnected else (),
        has_converged=has_converged,
    )


def _compute_component_sizes(matrices: Sequence[np.ndarray]) -> tuple[int, ...]:
    adjacency = np.any([matrix > 1e-7 * matrix.diagonal() for matrix in matrices], axis=0)
    component_count, labels = connected_components(sparse.csr_array(adjacency), directed=False)
    if component_count == 1:
        return ()
    return tuple(sorted(np.bincount(labels).tolist(), reverse=True))
