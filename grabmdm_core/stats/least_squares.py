"""Least squares for many columns at once, each on its own observed rows."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np

RANK_TOLERANCE = 1e-9  # for the squared norm of what remains of a predictor with norm 1
_MIN_SHARED_PATTERN_COLUMNS = 8  # a rarer pattern of missing values is stacked with others
_MAX_STACK_VALUES = 1_000_000


@dataclass(frozen=True)
class Units:
    """Groups of dependent rows, such as the samples of each subject.

    Attributes
    ----------
    codes : int ndarray of shape (n_rows,)
        Ascending from 0, without gaps.
    correlation : float
        The working correlation within a unit. At 1, each unit has its own intercept.
    """

    codes: np.ndarray
    correlation: float

    def sum_rows(self, stack: np.ndarray) -> np.ndarray:
        """Sum the rows of each unit.

        Parameters
        ----------
        stack : ndarray of shape (n_patterns, n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_patterns, n_units, n_columns)
        """
        return np.add.reduceat(stack, np.flatnonzero(np.diff(self.codes, prepend=-1)), axis=1)

    def whiten_rows(self, stack: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Subtract the fraction of each unit's mean that makes its rows uncorrelated.

        Parameters
        ----------
        stack : ndarray of shape (n_patterns, n_rows, n_columns)
            0 in missing rows.
        weights : ndarray of shape (n_patterns, n_rows, 1)
            1 in observed rows, and otherwise 0.

        Returns
        -------
        ndarray of shape (n_patterns, n_rows, n_columns)
        """
        sizes, within_share = np.maximum(self.sum_rows(weights), 1), 1 - self.correlation
        fractions = 1 - np.sqrt(within_share / (within_share + sizes * self.correlation))
        return stack - weights * (self.sum_rows(stack) * fractions / sizes)[:, self.codes]


@dataclass(frozen=True)
class LeastSquaresFit:
    """The regression of each column on a target, given nuisance predictors.

    Attributes
    ----------
    slopes : ndarray of shape (n_terms, n_columns)
        Of each target term, given the nuisance predictors but not the other terms.
    term_squares : ndarray of shape (n_terms, n_columns)
        Each term's sum of squares, given the nuisance predictors. 0 if it cannot be estimated.
    term_cubes, term_fourth_powers : ndarray of shape (n_terms, n_columns)
        Its sums of higher powers, after scaling to a norm of 1.
    coefficients : ndarray of shape (n_terms, n_columns)
        Of all terms together.
    explained_squares, target_ranks : ndarray of shape (n_columns,)
        The sum of squares and degrees of freedom of all terms together.
    residuals : ndarray of shape (n_rows, n_columns)
        0 where a value is missing.
    residual_squares, residual_degrees : ndarray of shape (n_columns,)
    unit_variances, unit_degrees : ndarray of shape (n_terms, n_columns)
        The error variance of each term, estimated from how units differ in it, and its degrees of
        freedom. These and the following attributes have no rows if there are no units.
    unit_squares : ndarray of shape (n_terms, n_columns)
        The part of `residual_squares` that is due to those differences.
    unit_scores : ndarray of shape (n_units, n_columns)
        Each unit's deviation in the first term.
    """

    slopes: np.ndarray
    term_squares: np.ndarray
    term_cubes: np.ndarray
    term_fourth_powers: np.ndarray
    coefficients: np.ndarray
    explained_squares: np.ndarray
    target_ranks: np.ndarray
    residuals: np.ndarray
    residual_squares: np.ndarray
    residual_degrees: np.ndarray
    unit_variances: np.ndarray
    unit_degrees: np.ndarray
    unit_squares: np.ndarray
    unit_scores: np.ndarray

    @property
    def residual_variances(self) -> np.ndarray:
        """The mean squared residuals, of shape (n_columns,)."""
        return self.residual_squares / np.maximum(self.residual_degrees, 1)


