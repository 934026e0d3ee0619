"""Detection of a view's kind (counts, composition, distances, …), and each kind's transform."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from grabmdm_core import constants
from grabmdm_core.cache import memoize_stage
from grabmdm_core.errors import InputError
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.numerics.magnitudes import compute_scale_divisors
from grabmdm_core.numerics.sparse_rows import select_columns
from grabmdm_core.preprocessing.scaling import (
    compute_winsor_limits,
    find_varying_columns,
    has_mixed_units,
)
from grabmdm_core.preprocessing.value_patterns import (
    has_additive_noise,
    has_smooth_rows,
    is_stray,
    mask_extreme_cells,
)
from grabmdm_core.progress import report_progress

_MAX_INSPECTED_COLUMNS = 400
# A log transform sets negative values to 0, up to this fraction of the non-zero values. It is far
# above what detection allows, so that a detected kind also fits any fold or subsample.
_MAX_NEGATIVE_FRACTION = 0.25


class KindTransform(Protocol):
    """A fitted transform from (n_samples, n_features) to (n_samples, n_transformed_features)."""

    def __call__(self, values: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class IdentityTransform:
    """The transform that returns its input unchanged."""

    @classmethod
    def fit(cls, values: np.ndarray) -> "IdentityTransform":
        """Create the transform.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_features)
            Ignored.

        Returns
        -------
        IdentityTransform
        """
        return cls()

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values


@dataclass(frozen=True)
class DepthLogTransform:
    """The transform log(1 + x / (depth × offset)). A negative value counts as 0.

    Attributes
    ----------
    offset : float
        The pseudocount, which keeps the logarithm from amplifying the noise of small values.
    column_means : ndarray of shape (n_features,) or None, default=None
        A row's depth is its sum divided by the sum of `column_means` over its observed columns, so
        a missing value does not lower the depth. If None, the depth is 1.
    """

    offset: float
    column_means: np.ndarray | None = None

    @classmethod
    def fit_amounts(cls, values: np.ndarray) -> "DepthLogTransform":
        """Fit without depth normalisation. The offset is the 5th percentile of positive values.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_features)

        Returns
        -------
        DepthLogTransform

        Raises
        ------
        InputError
            If over a quarter of the non-zero values are negative.
        """
        return cls(float(np.quantile(_select_positive_values(values), 0.05)))

    @classmethod
    def fit_counts(cls, values: np.ndarray) -> "DepthLogTransform":
        """Fit with depth normalisation. The offset is the median of the positive values.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_features)

        Returns
        -------
        DepthLogTransform

        Raises
        ------
        InputError
            If over a quarter of the non-zero values are negative.
        """
        offset = float(np.median(_select_positive_values(values)))
        values = np.maximum(values, 0)
        # One extreme cell would otherwise set the typical depth, and so every row's pseudocount.
        row_sums = np.nansum(values, axis=1, keepdims=True)
        values = values[(row_sums <= compute_winsor_limits(row_sums)[1]).ravel()]
        column_means = np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)
        return cls(offset, column_means)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        scaled = np.maximum(values, 0) / self.offset
        if self.column_means is not None:
            row_sums = np.nansum(scaled, axis=1) * self.offset
            expected_sums = np.isfinite(scaled) @ self.column_means
            inverse_depths = np.divide(
                expected_sums, row_sums, np.ones(len(row_sums)), where=row_sums > 0
            )
            scaled *= inverse_depths[:, None]
        return np.log1p(scaled, out=scaled)


def _select_positive_values(values: np.ndarray) -> np.ndarray:
    positive_values, negative_count = values[values > 0], np.sum(values < 0)
    if negative_count > _MAX_NEGATIVE_FRACTION * (negative_count + len(positive_values)):
        raise InputError(
            f"it holds {np.fmin.reduce(values, axis=None):g}, which has no logarithm, and "
            f"{negative_count:,} negative values in all"
        )
    return positive_values


@dataclass(frozen=True)
class StandardNormalVariate:
    """The transform (x − row mean) / row standard deviation, which is known as SNV.

    It removes a spectrum's baseline and overall intensity.
    """

    @classmethod
    def fit(cls, values: np.ndarray) -> "StandardNormalVariate":
        """Create the transform.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_features)
            Ignored.

        Returns
        -------
        StandardNormalVariate
        """
        return cls()

    def __call__(self, values: np.ndarray) -> np.ndarray:
        row_means = np.nansum(values, axis=1) / np.maximum(np.isfinite(values).sum(axis=1), 1)
        return UnitNormTransform(IdentityTransform())(values - row_means[:, None])


@dataclass(frozen=True)
class MissingZerosTransform:
    """A transform that is applied after zeros are replaced by NaN.

    Attributes
    ----------
    base_transform : KindTransform
    """

    base_transform: KindTransform

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.base_transform(mask_zeros(values))


def mask_zeros(values: np.ndarray) -> np.ndarray:
    """Return a copy of `values`, of any shape, with NaN for each 0."""
    return np.where(values == 0, np.nan, values)


@dataclass(frozen=True)
class UnitNormTransform:
    """A transform followed by scaling each row to a root mean square of 1.

    Attributes
    ----------
    base_transform : KindTransform
    """

    base_transform: KindTransform

    def __call__(self, values: np.ndarray) -> np.ndarray:
        values = self.base_transform(values)
        mean_squares = np.nansum(values**2, axis=1) / np.maximum(np.isfinite(values).sum(axis=1), 1)
        return values / np.sqrt(np.where(mean_squares > 0, mean_squares, 1))[:, None]


def is_detection_dominated(values: np.ndarray) -> bool:
    """Return whether row norms mostly reflect the number of detected (non-zero) features.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)

    Returns
    -------
    bool
    """
    return bool(
        values.shape[1] >= constants.MIN_SPARSE_COLUMNS
        and is_stray(values < 0, np.abs(values) > 0)
        and np.mean(values == 0) > constants.MIN_SPARSE_ZERO_FRACTION
    )


@dataclass(frozen=True)
class PrincipalCoordinates:
    """Principal coordinates (classical MDS) by Gower's formula, −½ (d² − mean d²) V / √λ.

    Attributes
    ----------
    column_indices : int ndarray of shape (n_samples,)
        The columns that hold the distances to the training samples.
    mean_squares : ndarray of shape (n_samples,)
        The mean squared distance in each of those columns.
    projection : ndarray of shape (n_samples, n_components)
        V / √λ.
    """

    column_indices: np.ndarray
    mean_squares: np.ndarray
    projection: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> "PrincipalCoordinates":
        """Fit the principal coordinates of a distance matrix.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_columns)
            Distances, with the columns in any order.

        Returns
        -------
        PrincipalCoordinates

        Raises
        ------
        InputError
            If `values` is not a distance matrix.
        """
        if (column_indices := _find_self_distance_columns(values)) is None:
            raise InputError("it is not a symmetric distance matrix with a zero for each sample")
        squared_distances = values[:, column_indices] ** 2
        mean_squares = np.nanmean(squared_distances, axis=0)
        gram = -np.nan_to_num(squared_distances - mean_squares) / 2
        gram -= gram.mean(axis=1, keepdims=True)
        eigenvalues, eigenvectors = np.linalg.eigh((gram + gram.T) / 2)
        # Negative eigenvalues come from rounding or a non-Euclidean distance, and indicate how
        # large a spurious positive eigenvalue can be.
        retained_mask = eigenvalues > max(
            1e-10 * eigenvalues[-1], min(-eigenvalues[0], 0.01 * eigenvalues[-1])
        )
        projection = eigenvectors[:, retained_mask] / np.sqrt(eigenvalues[retained_mask])
        projection = projection[:, ::-1].copy()  # largest eigenvalue first
        return cls(column_indices=column_indices, mean_squares=mean_squares, projection=projection)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        squared_distances = values[:, self.column_indices] ** 2
        return -np.nan_to_num(squared_distances - self.mean_squares) / 2 @ self.projection


def _find_self_distance_columns(values: np.ndarray) -> np.ndarray | None:
    """Return the column index of each row's zero self-distance, or None if not a distance matrix.

    Names and positions are unreliable, because joins reorder rows and users exclude them.
    """
    if np.fmin.reduce(values, axis=None) < 0 or 2 * values.shape[1] < len(values):
        return None
    column_indices = np.argmin(np.nan_to_num(values, nan=np.inf), axis=1)
    if 2 * len(np.unique(column_indices)) < len(values):
        return None
    square_matrix = values[:, column_indices]
    errors = np.append(np.abs(square_matrix - square_matrix.T), square_matrix.diagonal())
    return column_indices if np.nanmax(errors) <= 1e-3 * np.nanmax(square_matrix) else None


@dataclass(frozen=True)
class ViewKind:
    """The preprocessing that one kind of view requires.

    Attributes
    ----------
    transform : callable
        Fits a `KindTransform` to an ndarray of shape (n_samples, n_features).
    description : str
        What the transform does, for the notes and the methods text.
    standardised : bool, default=False
        Whether the columns are standardised by default.
    may_be_sparse : bool, default=True
        Whether rows are scaled to unit norm if `is_detection_dominated` holds.
    has_features : bool, default=True
        Whether each column is a measured feature, unlike the columns of a distance matrix.
    """

    transform: Callable[[np.ndarray], KindTransform]
    description: str
    standardised: bool = False
    may_be_sparse: bool = True
    has_features: bool = True


VIEW_KINDS = {
    "measurements": ViewKind(IdentityTransform.fit, ""),
    "mixed units": ViewKind(IdentityTransform.fit, "", standardised=True, may_be_sparse=False),
    "counts": ViewKind(DepthLogTransform.fit_counts, "divided by each sample's depth, then logged"),
    "amounts": ViewKind(DepthLogTransform.fit_amounts, "logged, because they are skewed"),
    "composition": ViewKind(
        DepthLogTransform.fit_counts, "each part's fraction of the total was logged"
    ),
    "spectra": ViewKind(
        StandardNormalVariate.fit,
        "each row centred and scaled (SNV) to remove its baseline and intensity",
        may_be_sparse=False,
    ),
    "binary calls": ViewKind(IdentityTransform.fit, "", may_be_sparse=False),
    "distances": ViewKind(
        PrincipalCoordinates.fit,
        "converted to principal coordinates",
        may_be_sparse=False,
        has_features=False,
    ),
}


@memoize_stage
def detect_kind(
    values: np.ndarray, transformed: bool = False, spectral_headings: bool = False
) -> str:
    """Detect a view's kind from the bulk of its values, ignoring a few strays.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
        NaN marks a missing value.
    transformed : bool, default=False
        Whether `values` is already transformed, which excludes the kinds with a transform.
    spectral_headings : bool, default=False
        The result of `has_spectral_headings`, without which no view is taken for spectra.

    Returns
    -------
    str
        A key of `VIEW_KINDS`.

    Examples
    --------
    >>> detect_kind(np.random.default_rng(0).poisson(3.0, (50, 20)).astype(float))
    'counts'
    """
    if is_distance_matrix(values):
        return "distances"
    values = varying_values = select_columns(values, find_varying_columns(values))
    bulk_values = mask_extreme_cells(values)
    if (bulk_mask := find_varying_columns(bulk_values)).any():
        varying_values = bulk_values[:, bulk_mask]
    inspected_values = varying_values[
        :, select_spaced_indices(varying_values.shape[1], _MAX_INSPECTED_COLUMNS)
    ]
    if _has_two_values(inspected_values):
        return "binary calls"
    if spectral_headings and not transformed and has_smooth_rows(varying_values):
        return "spectra"
    if _has_common_maximum(inspected_values):
        return "measurements"
    if not transformed and is_stray(varying_values < 0, np.abs(varying_values) > 0):
        if _has_constant_row_sums(values):
            return "composition"
        if _is_count_data(np.maximum(inspected_values, 0)):
            return "counts"
        if _is_skewed(inspected_values):
            return "amounts"
    report_progress("Recognising a view", 0.4)
    imputed = np.where(np.isnan(varying_values), np.nanmean(varying_values, axis=0), varying_values)
    imputed = np.clip(imputed, *compute_winsor_limits(imputed))
    report_progress("Recognising a view", 0.7)
    return "mixed units" if has_mixed_units(imputed - imputed.mean(axis=0)) else "measurements"


def is_distance_matrix(values: np.ndarray) -> bool:
    """Return whether `values` holds the pairwise distances of its rows, in any column order.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_columns)

    Returns
    -------
    bool
    """
    return _find_self_distance_columns(values) is not None


def _has_two_values(values: np.ndarray) -> bool:
    """Return whether all values but a few strays equal one of two numbers."""
    observed_values = values[np.isfinite(values)]
    distinct_values, counts = np.unique(observed_values, return_counts=True)
    commonest, second_commonest = distinct_values[np.argsort(-counts, kind="stable")[:2]]
    uncommon_values = observed_values[observed_values != commonest]
    return is_stray(uncommon_values != second_commonest, np.isfinite(uncommon_values))


def _has_constant_row_sums(values: np.ndarray) -> bool:
    """Return whether the row sums are constant, as in a composition.

    Sums of many or nearly constant columns also vary little, so the sums must additionally vary
    less than those of independent columns would.
    """
    low_sum, high_sum = np.quantile(np.nansum(values, axis=1), [0.05, 0.95])
    null_std = np.sqrt(np.nanvar(values, axis=0).sum())
    tolerance = min(constants.CONSTANT_SUM_TOLERANCE * high_sum, null_std / 2)
    return values.shape[1] > 2 and high_sum - low_sum < tolerance


def _has_common_maximum(values: np.ndarray) -> bool:
    """Return whether many columns share one maximum, allowing for two that do so by chance.

    Scores and pixels do, and are neither counts nor mixed units.
    """
    column_maxima = np.nanmax(values, axis=0)
    return bool(
        np.mean(column_maxima < column_maxima.max()) + 2 / len(column_maxima)
        < constants.MIN_COLUMN_FRACTION
    )


def _is_count_data(values: np.ndarray) -> bool:
    """Return whether the values are integers with noise like Poisson's law, or overdispersed."""
    dispersed_mask = np.nanvar(values, axis=0) > np.nanmean(values, axis=0) / 2
    return bool(
        values.shape[1] >= constants.MIN_COUNT_COLUMNS
        and is_stray(values % 1 > 0, values > 0)
        and dispersed_mask.mean() >= constants.MIN_COLUMN_FRACTION
        and not has_additive_noise(values)
    )


def _is_skewed(values: np.ndarray) -> bool:
    """Return whether the positive values are right-skewed enough for a log transform.

    Zeros are excluded, because they make a sparse table skewed even after a log transform.
    """
    positive_values = np.where(values > 0, values, np.nan)
    positive_values = positive_values[:, find_varying_columns(positive_values)]
    if not positive_values.size:
        return False
    rescaled = positive_values / compute_scale_divisors(positive_values)
    z_scores = (rescaled - np.nanmean(rescaled, axis=0)) / np.nanstd(rescaled, axis=0)
    median, upper_quantile = np.nanquantile(positive_values, [0.5, 0.99])
    skewness = np.median(np.nanmean(z_scores**3, axis=0))
    # In a wide view, values that span orders of magnitude are as strong evidence as skewness.
    has_wide_range = (
        values.shape[1] > constants.WIDE_VIEW_COLUMNS
        and upper_quantile > constants.DYNAMIC_RANGE_THRESHOLD**2 * median
    )
    has_long_tail = (
        skewness > constants.SKEWNESS_THRESHOLD
        and upper_quantile > constants.DYNAMIC_RANGE_THRESHOLD * median
    )
    return bool(has_wide_range or has_long_tail)
