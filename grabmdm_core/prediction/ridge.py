"""Ridge regression whose penalty is selected by closed-form held-out predictions.

With the hat matrix H, the residuals of samples s that are held out together are
(I − H[s, s])⁻¹ (y − H y)[s]. So one eigendecomposition gives them for every penalty. For
many samples, a subsample can select the penalty, and one Cholesky factorisation does the rest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri

from grabmdm_core.numerics.distances import select_spaced_indices

_MIN_RELATIVE_EIGENVALUE = 1e-13  # smaller eigenvalues are rounding error
_MIN_SUBSAMPLING_RATIO = 1.5  # below it, two factorisations cost more than one of all samples

# Maps held-out scores of shape (n_penalties, n_samples, n_outputs) and the targets to one loss for
# each penalty.
PenaltyLoss = Callable[[np.ndarray, "RidgeTargets"], np.ndarray]


@dataclass(frozen=True)
class RidgeTargets:
    """The responses of a ridge regression, and the units that are held out together.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_outputs)
        One-hot classes, or one column of numbers.
    unit_codes : int ndarray of shape (n_samples,)
        Consecutive from 0, with at least two units.
    """

    values: np.ndarray
    unit_codes: np.ndarray

    @classmethod
    def from_units(cls, values: np.ndarray, units: np.ndarray | None) -> "RidgeTargets":
        """Encode the units. Without at least two, each sample is its own unit.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_outputs)
        units : ndarray of shape (n_samples,) or None

        Returns
        -------
        RidgeTargets
        """
        if units is None or len(np.unique(units)) < 2:
            return cls(values, np.arange(len(values)))
        return cls(values, np.unique(units, return_inverse=True)[1])

    def take(self, rows: np.ndarray) -> "RidgeTargets":
        """Return the targets of some samples.

        Parameters
        ----------
        rows : ndarray
            Row indices, or a boolean mask.

        Returns
        -------
        RidgeTargets
        """
        return self.from_units(self.values[rows], self.unit_codes[rows])

    def compute_held_out_means(self) -> np.ndarray:
        """Return, for each sample, the mean of `values` over the other units."""
        unit_sums = np.zeros((self.unit_codes.max() + 1, self.values.shape[1]))
        np.add.at(unit_sums, self.unit_codes, self.values)
        other_counts = len(self.values) - np.bincount(self.unit_codes)
        return ((unit_sums.sum(axis=0) - unit_sums) / other_counts[:, None])[self.unit_codes]

    def list_unit_rows(self) -> list[np.ndarray]:
        """Return an index array of shape (n_units, unit_size) for each unit size above 1."""
        order = np.argsort(self.unit_codes, kind="stable")
        sizes = np.bincount(self.unit_codes)[self.unit_codes[order]]
        return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes[sizes > 1])]


@dataclass(frozen=True)
class RidgeFit:
    """A linear function of features or of kernel rows. Its scores are deviations from the mean.

    Attributes
    ----------
    centre : ndarray of shape (n_inputs,)
    coefficients : ndarray of shape (n_inputs, n_outputs)
    held_out_scores : ndarray of shape (n_samples, n_outputs)
        Each sample's scores from a fit without its unit.
    """

    centre: np.ndarray
    coefficients: np.ndarray
    held_out_scores: np.ndarray

    def compute_scores(self, inputs: np.ndarray) -> np.ndarray:
        """Compute the scores of any samples.

        Parameters
        ----------
        inputs : ndarray of shape (n_samples, n_inputs)

        Returns
        -------
        ndarray of shape (n_samples, n_outputs)
        """
        return (inputs - self.centre) @ self.coefficients


@dataclass(frozen=True)
class RidgeSolver:
    """A ridge regression with an unpenalised intercept, and a search for its penalty.

    Attributes
    ----------
    relative_penalties : sequence of float
        The candidates, in units of the kernel's largest eigenvalue.
    compute_losses : PenaltyLoss
    absolute_penalty : float or None, default=None
        If set, it is the only candidate.
    search_sample_count : int or None, default=None
        If set, a much larger kernel's penalty is selected on this many samples. The candidates must
        be well above rounding error.
    """

    relative_penalties: Sequence[float]
    compute_losses: PenaltyLoss
    absolute_penalty: float | None = None
    search_sample_count: int | None = None

    def fit_kernel(self, kernel: np.ndarray, targets: RidgeTargets) -> RidgeFit:
        """Fit a function of kernel rows.

        Parameters
        ----------
        kernel : ndarray of shape (n_samples, n_samples)
        targets : RidgeTargets

        Returns
        -------
        RidgeFit
        """
        means = kernel.mean(axis=0)
        if len(rows := self._select_search_rows(len(kernel))) < len(kernel):
            eigenvalues, vectors = _decompose_kernel(kernel[np.ix_(rows, rows)])
            penalty = self._search_penalty(eigenvalues, vectors, targets.take(rows))[0]
            # A subsample cannot distinguish penalties below its least eigenvalue, but with more
            # samples they would overfit.
            if len(eigenvalues):
                penalty = max(penalty, eigenvalues[0] * (len(eigenvalues) >= len(rows) - 1))
                return RidgeFit(means, *_solve_by_cholesky(kernel, penalty, targets))
        eigenvalues, vectors = _decompose_kernel(kernel)
        _, weights, held_out_scores = self._search_penalty(eigenvalues, vectors, targets)
        return RidgeFit(means, vectors @ weights, held_out_scores)

    def fit_features(self, features: np.ndarray, targets: RidgeTargets) -> RidgeFit:
        """Fit a function of features, by decomposing the smaller of the two Gram matrices.

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
        targets : RidgeTargets

        Returns
        -------
        RidgeFit
        """
        means = features.mean(axis=0)
        centred = features - means
        is_subsampled = len(self._select_search_rows(centred.shape[1])) < centred.shape[1]
        if centred.shape[1] >= len(centred) or is_subsampled:
            fit = self.fit_kernel(centred @ centred.T, targets)
            return RidgeFit(means, centred.T @ fit.coefficients, fit.held_out_scores)
        eigenvalues, directions = _decompose_gram(centred.T @ centred)
        singular_values = np.sqrt(eigenvalues)
        vectors = centred @ (directions / singular_values)
        _, weights, held_out_scores = self._search_penalty(eigenvalues, vectors, targets)
        return RidgeFit(means, directions * singular_values @ weights, held_out_scores)

    def _select_search_rows(self, size: int) -> np.ndarray:
        """Return the rows of a Gram matrix of this size on which the penalty is selected."""
        count = self.search_sample_count
        if count is None or size <= _MIN_SUBSAMPLING_RATIO * count:
            return np.arange(size)
        return select_spaced_indices(size, count)

    def _search_penalty(
        self, eigenvalues: np.ndarray, vectors: np.ndarray, targets: RidgeTargets
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the best penalty, its dual coefficients in `vectors`, and its held-out scores."""
        sample_count = len(vectors)
        centred = targets.values - targets.values.mean(axis=0)
        projections = vectors.T @ centred
        penalties = np.array(self.relative_penalties)[:, None] * eigenvalues.max(initial=1e-200)
        if self.absolute_penalty is not None:
            penalties = np.full((1, 1), self.absolute_penalty)
        shrinkages = eigenvalues / (eigenvalues + penalties)
        residuals = centred - vectors @ (shrinkages[:, :, None] * projections)
        leverages = shrinkages @ vectors.T**2 + 1 / sample_count
        held_out_residuals = residuals / np.maximum(1 - leverages, 1e-14)[:, :, None]
        for rows in targets.list_unit_rows():
            unit_vectors = vectors[rows]
            for index, shrinkage in enumerate(shrinkages):
                scaled = unit_vectors * np.sqrt(shrinkage)
                hat_blocks = scaled @ scaled.transpose(0, 2, 1) + 1 / sample_count
                held_out_residuals[index, rows] = np.linalg.solve(
                    np.eye(rows.shape[1]) - hat_blocks, residuals[index, rows]
                )
        # The mean of the other units is anticorrelated with a unit's own target, so it is removed.
        scores = targets.values - held_out_residuals - targets.compute_held_out_means()
        best_index = int(np.argmin(self.compute_losses(scores, targets)))
        penalty = penalties[best_index, 0]
        return penalty, projections / (eigenvalues + penalty)[:, None], scores[best_index].copy()


