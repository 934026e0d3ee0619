"""Affinity kernels of one view, with a global bandwidth or perplexity-based local bandwidths.

A kernel maps the squared distances between any points and the training samples to kernel rows. The
training matrix follows the same formula as `compute_rows`, so the out-of-sample extension of a
training sample reproduces its fitted row.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from grabmdm_core.numerics.distances import split_row_blocks

_BANDWIDTH_FLOOR = 1e-4  # views have unit variance here; tied distances would drive ε to 0


class ViewKernel(Protocol):
    """The interface of a fitted kernel of one view."""

    def compute_rows(self, squared_distances: np.ndarray) -> np.ndarray:
        """Evaluate the kernel between points and the training samples.

        Parameters
        ----------
        squared_distances : ndarray of shape (n_points, n_samples)

        Returns
        -------
        ndarray of shape (n_points, n_samples)
        """
        ...

    @property
    def bandwidths(self) -> np.ndarray:
        """The bandwidths ε: shape (1,) if global, and (n_samples,) if local."""
        ...


@dataclass(frozen=True)
class KernelProfile:
    """The radial profile K(u) = exp(−u), or K(u) = (1 + u)^−β.

    Attributes
    ----------
    name : {"gaussian", "polynomial"}, default="gaussian"
    decay : float, default=4.0
        The exponent β of the polynomial profile.
    """

    name: str = "gaussian"
    decay: float = 4.0

    def evaluate_negated(self, negated_u: np.ndarray) -> np.ndarray:
        """Evaluate K(u) from −u, in place. A negative u counts as 0.

        Parameters
        ----------
        negated_u : ndarray of any shape
            The non-positive values −u.

        Returns
        -------
        ndarray
            `negated_u`, overwritten with K(u).
        """
        if self.name == "polynomial":
            np.log1p(np.maximum(-negated_u, 0), out=negated_u)
            negated_u *= -self.decay
        # Subnormal numbers would slow the matrix products badly, even as intermediate results.
        np.clip(negated_u, -25 if negated_u.dtype == np.float32 else -200, 0, out=negated_u)
        return np.exp(negated_u, out=negated_u)


@dataclass(frozen=True)
class GlobalKernel:
    """The kernel K(d² / ε), with one bandwidth for all samples.

    Attributes
    ----------
    epsilon : float
        The bandwidth ε.
    profile : KernelProfile
    """

    epsilon: float
    profile: KernelProfile

    @property
    def bandwidths(self) -> np.ndarray:
        """The bandwidth ε, as an array of shape (1,)."""
        return np.array([self.epsilon])

    def compute_rows(self, squared_distances: np.ndarray) -> np.ndarray:
        """Evaluate the kernel between points and the training samples.

        Parameters
        ----------
        squared_distances : ndarray of shape (n_points, n_samples)

        Returns
        -------
        ndarray of shape (n_points, n_samples)
        """
        return self.profile.evaluate_negated(squared_distances * (-1 / float(self.epsilon)))


@dataclass(frozen=True)
class LocalKernel:
    """The kernel (P + Pᵀ) / 2, where P(x, y) = K((d² − ρ_x)₊ / ε_x) / Z_x.

    ρ_x is the squared distance to the second nearest sample. A training sample is its own nearest,
    so its self-affinity equals that of its closest neighbour, and an outlier cannot trap the random
    walk.

    Attributes
    ----------
    neighbours : float
        The perplexity (effective number of neighbours) to which each ε_x is calibrated.
    profile : KernelProfile
    min_bandwidth : float
        The lower bound on ε_x. Without it, a dense region or pure noise would be magnified until it
        split into clusters.
    offsets : ndarray of shape (n_samples,)
        ρ_x.
    unclipped_bandwidths : ndarray of shape (n_samples,)
        ε_x before `min_bandwidth` is applied.
    row_sums : ndarray of shape (n_samples,)
        Z_x, which normalises each row of P to sum to 1.
    """

    neighbours: float
    profile: KernelProfile
    min_bandwidth: float
    offsets: np.ndarray
    unclipped_bandwidths: np.ndarray
    row_sums: np.ndarray

    @property
    def bandwidths(self) -> np.ndarray:
        """Each training sample's ε after `min_bandwidth` is applied, of shape (n_samples,)."""
        return np.maximum(self.unclipped_bandwidths, self.min_bandwidth)

    @classmethod
    def fit(
        cls,
        squared_distances: np.ndarray,
        neighbours: float,
        profile: KernelProfile,
        noise_variance_ratio: float | None = None,
    ) -> tuple["LocalKernel", np.ndarray]:
        """Calibrate the bandwidths, and compute the kernel matrix of the training samples.

        Parameters
        ----------
        squared_distances : ndarray of shape (n_samples, n_samples)
            Overwritten.
        neighbours : float
            The target perplexity.
        profile : KernelProfile
        noise_variance_ratio : float or None, default=None
            `min_bandwidth` is this value plus the root mean square of all bandwidths. If None,
            `min_bandwidth` is 0.

        Returns
        -------
        kernel : LocalKernel
        matrix : ndarray of shape (n_samples, n_samples)
        """
        blocks = split_row_blocks(*squared_distances.shape)
        block_parameters = [
            _compute_offsets_and_bandwidths(squared_distances[block], neighbours, profile)
            for block in blocks
        ]
        offsets, unclipped_bandwidths = map(np.concatenate, zip(*block_parameters))
        min_bandwidth = (
            0.0
            if noise_variance_ratio is None
            else noise_variance_ratio + float(np.sqrt(np.mean(unclipped_bandwidths**2)))
        )
        bandwidths = np.maximum(unclipped_bandwidths, min_bandwidth)
        row_sums = np.empty_like(offsets)
        for block in blocks:
            weights = _compute_weights(
                squared_distances[block], offsets[block, None], bandwidths[block, None], profile
            )
            row_sums[block] = weights.sum(axis=1)
            np.divide(weights, 2 * row_sums[block, None], out=squared_distances[block])
        kernel = cls(
            neighbours=neighbours,
            profile=profile,
            min_bandwidth=min_bandwidth,
            offsets=offsets,
            unclipped_bandwidths=unclipped_bandwidths,
            row_sums=row_sums,
        )
        return kernel, squared_distances + squared_distances.T

    def compute_rows(self, squared_distances: np.ndarray) -> np.ndarray:
        """Evaluate the kernel between points and the training samples.

        Parameters
        ----------
        squared_distances : ndarray of shape (n_points, n_samples)

        Returns
        -------
        ndarray of shape (n_points, n_samples)
        """
        offsets, bandwidths = _compute_offsets_and_bandwidths(
            squared_distances, self.neighbours, self.profile, self.min_bandwidth
        )
        outgoing = _compute_weights(
            squared_distances, offsets[:, None], bandwidths[:, None], self.profile
        )
        outgoing *= 0.5 / (outgoing @ np.ones((outgoing.shape[1], 1), outgoing.dtype))
        incoming = _compute_weights(squared_distances, self.offsets, self.bandwidths, self.profile)
        incoming *= 0.5 / self.row_sums
        outgoing += incoming
        return outgoing


