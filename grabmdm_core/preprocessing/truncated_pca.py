"""PCA of a matrix with two large sides, without a full eigendecomposition.

A block Krylov method gives the leading eigenpairs of the Gram matrix, and Lanczos quadrature
estimates its other eigenvalues. The median of that estimate is too imprecise for the noise edge,
whose margin on pure noise is under 1%. It is corrected with the exact number of eigenvalues above
it, which an LDLᵀ factorisation gives by Sylvester's law of inertia.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import get_lapack_funcs

from grabmdm_core.cache import memoize_stage
from grabmdm_core.numerics.eigensolvers import compute_leading_eigenpairs, estimate_spectrum
from grabmdm_core.progress import report_progress

PROGRESS_LABEL = "Finding the principal components"
_EXTRA_VECTOR_COUNT = 4  # Krylov block columns beyond the requested components
_PROBE_COUNT = 8
_QUADRATURE_ITERATIONS = 16
_RELATIVE_TOLERANCE = 1e-5  # for residual norms; adjacent noise eigenvalues differ by about 1e-3
_MIN_MEDIAN_EPSILONS = 5000  # the median eigenvalue, in rounding errors of the largest
_MAX_RANK_ERROR = 0.01  # the fraction of the spectrum across which the median is extrapolated
_MAX_MEDIAN_ITERATIONS = 6


class PrincipalComponents(NamedTuple):
    """The result of a PCA.

    Attributes
    ----------
    variances : ndarray of shape (min(n_samples - 1, n_features),)
        In descending order. In a truncated PCA, those after the first `n_components` are estimates
        with an exact sum.
    components : ndarray of shape (n_features, n_components)
    median_variance : float
        The median variance of all principal components.
    """

    variances: np.ndarray
    components: np.ndarray
    median_variance: float


@memoize_stage
def compute_truncated_pca(centred: np.ndarray, component_count: int) -> PrincipalComponents | None:
    """Compute the leading principal components and the median variance.

    The Gram matrix has single precision if that resolves its median eigenvalue, and double
    precision otherwise. The result is deterministic, and invariant to row order up to rounding.

    Parameters
    ----------
    centred : ndarray of shape (n_samples, n_features)
        Both sides must be much larger than `component_count`.
    component_count : int

    Returns
    -------
    PrincipalComponents or None
        None if the spectrum needs a full decomposition, as that of a low-rank matrix does.
    """
    sample_count, feature_count = centred.shape
    is_wide, variance_count = feature_count > sample_count, min(sample_count - 1, feature_count)
    total_variance = np.einsum("ij,ij->", centred, centred, dtype=float) / sample_count
    if not total_variance > 0:
        return None
    variance_unit = total_variance / variance_count
    random_vectors = _draw_random_vectors(
        centred, is_wide, max(component_count + _EXTRA_VECTOR_COUNT, _PROBE_COUNT)
    )
    for dtype in (np.float32, np.float64):
        scaled: np.ndarray = np.empty_like(centred, dtype)
        np.multiply(centred, (variance_unit * sample_count) ** -0.5, out=scaled)
        gram = scaled @ scaled.T if is_wide else scaled.T @ scaled
        del scaled
        report_progress(PROGRESS_LABEL, 0.6)

        def apply_gram(vectors: np.ndarray, gram: np.ndarray = gram) -> np.ndarray:
            return (vectors.T @ gram).T

        initial_vectors = random_vectors.astype(dtype)
        estimates = estimate_spectrum(
            apply_gram, initial_vectors[:, :_PROBE_COUNT], _QUADRATURE_ITERATIONS
        )[:variance_count]
        rounding_error = np.finfo(dtype).eps * estimates[0]
        if np.quantile(estimates, 0.35) > _MIN_MEDIAN_EPSILONS * rounding_error:
            break
    else:
        return None
    if (median := _refine_median(gram, estimates)) is None:
        return None
    eigenpairs = compute_leading_eigenpairs(
        apply_gram,
        initial_vectors,
        np.full(component_count, 20 * rounding_error),
        _RELATIVE_TOLERANCE,
    )
    if not eigenpairs.converged:
        return None
    # A Rayleigh–Ritz step in double precision makes the scores uncorrelated up to rounding.
    vectors = eigenpairs.vectors[:, :component_count].astype(float)
    basis = np.linalg.qr(centred.T @ vectors if is_wide else vectors)[0]
    _, singular_values, rotation = np.linalg.svd(centred @ basis, full_matrices=False)
    components = basis @ rotation.T
    components *= np.where(np.sum(components**3, axis=0) < 0, -1, 1)
    leading_variances = singular_values**2 / sample_count
    other_variances = _scale_to_sum(
        estimates[component_count:],
        total=total_variance - leading_variances.sum(),
        maximum=leading_variances[-1],
    )
    return PrincipalComponents(
        variances=np.minimum.accumulate(np.concatenate([leading_variances, other_variances])),
        components=components,
        median_variance=float(median * variance_unit),
    )


def _draw_random_vectors(centred: np.ndarray, is_wide: bool, vector_count: int) -> np.ndarray:
    """Draw seeded vectors for the Gram matrix. If `is_wide`, they permute with the rows."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(min(centred.shape), vector_count))
    if is_wide:
        return vectors[np.argsort(np.argsort(centred @ rng.normal(size=centred.shape[1])))]
    return vectors


def _scale_to_sum(estimates: np.ndarray, total: float, maximum: float) -> np.ndarray:
    """Scale descending `estimates`, clipped to [0, `maximum`], so that they sum to `total`."""
    estimates = np.maximum(estimates, np.finfo(float).eps * estimates[0])
    # Entry k is the factor that gives `total` if the first k estimates are clipped.
    factors = (total - maximum * np.arange(len(estimates))) / np.cumsum(estimates[::-1])[::-1]
    return np.minimum(estimates * factors.max(), maximum)


def _count_eigenvalues_above(gram: np.ndarray, threshold: float) -> int:
    """Count the eigenvalues above `threshold`, from the inertia of `gram` − `threshold` × I."""
    shifted = gram.copy()
    shifted[np.diag_indices_from(shifted)] -= threshold
    factors, pivots, _ = get_lapack_funcs("sytrf", [shifted])(
        shifted.T, lower=True, lwork=64 * len(shifted), overwrite_a=True
    )
    # A 2 × 2 block has two negative entries in `pivots`, and exactly one positive eigenvalue.
    return int(np.sum(factors.diagonal()[pivots > 0] > 0) + np.sum(pivots < 0) // 2)


def _refine_median(gram: np.ndarray, estimates: np.ndarray) -> float | None:
    """Find the median of the eigenvalues that `estimates` approximates; None if not converged."""
    lower, median, upper = np.quantile(estimates, [0.35, 0.5, 0.65])
    log_slope = np.log(upper / lower) / 0.3  # of the quantile function
    for _ in range(_MAX_MEDIAN_ITERATIONS):
        report_progress(PROGRESS_LABEL, 0.7)
        rank_error = _count_eigenvalues_above(gram, median) / len(estimates) - 0.5
        median *= np.exp(log_slope * rank_error)
        if abs(rank_error) <= _MAX_RANK_ERROR:
            return float(median)
    return None
