"""The ridge path: solutions of (K + NηI) a = y for all η and targets, from one decomposition.

The best η is often near machine precision, where K is numerically singular. A pivoted Cholesky
factorisation K ≈ L Lᵀ discards only what is below rounding error, and is cheap for smooth kernels.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from grabmdm_core.diffusion.kernel import DiffusionKernel
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.progress import map_sequential

MAX_EXACT_SAMPLES = 4096
MAX_INLINE_SAMPLES = 1024  # up to this size, a decomposition takes a fraction of a second
DEFAULT_LANDMARK_COUNT = 2500


@dataclass(frozen=True)
class RidgePath:
    """A decomposition whose coefficients are `basis @ (projections / (eigenvalues + Nη))`.

    Attributes
    ----------
    kernel : DiffusionKernel
    basis : ndarray of shape (n_kernel_samples, n_modes)
        Maps modes to coefficients on `kernel.samples`.
    eigenvalues : ndarray of shape (n_modes,)
        The eigenvalues of K, or of its Nyström approximation with landmarks.
    projections : ndarray of shape (n_modes, n_targets)
        The targets projected onto the eigenvectors; with landmarks, times √eigenvalues.
    targets : ndarray of shape (n_samples, n_targets)
    eigenvectors : ndarray of shape (n_samples, n_modes) or None
        None with landmarks, where they are never formed.
    """

    kernel: DiffusionKernel
    basis: np.ndarray
    eigenvalues: np.ndarray
    projections: np.ndarray
    targets: np.ndarray
    eigenvectors: np.ndarray | None

    def _compute_denominators(self, ridge: float | np.ndarray) -> np.ndarray:
        penalty = np.maximum(len(self.targets) * ridge, 1e-19 * self.eigenvalues.max())
        return self.eigenvalues[:, None] + penalty

    def compute_coefficients(self, ridge: float | np.ndarray) -> np.ndarray:
        """Compute the dual coefficients a.

        Parameters
        ----------
        ridge : float or ndarray of shape (n_targets,)
            The ridge η, shared or per target.

        Returns
        -------
        ndarray of shape (n_kernel_samples, n_targets)
        """
        return self.basis @ (self.projections / self._compute_denominators(ridge))

    def compute_leave_one_out_errors(self, ridges: np.ndarray) -> np.ndarray:
        """Compute the mean squared leave-one-out error for each ridge and target.

        With landmarks, it is estimated by generalised cross-validation (GCV).

        Parameters
        ----------
        ridges : ndarray of shape (n_ridges,)

        Returns
        -------
        ndarray of shape (n_ridges, n_targets)
        """
        sample_count = len(self.targets)
        # The fraction of each mode that is left unfitted, of shape (n_modes, n_ridges).
        residual_factors = 1 - self.eigenvalues[:, None] / self._compute_denominators(ridges)
        residual_factors = np.where(
            residual_factors > 1e-8,
            residual_factors,
            sample_count * ridges / self._compute_denominators(ridges),
        )
        if self.eigenvectors is None:
            total_squares = np.sum(self.targets**2, axis=0)
            spanned_squares = self.projections**2 / self.eigenvalues[:, None]
            unspanned_squares = np.maximum(
                total_squares - spanned_squares.sum(axis=0), 1e-13 * total_squares
            )
            residual_degrees = sample_count - len(self.eigenvalues) + residual_factors.sum(axis=0)
            return (
                sample_count
                * (unspanned_squares + residual_factors.T**2 @ spanned_squares)
                / residual_degrees[:, None] ** 2
            )
        squared_eigenvectors = self.eigenvectors**2
        gain = self.kernel.compute_leave_one_out_gain()[:, None]
        leverage_complements = squared_eigenvectors @ residual_factors
        if len(self.eigenvalues) < sample_count:  # the eigenvectors do not span all samples
            leverage_complements += np.maximum(1 - squared_eigenvectors.sum(axis=1), 1e-14)[:, None]
            unspanned_targets = self.targets - self.eigenvectors @ self.projections
        else:
            unspanned_targets = np.zeros(self.targets.shape)
        errors = []
        for target, projection, unspanned in zip(
            self.targets.T, self.projections.T, unspanned_targets.T
        ):
            residuals = (
                unspanned[:, None] + self.eigenvectors @ (residual_factors * projection[:, None])
            ) / leverage_complements
            errors.append(_compute_gain_corrected_error(target[:, None], residuals, gain))
        return np.transpose(errors)


def _compute_gain_corrected_error(
    target: np.ndarray, residuals: np.ndarray, gain: np.ndarray
) -> np.ndarray:
    """Return the mean squared leave-one-out error, corrected for each sample's effect on φ.

    An isolated sample dominates its own normaliser, which a new point cannot do. Where `gain`
    exceeds 1.1, the left-out prediction is rescaled as that of a new point would be.
    """
    gain = np.where(gain > 1.1, gain, 1)
    return np.mean((target * (1 - gain) + gain * residuals) ** 2, axis=0)


def _compute_pivoted_cholesky(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the factor L with its rows in pivot order, and the pivot order."""
    factor, pivots, rank, _ = lapack.dpstrf(matrix, tol=1e-15 * matrix.diagonal().max(), lower=1)
    return np.tril(factor[:, :rank]), pivots - 1


