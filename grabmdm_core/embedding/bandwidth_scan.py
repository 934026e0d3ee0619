"""The bandwidth scan: selection of the scale factor c by spectral stability.

This is Algorithm 1 of the GRAB-MDM paper.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial.distance import pdist, squareform

from grabmdm_core.cache import memoize_stage
from grabmdm_core.embedding.block_operator import BlockOperator, WalkOptions
from grabmdm_core.errors import InputError
from grabmdm_core.numerics.distances import compute_squared_distances
from grabmdm_core.numerics.eigensolvers import estimate_spectrum
from grabmdm_core.numerics.kernels import GlobalKernel, KernelProfile, compute_kernel_matrix
from grabmdm_core.progress import map_parallel

DEFAULT_GRID = tuple(np.geomspace(0.001, 0.5, 20).tolist())
MAX_GRID_POINTS = 200
_MAX_EXACT_STATES = 400  # the spectrum of a block matrix with more rows is estimated
_PROBE_COUNT = 12  # fewer probes miss repeated eigenvalues
_KRYLOV_STEP_COUNT = 10  # fewer steps miss the leading eigenvalues


class CollapsedGridError(InputError):
    """The walk is collapsed at every c of the grid."""


def is_collapsed(eigenvalues: np.ndarray, n_samples: int) -> np.ndarray:
    """Test whether the walk rarely leaves its sample: the √n-th eigenvalue exceeds 0.9.

    Parameters
    ----------
    eigenvalues : ndarray of shape (..., n_eigenvalues)
        Descending along the last dimension, with the trivial 1 first.
    n_samples : int

    Returns
    -------
    ndarray of bool of shape (...)
    """
    return eigenvalues[..., int(np.sqrt(n_samples)) - 1] > 0.9


def are_near_identity(kernels: Sequence[np.ndarray]) -> bool:
    """Test whether, in every view, at least 75% of the samples have no neighbour but themselves.

    Parameters
    ----------
    kernels : sequence of ndarray of shape (n_samples, n_samples)
        The kernel matrix of each view.

    Returns
    -------
    bool
    """
    return all(
        np.quantile(kernel.sum(axis=1) / kernel.diagonal(), 0.75) < 1.02 for kernel in kernels
    )


@dataclass(frozen=True)
class BandwidthScan:
    """The spectrum of the walk at each candidate scale factor c.

    Attributes
    ----------
    grid : ndarray of shape (n_grid_points,)
        The values of c, ascending.
    eigenvalues : ndarray of shape (n_grid_points, n_samples)
        The largest eigenvalues at each c, with the trivial 1 first.
    distances : ndarray of shape (n_grid_points, n_grid_points)
        The squared Euclidean distances between the spectra (Equation 10).
    collapsed_mask : ndarray of bool of shape (n_grid_points,)
        True where `is_collapsed` holds.
    """

    grid: np.ndarray
    eigenvalues: np.ndarray
    distances: np.ndarray
    collapsed_mask: np.ndarray

    @property
    def is_logarithmic(self) -> bool:
        """Whether `grid` is unevenly spaced, and so is plotted on a logarithmic axis."""
        steps = np.diff(self.grid)
        return len(steps) > 1 and bool(np.ptp(steps) > 0.01 * steps.mean())


@dataclass(frozen=True)
class ScaleFactorSelection:
    """The scale factor that a bandwidth scan selects.

    Attributes
    ----------
    delta : float
        The spectral distance δ below which two grid points agree.
    stable_set_sizes : ndarray of int of shape (n_grid_points,)
        |S(i)|, the number of other grid points that agree with point i. 0 where collapsed.
    c : float
        The selected scale factor.
    boundary : {"upper", "lower"} or None
        The end of the grid that `c` or its stable set reaches. There the grid, and not the
        spectrum, limits the selection.
    """

    delta: float
    stable_set_sizes: np.ndarray
    c: float
    boundary: Literal["upper", "lower"] | None = None


@memoize_stage
def scan_bandwidths(
    views: Sequence[np.ndarray],
    scales: Sequence[float],
    profiles: Sequence[KernelProfile],
    walk: WalkOptions,
    grid: Sequence[float],
    seed: int,
    weights: Sequence[float] | None = None,
) -> BandwidthScan:
    """Compute the spectrum of the walk with bandwidths ε = c × h, for each c in `grid`.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    scales : sequence of float
        The scale h of each view.
    profiles : sequence of KernelProfile
        The kernel profile of each view.
    walk : WalkOptions
    grid : sequence of float
        The values of c, ascending.
    seed : int
        Seeds the probe vectors of the spectrum estimate.
    weights : sequence of float or None, default=None
        The weight of each view in the walk. None means equal weights.

    Returns
    -------
    BandwidthScan
    """
    sample_count = len(views[0])
    state_count = len(views) * sample_count
    squared_distances = [
        (compute_squared_distances(view) / scale).astype(np.float32)
        for view, scale in zip(views, scales)
    ]
    # Every c uses the same probes, so that their error cancels in the spectral distances.
    probes = np.random.default_rng(seed).standard_normal((state_count, _PROBE_COUNT), np.float32)

    def compute_eigenvalues(c: float) -> np.ndarray:
        kernels = [
            compute_kernel_matrix(GlobalKernel(c, profile), view_distances)
            for profile, view_distances in zip(profiles, squared_distances)
        ]
        if are_near_identity(kernels):
            return np.ones(sample_count)
        operator = BlockOperator(kernels, walk, weights)
        if state_count <= _MAX_EXACT_STATES:
            matrix = operator.apply_deflated(np.eye(state_count, dtype=np.float32))
            nontrivial = np.linalg.eigvalsh(matrix.astype(float))[::-1]
        else:
            nontrivial = estimate_spectrum(operator.apply_deflated, probes, _KRYLOV_STEP_COUNT)
        return np.concatenate([[1], nontrivial[: sample_count - 1]])

    eigenvalues = np.array(map_parallel(compute_eigenvalues, grid, "Trying values of c"))
    return BandwidthScan(
        grid=np.array(grid),
        eigenvalues=eigenvalues,
        distances=squareform(pdist(eigenvalues, "sqeuclidean")),
        collapsed_mask=is_collapsed(eigenvalues, sample_count),
    )


def select_scale_factor(scan: BandwidthScan, delta: float | str) -> ScaleFactorSelection:
    """Select the largest c among those with the largest stable set, ignoring collapsed kernels.

    Parameters
    ----------
    scan : BandwidthScan
    delta : float or "auto"
        The threshold δ. "auto" is the 0.1-quantile of the spectral distances.

    Returns
    -------
    ScaleFactorSelection

    Raises
    ------
    CollapsedGridError
        If the kernel is collapsed at every c.
    """
    valid_indices = np.flatnonzero(~scan.collapsed_mask)
    if not len(valid_indices):
        raise CollapsedGridError(
            f"The bandwidth is too small at every c up to {scan.grid[-1]:g}: the walk hardly "
            "leaves each sample. Extend c_grid to larger values, or raise the percentiles."
        )
    distances = scan.distances[np.ix_(valid_indices, valid_indices)]
    if isinstance(delta, str):
        pair_distances = squareform(distances, checks=False)
        delta = float(np.quantile(pair_distances, 0.1)) if len(pair_distances) else 0.0
    off_diagonal_mask = ~np.eye(len(valid_indices), dtype=bool)
    set_sizes = np.zeros(len(scan.grid), int)
    set_sizes[valid_indices] = np.sum((distances < delta) & off_diagonal_mask, axis=1)
    best_index = valid_indices[set_sizes[valid_indices] == set_sizes.max()][-1]
    stable_indices = {best_index, *valid_indices[scan.distances[best_index, valid_indices] < delta]}
    boundary: Literal["upper", "lower"] | None = None
    if len(scan.grid) - 1 in stable_indices:
        boundary = "upper"
    elif 0 in stable_indices:
        boundary = "lower"
    return ScaleFactorSelection(
        delta=delta, stable_set_sizes=set_sizes, c=float(scan.grid[best_index]), boundary=boundary
    )