def _solve_by_cholesky(
    kernel: np.ndarray, penalty: float, targets: RidgeTargets
) -> tuple[np.ndarray, np.ndarray]:
    """Return the dual coefficients and the held-out scores for one penalty.

    The centred kernel gets the eigenvalue `shift` for the constant vector, in place of 0. With
    A = (that matrix + penalty I)⁻¹, I − H is penalty × (A − 11ᵀ / (n (shift + penalty))).
    """
    sample_count, matrix = len(kernel), _centre_kernel(kernel)
    shift = np.trace(matrix)
    matrix += shift / sample_count
    matrix[np.diag_indices(sample_count)] += penalty
    factor = cholesky(matrix.T, overwrite_a=True, check_finite=False)
    inverse_factor = dtrtri(factor, overwrite_c=True)[0]
    centred = targets.values - targets.values.mean(axis=0)
    coefficients = inverse_factor @ (inverse_factor.T @ centred)
    offset = 1 / (sample_count * (shift + penalty))
    diagonal = np.einsum("ij,ij->i", inverse_factor, inverse_factor) - offset
    held_out_residuals = coefficients / diagonal[:, None]
    for rows in targets.list_unit_rows():
        unit_factors = inverse_factor[rows]
        blocks = unit_factors @ unit_factors.transpose(0, 2, 1) - offset
        held_out_residuals[rows] = np.linalg.solve(blocks, coefficients[rows])
    return coefficients, targets.values - held_out_residuals - targets.compute_held_out_means()


def _centre_kernel(kernel: np.ndarray) -> np.ndarray:
    means = kernel.mean(axis=0)
    centred = kernel - means
    centred -= (means - means.mean())[:, None]
    return centred


def _decompose_kernel(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenpairs of the centred kernel, as `_decompose_gram` does."""
    eigenvalues, vectors = _decompose_gram(_centre_kernel(kernel))
    return eigenvalues, vectors - vectors.mean(axis=0)


def _decompose_gram(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues above rounding error, and their eigenvectors."""
    eigenvalues, vectors = np.linalg.eigh(gram)
    retained_mask = eigenvalues > max(_MIN_RELATIVE_EIGENVALUE * eigenvalues[-1], 1e-200)
    return eigenvalues[retained_mask], vectors[:, retained_mask]