def fit_ridge_path(
    samples: np.ndarray,
    targets: np.ndarray,
    epsilon: float,
    normalised: bool,
    max_landmarks: int = MAX_EXACT_SAMPLES,
) -> RidgePath:
    """Decompose the kernel matrix, so that any ridge can be solved cheaply.

    Parameters
    ----------
    samples : ndarray of shape (n_samples, n_features)
        Centred.
    targets : ndarray of shape (n_samples, n_targets)
    epsilon : float
        The bandwidth ε.
    normalised : bool
        True for the diffusion-maps kernel, and False for the Gaussian kernel.
    max_landmarks : int, default=MAX_EXACT_SAMPLES
        The solution is exact up to this many samples. Beyond that, only this many evenly spaced
        landmarks have coefficients.

    Returns
    -------
    RidgePath
    """
    kernel, matrix = DiffusionKernel.fit_with_matrix(
        samples[select_spaced_indices(len(samples), max_landmarks)], epsilon, normalised
    )
    factor, pivots = _compute_pivoted_cholesky(matrix)
    rank = factor.shape[1]
    if len(samples) <= max_landmarks and rank > len(samples) / 2:
        eigenvalues, eigenvectors = np.linalg.eigh(matrix)
        return RidgePath(
            kernel=kernel,
            basis=eigenvectors,
            eigenvalues=np.abs(eigenvalues),
            projections=eigenvectors.T @ targets,
            targets=targets,
            eigenvectors=eigenvectors,
        )
    del matrix
    basis = np.zeros((len(pivots), rank))
    if len(samples) <= max_landmarks:
        eigenvectors, singular_values, rotation = np.linalg.svd(
            factor[np.argsort(pivots)], full_matrices=False
        )
        basis[pivots[:rank]] = solve_triangular(
            factor[:rank], rotation.T * singular_values, trans=1, lower=True
        )
        return RidgePath(
            kernel=kernel,
            basis=basis,
            eigenvalues=singular_values**2,
            projections=eigenvectors.T @ targets,
            targets=targets,
            eigenvectors=eigenvectors,
        )

    gram, moments = np.zeros((rank, rank)), np.zeros((rank, targets.shape[1]))
    leading_factor = np.asfortranarray(factor[:rank])

    def accumulate_block(start: int) -> None:
        rows = kernel.compute_rows(samples[start : start + 4000])[:, pivots[:rank]]
        features = solve_triangular(leading_factor, rows.T, lower=True, check_finite=False)
        gram[:] += features @ features.T
        moments[:] += features @ targets[start : start + 4000]

    map_sequential(accumulate_block, range(0, len(samples), 4000), "Fitting on landmarks")
    eigenvalues, rotation = np.linalg.eigh(gram)
    basis[pivots[:rank]] = solve_triangular(leading_factor, rotation, trans=1, lower=True)
    eigenvalues = np.maximum(np.abs(eigenvalues), 1e-19 * eigenvalues.max())
    return RidgePath(
        kernel=kernel,
        basis=basis,
        eigenvalues=eigenvalues,
        projections=rotation.T @ moments,
        targets=targets,
        eigenvectors=None,
    )