def group_missing_patterns(observed_mask: np.ndarray) -> list[np.ndarray]:
    """Group the columns that are observed in the same rows.

    Parameters
    ----------
    observed_mask : bool ndarray of shape (n_rows, n_columns)

    Returns
    -------
    list of int ndarray
        Column indices.
    """
    if observed_mask.all():
        return [np.arange(observed_mask.shape[1])]
    groups: dict[bytes, list[int]] = {}
    for column_index, pattern in enumerate(np.packbits(observed_mask.T, axis=1)):
        groups.setdefault(pattern.tobytes(), []).append(column_index)
    return list(map(np.array, groups.values()))


def orthonormalise_columns(stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute an orthonormal basis of each matrix, with a zero column for each missing rank.

    Parameters
    ----------
    stack : ndarray of shape (..., n_rows, n_columns)
        Columns of norm 1 or less.

    Returns
    -------
    basis : ndarray of shape (..., n_rows, n_columns)
    transform : ndarray of shape (..., n_columns, n_columns)
        ``basis = stack @ transform``.
    """
    eigenvalues, vectors = np.linalg.eigh(stack.swapaxes(-1, -2) @ stack)
    scales = np.where(eigenvalues > RANK_TOLERANCE, eigenvalues, np.inf) ** -0.5
    transform = vectors * scales[..., None, :]
    return stack @ transform, transform


def fit_least_squares(
    values: np.ndarray, nuisance: np.ndarray, target: np.ndarray, units: Units | None = None
) -> LeastSquaresFit:
    """Regress each column of `values` on `nuisance` and `target`.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        NaN where missing.
    nuisance : ndarray of shape (n_rows, n_predictors)
        Including the intercept. Each column has a norm of about 1.
    target : ndarray of shape (n_rows, n_terms)
        Each column has a norm of about 1.
    units : Units or None, default=None
        If given, the fit is by generalised least squares.

    Returns
    -------
    LeastSquaresFit
    """
    observed_mask, results = np.isfinite(values), {}
    filled = values if observed_mask.all() else np.where(observed_mask, values, 0)
    stack_size = max(_MAX_STACK_VALUES // (nuisance.size + target.size), 1)
    for column_indices in _stack_columns(observed_mask, stack_size):
        weights = observed_mask.T[column_indices[:, 0], :, None] * 1.0
        if column_indices.shape == (1, values.shape[1]):
            stack = filled[None]
        else:
            stack = filled[:, column_indices].transpose(1, 0, 2)
        fit = _fit_stack(stack, weights, nuisance, target, units)
        for field in fields(fit):
            array = np.moveaxis(getattr(fit, field.name), 0, -2)
            if column_indices.shape == array.shape[-2:] == (1, values.shape[1]):
                results[field.name] = array[..., 0, :]
                continue
            if field.name not in results:
                results[field.name] = np.empty((*array.shape[:-2], values.shape[1]))
            results[field.name][..., column_indices] = array
    return LeastSquaresFit(**results)


def _stack_columns(observed_mask: np.ndarray, stack_size: int) -> Iterator[np.ndarray]:
    """Yield column indices of shape (n_patterns, n_columns), with one pattern in each row."""
    rare_indices: list[int] = []
    for column_indices in group_missing_patterns(observed_mask):
        if len(column_indices) >= _MIN_SHARED_PATTERN_COLUMNS:
            yield column_indices[None]
        else:
            rare_indices.extend(column_indices)
    for start in range(0, len(rare_indices), stack_size):
        yield np.array(rare_indices[start : start + stack_size])[:, None]


def _sum_squares(stack: np.ndarray) -> np.ndarray:
    return np.einsum("pij,pij->pj", stack, stack)


def _fit_stack(
    values: np.ndarray,
    weights: np.ndarray,
    nuisance: np.ndarray,
    target: np.ndarray,
    units: Units | None,
) -> LeastSquaresFit:
    """Fit a stack of patterns. Every result has the pattern as a further, first axis."""
    nuisance, target, row_counts = weights * nuisance, weights * target, weights.sum(axis=1)
    total_squares = _sum_squares(values)
    if units is not None:
        values, nuisance, target = (
            units.whiten_rows(stack, weights) for stack in (values, nuisance, target)
        )
        if units.correlation == 1:
            row_counts -= np.count_nonzero(units.sum_rows(weights), axis=1)
    nuisance_basis, nuisance_transform = orthonormalise_columns(nuisance)
    target = target - nuisance_basis @ (nuisance_basis.swapaxes(1, 2) @ target)
    target_basis, target_transform = orthonormalise_columns(target)
    nuisance_ranks, target_ranks = (
        transform.any(axis=1).sum(axis=1, keepdims=True)
        for transform in (nuisance_transform, target_transform)
    )
    basis = np.concatenate([nuisance_basis, target_basis], axis=2)
    projections = basis.swapaxes(1, 2) @ values
    residuals = basis @ projections
    np.subtract(values, residuals, out=residuals)
    residual_squares = _sum_squares(residuals)
    residuals *= (is_inexact := residual_squares > 1e-20 * total_squares)[:, None]
    term_squares = _sum_squares(target)
    term_squares[term_squares <= RANK_TOLERANCE] = 0
    inverse_norms = np.where(term_squares > 0, term_squares, np.inf) ** -0.5
    contrasts = target * inverse_norms[:, None]
    target_projections = projections[:, nuisance.shape[2] :]
    return LeastSquaresFit(
        slopes=contrasts.swapaxes(1, 2) @ values * inverse_norms[..., None],
        term_squares=term_squares[..., None],
        term_cubes=np.sum(contrasts * contrasts * contrasts, axis=1)[..., None],
        term_fourth_powers=_sum_squares(contrasts * contrasts)[..., None],
        coefficients=target_transform @ target_projections,
        explained_squares=_sum_squares(target_projections),
        target_ranks=target_ranks,
        residuals=residuals,
        residual_squares=residual_squares * is_inexact,
        residual_degrees=row_counts - nuisance_ranks - target_ranks,
        **_estimate_unit_variances(contrasts, basis, residuals, units),
    )


def _estimate_unit_variances(
    contrasts: np.ndarray, basis: np.ndarray, residuals: np.ndarray, units: Units | None
) -> dict[str, np.ndarray]:
    """Compute each contrast's bias-reduced cluster-robust variance, with Satterthwaite's degrees.

    A unit's score is its part of (contrast · residuals). Under the working model, the scores have
    the covariance σ² (diag(shares) − overlaps overlapsᵀ). In a balanced design the result is the
    variance of the t test on the units' means, or on their paired differences.
    """
    term_count = 0 if units is None else contrasts.shape[2]
    variances, degrees, squares = np.zeros((3, len(residuals), term_count, residuals.shape[2]))
    first_scores = variances
    for term_index in range(term_count):
        assert units is not None
        contrast = contrasts[:, :, [term_index]]
        shares, overlaps = units.sum_rows(contrast**2), units.sum_rows(contrast * basis)
        scores = units.sum_rows(contrast * residuals)
        overlap_squares = np.sum(overlaps**2, axis=2, keepdims=True)
        expected_squares = shares - overlap_squares
        is_informative = expected_squares > 1e-6 * shares + 1e-14
        weights = shares / np.where(is_informative, expected_squares, np.inf)
        weights /= np.maximum(np.sum(weights * expected_squares, axis=1, keepdims=True), 1e-300)
        gram = overlaps.swapaxes(1, 2) @ (weights * overlaps)
        inverse_degrees = np.sum(weights**2 * shares * (shares - 2 * overlap_squares), axis=1)
        inverse_degrees += np.sum(gram**2, axis=(1, 2))[:, None]
        variances[:, term_index] = np.sum(weights * scores**2, axis=1)
        degrees[:, term_index] = 1 / np.where(inverse_degrees > 0, inverse_degrees, np.inf)
        squares[:, term_index] = np.sum(scores**2 / np.where(shares > 1e-14, shares, np.inf), 1)
        if term_index == 0:
            first_scores = scores * np.sqrt(weights)
    return {
        "unit_variances": variances,
        "unit_degrees": degrees,
        "unit_squares": squares,
        "unit_scores": first_scores,
    }
