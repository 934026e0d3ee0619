"""Each view's scale h and percentile ω (Equation 9 and Appendix E of the GRAB-MDM paper)."""

from dataclasses import dataclass

import numpy as np

from grabmdm_core.cache import memoize_stage
from grabmdm_core.embedding.dimension import compute_eigen_ratios
from grabmdm_core.numerics.distances import (
    compute_sorted_quantiles,
    compute_squared_distances,
    sort_distinct_pair_distances,
)
from grabmdm_core.numerics.eigensolvers import compute_leading_eigenpairs
from grabmdm_core.numerics.kernels import GlobalKernel, KernelProfile, compute_kernel_matrix

CANDIDATE_PERCENTILES = np.round(np.linspace(0.05, 0.95, 10), 2)
_EIGENVALUE_RESOLUTION = 1e-5  # of single precision, relative to the largest eigenvalue


@dataclass(frozen=True)
class PercentileSearch:
    """The scores of `CANDIDATE_PERCENTILES` in one view.

    Attributes
    ----------
    counts : ndarray of int of shape (n_candidates,)
        k(ω), the number of eigenvalues before the last large eigen-ratio.
    scales : ndarray of shape (n_candidates,)
        The scale h at each ω.
    """

    counts: np.ndarray
    scales: np.ndarray

    @property
    def best_index(self) -> int:
        """The index of the largest ω among those with the largest k(ω)."""
        return int(np.flatnonzero(self.counts == self.counts.max())[-1])


@memoize_stage
def compute_view_scale(points: np.ndarray, percentile: float) -> float:
    """Compute h, the ω-quantile of the squared distances between distinct rows.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
    percentile : float
        ω, between 0 and 1.

    Returns
    -------
    float
    """
    pair_distances = sort_distinct_pair_distances(compute_squared_distances(points))
    return float(compute_sorted_quantiles(pair_distances, [percentile])[0])


@memoize_stage
def search_percentiles(points: np.ndarray, profile: KernelProfile) -> PercentileSearch:
    """Compute k(ω) for each candidate ω, from the first √n eigen-ratios of the view's kernel.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
    profile : KernelProfile

    Returns
    -------
    PercentileSearch
    """
    squared_distances = compute_squared_distances(points)
    scales = compute_sorted_quantiles(
        sort_distinct_pair_distances(squared_distances), CANDIDATE_PERCENTILES
    )
    squared_distances = (squared_distances / scales[-1]).astype(np.float32)
    eigenvalue_count = int(np.sqrt(len(points))) + 1
    block_size = min(len(points), eigenvalue_count + 8)
    vectors = np.random.default_rng(0).standard_normal((len(points), block_size), np.float32)
    counts = []
    for scale in scales[::-1]:  # each kernel's eigenvectors warm-start the next solve
        matrix = compute_kernel_matrix(GlobalKernel(scale / scales[-1], profile), squared_distances)
        mean_degree = matrix[::block_size].sum(axis=1).mean()
        tolerances = np.full(eigenvalue_count, 0.1 * _EIGENVALUE_RESOLUTION * mean_degree)
        eigenvalues, vectors, _ = compute_leading_eigenpairs(
            matrix.__matmul__, vectors, tolerances, relative_tolerance=0.05
        )
        ratios = compute_eigen_ratios(
            eigenvalues[:eigenvalue_count], _EIGENVALUE_RESOLUTION * eigenvalues[0]
        )
        threshold = (1 + ratios[1:].max(initial=1)) / 2
        counts.append(1 + np.flatnonzero(ratios >= threshold).max(initial=0))
    return PercentileSearch(counts=np.array(counts[::-1]), scales=scales)
