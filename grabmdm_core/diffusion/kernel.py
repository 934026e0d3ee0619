"""The diffusion-maps kernel (Definition 2.1 of "Diffusion Maps Kernel Ridge Regression").

With g = exp(−d² / 4ε) and means taken over the samples,

    q(x) = mean g(x, ·),   r(x) = mean g(x, ·) / q,   φ = 1 / √(q r),   k(x, y) = φ(x) g(x, y) φ(y).

The paper's second normaliser is r / q. Without `normalised`, φ = 1 and this is the Gaussian kernel.
"""

from dataclasses import dataclass

import numpy as np

from grabmdm_core.diffusion.gaussian_sums import compute_gaussian_sums, compute_shifted_gaussian
from grabmdm_core.numerics.distances import compute_precise_squared_distances


@dataclass(frozen=True)
class DiffusionKernel:
    """The diffusion-maps kernel k(x, y) = φ(x) g(x, y) φ(y), fitted to samples.

    Attributes
    ----------
    samples : ndarray of shape (n_samples, n_features)
        Centred.
    epsilon : float
        The bandwidth ε.
    normalised : bool
        If False, φ = 1, which gives the Gaussian kernel.
    mean_weights : ndarray of shape (n_samples, 2)
        `g @ mean_weights` gives q and r.
    factors : ndarray of shape (n_samples,)
        φ at the samples.
    """

    samples: np.ndarray
    epsilon: float
    normalised: bool
    mean_weights: np.ndarray
    factors: np.ndarray

    @classmethod
    def fit_with_matrix(
        cls, samples: np.ndarray, epsilon: float, normalised: bool = True
    ) -> tuple["DiffusionKernel", np.ndarray]:
        """Fit the kernel and compute its matrix K.

        Parameters
        ----------
        samples : ndarray of shape (n_samples, n_features)
            Centred.
        epsilon : float
        normalised : bool, default=True
            If False, fit the Gaussian kernel.

        Returns
        -------
        kernel : DiffusionKernel
        matrix : ndarray of shape (n_samples, n_samples)
        """
        sample_count = len(samples)
        matrix = compute_precise_squared_distances(samples)
        matrix *= -0.25 / epsilon
        np.exp(np.maximum(matrix, -100, out=matrix), out=matrix)
        q = matrix.mean(axis=1)
        weights = np.column_stack([np.ones(sample_count), 1 / q]) / sample_count
        factors = (q * (matrix @ weights[:, 1])) ** -0.5 if normalised else np.ones(sample_count)
        matrix *= factors
        matrix *= factors[:, None]
        kernel = cls(
            samples=samples,
            epsilon=epsilon,
            normalised=normalised,
            mean_weights=weights,
            factors=factors,
        )
        return kernel, matrix

    @classmethod
    def fit(cls, samples: np.ndarray, epsilon: float) -> "DiffusionKernel":
        """Fit the normalised kernel without its matrix, in memory linear in `n_samples`.

        Parameters
        ----------
        samples : ndarray of shape (n_samples, n_features)
            Centred.
        epsilon : float

        Returns
        -------
        DiffusionKernel
        """
        sample_count = len(samples)
        q = compute_gaussian_sums(
            samples, samples, epsilon, np.full((sample_count, 1), 1 / sample_count)
        )[0][:, 0]
        weights = np.column_stack([np.ones(sample_count), 1 / q]) / sample_count
        r = compute_gaussian_sums(samples, samples, epsilon, weights[:, 1:])[0][:, 0]
        return cls(
            samples=samples,
            epsilon=epsilon,
            normalised=True,
            mean_weights=weights,
            factors=(q * r) ** -0.5,
        )

    def _compute_point_factors(self, means: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Return φ(x) e^−shift. In the normalised kernel the shift cancels, avoiding underflow."""
        return (means.prod(axis=1) ** -0.5 if self.normalised else np.exp(-shifts))[:, None]

    def compute_rows(self, points: np.ndarray) -> np.ndarray:
        """Compute k(points, samples).

        Parameters
        ----------
        points : ndarray of shape (n_points, n_features)

        Returns
        -------
        ndarray of shape (n_points, n_samples)
        """
        values, shifts = compute_shifted_gaussian(points, self.samples, self.epsilon)
        values *= self._compute_point_factors(values @ self.mean_weights, shifts)
        values *= self.factors
        return values

    def multiply_vectors(self, points: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Compute k(points, samples) @ vectors, without storing the kernel matrix.

        Parameters
        ----------
        points : ndarray of shape (n_points, n_features)
        vectors : ndarray of shape (n_samples, n_vectors)

        Returns
        -------
        ndarray of shape (n_points, n_vectors)
        """
        weights = np.hstack([self.mean_weights, self.factors[:, None] * vectors])
        sums, shifts = compute_gaussian_sums(points, self.samples, self.epsilon, weights)
        return sums[:, 2:] * self._compute_point_factors(sums[:, :2], shifts)

    def apply_step(self, vectors: np.ndarray) -> np.ndarray:
        """Compute K @ vectors / N, one diffusion step of duration ε.

        Parameters
        ----------
        vectors : ndarray of shape (n_samples, n_vectors)

        Returns
        -------
        ndarray of shape (n_samples, n_vectors)
        """
        return self.multiply_vectors(self.samples, vectors) / len(self.samples)

    def compute_cross_kernel(self, row_points: np.ndarray, column_points: np.ndarray) -> np.ndarray:
        """Compute the normalised kernel between any two sets of points.

        Parameters
        ----------
        row_points : ndarray of shape (n_rows, n_features)
        column_points : ndarray of shape (n_columns, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_columns)
        """
        log_factors = []
        for points in (row_points, column_points):
            means, shifts = compute_gaussian_sums(
                points, self.samples, self.epsilon, self.mean_weights
            )
            log_factors.append(shifts - np.log(means).sum(axis=1) / 2)
        exponents = (
            log_factors[0][:, None]
            + log_factors[1]
            - compute_precise_squared_distances(row_points, column_points) / (4 * self.epsilon)
        )
        return np.exp(np.minimum(exponents, 700))

    def compute_leading_eigenfunction(self, points: np.ndarray) -> np.ndarray:
        """Evaluate the leading eigenfunction √(r / q), the equilibrium heat distribution.

        Parameters
        ----------
        points : ndarray of shape (n_points, n_features)

        Returns
        -------
        ndarray of shape (n_points,)
            1 for uniform samples.
        """
        means = compute_gaussian_sums(points, self.samples, self.epsilon, self.mean_weights)[0]
        q = 1 / (len(self.samples) * self.mean_weights[:, 1])
        return np.sqrt(means[:, 1] / means[:, 0] / np.mean((q * self.factors) ** -2))

    def compute_leave_one_out_gain(self) -> np.ndarray:
        """Return the factor by which φ grows at each sample when that sample is left out."""
        if not self.normalised:
            return np.ones(len(self.samples))
        self_contributions = self.mean_weights
        q = 1 / (len(self_contributions) * self_contributions[:, 1])
        means = np.column_stack([q, 1 / (q * self.factors**2)])
        return np.prod(means / np.maximum(means - self_contributions, 1e-12 * means), axis=1) ** 0.5