def _compute_weights(
    squared_distances: np.ndarray,
    offsets: np.ndarray,
    bandwidths: np.ndarray,
    profile: KernelProfile,
) -> np.ndarray:
    negated_u = offsets - squared_distances
    negated_u *= 1 / bandwidths
    return profile.evaluate_negated(negated_u)


def _compute_offsets_and_bandwidths(
    squared_distances: np.ndarray,
    neighbours: float,
    profile: KernelProfile,
    min_bandwidth: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's ρ, and the ε that gives it the perplexity `neighbours`, or `min_bandwidth`.

    The Gaussian is calibrated on the nearest samples only. The polynomial tail needs all of them.
    """
    last_index = squared_distances.shape[1] - 1
    if profile.name == "gaussian":
        last_index = min(last_index, int(3 * neighbours))
    nearest_distances = np.partition(squared_distances, last_index, axis=1)[:, : last_index + 1]
    offsets = np.partition(nearest_distances, 1, axis=1)[:, 1].copy()
    excess_distances = np.maximum(nearest_distances - offsets[:, None], 0)
    if not min_bandwidth:
        return offsets, _calibrate_bandwidths(excess_distances, neighbours, profile)
    # Most rows reach the perplexity at `min_bandwidth`, and need no calibration.
    bandwidths = np.full_like(offsets, min_bandwidth)
    is_wider = _compute_entropies(excess_distances / min_bandwidth, profile)[0] < np.log(neighbours)
    calibrated = _calibrate_bandwidths(excess_distances[is_wider], neighbours, profile)
    bandwidths[is_wider] = np.maximum(calibrated, min_bandwidth)
    return offsets, bandwidths


def _calibrate_bandwidths(
    excess_distances: np.ndarray, neighbours: float, profile: KernelProfile
) -> np.ndarray:
    """Solve entropy(K(excess_distances / ε)) = log(neighbours) by damped Newton steps in log ε."""
    bandwidths = np.maximum(excess_distances.mean(axis=1) / 3, _BANDWIDTH_FLOOR)
    for _ in range(7 if profile.name == "gaussian" else 14):
        entropies, derivatives = _compute_entropies(excess_distances / bandwidths[:, None], profile)
        log_step = (float(np.log(neighbours)) - entropies) / np.maximum(derivatives, 0.05)
        bandwidths = np.maximum(bandwidths * np.exp(np.clip(log_step, -1, 1)), _BANDWIDTH_FLOOR)
    return bandwidths


def _compute_entropies(u: np.ndarray, profile: KernelProfile) -> tuple[np.ndarray, np.ndarray]:
    """Return the entropy of each row of K(u), and its derivative with respect to log ε.

    With the energy E = −log K(u), the entropy is log Z + mean(E), and the derivative is the
    covariance of E and u dE/du.
    """
    is_gaussian = profile.name == "gaussian"
    energies = np.clip(u if is_gaussian else profile.decay * np.log1p(u), 0, 25)
    slopes = energies if is_gaussian else profile.decay * u / (1 + u)
    weights = np.exp(-energies)
    row_sums = weights.sum(axis=1)
    mean_slopes = np.einsum("ij,ij->i", weights, slopes) / row_sums
    weights *= energies
    mean_energies = weights.sum(axis=1) / row_sums
    derivatives = np.einsum("ij,ij->i", weights, slopes) / row_sums - mean_energies * mean_slopes
    return np.log(row_sums) + mean_energies, derivatives


def compute_kernel_matrix(
    kernel: ViewKernel, squared_distances: np.ndarray, overwrite: bool = False
) -> np.ndarray:
    """Evaluate a kernel in blocks of rows.

    Parameters
    ----------
    kernel : ViewKernel
    squared_distances : ndarray of shape (n_points, n_samples)
    overwrite : bool, default=False
        Whether to store the result in `squared_distances`.

    Returns
    -------
    ndarray of shape (n_points, n_samples)
    """
    matrix = squared_distances if overwrite else np.empty_like(squared_distances)
    for block in split_row_blocks(*squared_distances.shape):
        matrix[block] = kernel.compute_rows(squared_distances[block])
    return matrix
